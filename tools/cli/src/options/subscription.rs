//! The options of a live subscription, for every command that takes one.

use tickcast_options::{FeedArgs, SubscriberArgs};
use tickcast_subscriber::{DEFAULT_QUEUE_EVENTS, Receiver, Slow, Subscriber};
use tickcast_wire::Pattern;

use crate::exit::Usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Subscription")]
pub(crate) struct SubscriptionArgs {
    #[command(flatten)]
    pub(crate) subscriber: SubscriberArgs,
    /// What to do when the output cannot keep up
    #[arg(long, value_enum, default_value_t = SlowArg::CatchUp)]
    pub(crate) slow: SlowArg,
    /// How many events may wait between the receiving thread and the output [default: 65536; none for catch-up]
    #[arg(long, value_name = "N")]
    queue: Option<usize>,
    #[command(flatten)]
    pub(crate) feed: FeedArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum SlowArg {
    CatchUp,
    Conflate,
    Drop,
    Fail,
}

impl SubscriptionArgs {
    /// Start any other thread first, since this may pin the caller.
    pub(crate) fn open(&self, patterns: &[Pattern]) -> anyhow::Result<Opened> {
        let mut options = self.subscriber.clone();
        // A message is committed only once it has been written out, which is later than when the next is asked for.
        options.manual_commit = true;
        let builder = options.builder(self.feed.feed()?)?.patterns(patterns.iter().cloned());
        let slow = match self.slow {
            SlowArg::CatchUp => Slow::CatchUp,
            SlowArg::Conflate => Slow::Conflate,
            SlowArg::Drop => Slow::Drop,
            SlowArg::Fail => Slow::Fail,
        };
        let opened = match self.queue {
            // The socket's buffer and the log already act as a queue, and a second thread would only add latency.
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
