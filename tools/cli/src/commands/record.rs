//! `tickcast record`: gives a live feed to a [`Recorder`], from where its directory says that it had got to.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tickcast_formats::{Format, Output};
use tickcast_options::{all_of, units};
use tickcast_record::{Options, Recorder, Summary};
use tickcast_subscriber::{Error, Order, Slow, Start, Subscriber};
use tickcast_wire::{Channel, Event, Mode, Notice, OwnedMessage, Seq, Session};

use super::subscribe::stats_json;
use crate::exit::{Outcome, Usage, cut_short};
use crate::hints::PatternHints;
use crate::log::say;
use crate::metrics::MetricsArgs;
use crate::options::output::create_stats_file;
use crate::options::subscription::{Opened, SubscriptionArgs};
use crate::signals::{since_signal, stopping};

/// The longest wait before signals are checked, and the usual time between the recorder's ticks.
const POLL_TIMEOUT: Duration = Duration::from_millis(20);
/// The clock is read once in this many events.
const BATCH: u64 = 64;
/// After a signal, no further file is finished once this long has passed.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);
/// How long a group's last commit may take: after a signal, and otherwise.
const SIGNAL_COMMIT_TIMEOUT: Duration = Duration::from_millis(500);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Records a feed as a Parquet data set, and goes on after any stop with no row repeated or missing
#[derive(clap::Args)]
#[command(
    after_help = "Example:
  tickcast record EQ/US/ --into ticks --from earliest
  duckdb -c \"from 'ticks/kind=trade/*/*.parquet'\"",
    mut_arg("from", |arg| arg.help("Where a new recording starts; a later run goes on from the last [default: live]")),
    mut_arg("order", |arg| arg.hide(true))
)]
pub(crate) struct Args {
    /// The data set's directory
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// How much event time each file covers, up to 24h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = units::duration)]
    every: Duration,
    /// Stop after this many market events
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Write the counters to this file at exit, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    subscription: SubscriptionArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Args {
    pub(crate) fn run(mut self) -> anyhow::Result<Outcome> {
        self.check()?;
        self.metrics.serve("record")?;
        // A position is one number for each channel, and this order keeps each topic's too.
        self.subscription.subscriber.order = Some(Order::Channel);
        let (feed, stats_file) = (self.subscription.feed.feed()?, create_stats_file(self.stats.as_deref())?);
        let mut recorder = self.open_recorder()?;
        let hints = PatternHints::start(&feed, &self.subscription.patterns);
        let (mut opened, copied) = loop {
            let mut opened = self.subscribe(&recorder, feed.channels.len())?;
            let copied = self.copy(&mut opened, &mut recorder);
            match copied.as_ref().err().and_then(|error| error.downcast_ref()) {
                Some(&Error::OtherSession { found, .. }) if recorder.session().is_some() => {
                    tracing::warn!("the feed has moved to session {found} since the last run, which is recorded next");
                    recorder.join(found)?;
                }
                Some(Error::Unavailable { .. }) if recorder.session().is_some() && !recorder.is_new() => {
                    let why =
                        "the recording is ahead of gap-fill; start the publisher, or record into another directory";
                    break (opened, copied.context(why));
                }
                _ => break (opened, copied),
            }
        };
        // What was received before a failure of the subscription is still written.
        let finished = recorder.finish(|| since_signal() >= SIGNAL_GRACE);
        let subscription = opened.as_dyn();
        if let Some(mut file) = stats_file {
            let json = stats_json(&subscription.stats(), subscription.session(), None);
            writeln!(file, "{json}").context("cannot write the statistics")?;
        }
        let (has_all, summary) = (copied?, finished?);
        subscription.commit_and_wait(if stopping() { SIGNAL_COMMIT_TIMEOUT } else { COMMIT_TIMEOUT })?;
        if summary.messages == 0 || self.subscription.patterns.len() > 1 {
            hints.finish();
        }
        self.report(summary);
        let options = &self.subscription.subscriber;
        let is_finite = options.group.is_none() && (self.count.is_some() || options.until_end);
        ensure!(!is_finite || has_all && summary.open_files == 0, cut_short());
        Ok(Outcome::incomplete_if(summary.losses > 0))
    }

    fn check(&self) -> Result<(), Usage> {
        let refusal = if !matches!(self.subscription.subscriber.mode, None | Some(Mode::Exclusive | Mode::Failover)) {
            "a recording has all of each channel; use --mode exclusive or failover, and split the work by patterns"
        } else if self.subscription.queue.slow == Some(Slow::Conflate) {
            "--slow conflate would leave rows out of the recording in silence; use catch-up, drop or fail"
        } else if self.subscription.subscriber.group.is_some() && self.subscription.queue.hand_off().is_some() {
            "behind a queue, a recording cannot tell what its group's other members took; leave out --queue and --slow"
        } else if self.into.to_string_lossy().contains("://") {
            "--into is a directory on this host; copy its files to a store once they have appeared"
        } else {
            return Ok(());
        };
        Err(Usage(refusal.into()))
    }

    fn open_recorder(&self) -> anyhow::Result<Recorder> {
        let mut options = Options::default();
        options.every = self.every;
        options.patterns = self.subscription.patterns.clone();
        options.kinds = all_of(&self.subscription.subscriber.kinds);
        if let Some(Start::Time(time)) = self.subscription.subscriber.from {
            options.start_time = Some(time);
        }
        Recorder::open(&self.into, &options).map_err(|error| match error {
            tickcast_record::Error::Period => Usage(format!("--every is {:?}, but {error}", self.every)).into(),
            tickcast_record::Error::OtherSelection { .. } => Usage(error.to_string()).into(),
            error => error.into(),
        })
    }

    fn subscribe(&self, recorder: &Recorder, channels: usize) -> anyhow::Result<Opened> {
        let is_live = matches!(self.subscription.subscriber.from, None | Some(Start::Live));
        match recorder.offsets(channels) {
            Some((session, offsets)) => {
                let (into, unused) = (self.into.display(), if is_live { "" } else { "; --from is only for a new one" });
                say(format_args!("going on with the recording in {into}, in session {session}{unused}"));
                self.subscription.open_with(|it| it.start(Start::Offsets(session, offsets)).accept_expired(true))
            }
            // An earlier run was waiting for the feed, and would have had all of it.
            None if is_live && !recorder.is_new() => self.subscription.open_with(|it| it.start(Start::Earliest)),
            None => self.subscription.open(),
        }
    }

    /// Returns whether the count or the end was reached.
    fn copy(&self, opened: &mut Opened, recorder: &mut Recorder) -> anyhow::Result<bool> {
        let (mut left, mut has_joined, mut ticked_at) = (self.count.unwrap_or(u64::MAX), false, Instant::now());
        let (is_member, mut timeout) = (self.subscription.subscriber.group.is_some(), POLL_TIMEOUT);
        while left > 0 && !stopping() {
            // A member's turn begins only after a wait.
            let (mut is_idle, mut may_begin_turn) = (false, is_member && !timeout.is_zero());
            for _ in 0..left.min(BATCH) {
                let Some(event) = opened.next_timeout(std::mem::take(&mut timeout))? else {
                    is_idle = true;
                    break;
                };
                if has_joined && !std::mem::take(&mut may_begin_turn) {
                    left -= record(recorder, &event)?;
                    continue;
                }
                // The session or the turn may be known only now, and cannot be asked for while an event is lent.
                let message;
                let event = match event {
                    Event::Message(lent) => {
                        message = OwnedMessage::from(&lent);
                        Event::Message(message.as_message())
                    }
                    Event::Notice(notice) => Event::Notice(notice),
                };
                has_joined = has_joined || join(opened.as_dyn().session(), recorder)?;
                if has_joined {
                    if let Opened::Direct(subscriber) = &*opened {
                        note_others_turns(subscriber, recorder)?;
                    }
                    left -= record(recorder, &event)?;
                }
            }
            let is_finished = is_idle && opened.as_dyn().is_finished();
            let is_commit_due = opened.commit_is_due();
            if is_finished || is_commit_due || ticked_at.elapsed() >= POLL_TIMEOUT {
                pass_unwanted(opened, is_member, recorder)?;
                recorder.tick()?;
                ticked_at = Instant::now();
            }
            if is_finished {
                return Ok(true);
            } else if is_commit_due {
                recorder.commit_and_wait()?;
                opened.as_dyn().commit();
            }
            timeout = if is_idle { POLL_TIMEOUT } else { Duration::ZERO };
        }
        pass_unwanted(opened, is_member, recorder)?;
        Ok(left == 0)
    }

    fn report(&self, Summary { messages, losses, files, open_files, .. }: Summary) {
        let losses = if losses > 0 { format!("; losses: {losses}") } else { String::new() };
        say(format_args!("recorded {messages} messages; {files} new files in {}{losses}", self.into.display()));
        if open_files > 0 {
            say(format_args!("{open_files} more files are safe on disk, and appear in the next run"));
        }
    }
}

/// Returns whether the subscription has a session yet. A change of session after this is a notice among the events.
fn join(session: Option<Session>, recorder: &mut Recorder) -> anyhow::Result<bool> {
    match (recorder.session(), session) {
        (Some(wanted), Some(found)) if wanted != found => Err(Error::OtherSession { wanted, found }.into()),
        (_, Some(found)) => Ok(recorder.join(found).map(|()| true)?),
        (_, None) => Ok(false),
    }
}

/// Records as lost whatever lies between the recording and a member's turn.
fn note_others_turns(subscriber: &Subscriber, recorder: &mut Recorder) -> anyhow::Result<()> {
    for channel in Channel::all(Channel::LIMIT) {
        let Some(turn) = subscriber.turn(channel).filter(|_| recorder.session() == subscriber.session()) else {
            continue;
        };
        if let Some(first) = recorder.offset(channel).filter(|&first| first < turn.start) {
            let last = Seq(turn.start.0 - 1);
            tracing::warn!(
                "the group went past messages {first} to {last} of channel {channel} without this recording"
            );
            recorder.push(&Event::Notice(Notice::Lost { channel, first, last }))?;
        }
        // A new recording starts there, whatever the numbers in a snapshot that comes first.
        recorder.pass(channel, turn.start);
    }
    Ok(())
}

/// Moves the recording to where the subscriber is, on each channel for which that is known. It comes before each of a
/// group's commits, so that the group is ahead of the recording only if another member has moved it.
fn pass_unwanted(opened: &Opened, is_member: bool, recorder: &mut Recorder) -> anyhow::Result<()> {
    // A queue hides how far its reader has got.
    let Opened::Direct(subscriber) = opened else { return Ok(()) };
    note_others_turns(subscriber, recorder)?;
    for channel in Channel::all(Channel::LIMIT) {
        let next = if is_member { subscriber.turn(channel).map(|turn| turn.end) } else { subscriber.offset(channel) };
        if let Some(next) = next
            && join(subscriber.session(), recorder)?
        {
            recorder.pass(channel, next);
        }
    }
    Ok(())
}

/// Returns how many market events that was.
#[inline]
fn record(recorder: &mut Recorder, event: &Event<'_>) -> anyhow::Result<u64> {
    if let Event::Notice(notice) = event
        && notice.is_loss()
    {
        warn_of(notice);
    }
    Ok(recorder.push(event)?.into())
}

#[cold]
fn warn_of(loss: &Notice) {
    let mut line = Output::new(Format::Table, Vec::new());
    let line = line.write(&Event::Notice(*loss)).and_then(|()| line.finish()).unwrap_or_default();
    tracing::warn!("{}", String::from_utf8_lossy(&line).trim_start_matches("!! ").trim_end());
}
