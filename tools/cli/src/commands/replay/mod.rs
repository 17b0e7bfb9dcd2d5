//! `tickcast replay`: a feed's past, printed or sent again, flat out or at the events' own pace.

mod send;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use tickcast_formats::{Format, Output};
use tickcast_gapfill::Replay;
use tickcast_options::{FeedArgs, units};
use tickcast_publisher::Pacer;
use tickcast_station::Linger;
use tickcast_wire::{Digest, Event, Notice, Source};

use crate::exit::{Outcome, Usage, cut_short, unless_cut_short};
use crate::log::say;
use crate::metrics::{MetricsArgs, Page, SharedCounts};
use crate::options::output::OutputArgs;
use crate::options::past::{PastArgs, explain};
use crate::signals::stopping;
use send::Sender;

/// The longest sleep before signals are looked at.
const LONGEST_WAIT: Duration = Duration::from_millis(50);
const MESSAGES_A_POST: u64 = 256;

/// Prints a feed's past from its directory, an object store or a gap-fill server, or with --multicast sends it again
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickcast replay state EQ/US/NYSE/ --from 2026-07-13T13:30:00Z --speed 10 --max-gap 1s"
)]
pub(crate) struct Args {
    #[command(flatten)]
    past: PastArgs,
    /// Keep the events' own pace, this many times as fast [default: as fast as it is taken]
    #[arg(long, value_name = "X", value_parser = units::speed)]
    speed: Option<f64>,
    /// Skip silences: never wait longer than this between two events
    #[arg(long, value_name = "DURATION", value_parser = units::duration, requires = "speed")]
    max_gap: Option<Duration>,
    /// Print the digest of the messages on stderr, to compare with verify's or a subscriber's
    #[arg(long)]
    digest: bool,
    /// Send to the feed instead of printing; --multicast implies it
    #[arg(long)]
    send: bool,
    /// When sending, how long to stay for repairs afterwards [default: until subscribers have all, or have stalled]
    #[arg(long, value_name = "DURATION|forever", value_parser = units::linger)]
    linger: Option<Linger>,
    /// When sending, each channel's ring: as far back as a loss can be repaired [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::ring_size)]
    ring_size: Option<u64>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

/// Where the events go.
trait Sink {
    fn write(&mut self, event: &Event<'_>) -> anyhow::Result<()>;
    /// Passes on what has been written, and lets this much time go by.
    fn wait(&mut self, duration: Duration) -> anyhow::Result<()>;
}

impl<W: io::Write> Sink for Output<W> {
    #[inline]
    fn write(&mut self, event: &Event<'_>) -> anyhow::Result<()> {
        Ok(Output::write(self, event)?)
    }

    fn wait(&mut self, duration: Duration) -> anyhow::Result<()> {
        self.flush()?;
        std::thread::sleep(duration);
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    messages: u64,
    lost: u64,
    breaks: u64,
    digest: Option<Digest>,
    reached_end: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.metrics.serve("replay")?;
        let (feed, sends) = (self.feed.feed()?, self.send || !self.feed.multicast.is_empty());
        if !sends && (self.linger.is_some() || self.ring_size.is_some()) {
            return Err(Usage("--linger and --ring-size are for sending; add --multicast or --send".into()).into());
        }
        // A bar would be drawn over the rows.
        let show_progress = sends || !io::stdout().is_terminal() || self.output.format() == Format::None;
        let replay = self.past.replay(show_progress).feed(&feed).open().map_err(explain)?;
        if sends {
            let mut sender = Sender::open(feed, self.ring_size, replay.channels().len(), self.speed.is_none())?;
            let outcome = self.play(replay, &mut sender).and_then(|tally| tally.report());
            sender.finish(outcome.is_ok(), self.linger.unwrap_or_default())?;
            return outcome;
        }
        let mut output = self.output.open()?;
        let played = self.play(replay, &mut output);
        let finished = output.finish();
        unless_cut_short(played.and_then(|tally| Ok(finished.map(|_| tally)?)))?.report()
    }

    fn play(&self, mut replay: Replay, sink: &mut impl Sink) -> anyhow::Result<Tally> {
        let mut tally = Tally { digest: self.digest.then(Digest::default), ..Tally::default() };
        let (mut pacer, mut began) = (self.speed.map(|speed| Pacer::at_speed(speed, self.max_gap)), None);
        let mut board = SharedCounts::new("replay", Tally::show);
        while let Some(event) = replay.next_event()? {
            if let (Event::Message(message), Some(pacer)) = (&event, &mut pacer) {
                let (due, began) = (pacer.due(message.time()), began.get_or_insert_with(Instant::now));
                while let Some(early) = due.checked_sub(began.elapsed()) {
                    if stopping() {
                        return Ok(tally);
                    }
                    board.post(|| tally);
                    sink.wait(early.min(LONGEST_WAIT))?;
                }
            }
            sink.write(&event)?;
            tally.add(&event);
            if tally.messages.is_multiple_of(MESSAGES_A_POST) {
                board.post_now(|| tally);
            }
        }
        board.post_now(|| tally);
        Ok(Tally { reached_end: replay.channels().len() == 0, ..tally })
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, event: &Event<'_>) {
        match event {
            Event::Message(message) => {
                self.messages += 1;
                self.digest.iter_mut().for_each(|digest| digest.add(message));
            }
            Event::Notice(Notice::Lost { first, last, .. }) => self.lost += *last + 1 - *first,
            Event::Notice(notice) => self.breaks += u64::from(notice.is_loss()),
        }
    }

    fn show(&self, page: &mut Page) {
        page.counter("replay_messages", "Messages printed or sent.").is(self.messages);
        page.counter("replay_lost", "Numbers that the source lacks.").is(self.lost);
        page.counter("replay_breaks", "Breaks in the source.").is(self.breaks);
    }

    fn report(&self) -> anyhow::Result<Outcome> {
        let Self { messages, lost, breaks, digest, reached_end } = self;
        let is_incomplete = lost + breaks > 0;
        let holes = if is_incomplete { format!("; lost: {lost}, breaks: {breaks}") } else { String::new() };
        say(format_args!("replayed {messages} messages{holes}"));
        digest.inspect(|digest| say(format_args!("digest {digest}")));
        reached_end.then_some(Outcome::incomplete_if(is_incomplete)).ok_or_else(cut_short)
    }
}
