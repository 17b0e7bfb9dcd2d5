//! AF_XDP: whether a subscriber could have it, and whether another process's use of it hides the feed.

use tickcast_host::{UdpReceiverOptions, XdpMode, XdpReceiver};

use super::facts::{Facts, Nic, SharedFacts};
use super::problem::{Finding, Problem, problem};

/// Takes each interface for a moment, as the subscriber would. That may disturb the card, so it comes before listening.
pub(super) fn probe(shared: &SharedFacts, buffer_bytes: u64) {
    let options = UdpReceiverOptions { buffer_bytes: buffer_bytes.min(1 << 30) as usize, ..Default::default() };
    let facts = shared.read();
    let mut indexes: Vec<_> = facts.interfaces.iter().flatten().filter(|nic| nic.is_up).map(|nic| nic.index).collect();
    indexes.dedup();
    let checked = indexes.into_iter().map(|index| XdpReceiver::check(index, options, facts.feed.mtu)).collect();
    shared.write(|facts| facts.xdp = checked);
}

pub(super) fn check(facts: &Facts, warnings: &mut Vec<Problem>) -> Finding {
    let mut seen = Vec::new();
    for checked in &facts.xdp {
        let status = checked.as_ref().map_err(|error| Problem::of_error(&error.to_string(), "leave out --xdp"))?;
        if status.mode == XdpMode::Generic {
            let cause = format!("the driver of {} gives no native mode, so less time is saved", status.interface);
            warnings.push(problem(cause, "use a card whose driver has XDP, with an MTU that it takes"));
        }
        seen.push(status.to_string());
    }
    Ok((!seen.is_empty()).then(|| seen.join("; ")))
}

/// Why a live feed is not heard on this interface, if AF_XDP may be the reason. `is_sent_here` is of its publisher.
pub(super) fn hidden(nic: &Nic, is_sent_here: bool, cause: &str) -> Option<Problem> {
    let user = nic.xdp_users.iter().find(|user| user.receives || is_sent_here)?;
    let (effect, cure) = match user.receives {
        true => (
            "takes its groups from every other subscriber",
            "have a mirror receive with --xdp, and use --transport shm",
        ),
        false => ("is not looped back to this host", "use --transport shm"),
    };
    Some(problem(format!("{cause}: {user} there, which {effect}"), cure))
}
