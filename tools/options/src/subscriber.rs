//! The options of a live subscriber.

use std::time::Duration;

use tickcast_subscriber::{Builder, Group, Order, Start, Subscriber, Transport, Wait};
use tickcast_wire::{Channel, Feed, GroupName, Kinds, Mode, Pattern, Seq, Session};

use crate::spec::{Spec, Usage, all_of, choose};
use crate::table::options;
use crate::{position, units};

/// Each transport by its name.
pub const TRANSPORTS: [(&str, Transport); 3] =
    [("multicast", Transport::Multicast), ("shm", Transport::SharedMemory), ("tcp", Transport::Tcp)];
const ORDERS: [(&str, Order); 2] = [("channel", Order::Channel), ("topic", Order::Topic)];
/// Each way to wait, by its name.
pub const WAITS: [(&str, Wait); 2] = [("block", Wait::Block), ("spin", Wait::Spin)];

fn modes() -> [(&'static str, Mode); Mode::ALL.len()] {
    Mode::ALL.map(|mode| (mode.name(), mode))
}

options! {
    /// What a subscriber receives, and how.
    SubscriberArgs under Some("Subscription");

    /// The topics to receive. Commands take them as positional arguments
    pattern: Vec<Pattern> = Spec::text("PATTERN").bindings_only();
    /// Only these kinds of message, like quote,trade; notices and watermarks always pass [default: all]
    kinds: Vec<Kinds> = Spec::text("KINDS");
    /// Keep order books, and repair them after a loss
    books: bool = Spec::switch().bindings_only();
    /// Where to start; a time is written like 2026-07-13T14:30:00Z [default: live]
    from: Option<Start> = Spec::position("live|earliest|snapshot|SEQ|TIME").named("start"), position::start;
    /// Each channel's next sequence number, in place of a start
    offset: Vec<(Channel, Seq)> =
        Spec { names: Some(["offset", "start"]), ..Spec::text("CHANNEL:NEXT").bindings_only() }, position::offset;
    /// With --from SEQ: fail unless the feed is still this session, the one that the sequence number came from
    session: Option<Session> = Spec::text("ID");
    /// Stop when an end mark is the last thing on every channel
    until_end: bool = Spec::switch();
    /// Report a gap as lost when it has gone this long with no progress [default: 10s]
    give_up: Option<Duration> = Spec::duration("DURATION"), units::duration;
    /// How live messages arrive [default: multicast]
    transport: Option<Transport> = Spec::choice("TRANSPORT", &TRANSPORTS), |word: &str| choose(word, &TRANSPORTS);
    /// What a gap holds up: its whole channel, or only the topics that it touched [default: channel]
    order: Option<Order> = Spec::choice("ORDER", &ORDERS), |word: &str| choose(word, &ORDERS);
    /// Resume where this group last committed, and commit what has been written
    group: Option<GroupName> = Spec::text("NAME");
    /// How the group's members share its messages [default: exclusive]
    mode: Option<Mode> = Spec::choice("MODE", &modes()).needs("group"), |word: &str| choose(word, &modes());
    /// Leave commits to the caller. The command always commits by itself, once its output is written
    manual_commit: bool = Spec::switch().needs("group").bindings_only();
    /// Pin the receiving thread to this CPU; implies --wait spin
    core: Option<usize> = Spec::text("N"), units::cpu;
    /// Whether to sleep or to spin while nothing arrives [default: block]
    wait: Option<Wait> = Spec::choice("WAIT", &WAITS), |word: &str| choose(word, &WAITS);
    /// Take a feed that is history sent again by `tickcast replay`
    accept_history: bool = Spec { flag_alias: Some("allow-history"), ..Spec::switch() };
    /// Each socket's receive buffer [default: 4MiB]
    socket_buffer: Option<u64> = Spec::text("SIZE").named("socket_buffer_bytes"), units::size;
    /// Receive by AF_XDP, in place of the kernel's UDP; one process on an interface can
    xdp: bool = Spec::switch();
    /// Poll the network card's queue in each read for this long, like 50us
    busy_poll: Option<Duration> = Spec::duration("DURATION"), units::duration;
    /// Do not let the kernel hand over many datagrams as one
    no_udp_offload: bool = Spec::switch().bindings_only();
}

impl SubscriberArgs {
    /// A builder with all of these options.
    pub fn builder(&self, feed: Feed) -> Result<Builder, Usage> {
        let mut builder = self.passive_builder(feed)?.xdp(self.xdp);
        if let Some(name) = &self.group {
            let group = Group::new(name.clone(), self.mode.unwrap_or_default());
            builder = builder.group(if self.manual_commit { group.manual_commit() } else { group });
        }
        builder = self.core.into_iter().fold(builder, Builder::pin_to_core);
        builder = self.wait.into_iter().fold(builder, Builder::wait);
        builder =
            self.socket_buffer.map(|bytes| bytes as usize).into_iter().fold(builder, Builder::socket_buffer_bytes);
        Ok(self.busy_poll.into_iter().fold(builder, Builder::busy_poll))
    }

    /// A builder for the same messages that nobody else would notice: it joins no group, and takes no CPU or queue.
    pub fn passive_builder(&self, feed: Feed) -> Result<Builder, Usage> {
        let start = self.start(&feed)?;
        self.check_xdp()?;
        let builder = Subscriber::builder(feed)
            .patterns(self.pattern.iter().cloned())
            .kinds(all_of(&self.kinds))
            .start(start)
            .until_end(self.until_end)
            .accept_history(self.accept_history)
            .udp_offload(!self.no_udp_offload)
            .transport(self.transport.unwrap_or_default())
            .order(self.order.unwrap_or_default());
        Ok(self.give_up.into_iter().fold(builder, Builder::give_up))
    }

    fn check_xdp(&self) -> Result<(), Usage> {
        let [xdp, transport, busy_poll] = ["xdp", "transport", "busy_poll"].map(|field| self.name(field));
        if self.xdp && self.transport.unwrap_or_default() != Transport::Multicast {
            Err(Usage(format!("{xdp} is a way to receive multicast; leave it out, or {transport}")))
        } else if self.xdp && self.busy_poll.is_some() {
            Err(Usage(format!("{busy_poll} is done in a read, and {xdp} makes none; give only one of the two")))
        } else {
            Ok(())
        }
    }

    fn start(&self, feed: &Feed) -> Result<Start, Usage> {
        let [from, offset, session] = ["from", "offset", "session"].map(|field| self.name(field));
        let channels = feed.channels.len();
        if let Some((channel, _)) = self.offset.iter().find(|(channel, _)| channel.index() >= channels) {
            return Err(Usage(format!("{offset} names channel {channel}; the feed's are 0 to {}", channels - 1)));
        }
        match (self.from.clone(), self.session, !self.offset.is_empty()) {
            (start, None, false) => Ok(start.unwrap_or_default()),
            (Some(Start::Seq(next)), Some(id), false) => {
                Ok(Start::Offsets(id, Channel::all(channels).map(|channel| (channel, next)).collect()))
            }
            (_, Some(_), false) => Err(Usage(format!("{session} goes with a sequence number in {from}"))),
            (None, Some(id), true) => Ok(Start::Offsets(id, self.offset.clone())),
            (None, None, true) => {
                Err(Usage(format!("the sequence numbers in {offset} need the {session} that they came from")))
            }
            (Some(_), _, true) => Err(Usage(format!("give only one of {from} and {offset}"))),
        }
    }
}
