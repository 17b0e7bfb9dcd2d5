//! `tickcast bench fanout`: its options and their limits.

use std::io::{self, Write};
use std::time::Duration;

use clap::value_parser;
use tickcast_bench::Fanout;

use super::{Terminal, seconds, warn_if_unoptimised, worker};
use crate::exit::{Outcome, Usage};

/// The bytes that a publisher sends to many subscribers, beside NATS, and the time to repair them all
///
/// Each subscriber has a private network namespace on a bridge. It needs ip and nft, and nats-server for NATS's rows.
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Example:\n  tickcast bench fanout --subscribers 1,10,100")]
pub(super) struct Args {
    /// How many subscribers, up to 500; name several numbers to run them all
    #[arg(long, value_name = "N", default_value = "1,10,100", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=Fanout::MAX_SUBSCRIBERS.into()))]
    subscribers: Vec<u32>,
    /// Messages a second, from 100 to 1000000, sent in a hundred batches
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(100..=1_000_000))]
    rate: u64,
    /// How long each run publishes, up to 60
    #[arg(long, value_name = "N", default_value = "2", value_parser = seconds)]
    seconds: Duration,
    /// Half-way, send a spike of so many full datagrams, up to 1000, which every subscriber loses
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(..=1000))]
    drop: u32,
    /// Rounds, in each of which every system runs once; bytes and times are their medians
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let Self { subscribers, rate, seconds, drop, rounds, json } = self;
        let plan = Fanout { subscribers, rate, duration: seconds, dropped_datagrams: drop, rounds, worker: worker() };
        plan.check().map_err(|why| Usage(format!("{why:#}")))?;
        warn_if_unoptimised();
        let report = plan.run(&mut Terminal)?;
        if json { writeln!(io::stdout(), "{}", report.to_json()) } else { write!(io::stdout(), "{report}") }?;
        Ok(Outcome::incomplete_if(!report.is_intact()))
    }
}
