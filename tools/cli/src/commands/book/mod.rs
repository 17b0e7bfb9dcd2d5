//! `tickcast book`: order books, live or as of a point in an archive.
//!
//! | File | Job |
//! |---|---|
//! | `live`, `past` | Take the updates, and give them to a printer or to the screen |
//! | `printer` | Books as JSON Lines, CSV or ladders, one after another |
//! | `screen` | Ladders that are redrawn on a terminal |
//! | `tally` | What has been seen, for the hint, the summary and the exit status |

mod live;
mod past;
mod printer;
mod screen;
mod tally;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use tickcast_formats::Format;
use tickcast_gapfill::Point;

use crate::exit::{Outcome, Usage, unless_cut_short};
use crate::hints::PatternHints;
use crate::metrics::MetricsArgs;
use crate::options::output::{OutputArgs, create_stats_file};
use crate::options::past::end;
use crate::options::subscription::{LIVE_ONLY, SubscriptionArgs};
use crate::terminal::Terminal;
use live::Live;
use printer::Printer;
use tally::Tally;

/// Shows order books as ladders or JSON Lines, live or as of a time
#[derive(clap::Args)]
#[command(
    after_help = "Keys: arrows scroll, q quit

Examples:
  tickcast book EQ/US/NASDAQ/AAPL
  tickcast book EQ/US/NASDAQ/ --depth 5 --replay state --to 2026-07-13T16:00:00Z",
    mut_arg("output", |arg| arg.help("What to write to stdout: table, jsonl, csv or none [default: table on a terminal, else jsonl]")),
    mut_arg("from", |arg| arg.help("Where to start [default: snapshot; with --replay, the earliest that is kept]")),
    mut_arg("kinds", |arg| arg.hide(true))
)]
pub(crate) struct Args {
    /// How many prices of each side to show
    #[arg(long, value_name = "N", default_value = "10")]
    depth: NonZeroUsize,
    /// Print each book once, as of the end of a publisher's directory, an object store or a gap-fill server
    #[arg(long, value_name = "DIR|URL|HOST:PORT", conflicts_with_all = LIVE_ONLY, conflicts_with = "count")]
    replay: Option<PathBuf>,
    /// With --replay: the last sequence number, or the latest event time; a date is its whole day [default: the end]
    #[arg(long, value_name = "SEQ|TIME", value_parser = end, requires = "replay")]
    to: Option<Point>,
    /// Stop after this many market events, or at the end of the snapshot that has the last of them
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Write the counters to this file at exit, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    subscription: SubscriptionArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let (format, depth, options) = (self.output.format(), self.depth.get(), &self.subscription.subscriber);
        ensure!(!format.is_binary(), Usage("book writes table, jsonl, csv or none, and not Parquet or DBN".into()));
        ensure!(options.kinds.is_empty(), Usage("a book needs all of its messages; leave out --kinds".into()));
        self.metrics.serve("book")?;
        let mut tally = Tally::new(self.count, create_stats_file(self.stats.as_deref())?);
        if let Some(place) = &self.replay {
            let printer = Printer::new(format, depth, self.output.stdout(|| false)?);
            return unless_cut_short(past::print(place, self.to, &self.subscription, printer, &mut tally));
        }
        let hints = PatternHints::start(&self.subscription.feed.feed()?, &self.subscription.patterns);
        let mut live = Live::open(&self.subscription, tally)?;
        let result = if format == Format::Table && Terminal::is_available() {
            live.show(depth)
        } else {
            let stdout = self.output.stdout(live.has_failed())?;
            live.print(Printer::new(format, depth, stdout))
        };
        if result.is_ok() && (live.is_empty() || self.subscription.patterns.len() > 1) {
            hints.finish();
        }
        live.close(result, options.group.is_none() && (self.count.is_some() || options.until_end))
    }
}
