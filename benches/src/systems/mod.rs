//! The built-in systems, and which of them a job names.

mod member;
mod nats;
mod neighbour;
mod relay;
pub(crate) mod tickcast;
pub(crate) mod udp;
mod variant;

use std::time::Duration;

use anyhow::{Context, Result};
use tickcast_subscriber::{Feed, Group, Mode, Wait};

use self::nats::{NatsReceiver, NatsSender};
use self::relay::Relayed;
use self::tickcast::{BlockingReceiver, Destination, TickcastSender, feed, protect, station, subscriber};
use self::udp::{BareReceiver, BareSender};
pub(crate) use self::variant::{TICKCAST, Variant, WORDS};
use crate::harness::market::Market;
use crate::harness::{Job, Pace, Role, Worker};

// The names in `--systems` and in the report.
pub(crate) const UNFILTERED: &str = "tickcast-unfiltered";
pub(crate) const NATS: &str = "nats";
pub(crate) const UDP: &str = "udp";
pub(crate) const UDP_OFFLOAD: &str = "udp-offload";

/// How long a subscriber sleeps before it checks whether the run is over.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Whether a pair of this program's processes can run the system.
pub(crate) fn is_built_in(system: &str) -> bool {
    [UDP, UDP_OFFLOAD].contains(&system) || Variant::parse(system).is_some()
}

/// Runs one side of a built-in system, in a process that a [`Plan`](crate::Plan) started with this argument.
pub fn work(argument: &str) -> Result<()> {
    let worker = Worker::start(argument)?;
    let (job, publishes) = (&worker.job, worker.job.role == Role::Publisher);
    match job.system.as_str() {
        UDP | UDP_OFFLOAD => {
            worker.pin()?;
            let offload = job.system == UDP_OFFLOAD;
            match publishes {
                true => worker.send(&mut BareSender::open(job.group, job.interface, offload)?),
                false => worker.receive(&mut BareReceiver::open(job.group, job.interface, offload)?),
            }
        }
        NATS if publishes => worker.send(&mut NatsSender::open(job.server)?),
        NATS => {
            worker.await_publisher().and_then(|()| worker.receive(&mut NatsReceiver::open(job.server, LONGEST_SLEEP)?))
        }
        name => {
            let variant = Variant::parse(name).with_context(|| format!("there is no system {name:?}"))?;
            let mut feed = feed(job.group, job.interface, job.server, &job.workload);
            if variant.secure {
                protect(&mut feed, job)?;
            }
            match variant.neighbour.filter(|_| job.role == Role::Neighbour) {
                Some(neighbour) => neighbour::run(&worker, neighbour, &feed),
                None if publishes => publish(&worker, variant, feed),
                None => subscribe(&worker, variant, feed),
            }
        }
    }
}

/// A fan-out's sides far outnumber the CPUs, so none is pinned, and each sleeps when it has nothing to do.
fn has_own_cpu(job: &Job) -> bool {
    !matches!(job.pace, Pace::Fanout { .. })
}

fn publish(worker: &Worker, variant: Variant, feed: Feed) -> Result<()> {
    let job = &worker.job;
    let mut builder = station(feed, &job.workload).xdp(variant.xdp);
    if variant.archive {
        builder = builder.directory(&job.scratch[1]);
    }
    if has_own_cpu(job) && !variant.threaded {
        builder = builder.pin_to_core(job.cpu);
    }
    let station = builder.open()?;
    // Only once it is open, so that the station's threads are free to use any CPU.
    if has_own_cpu(job) && variant.threaded {
        worker.pin()?;
    }
    match variant.handles {
        true => send(worker, variant, TickcastSender::by_handle(station, &job.workload)?),
        false => send(worker, variant, TickcastSender::by_name(station, &job.workload)),
    }
}

fn send(worker: &Worker, variant: Variant, mut sender: TickcastSender<impl Destination>) -> Result<()> {
    if variant.neighbour.is_some() {
        neighbour::publish_history(&mut sender, &worker.job.workload)?;
    }
    worker.send(&mut sender).and(sender.finish())
}

fn subscribe(worker: &Worker, variant: Variant, mut feed: Feed) -> Result<()> {
    let job = &worker.job;
    if variant.symbol {
        feed.gapfill = vec![relay::start(job.server, worker.control)?.to_string()];
    }
    if has_own_cpu(job) {
        worker.pin()?;
    }
    worker.await_publisher()?;
    let patterns = if variant.unfiltered { Vec::new() } else { Market::patterns(&job.workload) };
    let mut builder = subscriber(feed, &job.workload, patterns)?.xdp(variant.xdp).wait(Wait::Block);
    let group = |mode| "bench".parse().map(|name| Group::new(name, mode));
    if matches!(job.role, Role::Active | Role::Standby) {
        return member::run(worker, builder.group(group(Mode::Failover)?).open()?);
    }
    if variant.member {
        builder = builder.group(group(Mode::KeyShared)?);
    }
    if variant.symbol {
        worker.receive(&mut Relayed::new(BlockingReceiver(builder.open()?, LONGEST_SLEEP)))
    } else if variant.sleeping || !has_own_cpu(job) {
        worker.receive(&mut BlockingReceiver(builder.open()?, LONGEST_SLEEP))
    } else {
        worker.receive(&mut builder.wait(Wait::Spin).open()?)
    }
}
