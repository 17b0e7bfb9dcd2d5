//! The built-in systems, and which of them a job names.

mod fanout;
mod member;
pub(crate) mod names;
mod nats;
mod secure;
pub(crate) mod tickcast;
pub(crate) mod udp;

use anyhow::Result;

use self::names::{ARCHIVE, SECURE, TICKCAST, UDP, UDP_OFFLOAD};
use self::tickcast::{TickcastReceiver, TickcastSender, feed};
use self::udp::{BareReceiver, BareSender};
use crate::harness::{Pace, Role, Worker};

/// Runs one side of a built-in system, in a process that a [`Plan`](crate::Plan) started with this argument.
pub fn work(argument: &str) -> Result<()> {
    let worker = Worker::start(argument)?;
    let job = &worker.job;
    let (system, offload) = (job.system.as_str(), job.system == UDP_OFFLOAD);
    let mut feed = feed(job.group, job.interface, job.server);
    if system == SECURE {
        secure::protect(&mut feed, job)?;
    }
    if matches!(job.pace, Pace::Fanout { .. }) {
        return fanout::run(&worker, feed);
    }
    // A station pins itself, and leaves its snapshot and archive threads free, as in `tickcast publish --core`.
    if job.role != Role::Publisher || !system.starts_with(TICKCAST) {
        worker.pin()?;
    }
    match (system, job.role) {
        (UDP | UDP_OFFLOAD, Role::Publisher) => worker.send(&mut BareSender::open(job.group, job.interface, offload)?),
        (UDP | UDP_OFFLOAD, _) => worker.receive(&mut BareReceiver::open(job.group, job.interface, offload)?),
        (_, Role::Publisher) => {
            let archive = (system == ARCHIVE).then_some(job.scratch[1].as_path());
            let mut sender = TickcastSender::open(feed, &job.workload, Some(job.cpu), archive)?;
            let outcome = worker.send(&mut sender);
            outcome.and(sender.finish())
        }
        (_, Role::Subscriber) => {
            worker.await_publisher()?;
            worker.receive(&mut TickcastReceiver::open(feed, &job.workload, system)?)
        }
        (_, Role::Active | Role::Standby) => member::run(&worker, feed),
    }
}
