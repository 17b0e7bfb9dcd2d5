//! How much of the feed arrives by multicast. Heartbeats are small, and pass a hop that drops every full datagram; the
//! subscriber then looks healthy, and takes nearly everything from gap-fill.

use super::facts::{Facts, Line, Voice};
use super::verdict::{Finding, Trouble, trouble};

/// Fewer messages than this say nothing of a rate.
const FEWEST_MESSAGES: u64 = 20;
const WARNING_PERCENT: u64 = 5;
const FAULT_PERCENT: u64 = 50;

fn sent(voice: &Voice) -> u64 {
    voice.span.end - voice.span.start
}

fn missing_percent(voice: &Voice) -> u64 {
    sent(voice).saturating_sub(voice.messages).saturating_mul(100) / sent(voice).max(1)
}

pub(super) fn loss(facts: &Facts, warnings: &mut Vec<Trouble>) -> Finding {
    let is_lossy = |line: &Line, voice: &Voice, percent| {
        !line.heard.has_overflowed && sent(voice) >= FEWEST_MESSAGES && missing_percent(voice) >= percent
    };
    let is_hopeless = |(line, _): &(&Line, &Voice)| {
        let mut of_channel = facts.voices().filter(|(other, _)| other.channel == line.channel);
        of_channel.all(|(line, voice)| is_lossy(line, voice, FAULT_PERCENT))
    };
    if let Some((line, voice)) = facts.voices().find(is_hopeless) {
        return Err(explain(facts, line, voice));
    }
    let lossy = facts.voices().find(|(line, voice)| is_lossy(line, voice, WARNING_PERCENT));
    warnings.extend(lossy.map(|(line, voice)| explain(facts, line, voice)));
    Ok(None)
}

fn explain(facts: &Facts, line: &Line, voice: &Voice) -> Trouble {
    let cause = format!(
        "{}% of {} messages did not arrive at {}, and would have to be repaired",
        missing_percent(voice),
        sent(voice),
        line.group
    );
    let drops = "look for drops in `ip -s link` and `tc -s qdisc` on both hosts, and on the switches";
    let packet_bytes = line.heard.longest_bytes + if line.group.is_ipv6() { 48 } else { 28 };
    // Datagrams are cut to a multiple of 8.
    if packet_bytes + 8 > facts.feed.mtu.into() {
        return trouble(cause, drops);
    }
    let here = facts.nic(line).and_then(|nic| Some(format!(" ({} has {})", nic.name, nic.mtu?))).unwrap_or_default();
    trouble(
        format!("{cause}. No packet over {packet_bytes} bytes came, so some hop's MTU may be too low{here}"),
        format!("set `mtu` in the publisher's feed file to the lowest on the path, or raise that; otherwise {drops}"),
    )
}
