//! One module for each command.

mod analyze;
mod bench;
mod completions;
mod convert;
mod demo;
mod doctor;
mod gapfill;
mod groups;
mod keygen;
mod publish;
mod replay;
mod subscribe;
#[cfg(test)]
mod tests;
mod top;
mod topics;
mod verify;

use clap::CommandFactory;

use crate::exit::Outcome;

/// A low-latency market-data feed over IP multicast, with loss repaired.
#[derive(clap::Parser)]
#[command(version, max_term_width = 110, after_help = "Example, and a good place to start:\n  tickcast demo")]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Demo(demo::Args),
    Publish(Box<publish::Args>),
    Subscribe(subscribe::Args),
    Doctor(doctor::Args),
    Top(top::Args),
    Topics(topics::Args),
    Analyze(Box<analyze::Args>),
    Convert(convert::Args),
    Bench(bench::Args),
    Gapfill(gapfill::Args),
    Groups(groups::Args),
    Replay(replay::Args),
    Verify(verify::Args),
    Keygen(keygen::Args),
    Completions(completions::Args),
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        crate::signals::watch()?;
        match self.command {
            Command::Demo(args) => args.run(),
            Command::Publish(args) => args.run(),
            Command::Subscribe(args) => args.run(),
            Command::Doctor(args) => args.run(),
            Command::Top(args) => args.run(),
            Command::Topics(args) => args.run(),
            Command::Analyze(args) => args.run(),
            Command::Convert(args) => args.run(),
            Command::Bench(args) => args.run(),
            Command::Gapfill(args) => args.run(),
            Command::Groups(args) => args.run(),
            Command::Replay(args) => args.run(),
            Command::Verify(args) => args.run(),
            Command::Keygen(args) => args.run(),
            Command::Completions(args) => args.run(Self::command()),
        }
    }
}
