//! Settings that cost speed, or will cost messages one day. None of them changes the exit status.

use super::facts::{Facts, Nic};
use super::problem::{Problem, listed, problem};
use super::silence::rp_filter_off;

type Check = fn(&Facts) -> Option<Problem>;

pub(super) const CHECKS: [(&str, Check); 5] =
    [("buffer", buffer), ("rp_filter", rp_filter), ("TTL", ttl), ("MTU", mtu), ("core", core)];

fn nics(facts: &Facts) -> impl Iterator<Item = &Nic> {
    facts.interfaces.iter().flatten().filter(|nic| !nic.is_loopback)
}

fn buffer(facts: &Facts) -> Option<Problem> {
    let (granted, wanted) = facts.buffer_bytes.filter(|(granted, wanted)| granted < wanted)?;
    let cause = format!("the receive buffer is capped at {granted} bytes, and {wanted} are wanted");
    Some(problem(cause + ", so bursts will need repairs", format!("run `sysctl -w net.core.rmem_max={wanted}`")))
}

fn rp_filter(facts: &Facts) -> Option<Problem> {
    let name = &nics(facts).find(|nic| nic.rp_filter == 1)?.name;
    let cause =
        format!("rp_filter is strict on {name}: datagrams are dropped in silence unless their sender is routed by it");
    Some(problem(cause, rp_filter_off(name)))
}

/// Where the server does not say how the feed is sent, the feed file and the server's own address are used.
fn ttl(facts: &Facts) -> Option<Problem> {
    let (nic, server) = (nics(facts).next()?, facts.best_server());
    let sender = server.and_then(|server| server.sender.as_ref());
    let from = sender.map_or(server.map(|it| it.address.ip()), |sender| sender.addresses.first().copied());
    let is_routed = from.is_some_and(|from| !from.is_loopback() && nic.is_next_to(from) == Some(false));
    let cause = match sender.map_or(facts.feed.ttl, |sender| sender.ttl) {
        0 => "the feed's TTL is 0, which is too low to reach other hosts",
        1 if is_routed && facts.streams().next().is_none() => "the feed's TTL is 1, which is too low to cross a router",
        _ => return None,
    };
    Some(problem(cause, "raise `ttl` in the feed file where it is sent: 1, and one more for each router"))
}

/// A low MTU only drops the full datagrams of a backlog, which may not occur while the doctor listens.
fn mtu(facts: &Facts) -> Option<Problem> {
    let (nic, mtu) = nics(facts).find_map(|nic| Some((nic, nic.mtu.filter(|&mtu| mtu < facts.feed.mtu.into())?)))?;
    let cause = format!("{} has an MTU of {mtu}, and the feed's packets may have {} bytes", nic.name, facts.feed.mtu);
    Some(problem(cause, format!("set `mtu = {mtu}` in the feed file on both sides, or raise the interface's")))
}

fn core(facts: &Facts) -> Option<Problem> {
    let (cpu, others) = facts.shared_core.as_ref()?;
    let pinned = listed(others) + if others.len() == 1 { " is also pinned to it" } else { " are pinned to it" };
    let harm = "spinning threads wait milliseconds for each other";
    let cause = format!("the core of CPU {cpu} is shared: {pinned}, and {harm}");
    Some(problem(cause, "give each its own physical core, with --core"))
}
