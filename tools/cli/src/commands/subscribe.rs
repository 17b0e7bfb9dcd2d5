//! `tickcast subscribe`: prints a live feed.

mod member;
mod printer;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Map, Value, json};
use tickcast_formats::Format;
use tickcast_subscriber::{Monitor, Stats, Subscription};
use tickcast_wire::internal::Kind;
use tickcast_wire::{Digest, Event, Pattern};

use crate::exit::{Outcome, Usage, cut_short, is_closed_output};
use crate::log::say;
use crate::metrics::MetricsArgs;
use crate::options::output::OutputArgs;
use crate::options::subscription::{Opened, SubscriptionArgs};
use crate::signals::stopping;
use member::MemberOutput;
use printer::{PlainOutput, Printer};

/// The longest wait before signals and commits are checked.
const POLL_TIMEOUT: Duration = Duration::from_millis(20);
/// How long the last commit may take: after a signal, and otherwise.
const SIGNAL_COMMIT_TIMEOUT: Duration = Duration::from_millis(1200);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Receives a feed and prints it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickcast subscribe EQ/US/NYSE/ 'EQ/US/*/AAPL' --interface eth0 --gapfill 10.0.0.5:7702"
)]
pub(crate) struct Args {
    /// A topic, a prefix like EQ/US/NYSE/, or a pattern with * and > [default: every topic]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    /// Stop after this many market events
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Write the counters to this file at exit, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Give a digest of the messages at exit, to compare with `tickcast verify`
    #[arg(long)]
    digest: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    subscription: SubscriptionArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

#[derive(Default)]
struct RunSummary {
    digest: Option<Digest>,
    loss: bool,
    /// The count or the end was reached.
    all: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.metrics.serve("subscribe")?;
        if self.output.format() == Format::Parquet && self.subscription.subscriber.group.is_some() {
            return Err(
                Usage("a group cannot commit Parquet, which is whole only at exit; use jsonl or csv".into()).into()
            );
        }
        // Made now, so that a bad path is not first found at the end of the day.
        let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
        let stats_file = self.stats.as_ref().map(create).transpose()?;
        match self.subscription.open(&self.patterns)? {
            Opened::Direct(mut subscriber) => self.receive(&mut *subscriber, None, stats_file),
            Opened::Queued(mut receiver) => {
                let monitor = receiver.monitor();
                self.receive(&mut *receiver, Some(monitor), stats_file)
            }
        }
    }

    /// `thread` watches the receiving thread, if there is one: its failure ends a wait for the reader of stdout.
    fn receive(
        &self,
        subscription: &mut impl Subscription,
        thread: Option<Monitor>,
        stats_file: Option<File>,
    ) -> anyhow::Result<Outcome> {
        let stdout = self.output.stdout(move || thread.as_ref().is_some_and(Monitor::has_failed))?;
        let mut received =
            RunSummary { digest: (self.digest || stats_file.is_some()).then(Digest::default), ..RunSummary::default() };

        let format = self.output.format();
        let mut result = if self.subscription.subscriber.group.is_some() {
            self.print_all(subscription, MemberOutput::new(format, stdout), &mut received)
        } else {
            self.print_all(subscription, PlainOutput::new(format, stdout), &mut received)
        };
        // What a member leaves undone stays with its group, so a member is never cut short.
        let is_finite = (self.count.is_some() || self.subscription.subscriber.until_end)
            && self.subscription.subscriber.group.is_none();
        let is_cut_short = is_finite && stopping() && !(received.all && result.is_ok());
        if result.is_ok() {
            result = subscription
                .commit_and_wait(if stopping() { SIGNAL_COMMIT_TIMEOUT } else { COMMIT_TIMEOUT })
                .map_err(Into::into);
        } else if result.as_ref().is_err_and(is_closed_output) {
            result = subscription.take_failure().map_or(Ok(()), |failure| Err(failure.into()));
        }

        let stats = subscription.stats();
        if let Some(mut file) = stats_file {
            writeln!(file, "{}", stats_json(&stats, subscription, received.digest))
                .context("cannot write the statistics")?;
        }
        if result.is_ok() || stats.delivered > 0 {
            say(summary(&stats, received.digest.filter(|_| self.digest)));
        }
        result?;
        if is_cut_short { Err(cut_short()) } else { Ok(Outcome::incomplete_if(received.loss)) }
    }

    /// What was received before a failure of the subscription is still written.
    fn print_all(
        &self,
        subscription: &mut impl Subscription,
        mut printer: impl Printer,
        received: &mut RunSummary,
    ) -> anyhow::Result<()> {
        let copied = self.copy(subscription, &mut printer, received);
        if copied.as_ref().is_err_and(|error| error.is::<io::Error>()) {
            return copied;
        }
        let written = printer.finish(subscription);
        copied.and(written.context("cannot write the output"))
    }

    fn copy(
        &self,
        subscription: &mut impl Subscription,
        printer: &mut impl Printer,
        received: &mut RunSummary,
    ) -> anyhow::Result<()> {
        let (mut left, mut timeout) = (self.count.unwrap_or(u64::MAX), Duration::ZERO);
        while left > 0 && !stopping() {
            let Some(event) = subscription.next_timeout(std::mem::take(&mut timeout))? else {
                printer.proceed(subscription, true)?;
                if subscription.is_finished() {
                    break;
                }
                timeout = POLL_TIMEOUT;
                continue;
            };
            printer.print(&event)?;
            match event {
                Event::Message(message) => {
                    received.digest.iter_mut().for_each(|digest| digest.add(&message));
                    left -= u64::from(Kind::of(&message.body()).has_topic());
                }
                Event::Notice(notice) => received.loss |= notice.is_loss(),
            }
            printer.proceed(subscription, false)?;
        }
        received.all = left == 0 || subscription.is_finished();
        Ok(())
    }
}

fn stats_json(stats: &Stats, subscription: &impl Subscription, digest: Option<Digest>) -> Value {
    let mut all: Map<_, _> = stats.named().map(|(name, value)| (name.into(), value.into())).collect();
    all.insert("lines".into(), stats.lines.map(|line| json!({ "wins": line.wins, "losses": line.losses })).into());
    all.insert("session".into(), subscription.session().map(|session| session.to_string()).into());
    all.insert("digest".into(), digest.map(|digest| digest.to_string()).into());
    all.into()
}

fn summary(stats: &Stats, digest: Option<Digest>) -> String {
    let mut text = format!("delivered {}, repaired {}, lost {}", stats.delivered, stats.repaired, stats.lost);
    let unusual = [
        (stats.breaks, "breaks"),
        (stats.replayed, "replayed"),
        (stats.echoed, "recovered by echo"),
        (stats.conflated, "conflated"),
        (stats.dropped, "dropped as too slow"),
        (stats.kernel_drops, "dropped by the kernel"),
        (stats.corrupt, "corrupt"),
        (stats.foreign, "foreign"),
    ];
    text.extend(unusual.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {what} {count}")));
    text.extend(digest.map(|digest| format!("\ndigest {digest}")));
    text
}
