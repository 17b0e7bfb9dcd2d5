//! The sides of a fan-out. They far outnumber the CPUs, so none is pinned, and each sleeps when it has nothing to do.

use std::time::Duration;

use anyhow::Result;
use tickcast_subscriber::{Event, Feed, Wait};

use super::names::NATS;
use super::nats::{NatsReceiver, NatsSender};
use super::tickcast::{TickcastReceiver, TickcastSender, seen, subscriber};
use crate::harness::{Receiver, Role, Seen, Worker};

/// How long a subscriber sleeps before it checks whether the run is over.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

pub(super) fn run(worker: &Worker, feed: Feed) -> Result<()> {
    let job = &worker.job;
    if job.role != Role::Publisher {
        worker.await_publisher()?;
    }
    match (job.system.as_str(), job.role) {
        (NATS, Role::Publisher) => worker.send(&mut NatsSender::open(job.server)?),
        (NATS, _) => worker.receive(&mut NatsReceiver::open(job.server, LONGEST_SLEEP)?),
        (_, Role::Publisher) => {
            let mut sender = TickcastSender::open(feed, &job.workload, None, None)?;
            worker.send(&mut sender).and(sender.finish())
        }
        _ => {
            let subscriber = subscriber(feed, &job.workload, true)?.wait(Wait::Block).open()?;
            worker.receive(&mut BlockingReceiver(TickcastReceiver(subscriber)))
        }
    }
}

struct BlockingReceiver(TickcastReceiver);

impl Receiver for BlockingReceiver {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        if let Some(Event::Message(message)) = self.0.0.next_timeout(LONGEST_SLEEP)? {
            seen(&message).into_iter().for_each(&mut take);
        }
        self.0.poll(take)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        self.0.counters()
    }
}
