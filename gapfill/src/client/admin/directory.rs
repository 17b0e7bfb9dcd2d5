//! Answers an operator's requests from a directory, as a server would.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tickcast_ring::{Directory, DirectoryLock, RingError};
use tickcast_wire::internal::control::{Reply, Request};

use super::error::GroupsError;
use crate::groups::{Coordinator, OffsetFolder};
use crate::log::LogState;
use crate::request::ConnectionId;
use crate::{StoreError, View};

pub(super) struct LocalGroups {
    directory: Directory,
    view: Arc<View>,
    coordinator: Coordinator,
    /// The archiver's, which keeps any server out.
    lock: Option<DirectoryLock>,
}

impl LocalGroups {
    pub(super) fn read(path: PathBuf) -> Result<Self, GroupsError> {
        let mut coordinator = Coordinator::default();
        coordinator.restore(OffsetFolder::within(&path).load());
        let Some(view) = View::of_directory(&path, None)? else { return Err(GroupsError::NoFeed { path }) };
        Ok(Self { directory: Directory::new(path), view: Arc::new(view), coordinator, lock: None })
    }

    /// Locks the directory, and reads again what may have changed before that.
    pub(super) fn lock(&mut self) -> Result<(), GroupsError> {
        if self.lock.is_none() {
            let lock = self.directory.lock_archiver().map_err(|error| match error {
                RingError::Locked { path, .. } => GroupsError::InUse { path },
                other => StoreError::from(other).into(),
            })?;
            *self = Self { lock: Some(lock), ..Self::read(self.directory.path().into())? };
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, request: Request) -> Result<Reply, GroupsError> {
        let (mut log, now) = (LogState::of(Some(&self.view)), Duration::ZERO);
        match request {
            Request::Status { id, .. } => Ok(Reply::Status { id, feed: log.status() }),
            Request::Locate { id, channel, from, to, .. } => {
                Ok(Reply::Located { id, channel, range: self.view.locate(channel, from, to)? })
            }
            request => {
                let handled = self.coordinator.handle(ConnectionId::LOCAL, None, request, &mut log, now);
                handled.map_err(|(_, why)| GroupsError::Refused(why))?;
                if let Some(batch) = self.coordinator.next_batch(now) {
                    self.coordinator.saved(&OffsetFolder::within(self.directory.path()).save(&batch), now);
                }
                Ok(self.coordinator.replies.pop().expect("a request that is handled and saved has had its reply").1)
            }
        }
    }
}
