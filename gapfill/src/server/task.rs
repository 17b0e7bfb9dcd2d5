//! What the core hands to other threads, since it may block, and what comes back.

use std::ops::Range;
use std::sync::Arc;

use tickcast_wire::internal::control::Reply;
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::groups::shared::{StoreRequest, StoreResponse};
use crate::groups::{OffsetBatch, Stored};
use crate::request::{ConnectionId, Refused};

pub(crate) enum Task {
    Fetch(Fetch),
    Save(OffsetBatch),
    Load,
    StoreRequest(StoreRequest),
}

pub(crate) enum Outcome {
    Fetched(Fetch, Result<Fetched, Refused>),
    Saved(Result<(), String>),
    Loaded(Result<Stored, String>),
    StoreResponse(StoreResponse),
}

pub(crate) struct Fetch {
    /// With `job`, who asked.
    pub(super) connection: ConnectionId,
    pub(super) job: u64,
    pub(super) permit: Permit,
    /// The request's, for the replies.
    pub(super) id: u64,
    pub(super) session: Session,
    pub(super) channel: Channel,
    pub(super) query: Query,
}

#[derive(Clone)]
pub(crate) enum Query {
    /// About `bytes` of archived frames from the start of `range`, or the hole that is there.
    Read { range: Range<Seq>, bytes: usize, is_repair: bool },
    /// A status, from a view that is known not to be behind the directory.
    Status,
    /// The sequence numbers of a span of time.
    Locate { from: Timestamp, to: Timestamp },
    /// The last values of the topics with this prefix.
    Snapshot { prefix: String },
}

pub(crate) enum Fetched {
    /// Data frames with no hole between them, and the sequence number after the last.
    Frames { bytes: Vec<u8>, next: Seq },
    /// The archive has nothing before `end`.
    Hole { end: Seq },
    /// The one reply that answers the request.
    Reply(Reply),
    /// A whole answer, as it is to be sent, and how much of it has been.
    Answer { bytes: Vec<u8>, sent: usize },
}

/// Bounds how many fetches of one kind exist: its clones are counted, so one is given back by dropping it, wherever it
/// has got to.
#[derive(Default)]
pub(super) struct Permit(Arc<()>);

impl Permit {
    /// Another, unless `limit` are out.
    pub(super) fn take(&self, limit: usize) -> Option<Self> {
        (Arc::strong_count(&self.0) <= limit).then(|| Self(self.0.clone()))
    }
}
