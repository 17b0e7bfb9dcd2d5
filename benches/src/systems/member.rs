//! The two members of a failover group. They sleep between messages, since they share a CPU.

use std::time::Duration;

use anyhow::Result;
use tickcast_host::monotonic_ns;
use tickcast_subscriber::{Group, Wait};
use tickcast_wire::internal::control::Mode;
use tickcast_wire::{Event, Feed};

use super::tickcast::{seen, subscriber};
use crate::harness::{Role, Slot, Tally, Worker};

const PATIENCE_NS: u64 = 3_000_000_000;

/// The active member runs until it is killed. The standby reports what the two got between them, counting once
/// whatever was delivered again.
pub(super) fn run(worker: &Worker, feed: Feed) -> Result<()> {
    let (job, board) = (&worker.job, worker.board);
    worker.await_publisher()?;
    let group = Group::new("bench".parse()?, Mode::Failover);
    let mut member = subscriber(feed, &job.workload, true)?.group(group).wait(Wait::Block).open()?;
    let (mut tally, mut highest, mut repeated) = (Tally::default(), 0, 0);
    loop {
        worker.check()?;
        let number = match member.next_timeout(Duration::from_millis(5))? {
            Some(Event::Message(message)) => seen(&message).map(|seen| seen.number),
            _ => None,
        };
        match (job.role, number) {
            (Role::Active, Some(number)) => {
                board.set(Slot::Connected, 1);
                board.set(Slot::Progress, number);
            }
            (Role::Active, None) => {}
            (_, Some(number)) => {
                tally.time_ns = monotonic_ns();
                if !board.is_set(Slot::TakeoverNs) {
                    board.set(Slot::TakeoverNs, tally.time_ns);
                    highest = board.get(Slot::Progress);
                    tally.messages = highest.saturating_sub(job.warm_up());
                }
                tally.messages += u64::from(number > highest);
                repeated += u64::from(number <= highest);
                highest = highest.max(number);
            }
            (_, None) if !board.is_set(Slot::End) => board.set(Slot::Standing, member.session().is_some().into()),
            (_, None) if highest + 1 == board.get(Slot::End) || monotonic_ns() - tally.time_ns > PATIENCE_NS => break,
            (_, None) => {}
        }
    }
    board.set(Slot::Done, 1);
    tally.counters.insert("repeated".into(), repeated);
    worker.report(tally)
}
