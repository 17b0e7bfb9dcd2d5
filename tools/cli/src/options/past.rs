//! Where a feed's past is kept, and which part of it to read.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use tickcast_gapfill::{Point, Replay, ReplayBuilder, ReplayError};
use tickcast_options::{ReplayArgs, command, position};
use tickcast_wire::{Feed, Pattern};

use crate::exit::{Usage, cut_short};
use crate::progress::DelayedBar;
use crate::signals::stopping;

#[derive(clap::Args)]
pub(crate) struct PastArgs {
    /// A publisher's directory, where it was offloaded (s3://BUCKET/PREFIX, or a directory), or a gap-fill server
    #[arg(value_name = "DIR|URL|HOST:PORT", id = "place")]
    source: PathBuf,
    /// Topics, like EQ/US/NYSE/IBM, 'EQ/US/*/AA*' or EQ/US/ [default: every topic]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    #[command(flatten)]
    range: ReplayArgs,
}

pub(crate) fn end(text: &str) -> Result<Point, String> {
    position::end(&command::value(text))
}

impl PastArgs {
    pub(crate) fn has_snapshot(&self) -> bool {
        self.range.snapshot
    }

    /// With `show_progress` it draws a bar on stderr, if that is a terminal.
    pub(crate) fn replay(&self, feed: &Feed, show_progress: bool) -> ReplayBuilder {
        let replay = self.range.configure(replay_of(&self.source, feed)).patterns(self.patterns.clone());
        if !show_progress || !io::stderr().is_terminal() {
            return replay;
        }
        let mut bar = DelayedBar::of_messages();
        replay.on_progress(move |done, total| bar.show(done, total))
    }
}

/// A replay that reads offloaded segments too, and that a signal stops.
pub(crate) fn replay_of(source: &Path, feed: &Feed) -> ReplayBuilder {
    let open_store = |location: &str| tickcast_objects::open_until(location, stopping);
    Replay::of(source).feed(feed).stop_when(stopping).object_stores(open_store)
}

/// Tells wrong usage from failure.
pub(crate) fn explain(error: ReplayError) -> anyhow::Error {
    match error {
        ReplayError::Reversed { .. } => Usage(error.to_string()).into(),
        ReplayError::Stopped => cut_short(),
        error => error.into(),
    }
}
