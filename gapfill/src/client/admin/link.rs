//! Carries one request at a time to a server, or answers it from a directory as a server would.

use std::error::Error;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tickcast_host::gapfill_name;
use tickcast_ring::{Directory, DirectoryLock, RingError};
use tickcast_trust::{Stream, Tls};
use tickcast_wire::Feed;
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Inbox, Reply, Request};

use super::GroupsError;
use crate::groups::{Coordinator, Folder};
use crate::server::{ConnectionId, Shelves};
use crate::{StoreError, View};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) enum Link {
    Server { address: SocketAddr, stream: Stream<TcpStream>, inbox: Inbox },
    Directory(Box<Local>),
}

pub(crate) struct Local {
    directory: Directory,
    view: Arc<View>,
    coordinator: Coordinator,
    /// The archiver's, which keeps any server out.
    lock: Option<DirectoryLock>,
}

impl Link {
    pub(crate) fn connect(feed: &Feed, address: SocketAddr) -> Result<Self, GroupsError> {
        let tls = Tls::load(feed)?;
        // Its certificate must name it as the feed does.
        let name = if tls.is_on() { gapfill_name(feed, address) } else { address.to_string() };
        let stream = TcpStream::connect_timeout(&address, TIMEOUT).and_then(|stream| {
            stream.set_read_timeout(Some(TIMEOUT))?;
            stream.set_nodelay(true)?;
            Ok(tls.connect(stream, &name)?)
        });
        let stream = stream.map_err(|cause| GroupsError::Unreachable { address, why: cause.to_string() })?;
        Ok(Self::Server { address, stream, inbox: Inbox::new(0) })
    }

    pub(super) fn open(path: PathBuf) -> Result<Self, GroupsError> {
        Local::read(path, None).map(Self::Directory)
    }

    pub(super) fn is_server(&self) -> bool {
        matches!(self, Self::Server { .. })
    }

    /// Locks a directory, and reads again what may have changed before that.
    pub(super) fn prepare_to_write(&mut self) -> Result<(), GroupsError> {
        if let Self::Directory(local) = self
            && local.lock.is_none()
        {
            let lock = local.directory.lock_archiver().map_err(|error| match error {
                RingError::Locked { path, .. } => GroupsError::InUse { path },
                other => StoreError::from(other).into(),
            })?;
            *local = Local::read(local.directory.path().into(), Some(lock))?;
        }
        Ok(())
    }

    pub(crate) fn ask(&mut self, request: &Request) -> Result<Reply, GroupsError> {
        match self {
            Self::Directory(local) => local.answer(request.clone()),
            Self::Server { address, stream, inbox } => exchange(stream, inbox, request)
                .map_err(|cause| GroupsError::Unreachable { address: *address, why: cause.to_string() }),
        }
    }
}

fn exchange(stream: &mut Stream<TcpStream>, inbox: &mut Inbox, request: &Request) -> Result<Reply, Box<dyn Error>> {
    let mut bytes = Vec::new();
    request.encode(&mut bytes);
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::WouldBlock => format!("no answer in {TIMEOUT:?}"),
        _ => error.to_string(),
    };
    stream.handshake().and_then(|()| stream.write_all(&bytes)).map_err(explain)?;
    loop {
        // Only the reply that ends an answer matters, even when a range was asked for.
        while let Some(frame) = inbox.next_frame()? {
            match (frame.kind() == FrameKind::Control).then(|| Reply::decode(&frame)).transpose()? {
                None | Some(Reply::Missing { .. }) => {}
                Some(reply) => return Ok(reply),
            }
        }
        match stream.read(inbox.room()).map_err(explain)? {
            0 => return Err("it closed the connection".into()),
            count => inbox.filled(count),
        }
    }
}

impl Local {
    fn read(path: PathBuf, lock: Option<DirectoryLock>) -> Result<Box<Self>, GroupsError> {
        let mut coordinator = Coordinator::default();
        coordinator.restore(Folder::within(&path).load());
        let Some(view) = crate::client::replay::view_of(&path)? else { return Err(GroupsError::NoFeed { path }) };
        Ok(Box::new(Self { directory: Directory::new(path), view: Arc::new(view), coordinator, lock }))
    }

    fn answer(&mut self, request: Request) -> Result<Reply, GroupsError> {
        let (mut shelves, now) = (Shelves::of(Some(&self.view)), Duration::ZERO);
        match request {
            Request::Status { id, .. } => Ok(Reply::Status { id, feed: shelves.status() }),
            Request::Locate { id, channel, from, to, .. } => {
                Ok(Reply::Located { id, channel, range: self.view.locate(channel, from, to)? })
            }
            request => {
                let handled = self.coordinator.handle((ConnectionId::LOCAL, None), request, &mut shelves, now);
                handled.map_err(|(_, why)| GroupsError::Refused(why))?;
                if let Some(batch) = self.coordinator.next_batch(now) {
                    self.coordinator.saved(&Folder::within(self.directory.path()).save(&batch), now);
                }
                Ok(self.coordinator.mail.pop().expect("a request that is handled and saved has had its reply").1)
            }
        }
    }
}
