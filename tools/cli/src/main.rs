//! The `tickcast` command. Data goes to stdout; progress, hints and summaries go to stderr.

mod census;
mod commands;
#[cfg(test)]
mod examples;
mod exit;
mod log;
mod metrics;
mod options;
mod progress;
mod signals;
mod stdout;

use std::process::ExitCode;

use clap::Parser;

/// A low-latency market-data feed over IP multicast, with loss repaired.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = "Example, and a good place to start:\n  tickcast demo")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    log::to_stderr();
    let status = exit::status(cli.command.run());
    options::archive::finish_offload();
    status
}
