//! From the facts to the first thing wrong. Checks go in the order that a message does, and stop at the first fault.
//!
//! A line names only its own cause: one that passes, or warns, avoids the words by which other faults are known.

use std::fmt;

use tickcast_subscriber::Transport;

use super::facts::{Facts, Line, Matches, Voice};
use super::{loss, repair, silence, warnings};
use crate::census::Coverage;
use crate::log::harmless;

/// Something wrong, and what to do about it.
#[derive(Clone, Debug)]
pub(super) struct Trouble {
    pub(super) cause: String,
    pub(super) cure: String,
}

pub(super) fn trouble(cause: impl Into<String>, cure: impl Into<String>) -> Trouble {
    Trouble { cause: cause.into(), cure: cure.into() }
}

impl Trouble {
    /// From one of the libraries' errors, which end in their cure.
    pub(super) fn of_error(text: &str, otherwise: &str) -> Self {
        text.split_once("; ").map_or_else(|| trouble(text, otherwise), |(cause, cure)| trouble(cause, cure))
    }
}

/// What a check that passes has seen, if it applies. It may also leave warnings.
pub(super) type Finding = Result<Option<String>, Trouble>;
type Check = fn(&Facts, &mut Vec<Trouble>) -> Finding;

#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub(super) passed: Vec<(&'static str, String)>,
    pub(super) warnings: Vec<(&'static str, Trouble)>,
    pub(super) fault: Option<(&'static str, Trouble)>,
}

pub(super) fn judge(facts: &Facts) -> Verdict {
    let path: &[(_, Check)] = match facts.transport {
        Transport::Multicast => &[
            ("interface", interface),
            ("join", join),
            ("datagrams", silence::datagrams),
            ("version", version),
            ("key", key),
            ("session", session),
            ("loss", loss::loss),
            ("gap-fill", repair::gapfill),
        ],
        _ => &[("gap-fill", repair::gapfill), ("session", session), ("transport", silence::without_multicast)],
    };
    let mut verdict = Verdict::default();
    for &(name, check) in path.iter().chain(&[("options", options as Check), ("patterns", patterns)]) {
        let mut warnings = Vec::new();
        let finding = check(facts, &mut warnings);
        verdict.warnings.extend(warnings.into_iter().map(|warning| (name, warning)));
        match finding {
            Ok(seen) => verdict.passed.extend(seen.map(|seen| (name, seen))),
            Err(fault) => {
                verdict.fault = Some((name, fault));
                break;
            }
        }
    }
    verdict.warnings.extend(warnings::all(facts));
    verdict
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, seen) in &self.passed {
            writeln!(f, "ok    {name:10} {}", harmless(seen))?;
        }
        for (mark, (name, Trouble { cause, cure })) in
            self.warnings.iter().map(|it| ("warn", it)).chain(self.fault.iter().map(|it| ("FAIL", it)))
        {
            writeln!(f, "{mark}  {name:10} {}\n      cure:      {}", harmless(cause), harmless(cure))?;
        }
        if self.fault.is_none() {
            writeln!(f, "A subscriber with these options would receive messages, and could repair them.")?;
        }
        Ok(())
    }
}

/// The first few, each once.
pub(super) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut all: Vec<String> = Vec::new();
    for item in items.into_iter().map(|item| item.to_string()) {
        all.extend((!all.contains(&item)).then_some(item));
    }
    let more = all.split_off(all.len().min(4)).len();
    all.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn interface(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    let mut up = Vec::new();
    for nic in &facts.interfaces {
        let nic = nic.as_ref().map_err(|text| match text.split_once("; this host has: ") {
            Some((cause, known)) => trouble(cause, format!("give --interface one of: {known}")),
            None => Trouble::of_error(text, "name another with --interface"),
        })?;
        let name = &nic.name;
        match (nic.is_up, nic.has_carrier) {
            // With no address it cannot be joined at all, which stops a subscriber even if the other line is sound.
            (false, _) => {
                warnings.push(trouble(format!("{name} is down"), format!("run `ip link set {name} up`")));
                warnings.pop_if(|_| nic.index == 0).map_or(Ok(()), Err)?;
            }
            (_, false) => warnings
                .push(trouble(format!("{name} is down: it has no carrier"), "check its cable, and the other end")),
            _ => up.push(name),
        }
    }
    if up.is_empty() && !warnings.is_empty() {
        return Err(warnings.remove(0));
    }
    Ok(Some(format!("{} {} up", listed(&up), if up.len() == 1 { "is" } else { "are" })))
}

fn join(facts: &Facts, _: &mut Vec<Trouble>) -> Finding {
    match facts.lines.iter().find_map(|line| Some((line.group, line.join_trouble.as_ref()?))) {
        Some((group, cause)) => Err(trouble(
            format!("cannot join {group}: {cause}"),
            format!(
                "see with `ss -ulpn` whether a program holds port {} alone, and check net.ipv4.igmp_max_memberships",
                group.port()
            ),
        )),
        None => Ok(Some(listed(facts.lines.iter().map(|line| line.group)))),
    }
}

/// The lines of a channel on which something arrives, and nothing of it can be used.
fn unusable(facts: &Facts) -> impl Iterator<Item = &Line> {
    let is_usable =
        |line: &Line| facts.lines.iter().any(|it| it.channel == line.channel && !it.heard.voices.is_empty());
    facts.lines.iter().filter(move |line| line.heard.is_any() && !is_usable(line))
}

fn version(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    let ours = tickcast_wire::internal::Frame::VERSION;
    let other = |line: &Line| {
        let cause = format!(
            "datagrams at {} are of protocol version {}, and this program reads version {ours}",
            line.group, line.heard.other_version?
        );
        Some(trouble(cause, "use one release of tickcast on both sides"))
    };
    let damaged = |line: &Line| {
        let cause =
            format!("{} of {} datagrams at {} are damaged", line.heard.damaged, line.heard.datagrams, line.group);
        (line.heard.damaged > 0)
            .then(|| trouble(cause, "look for errors in `ip -s link`, and for a device that rewrites packets"))
    };
    unusable(facts)
        .filter(|line| line.heard.rejected.is_none())
        .find_map(|line| other(line).or(damaged(line)))
        .map_or(Ok(()), Err)?;
    warnings.extend(facts.lines.iter().find_map(other).into_iter().chain(facts.lines.iter().find_map(damaged)));
    Ok(Some(ours.to_string()))
}

/// Before the session, since nothing in a datagram is believed until its tag is.
fn key(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    let rejected = |line: &Line, which| {
        let text = format!("{which} at {} are rejected: {}", line.group, line.heard.rejected?);
        Some(Trouble::of_error(&text, "check --key-file"))
    };
    unusable(facts).find_map(|line| rejected(line, "the datagrams")).map_or(Ok(()), Err)?;
    warnings.extend(facts.lines.iter().find_map(|line| rejected(line, "some datagrams")));
    Ok((!facts.feed.key_files.is_empty()).then(|| "the tags match".into()))
}

fn session(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    // One that follows another is a restart. Two lines of one publisher have one session, and two sources.
    let are_rivals = |(line, one): (&Line, &Voice), (other_line, other): (&Line, &Voice)| {
        (one.session != other.session || line.group == other_line.group && one.source != other.source)
            && one.during.start() < other.during.end()
            && other.during.start() < one.during.end()
    };
    for (line, one) in facts.voices() {
        if let Some((_, other)) = facts.voices().find(|&other| are_rivals((line, one), other)) {
            let [one, other] = [one, other].map(|voice| format!("session {} from {}", voice.session, voice.source));
            let cause =
                format!("two publishers send to this feed's groups at once: {one} at {}, and {other}", line.group);
            return Err(trouble(cause, "stop one, or give each feed a group of its own"));
        }
    }
    let same_file = "give both sides the same feed file, with --feed";
    if let Some((line, voice)) = facts.voices().find(|(line, voice)| line.channel != voice.channel) {
        let cause = format!(
            "the routing differs: {} carries channel {}, and here it is channel {}",
            line.group, voice.channel, line.channel
        );
        return Err(trouble(cause, same_file));
    }
    let (witness, ours) = (facts.witness().map(|it| &it.feed), facts.feed.channels.len());
    if let Some(theirs) =
        witness.filter(|it| (it.routing_digest, it.channels.len()) != (facts.feed.routing_digest(), ours))
    {
        let cause = format!(
            "the routing differs: the feed shares its topics among {} channel(s) otherwise than these options do among {ours}",
            theirs.channels.len()
        );
        return Err(trouble(cause, same_file));
    }
    let is_history = witness.is_some_and(|it| it.history) || facts.voices().any(|(_, voice)| voice.is_history);
    if is_history && !facts.accept_history {
        let cause = "the feed is history that `tickcast replay` sends again, which a subscriber refuses";
        return Err(trouble(cause, "add --accept-history, unless it trades on what it gets"));
    }
    if facts.has_ended() {
        let ended = trouble(
            "the stream has ended: its publisher reached the end of its input, or was stopped",
            "start the publisher again, or read what it sent with --from earliest",
        );
        if !facts.starts_in_past {
            return Err(ended);
        }
        warnings.push(trouble("the stream has ended", "only what is already there will arrive, until it is continued"));
    }
    let latest = facts.voices().max_by_key(|(_, voice)| voice.during.end()).map(|(_, voice)| voice.session);
    Ok(latest.or(witness.map(|it| it.session)).map(|session| session.to_string()))
}

fn options(facts: &Facts, _: &mut Vec<Trouble>) -> Finding {
    facts.option_trouble.as_ref().map_or(Ok(None), |text| Err(Trouble::of_error(text, "change that option")))
}

fn patterns(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    let list = "`tickcast topics` lists all that there are";
    let Matches { coverage, is_empty, matched, unmatched, misses } = match &facts.patterns {
        _ if !facts.has_patterns => return Ok(Some("none given, so every topic is wanted".into())),
        Some(Ok(matches)) => matches,
        unchecked => {
            let why = unchecked.clone().and_then(Result::err).unwrap_or("the list of topics took too long".into());
            warnings.push(trouble(format!("not checked: {why}"), list));
            return Ok(None);
        }
    };
    if *is_empty {
        return Ok(Some("there are no topics yet to compare them with".into()));
    }
    let is_certain = *coverage == Coverage::Whole || misses.iter().all(|miss| miss.is_slip);
    let among =
        if *coverage == Coverage::Whole { "so far" } else { "that is still known, though a quiet one may be there" };
    warnings.extend(misses.iter().map(|miss| {
        let slash = miss.nearest.first().is_some_and(|it| it.strip_suffix('/') == Some(&miss.pattern));
        let case = miss.nearest.first().is_some_and(|it| it.to_lowercase() == miss.pattern.to_lowercase());
        let why = if slash {
            "a prefix ends in /: "
        } else if case {
            "case matters: "
        } else {
            ""
        };
        trouble(
            format!("{} matches no topic {among}", miss.pattern),
            if miss.nearest.is_empty() {
                format!("case matters, and a prefix ends in /; {list}")
            } else {
                format!("{why}try {}; {list}", miss.nearest.join(" or "))
            },
        )
    }));
    if *matched == 0 && is_certain && !warnings.is_empty() {
        return Err(warnings.remove(0));
    }
    Ok((*matched > 0).then(|| format!("{matched} of {} match", matched + unmatched)))
}
