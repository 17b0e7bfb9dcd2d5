//! All that is shown at one moment. Its size is bounded by the screen's and the server's, not by the feed's.

use std::net::SocketAddr;
use std::time::Duration;

use tickcast_subscriber::{Stats, Transport};
use tickcast_wire::control::{Overview, SubscriberStatus};
use tickcast_wire::{Decimal, Quote, Session, TradingState};

/// Which topics the screen has room and use for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Query {
    pub(super) filter: String,
    /// Otherwise the busiest come first.
    pub(super) by_name: bool,
    pub(super) first: usize,
    pub(super) rows: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub(super) transport: Transport,
    /// The first channel's groups.
    pub(super) groups: Vec<SocketAddr>,
    pub(super) live: Live,
    /// `None` while no server answers.
    pub(super) server: Option<Server>,
    /// The latest thing that was logged, while it is recent.
    pub(super) warning: Option<String>,
}

impl View {
    pub(super) fn is_measured(&self) -> bool {
        self.live.second.is_some() && !self.live.is_loading && self.server.as_ref().is_none_or(|it| it.has_rates)
    }
}

/// What this process's own subscriber sees.
#[derive(Clone, Debug, Default)]
pub(super) struct Live {
    pub(super) session: Option<Session>,
    pub(super) is_loading: bool,
    pub(super) is_stale: bool,
    pub(super) has_ended: bool,
    pub(super) has_rival: bool,
    pub(super) stats: Stats,
    pub(super) second: Option<Second>,
    pub(super) page: Page,
}

/// The last whole second.
#[derive(Clone, Debug, Default)]
pub(super) struct Second {
    pub(super) length: Duration,
    pub(super) before: Stats,
    pub(super) after: Stats,
    /// The median, 99th percentile and maximum, from the publisher's send. `None` with no message.
    pub(super) latency_ns: Option<[u64; 3]>,
    /// Messages seemed to arrive before they were sent.
    pub(super) clocks_differ: bool,
}

impl Second {
    pub(super) fn rate(&self, counter: impl Fn(&Stats) -> u64) -> f64 {
        counter(&self.after).saturating_sub(counter(&self.before)) as f64 / self.length.as_secs_f64()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    pub(super) rows: Vec<(String, Row)>,
    pub(super) matching: usize,
    pub(super) topics: usize,
    /// Quiet topics that made way for others.
    pub(super) evicted: u64,
}

/// One topic.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub(super) quote: Option<Quote>,
    /// The last trade's price and id.
    pub(super) trade: Option<(Option<Decimal>, u64)>,
    pub(super) state: Option<TradingState>,
    /// Messages were lost after its last quote, so a later one may be among them.
    pub(super) is_doubtful: bool,
    pub(super) per_second: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Server {
    pub(super) address: SocketAddr,
    pub(super) overview: Overview,
    /// The worst first, each with its requests a second.
    pub(super) subscribers: Vec<(SubscriberStatus, f64)>,
    /// It has been asked twice.
    pub(super) has_rates: bool,
}
