//! `tickcast groups`: what an operator does to consumer groups and their offsets.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;
use tickcast_gapfill::{GroupOffset, GroupReport, Groups, GroupsError, ResetTo};
use tickcast_options::{FeedArgs, command, position};
use tickcast_subscriber::Start;
use tickcast_wire::{Channel, GroupName, Mode, Seq};

use crate::exit::{Outcome, Usage};
use crate::log::{or_dash, say};

/// Lists consumer groups with their lag, and resets or deletes their offsets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tickcast groups
  tickcast groups reset risk earliest
  tickcast groups reset risk 2026-07-13T13:30:00Z --dir state
  tickcast groups delete risk")]
#[command(mut_args = |arg| arg.global(true))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Work in a publisher's directory, with no server. Changes need its gap-fill server to be stopped
    #[arg(long, value_name = "DIR", conflicts_with = "gapfill")]
    dir: Option<PathBuf>,
    /// Print JSON Lines, one for each group
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    feed: FeedArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Shows each group's mode, members, offsets and lag (the default)
    #[command(after_help = "Example:\n  tickcast groups list --json")]
    List,
    /// Chooses where a group with no members continues
    #[command(after_help = "Example:\n  tickcast groups reset risk 150000")]
    Reset {
        /// The group
        group: GroupName,
        /// The next message that it is to get
        #[arg(value_name = "earliest|latest|SEQ|TIME", value_parser = target)]
        to: ResetTo,
        /// Only this channel [default: all that the group follows]
        #[arg(long, value_name = "N")]
        channel: Option<u8>,
    },
    /// Removes a group with no members, and its offsets
    #[command(after_help = "Example:\n  tickcast groups delete risk")]
    Delete {
        /// The group
        group: GroupName,
    },
}

fn target(text: &str) -> Result<ResetTo, &'static str> {
    match position::start(&command::value(text)) {
        Ok(Start::Earliest) => Ok(ResetTo::Earliest),
        Ok(Start::Live) => Ok(ResetTo::Latest),
        Ok(Start::Seq(seq)) => Ok(ResetTo::Seq(seq)),
        Ok(Start::Time(time)) => Ok(ResetTo::Time(time)),
        _ => Err("write earliest, latest, a sequence number from 1, or a time like 2026-07-13T14:30:00Z"),
    }
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let mut groups = self.open()?;
        let changed = match self.action.unwrap_or(Action::List) {
            Action::List => None,
            Action::Reset { group, to, channel } => {
                for (channel, offset) in groups.reset(&group, to, channel.map(Channel))? {
                    say(format_args!("group {group} continues at {offset} on channel {channel}"));
                }
                Some(group)
            }
            Action::Delete { group } => {
                groups.delete(&group)?;
                say(format_args!("deleted group {group}"));
                Some(group)
            }
        };
        let mut out = io::stdout().lock();
        if self.json {
            let is_wanted = |report: &&GroupReport| changed.as_ref().is_none_or(|name| name.as_str() == report.name);
            groups.list()?.iter().filter(is_wanted).try_for_each(|report| writeln!(out, "{}", to_json(report)))?;
        } else if changed.is_none() {
            print_table(&groups.list()?, &mut out)?;
        }
        Ok(Outcome::Done)
    }

    fn open(&self) -> anyhow::Result<Groups> {
        if let Some(dir) = &self.dir {
            return Ok(Groups::of_directory(dir)?);
        }
        Groups::of_feed(&self.feed.feed()?).map_err(|error| match error {
            GroupsError::Host(cause) => Usage(cause.to_string()).into(),
            GroupsError::Trust(cause) => cause.into(),
            error => anyhow::anyhow!("{error}; name the server with --gapfill, or its directory with --dir"),
        })
    }
}

fn has_expired(position: &GroupOffset) -> bool {
    // An offset in an earlier era has not expired: its group gets a break, and goes on.
    let start = position.available.start;
    position.offset.is_some_and(|offset| offset < start && start != Seq::first_of_era(start.era()))
}

fn spans_eras(position: &GroupOffset) -> bool {
    position.offset.is_some_and(|offset| offset.era() < position.available.end.era())
}

fn to_json(report: &GroupReport) -> serde_json::Value {
    let channels = report.channels.iter().map(|position| {
        json!({
            "channel": position.channel.0,
            "offset": position.offset.map(|offset| offset.0),
            "earliest": position.available.start.0,
            "next": position.available.end.0,
            "lag": position.lag,
            "spans_eras": spans_eras(position),
            "expired": has_expired(position),
        })
    });
    json!({
        "group": report.name,
        "mode": report.mode.map(Mode::name),
        "members": report.members,
        "patterns": report.patterns,
        "problem": report.problem,
        "channels": channels.collect::<Vec<_>>(),
    })
}

fn print_table(reports: &[GroupReport], out: &mut impl Write) -> io::Result<()> {
    if reports.is_empty() {
        say("there are no groups; `tickcast subscribe --group NAME` makes one");
        return Ok(());
    }
    let mut rows = vec![["GROUP", "MODE", "MEMBERS", "CHANNEL", "OFFSET", "NEXT", "LAG", "PATTERNS"].map(String::from)];
    for report in reports {
        let (mode, members, patterns) = (or_dash(report.mode), or_dash(report.members), report.patterns.as_ref());
        let positions = report.channels.iter().map(|it| {
            let offset = or_dash(it.offset) + if has_expired(it) { " (expired)" } else { "" };
            let lag = or_dash(it.lag) + if it.lag.is_some() && spans_eras(it) { "+" } else { "" };
            [it.channel.to_string(), offset, it.available.end.to_string(), lag]
        });
        let no_position = report.channels.is_empty().then(|| ["-"; 4].map(String::from));
        for [channel, offset, next, lag] in positions.chain(no_position) {
            let row = [&report.name, &mode, &members, &channel, &offset, &next, &lag, &or_dash(patterns)];
            rows.push(row.map(|text| text.replace(char::is_control, "\u{fffd}")));
        }
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    for row in &rows {
        let padded = row.iter().zip(widths).map(|(text, width)| format!("{text:width$}  "));
        writeln!(out, "{}{}", padded.collect::<String>(), row[7])?;
    }
    reports.iter().filter_map(|report| report.problem.as_ref()).for_each(|why| say(format_args!("warning: {why}")));
    Ok(())
}
