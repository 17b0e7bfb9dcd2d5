//! The ways to set tickcast up. Each is a system of its own, so that one run can compare any of them.

use crate::harness::{Transport, Workload};

/// The plain system, and the start of every variant's name.
pub(crate) const TICKCAST: &str = "tickcast";
/// What may follow it, each after a hyphen.
pub(crate) const WORDS: &str =
    "handles, backlog, xdp, shm, tcp, sleeping, threaded, secure, archive, member, unfiltered, symbol, replay, busy";

/// What a name such as `tickcast-sleeping-tcp` asks for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Variant {
    /// It publishes to topic handles, and not by name.
    pub(crate) handles: bool,
    /// It polls only when it has nothing to publish.
    backlog: bool,
    pub(crate) xdp: bool,
    transport: Option<Transport>,
    /// The subscriber sleeps between messages.
    pub(crate) sleeping: bool,
    /// Gap-fill has its own thread, as it does when a station is not pinned.
    pub(crate) threaded: bool,
    pub(crate) secure: bool,
    pub(crate) archive: bool,
    pub(crate) member: bool,
    pub(crate) unfiltered: bool,
    /// The subscriber follows one topic over TCP, and its bytes are counted.
    pub(crate) symbol: bool,
    pub(crate) neighbour: Option<Neighbour>,
}

/// What a third process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Neighbour {
    Replay,
    Busy,
}

impl Variant {
    /// `None` for any other system.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (mut words, mut variant) = (name.split('-'), Self::default());
        words.next().filter(|&first| first == TICKCAST)?;
        for word in words {
            match word {
                "handles" => variant.handles = true,
                "backlog" => variant.backlog = true,
                "xdp" => variant.xdp = true,
                "shm" => variant.transport = Some(Transport::Shm),
                "tcp" => variant.transport = Some(Transport::Tcp),
                "sleeping" => variant.sleeping = true,
                "threaded" => variant.threaded = true,
                "secure" => variant.secure = true,
                "archive" => variant.archive = true,
                "member" => variant.member = true,
                "unfiltered" => variant.unfiltered = true,
                "symbol" => variant.symbol = true,
                "replay" => variant.neighbour = Some(Neighbour::Replay),
                "busy" => variant.neighbour = Some(Neighbour::Busy),
                _ => return None,
            }
        }
        Some(variant)
    }

    /// The run's workload, as this variant carries it.
    pub(crate) fn workload(self, run: &Workload) -> Workload {
        Workload {
            transport: if self.symbol { Transport::Tcp } else { self.transport.unwrap_or(run.transport) },
            one_topic: self.symbol,
            flush_batches: !self.backlog,
            // The window keeps a socket's buffer from overflowing, and each channel has a socket.
            window: run.window.saturating_mul(run.channels.into()),
            ..*run
        }
    }
}
