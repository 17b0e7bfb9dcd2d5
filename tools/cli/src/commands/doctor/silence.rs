//! Why nothing is heard. The evidence comes from gap-fill, which knows whether the publisher runs, and how it sends.

use tickcast_subscriber::Transport;

use super::facts::{Facts, LineProbe, Nic, ProbeState, ServedFeed};
use super::problem::{Finding, Problem, RESTART_OR_REPLAY, SAME_FEED_FILE, listed, problem};
use super::{repair, xdp};
use crate::census::{groups_of, is_same_group};

const OR_TCP: &str = "or subscribe with --transport tcp";

pub(super) fn datagrams(facts: &Facts, warnings: &mut Vec<Problem>) -> Finding {
    for line in facts.lines.iter().filter(|line| !line.traffic.is_any()) {
        if facts.lines.iter().any(|other| other.channel == line.channel && other.traffic.is_any()) {
            if line.channel == facts.channels[0] || warnings.is_empty() {
                let cause =
                    format!("line {} is silent at {}, so the other has no spare", ["A", "B"][line.index], line.group);
                warnings.push(problem(cause, "check its group, its interface and its path through the network"));
            }
        } else if is_over(facts) && facts.starts_in_past {
            return Ok(None);
        } else if let Some(nic) = facts.nic(line).filter(|nic| nic.is_up) {
            return Err(explain(facts, line, nic));
        }
    }
    if let Some(line) = facts.lines.iter().find(|line| line.traffic.foreign > 0) {
        let cause = format!("{} datagrams at {} are another program's", line.traffic.foreign, line.group);
        warnings.push(problem(cause, "they are ignored, but cost time; give the feed a group of its own"));
    }
    let count: u64 = facts.lines.iter().map(|line| line.traffic.datagrams - line.traffic.foreign).sum();
    let sources = listed(facts.streams().map(|(_, stream)| stream.source.ip()));
    Ok(Some(if sources.is_empty() { format!("{count} heard") } else { format!("{count} from {sources}") }))
}

/// The stream has ended, and its publisher has gone.
fn is_over(facts: &Facts) -> bool {
    facts.has_ended() && facts.best_server().is_some_and(|server| !server.is_live)
}

fn explain(facts: &Facts, line: &LineProbe, nic: &Nic) -> Problem {
    let (group, channel, name) = (line.group, line.channel, &nic.name);
    let place = format!("{group} on {name}");
    let Some(server) = facts.best_server().or_else(|| facts.served().next()) else {
        return blocked_here(facts, nic, &place).unwrap_or_else(|| no_publisher(facts, line, &place));
    };
    let theirs = server.feed.channels.get(line.channel.index()).map_or(&[][..], |channel| &channel.multicast);
    let ours = &facts.feed.channels[line.channel.index()].multicast;
    if !theirs.iter().any(|it| ours.iter().any(|own| is_same_group(it, own))) {
        let cure = if !theirs.is_empty() && server.feed.channels.len() == 1 && facts.feed.channels.len() == 1 {
            let groups = listed(theirs).replace(", ", " --multicast ");
            format!("give --multicast {groups}, or name the server of the feed that you mean")
        } else {
            SAME_FEED_FILE.into()
        };
        let sent = format!("the feed that gap-fill has is sent to {}", listed(groups_of(&server.feed)));
        return problem(format!("wrong group or port: {sent}, and channel {channel} is not at {group}"), cure);
    }
    if !server.is_live {
        return stopped(facts);
    }
    let cause = format!("multicast does not arrive at {place}, though the feed is live and TCP works");
    let is_own = |from: &_| nic.subnets.iter().any(|(own, _)| own == from);
    let is_sent_here = server.sender.as_ref().is_some_and(|sender| sender.addresses.iter().any(is_own));
    let found = sent_elsewhere(facts, server, line, nic, &cause).or_else(|| xdp::hidden(nic, is_sent_here, &cause));
    let found = found.or_else(|| blocked_here(facts, nic, &place));
    found.or_else(|| too_far(server, line, nic, &cause)).unwrap_or_else(|| {
        let cure = format!(
            "let UDP to {group} and IGMP through the firewalls, check that {name} is the feed's interface, that every \
             hop takes the publisher's `mtu`, and that the switch has an IGMP querier; {OR_TCP}"
        );
        problem(format!("{cause}: it is blocked on the way"), cure)
    })
}

fn stopped(facts: &Facts) -> Problem {
    if facts.has_ended() {
        return problem("the stream has ended, and its publisher has gone", RESTART_OR_REPLAY);
    }
    let cause = "no publisher is running: gap-fill answers, but its log does not advance";
    problem(cause, "start the publisher again; if it is there, it is hung or stopped")
}

fn no_publisher(facts: &Facts, line: &LineProbe, place: &str) -> Problem {
    let start = "start one with `tickcast publish`";
    if facts.lines.iter().any(|other| other.traffic.is_any()) {
        let cause = format!("channel {} is silent at {place}, though other channels are heard", line.channel);
        return problem(cause, "give both sides the same feed file, and let that group through the firewalls");
    } else if facts.servers.iter().any(|server| matches!(server.state, ProbeState::NoFeed)) {
        let cause = "no publisher has started: gap-fill answers, and has no feed yet";
        return problem(cause, format!("{start}, on that server's --dir"));
    }
    let heard = if line.traffic.foreign > 0 { "only another program's datagrams are" } else { "nothing is" };
    let servers = listed(facts.servers.iter().map(|server| &server.name));
    let is_dropped = facts.servers.iter().all(|server| matches!(server.state, ProbeState::Connecting));
    let or_cut_off = if is_dropped { "; its host may also be down, or cut off by a firewall" } else { "" };
    problem(
        format!("no publisher is found: {heard} heard at {place}, and no server answers at {servers}"),
        format!("{start}. If one runs, give the interface, group and --gapfill address that it has{or_cut_off}"),
    )
}

/// Finds a reason, in how the publisher says that it sends, why nothing could arrive here.
fn sent_elsewhere(facts: &Facts, server: &ServedFeed, line: &LineProbe, nic: &Nic, cause: &str) -> Option<Problem> {
    let sender = server.sender.as_ref()?;
    let Some(&from) = sender.addresses.get(line.index).or(sender.addresses.first()) else {
        let cure = "subscribe with --transport tcp, or on the same host shm";
        return Some(problem(format!("{cause}: it is not sent at all"), cure));
    };
    let own = facts.own_addresses.iter().find(|(_, address)| *address == from).map(|(name, _)| name);
    let is_this_host = facts.own_addresses.iter().any(|(_, address)| *address == server.address.ip());
    let sources = facts.feed.sources_of(line.group, &[]);
    let (why, cure) = match own {
        _ if from.is_loopback() && !is_this_host => (
            "it is sent on the loopback interface of another host".into(),
            format!("give `tickcast publish` an --interface on the network, {OR_TCP}"),
        ),
        Some(name) if *name != nic.name => {
            (format!("it is sent on the interface {name}"), format!("give --interface {name}"))
        }
        None if nic.is_loopback => (
            format!("it is sent from {from}, and loopback hears only this host"),
            "name the interface that leads there, with --interface".into(),
        ),
        None if sender.ttl == 0 => ("its TTL of 0 keeps it on the host that sends it".into(), raise_ttl(1)),
        _ if !sources.is_empty() && !sources.contains(&from) => (
            format!("it is sent from {from}, and the group is joined only for {}", listed(sources)),
            format!("give --source {from}"),
        ),
        _ => return None,
    };
    Some(problem(format!("{cause}: {why}"), cure))
}

fn raise_ttl(least: u8) -> String {
    format!("set `ttl` to {least} or more in the feed file of `tickcast publish`, {OR_TCP}")
}

fn too_far(server: &ServedFeed, line: &LineProbe, nic: &Nic, cause: &str) -> Option<Problem> {
    let sender = server.sender.as_ref().filter(|sender| sender.ttl <= 1)?;
    let from = sender.addresses.get(line.index).filter(|&&from| nic.is_next_to(from) == Some(false))?;
    let why = format!("it is sent from {from}, outside the subnets of {}, and its TTL of 1 passes no router", nic.name);
    Some(problem(format!("{cause}: {why}"), format!("check --interface. Across routers, {}", raise_ttl(2))))
}

/// Finds a cause in this host's own settings. Those can hide gap-fill too, so check them before blaming the publisher.
fn blocked_here(facts: &Facts, nic: &Nic, place: &str) -> Option<Problem> {
    let (name, drops) = (&nic.name, facts.reverse_path_drops);
    if nic.rp_filter > 0 && drops > 0 {
        let cause = format!("multicast does not arrive at {place}, and rp_filter dropped {drops} packets meanwhile");
        return Some(problem(cause, format!("route the sender's address by {name}, or {}", rp_filter_off(name))));
    }
    let cause = format!("nothing is heard at {place}, which has multicast switched off");
    (!nic.can_multicast).then(|| problem(cause, format!("run `ip link set {name} multicast on`, {OR_TCP}")))
}

pub(super) fn rp_filter_off(interface: &str) -> String {
    // In a name such as eth0.100, sysctl would take the dot for a separator.
    format!("run `sysctl -w net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.{}.rp_filter=0`", interface.replace('.', "/"))
}

/// For the transports that learn everything from gap-fill.
pub(super) fn without_multicast(facts: &Facts, _: &mut Vec<Problem>) -> Finding {
    if is_over(facts) {
        return Ok(None);
    } else if facts.transport == Transport::Tcp && facts.best_server().is_some_and(|server| facts.is_behind(server)) {
        let cause = "the server is a mirror that is behind the feed, so a subscriber would be stale";
        return Err(problem(cause, repair::LET_IT_CATCH_UP));
    } else if !facts.best_server().is_some_and(|server| server.is_live) {
        return Err(stopped(facts));
    }
    let why = match &facts.ring {
        Some(Err(why)) => why,
        Some(Ok(true)) => return Ok(Some("a mirror's ring is in shared memory, and live".into())),
        Some(Ok(false)) => return Ok(Some("the ring is in shared memory, and live".into())),
        None => return Ok(Some("the server's feed is live".into())),
    };
    Err(problem(format!("no live ring of the feed is in this host's shared memory: {why}"), why.cure()))
}
