//! A third process beside the two sides: a client that replays the publisher's history again and again, or one that
//! only uses a CPU. Neither is pinned.

use anyhow::Result;
use tickcast_gapfill::Replay;
use tickcast_subscriber::{Event, Feed, Source};

use super::variant::Neighbour;
use crate::harness::control_page::Signal;
use crate::harness::market::Market;
use crate::harness::tally::Tally;
use crate::harness::{Record, Sender, Worker, Workload};

/// Half a ring, so that a replay spends little of its time connecting.
const HISTORY_MESSAGES: u64 = 500_000;

/// Publishes probes before the subscriber starts, so that there is something to replay.
pub(super) fn publish_history(sender: &mut impl Sender, workload: &Workload) -> Result<()> {
    let probe = Market::new(workload).quote(0, 0);
    (0..HISTORY_MESSAGES).try_for_each(|_| sender.send(&probe).map(drop))?;
    sender.flush()
}

/// Works until the publisher has sent its last message.
pub(super) fn run(worker: &Worker, neighbour: Neighbour, feed: &Feed) -> Result<()> {
    let (control, mut tally) = (worker.control, Tally::default());
    control.set(Signal::ThirdReady, 1);
    while !control.is_set(Signal::End) {
        worker.check()?;
        if neighbour == Neighbour::Replay {
            let bytes = tally.counters.entry("neighbour_bytes".into()).or_default();
            let outcome = replay(worker, feed, bytes);
            // After the end the publisher may have gone.
            if !control.is_set(Signal::End) {
                outcome?;
            }
        }
    }
    worker.report(tally)
}

/// Counts the bytes of the messages that it reads during the run.
fn replay(worker: &Worker, feed: &Feed, bytes: &mut u64) -> Result<()> {
    let control = worker.control;
    let builder = Replay::of_server(worker.job.server.to_string()).feed(feed);
    let mut replay = builder.stop_when(move || control.is_set(Signal::End)).open()?;
    while let Some(event) = replay.next_event()? {
        if matches!(event, Event::Message(_)) && control.is_set(Signal::Go) {
            *bytes += Record::BYTES as u64;
        }
    }
    Ok(())
}
