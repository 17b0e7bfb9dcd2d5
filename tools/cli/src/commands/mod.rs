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
mod top;
mod topics;
mod verify;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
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

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        crate::signals::watch()?;
        match self {
            Self::Demo(args) => args.run(),
            Self::Publish(args) => args.run(),
            Self::Subscribe(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Top(args) => args.run(),
            Self::Topics(args) => args.run(),
            Self::Analyze(args) => args.run(),
            Self::Convert(args) => args.run(),
            Self::Bench(args) => args.run(),
            Self::Gapfill(args) => args.run(),
            Self::Groups(args) => args.run(),
            Self::Replay(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Keygen(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}
