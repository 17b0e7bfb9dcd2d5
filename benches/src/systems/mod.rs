//! The built-in systems, and which of them a job names.

mod member;
mod nats;
pub(crate) mod tickcast;
pub(crate) mod udp;

use std::time::Duration;

use anyhow::Result;
use tickcast_subscriber::{Group, Mode, Wait};

use self::nats::{NatsReceiver, NatsSender};
use self::tickcast::{BlockingReceiver, TickcastSender, feed, protect, subscriber};
use self::udp::{BareReceiver, BareSender};
use crate::harness::{Pace, Role, Worker};

// The names in `--systems` and in the report.
pub(crate) const TICKCAST: &str = "tickcast";
const ARCHIVE: &str = "tickcast-archive";
const MEMBER: &str = "tickcast-member";
pub(crate) const UNFILTERED: &str = "tickcast-unfiltered";
const SECURE: &str = "tickcast-secure";
pub(crate) const NATS: &str = "nats";
pub(crate) const UDP: &str = "udp";
pub(crate) const UDP_OFFLOAD: &str = "udp-offload";
pub(crate) const BUILT_IN: [&str; 7] = [TICKCAST, ARCHIVE, MEMBER, SECURE, UNFILTERED, UDP, UDP_OFFLOAD];

/// How long a fan-out's subscriber sleeps before it checks whether the run is over.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Runs one side of a built-in system, in a process that a [`Plan`](crate::Plan) started with this argument.
pub fn work(argument: &str) -> Result<()> {
    let worker = Worker::start(argument)?;
    let job = &worker.job;
    let (system, offload) = (job.system.as_str(), job.system == UDP_OFFLOAD);
    let mut feed = feed(job.group, job.interface, job.server);
    if system == SECURE {
        protect(&mut feed, job)?;
    }
    // A fan-out's sides far outnumber the CPUs, so none is pinned, and each sleeps when it has nothing to do.
    let spins = !matches!(job.pace, Pace::Fanout { .. });
    // A station pins itself, and leaves its snapshot and archive threads free, as in `tickcast publish --core`.
    if spins && (job.role != Role::Publisher || !system.starts_with(TICKCAST)) {
        worker.pin()?;
    }
    if job.role != Role::Publisher && !system.starts_with(UDP) {
        worker.await_publisher()?;
    }
    let subscriber = |feed| subscriber(feed, &job.workload, system != UNFILTERED);
    let group = |mode| "bench".parse().map(|name| Group::new(name, mode));
    match (system, job.role) {
        (UDP | UDP_OFFLOAD, Role::Publisher) => worker.send(&mut BareSender::open(job.group, job.interface, offload)?),
        (UDP | UDP_OFFLOAD, _) => worker.receive(&mut BareReceiver::open(job.group, job.interface, offload)?),
        (NATS, Role::Publisher) => worker.send(&mut NatsSender::open(job.server)?),
        (NATS, _) => worker.receive(&mut NatsReceiver::open(job.server, LONGEST_SLEEP)?),
        (_, Role::Publisher) => {
            let archive = (system == ARCHIVE).then_some(job.scratch[1].as_path());
            let mut sender = TickcastSender::open(feed, &job.workload, spins.then_some(job.cpu), archive)?;
            worker.send(&mut sender).and(sender.finish())
        }
        (_, Role::Active | Role::Standby) => {
            member::run(&worker, subscriber(feed)?.group(group(Mode::Failover)?).wait(Wait::Block).open()?)
        }
        (MEMBER, _) => worker.receive(&mut subscriber(feed)?.group(group(Mode::KeyShared)?).wait(Wait::Spin).open()?),
        _ if spins => worker.receive(&mut subscriber(feed)?.wait(Wait::Spin).open()?),
        _ => worker.receive(&mut BlockingReceiver(subscriber(feed)?.wait(Wait::Block).open()?, LONGEST_SLEEP)),
    }
}
