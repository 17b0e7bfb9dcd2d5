//! Why nothing is heard. Gap-fill is the witness: it knows whether the publisher lives, and where and how it sends.

use tickcast_subscriber::Transport;

use super::facts::{Contact, Facts, Line, Nic, Served};
use super::verdict::{Finding, Trouble, listed, trouble};

const OR_TCP: &str = "or subscribe with --transport tcp";

pub(super) fn datagrams(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    for line in facts.lines.iter().filter(|line| !line.heard.is_any()) {
        if facts.lines.iter().any(|other| other.channel == line.channel && other.heard.is_any()) {
            if line.channel == facts.channels[0] || warnings.is_empty() {
                let cause =
                    format!("line {} is silent at {}, so the other has no spare", ["A", "B"][line.number], line.group);
                warnings.push(trouble(cause, "check its group, its interface and its path through the network"));
            }
        } else if is_over(facts) && facts.starts_in_past {
            return Ok(None);
        } else if let Some(nic) = facts.nic(line).filter(|nic| nic.is_up) {
            return Err(explain(facts, line, nic));
        }
    }
    if let Some(line) = facts.lines.iter().find(|line| line.heard.foreign > 0) {
        let cause = format!("{} datagrams at {} are another program's", line.heard.foreign, line.group);
        warnings.push(trouble(cause, "they are ignored, but cost time; give the feed a group of its own"));
    }
    let count: u64 = facts.lines.iter().map(|line| line.heard.datagrams - line.heard.foreign).sum();
    let sources = listed(facts.voices().map(|(_, voice)| voice.source.ip()));
    Ok(Some(if sources.is_empty() { format!("{count} heard") } else { format!("{count} from {sources}") }))
}

/// The stream has ended, and its publisher has gone.
fn is_over(facts: &Facts) -> bool {
    facts.has_ended() && facts.witness().is_some_and(|witness| !witness.is_live)
}

fn explain(facts: &Facts, line: &Line, nic: &Nic) -> Trouble {
    let place = format!("{} on {}", line.group, nic.name);
    let Some(witness) = facts.witness().or_else(|| facts.served().next()) else {
        return blocked_here(facts, nic, &place).unwrap_or_else(|| no_publisher(facts, line, &place));
    };
    let theirs = witness.feed.channels.get(line.channel.index()).map_or(&[][..], |channel| &channel.multicast);
    let ours = &facts.feed.channels[line.channel.index()].multicast;
    if !theirs.iter().any(|it| ours.iter().any(|own| (it.ip(), it.port()) == (own.ip(), own.port()))) {
        let cure = match (theirs, witness.feed.channels.len(), facts.feed.channels.len()) {
            ([_, ..], 1, 1) => format!(
                "give --multicast {}, or name the server of the feed that you mean",
                listed(theirs).replace(", ", " --multicast ")
            ),
            _ => "give both sides the same feed file, with --feed".into(),
        };
        let all = listed(witness.feed.channels.iter().flat_map(|channel| &channel.multicast));
        return trouble(
            format!(
                "wrong group or port: the feed that gap-fill has is sent to {all}, and channel {} is not at {}",
                line.channel, line.group
            ),
            cure,
        );
    }
    if !witness.is_live {
        return stopped(facts);
    }
    let cause = format!("multicast does not arrive at {place}, though the feed is live and TCP works");
    sent_elsewhere(facts, witness, line, nic, &cause).unwrap_or_else(|| {
        blocked_here(facts, nic, &place).or_else(|| too_far(witness, line, nic, &cause)).unwrap_or_else(|| {
            let cure = format!(
                "let UDP to {} and IGMP through the firewalls, check that {} is the feed's interface, that every hop takes the publisher's `mtu`, and that the switch has an IGMP querier; {OR_TCP}",
                line.group, nic.name
            );
            trouble(format!("{cause}: it is blocked on the way"), cure)
        })
    })
}

fn stopped(facts: &Facts) -> Trouble {
    if facts.has_ended() {
        let cure = "start the publisher again, or read what it sent with --from earliest";
        trouble("the stream has ended, and its publisher has gone", cure)
    } else {
        trouble(
            "no publisher is running: gap-fill answers, but its log stands still",
            "start the publisher again; if it is there, it is hung or stopped",
        )
    }
}

fn no_publisher(facts: &Facts, line: &Line, place: &str) -> Trouble {
    let start = "start one with `tickcast publish`";
    if facts.lines.iter().any(|other| other.heard.is_any()) {
        let cause = format!("channel {} is silent at {place}, though other channels are heard", line.channel);
        return trouble(cause, "give both sides the same feed file, and let that group through the firewalls");
    } else if facts.servers.iter().any(|server| matches!(server.state, Contact::NoFeed)) {
        return trouble(
            "no publisher has started: gap-fill answers, and has no feed yet",
            format!("{start}, on that server's --dir"),
        );
    }
    let heard = if line.heard.foreign > 0 { "only another program's datagrams are" } else { "nothing is" };
    let servers = listed(facts.servers.iter().map(|server| &server.name));
    let is_dropped = facts.servers.iter().all(|server| matches!(server.state, Contact::Connecting));
    let or_cut_off = if is_dropped { "; its host may also be down, or cut off by a firewall" } else { "" };
    trouble(
        format!("no publisher is found: {heard} heard at {place}, and no server answers at {servers}"),
        format!("{start}. If one runs, give the interface, group and --gapfill address that it has{or_cut_off}"),
    )
}

/// What the publisher says of itself rules out that anything could arrive here.
fn sent_elsewhere(facts: &Facts, witness: &Served, line: &Line, nic: &Nic, cause: &str) -> Option<Trouble> {
    let sender = witness.sender.as_ref()?;
    let Some(&from) = sender.addresses.get(line.number).or(sender.addresses.first()) else {
        return Some(trouble(
            format!("{cause}: it is not sent at all"),
            "subscribe with --transport tcp, or on the same host shm",
        ));
    };
    let own = facts.own_addresses.iter().find(|(_, address)| *address == from).map(|(name, _)| name);
    let is_this_host = facts.own_addresses.iter().any(|(_, address)| *address == witness.address.ip());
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
    Some(trouble(format!("{cause}: {why}"), cure))
}

fn raise_ttl(least: u8) -> String {
    format!("set `ttl` to {least} or more in the feed file of `tickcast publish`, {OR_TCP}")
}

fn too_far(witness: &Served, line: &Line, nic: &Nic, cause: &str) -> Option<Trouble> {
    let sender = witness.sender.as_ref().filter(|sender| sender.ttl <= 1)?;
    let from = sender.addresses.get(line.number).filter(|&&from| nic.is_next_to(from) == Some(false))?;
    let why = format!("it is sent from {from}, outside the subnets of {}, and its TTL of 1 passes no router", nic.name);
    Some(trouble(format!("{cause}: {why}"), format!("check --interface. Across routers, {}", raise_ttl(2))))
}

/// This host's own settings. They can hide gap-fill too, so they are not taken for a missing publisher.
fn blocked_here(facts: &Facts, nic: &Nic, place: &str) -> Option<Trouble> {
    let name = &nic.name;
    if nic.rp_filter > 0 && facts.reverse_path_drops > 0 {
        let cause = format!(
            "multicast does not arrive at {place}, and rp_filter dropped {} packets meanwhile",
            facts.reverse_path_drops
        );
        Some(trouble(cause, format!("route the sender's address by {name}, or {}", rp_filter_off(name))))
    } else if !nic.can_multicast {
        Some(trouble(
            format!("nothing is heard at {place}, which has multicast switched off"),
            format!("run `ip link set {name} multicast on`, {OR_TCP}"),
        ))
    } else {
        None
    }
}

pub(super) fn rp_filter_off(interface: &str) -> String {
    // In a name such as eth0.100, sysctl would take the dot for a separator.
    format!("run `sysctl -w net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.{}.rp_filter=0`", interface.replace('.', "/"))
}

/// For the transports that learn everything from gap-fill.
pub(super) fn without_multicast(facts: &Facts, _: &mut Vec<Trouble>) -> Finding {
    if is_over(facts) {
        return Ok(None);
    } else if !facts.witness().is_some_and(|witness| witness.is_live) {
        return Err(stopped(facts));
    }
    match (&facts.ring_trouble, facts.transport) {
        (Some(cause), _) => Err(trouble(
            format!("the feed's ring is not in this host's shared memory: {cause}"),
            "--transport shm needs the host, /dev/shm and user of `tickcast publish`; elsewhere use another transport",
        )),
        (None, Transport::SharedMemory) => Ok(Some("the ring is in shared memory, and live".into())),
        (None, _) => Ok(Some("the server's feed is live".into())),
    }
}
