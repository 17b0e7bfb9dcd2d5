//! A subscriber's options.

use std::time::Duration;

use tickcast_wire::{Feed, Pattern};

use crate::engine::Settings;
use crate::transport::SocketOptions;
use crate::{Error, Group, Order, Receiver, Slow, Start, Subscriber, Transport, Wait};

/// The options of a [`Subscriber`].
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) sockets: SocketOptions,
    pub(crate) wait: Option<Wait>,
    pub(crate) cpu: Option<usize>,
    pub(crate) until_end: bool,
}

impl Builder {
    pub(crate) fn new(feed: Feed) -> Self {
        Self {
            settings: Settings::new(feed),
            sockets: SocketOptions::default(),
            wait: None,
            cpu: None,
            until_end: false,
        }
    }

    /// Adds a pattern, of at most a million. With none, every topic is wanted.
    pub fn pattern(self, pattern: Pattern) -> Self {
        self.patterns([pattern])
    }

    /// Adds patterns.
    pub fn patterns(mut self, patterns: impl IntoIterator<Item = Pattern>) -> Self {
        self.settings.patterns.extend(patterns);
        self
    }

    /// Where to start. The default is live.
    pub fn start(mut self, start: Start) -> Self {
        self.settings.start = start;
        self
    }

    /// Makes the stream stop when an end mark is the last thing on every channel. By default a subscriber outlives its
    /// publisher, and goes on with the next.
    pub fn until_end(self, until_end: bool) -> Self {
        Self { until_end, ..self }
    }

    /// What a gap holds up. The default is its whole channel.
    pub fn order(mut self, order: Order) -> Self {
        self.settings.order = order;
        self
    }

    /// How live messages arrive. The default is multicast.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.settings.transport = transport;
        self
    }

    /// Joins a group, which stores its offsets and may share its messages with other members.
    pub fn group(mut self, group: Group) -> Self {
        self.settings.group = Some(group);
        self
    }

    /// Whether to sleep or spin. The default is to sleep, or to spin when pinned.
    pub fn wait(self, wait: Wait) -> Self {
        Self { wait: Some(wait), ..self }
    }

    /// Pins the thread that opens the subscriber to a CPU, by its real number.
    pub fn pin_to_core(self, number: usize) -> Self {
        Self { cpu: Some(number), ..self }
    }

    /// How long a gap may go with no progress before it is reported as lost. The default is 10 s.
    pub fn give_up(mut self, after: Duration) -> Self {
        self.settings.give_up_ns = after.as_nanos().try_into().unwrap_or(u64::MAX);
        self
    }

    /// Whether to take a feed that is history sent again. By default it is refused, lest anyone trade on it.
    pub fn accept_history(mut self, accept: bool) -> Self {
        self.settings.accept_history = accept;
        self
    }

    /// How much is held while gaps are open, shared among the feed's channels: 64 KiB to 2 GiB, by default 16 MiB.
    /// What does not fit is fetched from gap-fill later.
    pub fn reorder_bytes(mut self, bytes: usize) -> Self {
        self.settings.reorder_bytes = bytes;
        self
    }

    /// Each socket's receive buffer, by default 4 MiB. A warning is logged if the kernel grants less.
    pub fn socket_buffer_bytes(mut self, bytes: usize) -> Self {
        self.sockets.udp.buffer_bytes = bytes.min(1 << 30);
        self
    }

    /// Whether the kernel may hand over many datagrams as one. On by default.
    pub fn udp_offload(mut self, udp_offload: bool) -> Self {
        self.sockets.udp.offload = udp_offload;
        self
    }

    /// Has each read poll the network card's queue itself (`SO_BUSY_POLL`), which saves an interrupt on cards that
    /// allow it.
    pub fn busy_poll(mut self, time: Duration) -> Self {
        self.sockets.udp.busy_poll = Some(time);
        self
    }

    /// Throws away each datagram for which `lose` returns `true`, to try an application under loss. The subscriber
    /// repairs these as it does any other loss.
    pub fn lose_datagrams(mut self, lose: impl FnMut() -> bool + Send + 'static) -> Self {
        self.sockets.lose = Some(Box::new(lose));
        self
    }

    /// Joins the groups that the patterns need. Neither the publisher nor gap-fill need be running yet.
    pub fn open(self) -> Result<Subscriber, Error> {
        Subscriber::open(self)
    }

    /// Opens the subscriber on a thread of its own, which is the one that is pinned, and hands its events over through
    /// a queue of 16 to 16,777,216 events.
    pub fn hand_off(self, slow: Slow, queue_events: usize) -> Result<Receiver, Error> {
        Receiver::start(self, slow, queue_events)
    }
}
