//! Who made a request, and how it is refused. The log, the groups and the server all answer in these terms.

use tickcast_wire::internal::control::{GroupName, Refusal, Reply};

/// Names one connection. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub(crate) u64);

/// Why a request is refused: for programs, and for people.
pub(crate) type Refused = (Refusal, String);

/// Replies that are yet to be put in their connections' outboxes.
pub(crate) type Replies = Vec<(ConnectionId, Reply)>;

/// Who made a request, for an answer that comes later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requester {
    pub(crate) connection: ConnectionId,
    pub(crate) id: u64,
    /// The `Report::client` of the connection, if it has sent one.
    pub(crate) subscriber: Option<u64>,
}

impl Requester {
    /// For requests that come over no connection.
    pub(crate) const LOCAL: Self = Self { connection: ConnectionId(0), id: 0, subscriber: None };

    pub(crate) fn refuse(self, (refusal, why): Refused) -> (ConnectionId, Reply) {
        (self.connection, Reply::Refused { id: self.id, refusal, why })
    }
}

pub(crate) fn parse_name(name: &str) -> Result<GroupName, Refused> {
    name.parse().map_err(|cause| (Refusal::BadRequest, format!("{cause}")))
}
