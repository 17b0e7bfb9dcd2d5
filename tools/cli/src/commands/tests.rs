//! Every command's help has an example of that command, and every example is one that it would accept.

use clap::{Command, CommandFactory, Parser};

use super::Cli;

/// Each `tickcast` command in a line of shell, as its words.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a shell cannot read {line:?}"));
    let commands = words.split(|word| ["|", "&", "&&", ";", ">", ">>", "<"].contains(&&**word));
    commands.filter(|words| words.first().is_some_and(|word| word == "tickcast")).map(<[_]>::to_vec).collect()
}

fn check(command: &mut Command, path: &[String]) -> usize {
    for help in [command.render_help(), command.render_long_help()].map(|help| help.to_string()) {
        let (_, examples) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{path:?} shows no example"));
        let examples: Vec<_> = examples.replace("\\\n", " ").lines().skip(1).flat_map(invocations).collect();
        assert!(examples.iter().any(|words| words.starts_with(path)), "{path:?} shows no example of itself");
        for words in examples {
            assert!(Cli::try_parse_from(&words).inspect_err(|error| eprintln!("{error}")).is_ok(), "{words:?}");
        }
    }
    let shown = command.get_subcommands_mut().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    1 + shown.map(|it| check(it, &[path, &[it.get_name().into()]].concat())).sum::<usize>()
}

#[test]
fn every_help_shows_an_example_that_parses() {
    let mut root = Cli::command();
    root.build();
    assert!(check(&mut root, &["tickcast".into()]) > 20);
}
