//! `tickcast completions`: a script that teaches a shell the commands and their options.

use std::io::Write;

use clap_complete::Shell;

use crate::exit::Outcome;

/// Prints a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tickcast completions bash > ~/.local/share/bash-completion/completions/tickcast
  tickcast completions zsh > ~/.zfunc/_tickcast
  tickcast completions fish > ~/.config/fish/completions/tickcast.fish")]
pub(crate) struct Args {
    /// Which shell
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self, mut root: clap::Command) -> anyhow::Result<Outcome> {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "tickcast", &mut script);
        std::io::stdout().write_all(&script)?;
        Ok(Outcome::Done)
    }
}
