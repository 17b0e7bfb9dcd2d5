//! Asks a running server how it and its subscribers are doing. Nothing that it asks changes anything.

use std::fmt::Display;
use std::net::SocketAddr;

use tickcast_trust::Tls;
use tickcast_wire::internal::control::{FeedStatus, Overview, Reply, Request, SubscriberStatus};
use tickcast_wire::{Channel, Feed, Seq, Session};

use super::blocking::{BlockingClient, ClientError, ID};

/// Above what any server holds, against one that never ends its list.
const MAX_SUBSCRIBERS: usize = 1 << 16;

/// Why a server did not answer. Connect again after it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InspectError(String);

/// An operator's read-only view of a gap-fill server. Every call blocks.
///
/// ```
/// use tickcast_gapfill::internal::Inspector;
/// use tickcast_gapfill::{Server, Store};
/// # use tickcast_ring::{FeedInfo, RingWriter};
/// # let info = FeedInfo::new(tickcast_wire::Session(1), 0, false, vec![vec![]]);
/// # let store = Store::of_rings(info, vec![RingWriter::in_memory(0).reader()]);
///
/// let service = Server::bind("127.0.0.1:0".parse()?, store)?.spawn();
/// let mut inspector = Inspector::connect(&tickcast_wire::Feed::default(), service.local_addr())?;
/// assert_eq!(inspector.overview()?.connections, 1);
/// assert!(inspector.subscribers()?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Inspector {
    client: BlockingClient,
    address: SocketAddr,
}

impl Inspector {
    /// Connects to one of a feed's servers; over TLS if the feed says so.
    pub fn connect(feed: &Feed, address: SocketAddr) -> Result<Self, InspectError> {
        let tls = Tls::load(feed).map_err(|error| InspectError(error.to_string()))?;
        let client = BlockingClient::connect(feed, tls, address).map_err(|cause| unreachable(address, cause))?;
        Ok(Self { client, address })
    }

    /// The feed that it has; `None` until a publisher has started.
    pub fn feed(&mut self) -> Result<Option<FeedStatus>, InspectError> {
        self.client.status().map_err(|error| self.explain(error))
    }

    /// Its rings and their publisher.
    pub fn overview(&mut self) -> Result<Overview, InspectError> {
        self.client.overview().map_err(|error| self.explain(error))
    }

    /// Every subscriber that reports to it.
    pub fn subscribers(&mut self) -> Result<Vec<SubscriberStatus>, InspectError> {
        let (mut all, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next.filter(|_| all.len() < MAX_SUBSCRIBERS) {
            let request = Request::Subscribers { id: ID, from };
            let page =
                self.ask(&request, |it| if let Reply::Subscribers { page, .. } = it { Some(page) } else { None })?;
            next = page.last().and_then(|last| last.client.checked_add(1));
            all.extend(page);
        }
        Ok(all)
    }

    /// Asks for one message as a subscriber that had lost it would, and waits for the whole answer.
    pub fn try_repair(&mut self, session: Session, channel: Channel, seq: Seq) -> Result<(), InspectError> {
        let request = Request::Range { id: ID, session, channel, range: seq..seq + 1 };
        self.ask(&request, |reply| matches!(reply, Reply::Done { .. }).then_some(()))
    }

    fn ask<T>(&mut self, request: &Request, take: impl FnOnce(Reply) -> Option<T>) -> Result<T, InspectError> {
        self.client.ask(request, take).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: ClientError) -> InspectError {
        match error {
            ClientError::Refused(_, why) => InspectError(why),
            other => unreachable(self.address, other),
        }
    }
}

fn unreachable(address: SocketAddr, why: impl Display) -> InspectError {
    InspectError(format!("cannot reach gap-fill at {address}: {why}"))
}
