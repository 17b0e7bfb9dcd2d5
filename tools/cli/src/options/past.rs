//! Which part of a feed's past to read, and a bar that shows how far the reading has got.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tickcast_formats::{OptionError, parse_end_time, parse_time};
use tickcast_gapfill::{Point, Replay, ReplayBuilder, ReplayError};
use tickcast_wire::{Channel, Pattern, Seq, Timestamp};

use crate::exit::{Usage, cut_short};
use crate::signals::stopping;

/// A run that is over sooner needs no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct PastArgs {
    /// A publisher's directory, where it was offloaded (s3://BUCKET/PREFIX, or a directory), or a gap-fill server
    #[arg(value_name = "DIR|URL|HOST:PORT")]
    source: PathBuf,
    /// Topics, like EQ/US/NYSE/IBM, 'EQ/US/*/AA*' or EQ/US/ [default: every topic]
    #[arg(value_name = "PATTERN", value_parser = Pattern::new)]
    patterns: Vec<Pattern>,
    /// The first number, or the earliest event time, like 2026-07-13T14:30:00Z [default: the earliest that is kept]
    #[arg(long, value_name = "SEQ|TIME", value_parser = start)]
    from: Option<Start>,
    /// The last number, or the latest event time; a date is its whole day [default: the end]
    #[arg(long, value_name = "SEQ|TIME", value_parser = end)]
    to: Option<Point>,
    /// Read only this channel; may be repeated [default: all]
    #[arg(long = "channel", value_name = "N", value_delimiter = ',')]
    channels: Vec<u8>,
}

/// `None` is the earliest.
#[derive(Clone, Copy)]
struct Start(Option<Point>);

fn start(text: &str) -> Result<Start, String> {
    (text != "earliest").then(|| point(text, parse_time)).transpose().map(Start)
}

pub(crate) fn end(text: &str) -> Result<Point, String> {
    point(text, parse_end_time)
}

fn point(text: &str, time: fn(&str) -> Result<Timestamp, OptionError>) -> Result<Point, String> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map(|seq| Seq(seq).into()).map_err(|_| "give a sequence number, or a time".into())
    } else {
        time(text).map(Point::from).map_err(|cause| cause.to_string())
    }
}

impl PastArgs {
    /// A replay that signals stop. With `show_progress` it draws a bar on stderr, if that is a terminal.
    pub(crate) fn replay(&self, show_progress: bool) -> ReplayBuilder {
        let mut replay = replay_of(&self.source).patterns(self.patterns.clone());
        replay = replay.channels(self.channels.iter().copied().map(Channel));
        if let Some(Start(Some(from))) = self.from {
            replay = replay.from(from);
        }
        if let Some(to) = self.to {
            replay = replay.to(to);
        }
        if show_progress && std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            replay = replay.on_progress(progress_bar());
        }
        replay
    }
}

/// A replay that reads offloaded segments too, and that signals stop.
pub(crate) fn replay_of(source: &Path) -> ReplayBuilder {
    Replay::of(source).stop_when(stopping).object_stores(|location| tickcast_objects::open_until(location, stopping))
}

/// Tells wrong usage from failure.
pub(crate) fn explain(error: ReplayError) -> anyhow::Error {
    match error {
        ReplayError::Reversed { .. } => Usage(error.to_string()).into(),
        ReplayError::Stopped => cut_short(),
        error => error.into(),
    }
}

fn progress_bar() -> impl FnMut(u64, Option<u64>) + Send {
    let (began, mut bar) = (Instant::now(), None::<ProgressBar>);
    move |done, total| match &bar {
        Some(bar) => bar.set_position(done),
        None if began.elapsed() < BAR_DELAY => {}
        None => {
            let template = match total {
                Some(_) => "{wide_bar} {human_pos} of {human_len} messages, {eta} left",
                None => "{spinner} {human_pos} messages",
            };
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let new = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
            bar = Some(new.with_style(style).with_position(done).with_finish(ProgressFinish::AndClear));
        }
    }
}
