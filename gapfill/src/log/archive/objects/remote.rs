//! Which of a channel's segments are in an object store, and which of those are no longer on the disk.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tickcast_ring::Directory;
use tickcast_wire::Seq;

use super::client::{ObjectClient, Opener, no_opener};
use super::layout::Label;
use super::location::recorded_location;
use crate::StoreError;
use crate::log::lock;

#[derive(Default)]
pub(crate) struct Remote {
    pub(crate) client: Option<Arc<ObjectClient>>,
    /// There is no directory: the labels come from a listing, and the indexes too are objects.
    pub(crate) is_remote_only: bool,
    pub(crate) labels: Mutex<BTreeMap<Seq, Label>>,
    /// The segments that start below this sequence number are no longer on the disk.
    local_from: AtomicU64,
    /// The checkpoint covers everything below this sequence number, so last values need no segment that ends by then.
    checkpointed: AtomicU64,
}

impl Remote {
    pub(crate) fn new(client: Option<Arc<ObjectClient>>) -> Self {
        Self { client, ..Self::default() }
    }

    /// A client of the store that a directory has been offloaded to, if any.
    pub(crate) fn client_of(
        directory: &Directory,
        opener: Option<&Opener>,
    ) -> Result<Option<Arc<ObjectClient>>, StoreError> {
        let opener = opener.cloned().unwrap_or_else(|| Arc::new(|location| Err(no_opener(location))));
        Ok(recorded_location(directory)?.map(|location| ObjectClient::new(&location, opener)))
    }

    pub(crate) fn local_from(&self) -> Seq {
        Seq(self.local_from.load(SeqCst))
    }

    pub(crate) fn set_local_from(&self, first: Seq) {
        self.local_from.store(first.0, SeqCst);
    }

    pub(crate) fn checkpointed(&self) -> Seq {
        Seq(self.checkpointed.load(SeqCst))
    }

    pub(crate) fn set_checkpointed(&self, end: Seq) {
        self.checkpointed.store(end.0, SeqCst);
    }

    pub(crate) fn label(&self, first: Seq) -> Option<Label> {
        lock(&self.labels).get(&first).copied()
    }
}
