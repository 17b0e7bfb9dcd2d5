//! `tickcast subscribe`: prints a live feed.

mod member;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Map, Value, json};
use tickcast_formats::{Format, Output};
use tickcast_subscriber::Stats;
use tickcast_wire::{Body, Digest, Event, Pattern};

use crate::exit::{Outcome, Usage, cut_short, is_closed_output};
use crate::log::say;
use crate::metrics::MetricsArgs;
use crate::options::output::OutputArgs;
use crate::options::subscription::SubscriptionArgs;
use crate::signals::stopping;
use crate::stdout::Stdout;
use crate::subscription::Subscription;
use member::MemberOutput;

/// The longest wait before signals and commits are looked at.
const PATIENCE: Duration = Duration::from_millis(20);
/// A write to a slow reader's pipe is kept short, since meanwhile a publisher hears nothing of this subscriber's progress.
const PIPE_FLUSH_EVENTS: u32 = 20;
/// How long the last commit may take: after a signal, and otherwise.
const HURRIED_COMMIT: Duration = Duration::from_millis(1200);
const LAST_COMMIT: Duration = Duration::from_secs(10);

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
struct Seen {
    digest: Option<Digest>,
    loss: bool,
    /// The count or the end was reached.
    all: bool,
}

/// Where events are written.
trait Printer {
    fn print(&mut self, event: &Event<'_>) -> io::Result<()>;
    /// Called after each event, and when there is none.
    fn proceed(&mut self, subscription: &mut Subscription, is_idle: bool) -> anyhow::Result<()>;
    fn finish(self, subscription: &mut Subscription) -> anyhow::Result<()>;
}

/// The output of a subscriber that is in no group.
struct PlainOutput {
    output: Output<Stdout>,
    unflushed: u32,
}

impl Printer for PlainOutput {
    #[inline]
    fn print(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.unflushed += 1;
        self.output.write(event)
    }

    #[inline]
    fn proceed(&mut self, _: &mut Subscription, is_idle: bool) -> anyhow::Result<()> {
        if is_idle || self.unflushed >= PIPE_FLUSH_EVENTS && self.output.sink_mut().can_block() {
            self.unflushed = 0;
            self.output.flush()?;
        }
        Ok(())
    }

    fn finish(self, _: &mut Subscription) -> anyhow::Result<()> {
        Ok(self.output.finish().map(drop)?)
    }
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.metrics.serve("subscribe")?;
        if self.output.format() == Format::Parquet && self.subscription.group.is_some() {
            return Err(
                Usage("a group cannot commit Parquet, which is whole only at exit; use jsonl or csv".into()).into()
            );
        }
        // Made now, so that a bad path does not come to light at the end of the day.
        let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
        let stats_file = self.stats.as_ref().map(create).transpose()?;
        let mut subscription = self.subscription.open(&self.patterns)?;
        let monitor = subscription.thread_monitor();
        let stdout = self.output.stdout(move || monitor.as_ref().is_some_and(|monitor| monitor.has_failed()))?;
        let mut seen = Seen { digest: (self.digest || stats_file.is_some()).then(Digest::default), ..Seen::default() };

        let format = self.output.format();
        let mut result = if self.subscription.group.is_some() {
            self.print_all(&mut subscription, MemberOutput::new(format, stdout), &mut seen)
        } else {
            self.print_all(
                &mut subscription,
                PlainOutput { output: Output::new(format, stdout), unflushed: 0 },
                &mut seen,
            )
        };
        // What a member leaves undone is its group's still.
        let is_finite = (self.count.is_some() || self.subscription.until_end) && self.subscription.group.is_none();
        let is_cut_short = is_finite && stopping() && !(seen.all && result.is_ok());
        if result.is_ok() {
            result =
                subscription.commit_and_wait(if stopping() { HURRIED_COMMIT } else { LAST_COMMIT }).map_err(Into::into);
        } else if result.as_ref().is_err_and(is_closed_output) {
            result = subscription.failure().map_or(Ok(()), |failure| Err(failure.into()));
        }

        let stats = subscription.stats();
        if let Some(mut file) = stats_file {
            writeln!(file, "{}", stats_json(&stats, &subscription, seen.digest))
                .context("cannot write the statistics")?;
        }
        if result.is_ok() || stats.delivered > 0 {
            say(summary(&stats, seen.digest.filter(|_| self.digest)));
        }
        result?;
        if is_cut_short { Err(cut_short()) } else { Ok(Outcome::incomplete_if(seen.loss)) }
    }

    /// What was received before a failure of the subscription is still written.
    fn print_all(
        &self,
        subscription: &mut Subscription,
        mut printer: impl Printer,
        seen: &mut Seen,
    ) -> anyhow::Result<()> {
        let copied = self.copy(subscription, &mut printer, seen);
        if copied.as_ref().is_err_and(|error| error.is::<io::Error>()) {
            return copied;
        }
        let written = printer.finish(subscription);
        copied.and(written.context("cannot write the output"))
    }

    fn copy(&self, subscription: &mut Subscription, printer: &mut impl Printer, seen: &mut Seen) -> anyhow::Result<()> {
        let (mut left, mut timeout) = (self.count.unwrap_or(u64::MAX), Duration::ZERO);
        while left > 0 && !stopping() {
            let Some(event) = subscription.next_timeout(std::mem::take(&mut timeout))? else {
                printer.proceed(subscription, true)?;
                if subscription.is_finished() {
                    break;
                }
                timeout = PATIENCE;
                continue;
            };
            printer.print(&event)?;
            match event {
                Event::Message(message) => {
                    seen.digest.iter_mut().for_each(|digest| digest.add(&message));
                    left -= u64::from(!matches!(message.body(), Body::Watermark));
                }
                Event::Notice(notice) => seen.loss |= notice.is_loss(),
            }
            printer.proceed(subscription, false)?;
        }
        seen.all = left == 0 || subscription.is_finished();
        Ok(())
    }
}

fn stats_json(stats: &Stats, subscription: &Subscription, digest: Option<Digest>) -> Value {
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
        (stats.echoed, "mended by echo"),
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
