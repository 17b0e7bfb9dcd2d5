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
    Fetched(Ticket, Result<Fetched, Refused>),
    Saved(Result<(), String>),
    Loaded(Result<Stored, String>),
    StoreResponse(StoreResponse),
}

pub(crate) struct Fetch {
    pub(crate) ticket: Ticket,
    pub(crate) session: Session,
    pub(crate) channel: Channel,
    pub(crate) query: Query,
}

/// The job that a fetch is for.
pub(crate) struct Ticket {
    pub(super) connection: ConnectionId,
    pub(super) job: u64,
    pub(super) permit: Permit,
}

#[derive(Clone)]
pub(crate) enum Query {
    /// About `bytes` of archived frames from the start of `range`, or the hole that is there.
    Read {
        range: Range<Seq>,
        bytes: usize,
        is_repair: bool,
    },
    /// A status, from a view that is known not to be behind the directory.
    Status {
        id: u64,
    },
    Locate {
        id: u64,
        from: Timestamp,
        to: Timestamp,
    },
    Snapshot {
        id: u64,
        prefix: String,
    },
}

pub(crate) enum Fetched {
    /// Data frames with no hole between them, and the sequence number after the last.
    Frames { bytes: Vec<u8>, next: Seq },
    /// The archive has nothing before `end`.
    Hole { end: Seq },
    /// The one reply that answers the request.
    Reply(Reply),
    /// A whole answer, as it is to be sent.
    Answer(Vec<u8>),
}

/// Bounds how many fetches of one kind exist. A permit is given back by dropping it, wherever it has got to.
pub(super) struct Permits {
    issued: Arc<()>,
    limit: usize,
}

pub(super) struct Permit(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Permits {
    pub(super) fn new(limit: usize) -> Self {
        Self { issued: Arc::default(), limit }
    }

    pub(super) fn take(&self) -> Option<Permit> {
        (Arc::strong_count(&self.issued) <= self.limit).then(|| Permit(self.issued.clone()))
    }
}
