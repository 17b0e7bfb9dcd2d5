//! How much of the feed arrives by multicast. Heartbeats are small, and pass a hop that drops every full datagram; the
//! subscriber then looks healthy, and takes nearly everything from gap-fill.

use super::facts::{Facts, LineProbe, SenderStream};
use super::problem::{Finding, Problem, problem};

/// Fewer messages than this say nothing of a rate.
const MIN_MESSAGES: u64 = 20;
const WARNING_PERCENT: u64 = 5;
const FAULT_PERCENT: u64 = 50;

fn sent(stream: &SenderStream) -> u64 {
    stream.span.end - stream.span.start
}

fn missing_percent(stream: &SenderStream) -> u64 {
    sent(stream).saturating_sub(stream.messages).saturating_mul(100) / sent(stream).max(1)
}

pub(super) fn loss(facts: &Facts, warnings: &mut Vec<Problem>) -> Finding {
    let is_lossy = |line: &LineProbe, stream: &SenderStream, percent| {
        !line.traffic.has_overflowed && sent(stream) >= MIN_MESSAGES && missing_percent(stream) >= percent
    };
    let is_mostly_lost = |(line, _): &(&LineProbe, &SenderStream)| {
        let mut of_channel = facts.streams().filter(|(other, _)| other.channel == line.channel);
        of_channel.all(|(line, stream)| is_lossy(line, stream, FAULT_PERCENT))
    };
    if let Some((line, stream)) = facts.streams().find(is_mostly_lost) {
        return Err(explain(facts, line, stream));
    }
    let lossy = facts.streams().find(|(line, stream)| is_lossy(line, stream, WARNING_PERCENT));
    warnings.extend(lossy.map(|(line, stream)| explain(facts, line, stream)));
    Ok(None)
}

fn explain(facts: &Facts, line: &LineProbe, stream: &SenderStream) -> Problem {
    let (percent, sent, group) = (missing_percent(stream), sent(stream), line.group);
    let cause = format!("{percent}% of {sent} messages did not arrive at {group}, and would have to be repaired");
    let drops = "look for drops in `ip -s link` and `tc -s qdisc` on both hosts, and on the switches";
    let packet_bytes = line.traffic.longest_bytes + if line.group.is_ipv6() { 48 } else { 28 };
    // Datagrams are cut to a multiple of 8.
    if packet_bytes + 8 > facts.feed.mtu.into() {
        return problem(cause, drops);
    }
    let here = facts.nic(line).and_then(|nic| Some(format!(" ({} has {})", nic.name, nic.mtu?))).unwrap_or_default();
    problem(
        format!("{cause}. No packet over {packet_bytes} bytes came, so some hop's MTU may be too low{here}"),
        format!("set `mtu` in the publisher's feed file to the lowest on the path, or raise that; otherwise {drops}"),
    )
}
