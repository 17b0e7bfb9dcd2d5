//! The options of a live subscription, for every command that takes one.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tickcast_subscriber::{
    Builder, DEFAULT_QUEUE_EVENTS, Group, Order, Receiver, Slow, Start, Subscriber, Transport, Wait,
};
use tickcast_wire::{Channel, Feed, GroupName, Mode, Pattern, Seq, Session};

use super::feed::FeedArgs;
use super::units;
use crate::exit::Usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Subscription")]
pub(crate) struct SubscriptionArgs {
    /// Where to start; a time is written like 2026-07-13T14:30:00Z [default: live]
    #[arg(long, value_name = "live|earliest|snapshot|SEQ|TIME", value_parser = start)]
    pub(crate) from: Option<Start>,
    /// With --from SEQ: fail unless the feed is still this session, the one that the number came from
    #[arg(long, value_name = "ID", requires = "from")]
    session: Option<Session>,
    /// Stop when an end mark is the last thing on every channel
    #[arg(long)]
    pub(crate) until_end: bool,
    /// Report a gap as lost when it has gone this long with no progress
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = units::duration)]
    give_up: Duration,
    /// How live messages arrive
    #[arg(long, value_enum, default_value_t = TransportArg::Multicast)]
    transport: TransportArg,
    /// What a gap holds up: its whole channel, or only the topics that it touched
    #[arg(long, value_enum, default_value_t = OrderArg::Channel)]
    pub(crate) order: OrderArg,
    /// What to do when the output cannot keep up
    #[arg(long, value_enum, default_value_t = SlowArg::CatchUp)]
    pub(crate) slow: SlowArg,
    /// How many events may wait between the receiving thread and the output [default: 65536; none for catch-up]
    #[arg(long, value_name = "N")]
    queue: Option<usize>,
    /// Resume where this group last committed, and commit what has been written
    #[arg(long, value_name = "NAME")]
    pub(crate) group: Option<GroupName>,
    /// How the group's members share its messages [default: exclusive]
    #[arg(long, requires = "group", value_parser = mode())]
    pub(crate) mode: Option<Mode>,
    /// Pin the receiving thread to this CPU; implies --wait spin
    #[arg(long, value_name = "N")]
    pub(crate) core: Option<usize>,
    /// Whether to sleep or to spin while nothing arrives [default: block]
    #[arg(long, value_enum)]
    wait: Option<WaitArg>,
    /// Take a feed that is history sent again by `tickcast replay`
    #[arg(long, alias = "allow-history")]
    pub(crate) accept_history: bool,
    /// Each socket's receive buffer [default: 4MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) socket_buffer: Option<u64>,
    /// Poll the network card's queue in each read for this long, like 50us
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    busy_poll: Option<Duration>,
    #[command(flatten)]
    pub(crate) feed: FeedArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum TransportArg {
    Multicast,
    Shm,
    Tcp,
}

impl From<TransportArg> for Transport {
    fn from(transport: TransportArg) -> Self {
        match transport {
            TransportArg::Multicast => Self::Multicast,
            TransportArg::Shm => Self::SharedMemory,
            TransportArg::Tcp => Self::Tcp,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum OrderArg {
    Channel,
    Topic,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SlowArg {
    CatchUp,
    Conflate,
    Drop,
    Fail,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum WaitArg {
    Block,
    Spin,
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    let by_name = |name: String| Mode::ALL.into_iter().find(|mode| mode.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Mode::ALL.map(Mode::name)).map(by_name)
}

fn start(text: &str) -> Result<Start, String> {
    match (text, text.parse()) {
        ("live" | "latest", _) => Ok(Start::Live),
        ("earliest", _) => Ok(Start::Earliest),
        ("snapshot", _) => Ok(Start::Snapshot),
        (_, Ok(0)) => Err("sequence numbers start at 1".into()),
        (_, Ok(number)) => Ok(Start::Seq(Seq(number))),
        _ => tickcast_formats::parse_time(text)
            .map(Start::Time)
            .map_err(|cause| format!("give live, earliest, snapshot, a sequence number or a time ({cause})")),
    }
}

impl SubscriptionArgs {
    pub(crate) fn transport(&self) -> Transport {
        self.transport.into()
    }

    /// What is to be received, with nothing that others would notice: no group, and no CPU.
    pub(crate) fn builder(&self, feed: Feed, patterns: &[Pattern]) -> Result<Builder, Usage> {
        let start = match (self.from.clone().unwrap_or_default(), self.session) {
            (Start::Seq(seq), Some(session)) => {
                Start::Offsets(session, Channel::all(feed.channels.len()).map(|channel| (channel, seq)).collect())
            }
            (_, Some(_)) => return Err(Usage("--session goes with a sequence number in --from".into())),
            (start, None) => start,
        };
        Ok(Subscriber::builder(feed)
            .patterns(patterns.iter().cloned())
            .start(start)
            .until_end(self.until_end)
            .give_up(self.give_up)
            .accept_history(self.accept_history)
            .transport(self.transport())
            .order(match self.order {
                OrderArg::Channel => Order::Channel,
                OrderArg::Topic => Order::Topic,
            }))
    }

    /// Start any other thread first, since this may pin the caller.
    pub(crate) fn open(&self, patterns: &[Pattern]) -> anyhow::Result<Opened> {
        let mut builder = self.builder(self.feed.feed()?, patterns)?;
        if let Some(name) = &self.group {
            builder = builder.group(Group::new(name.clone(), self.mode.unwrap_or_default()).manual_commit());
        }
        if let Some(cpu) = self.core {
            builder = builder.pin_to_core(cpu);
        }
        if let Some(wait) = self.wait {
            builder = builder.wait(if wait == WaitArg::Spin { Wait::Spin } else { Wait::Block });
        }
        if let Some(bytes) = self.socket_buffer {
            builder = builder.socket_buffer_bytes(bytes as usize);
        }
        if let Some(time) = self.busy_poll {
            builder = builder.busy_poll(time);
        }
        let slow = match self.slow {
            SlowArg::CatchUp => Slow::CatchUp,
            SlowArg::Conflate => Slow::Conflate,
            SlowArg::Drop => Slow::Drop,
            SlowArg::Fail => Slow::Fail,
        };
        let opened = match self.queue {
            // The socket's buffer and the log are queue enough, and a second thread would only add latency.
            None if slow == Slow::CatchUp => builder.open().map(|subscriber| Opened::Direct(subscriber.into())),
            queue => builder
                .hand_off(slow, queue.unwrap_or(DEFAULT_QUEUE_EVENTS))
                .map(|receiver| Opened::Queued(receiver.into())),
        };
        let mut subscription = opened.map_err(|error| match error {
            tickcast_subscriber::Error::Options(why) => anyhow::Error::from(Usage(why)),
            other => other.into(),
        })?;
        match &mut subscription {
            Opened::Direct(subscriber) => crate::metrics::watch_subscription(&mut **subscriber),
            Opened::Queued(receiver) => crate::metrics::watch_subscription(&mut **receiver),
        }
        Ok(subscription)
    }
}

/// A command matches on this once and is generic from there, so no event costs a dynamic call.
pub(crate) enum Opened {
    Direct(Box<Subscriber>),
    Queued(Box<Receiver>),
}
