//! The two members of a failover group. They sleep between messages, since they share a CPU.

use std::time::Duration;

use anyhow::Result;
use tickcast_host::monotonic_ns;
use tickcast_subscriber::{Event, Subscriber};

use super::tickcast::seen;
use crate::harness::control_page::Signal;
use crate::harness::tally::Tally;
use crate::harness::{Role, Worker};

const TIMEOUT_NS: u64 = 3_000_000_000;

/// The active member runs until it is killed. The standby reports what the two got between them, counting once
/// whatever was delivered again.
pub(super) fn run(worker: &Worker, mut member: Subscriber) -> Result<()> {
    let (job, control) = (&worker.job, worker.control);
    let (mut tally, mut highest, mut repeated) = (Tally::default(), 0, 0);
    loop {
        worker.check()?;
        let number = match member.next_timeout(Duration::from_millis(5))? {
            Some(Event::Message(message)) => seen(&message).map(|seen| seen.number),
            _ => None,
        };
        match (job.role, number) {
            (Role::Active, Some(number)) => {
                control.set(Signal::Connected, 1);
                control.set(Signal::Progress, number);
            }
            (Role::Active, None) => {}
            (_, Some(number)) => {
                tally.time_ns = monotonic_ns();
                if !control.is_set(Signal::TakeoverNs) {
                    control.set(Signal::TakeoverNs, tally.time_ns);
                    highest = control.get(Signal::Progress);
                    tally.messages = highest.saturating_sub(job.warm_up());
                }
                tally.messages += u64::from(number > highest);
                repeated += u64::from(number <= highest);
                highest = highest.max(number);
            }
            (_, None) if !control.is_set(Signal::End) => {
                control.set(Signal::ThirdReady, member.session().is_some().into())
            }
            (_, None) if highest + 1 == control.get(Signal::End) || monotonic_ns() - tally.time_ns > TIMEOUT_NS => {
                break;
            }
            (_, None) => {}
        }
    }
    control.set(Signal::Done, 1);
    tally.counters.insert("repeated".into(), repeated);
    worker.report(tally)
}
