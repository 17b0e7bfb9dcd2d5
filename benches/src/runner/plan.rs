//! A benchmark of one publisher and one subscriber. Each round runs every case of every system once, and starts one
//! system further on, so that whatever else the machine does affects all alike.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::network::{Loss, Network, Topology};
use super::pair::Pair;
use super::workers::{Observer, Workers};
use crate::harness::market::Market;
use crate::harness::{Pace, Transport, Workload};
use crate::report::{Report, Row, Run};
use crate::systems::{TICKCAST, UDP, UDP_OFFLOAD, UNFILTERED, Variant, WORDS, is_built_in};

const MAX_RATES: usize = 100;
const SEARCH_STEPS: u32 = 6;
/// A rate is sustained if all is delivered, at no less than this much of it.
const SUSTAINED_SHARE: f64 = 0.98;

/// What a benchmark finds out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    /// One-way latency, at each of these rates a second.
    Latency(Vec<u64>),
    /// Messages delivered a second: at each of these rates, where `None` is as fast as they are delivered.
    Throughput(Vec<Option<u64>>),
    /// The highest scheduled rate at which every message is delivered.
    Sustained,
    /// The time to repair one lost datagram: in a stream that goes on, and as the last before silence.
    Repair,
    /// The time from killing a failover group's active member until the standby's first message.
    Failover,
}

/// A benchmark to run. The caller checks the numbers: none may be 0, nor past [`Workload::MAX_TOPICS`].
#[derive(Clone, Debug)]
pub struct Plan {
    /// What to find out.
    pub measure: Measure,
    /// What every system carries.
    pub workload: Workload,
    /// How many times each case is run.
    pub rounds: u32,
    /// What joins the two sides.
    pub link: Topology,
    /// Which packets are dropped.
    pub loss: Option<Loss>,
    /// Whether offloaded batches are cut into datagrams, as on a wire.
    pub split: bool,
    /// The publisher's CPU and the subscriber's. The default is the last two that this process may use.
    pub cpus: Option<[usize; 2]>,
    /// The systems to run. With none, those that suit the measure and the transport.
    pub systems: Vec<String>,
    /// Systems to run besides.
    pub extra_systems: Vec<String>,
    /// The program that runs the systems which are not built in.
    pub peer: Option<PathBuf>,
}

impl Plan {
    /// Says why its choices cannot work together, if they cannot.
    pub fn check(&self) -> Result<()> {
        let (channels, repair) = (self.workload.channels, self.measure == Measure::Repair);
        ensure!(!repair || self.loss.is_none(), "`repair` drops its own datagrams; leave out --loss and --burst");
        ensure!(
            channels == 1 || !repair && self.measure != Measure::Failover,
            "it takes one channel; leave out --channels"
        );
        let prefixes = Market::new(&self.workload).prefixes(channels);
        ensure!(prefixes.iter().all(|own| !own.is_empty()), "{channels} channels need more --topics");
        ensure!(self.paces().len() <= MAX_RATES, "name at most {MAX_RATES} rates");
        // A peer's system is checked as plain tickcast is.
        self.systems()?.iter().try_for_each(|name| self.check_variant(Variant::parse(name).unwrap_or_default()))
    }

    fn check_variant(&self, variant: Variant) -> Result<()> {
        let transport = variant.workload(&self.workload).transport;
        let multicast = transport == Transport::Multicast;
        ensure!(self.measure != Measure::Repair || multicast, "`repair` drops datagrams, so it needs multicast");
        ensure!(self.loss.is_none() || transport != Transport::Shm, "shared memory has no packets to lose");
        if variant.xdp {
            ensure!(multicast && self.link == Topology::Veth, "AF_XDP is measured by multicast, with --link veth");
            ensure!(self.loss().is_none(), "the firewall that causes loss does not see AF_XDP's packets; use sockets");
        }
        if variant.symbol {
            ensure!(matches!(self.measure, Measure::Latency(_)), "one symbol's bytes are counted by `bench latency`");
            ensure!(!variant.secure, "one symbol's frames cannot be counted through TLS; leave out `secure`");
        }
        Ok(())
    }

    /// Runs it. If the observer stops it, the report has the runs that were finished.
    pub fn run(&self, observer: Observer) -> Result<Report> {
        self.check()?;
        let (systems, cpus) = (self.systems()?, self.cpus.or_else(usual_cpus));
        let cpus = cpus.context("cannot tell which CPUs this process may use; name two with --cores")?;
        if cpus[0] == cpus[1] {
            (observer.note)("warning: both sides share one CPU, so the figures mostly show the scheduler");
        }
        let (network, workers) = (Network::new(self.link, self.loss(), self.split)?, Workers::new(observer)?);
        let mut pair = Pair { workload: &self.workload, peer: self.peer.as_deref(), cpus, workers, network };
        let cases = self.paces().into_iter().flat_map(|pace| systems.iter().map(move |system| (system, pace, vec![])));
        let mut cases: Vec<_> = cases.collect();
        observer.unless_stopped((0..self.rounds as usize).try_for_each(|round| {
            (observer.note)(&format!("round {} of {}", round + 1, self.rounds));
            for at_one_pace in cases.chunks_mut(systems.len()) {
                for turn in 0..systems.len() {
                    let (system, pace, runs) = &mut at_one_pace[(turn + round) % systems.len()];
                    runs.push(match self.measure {
                        Measure::Failover => pair.fail_over(system)?,
                        Measure::Sustained => search(|pace| pair.run(system, pace))?,
                        _ => pair.run(system, *pace)?,
                    });
                }
            }
            Ok(())
        }))?;
        let pool = matches!(self.measure, Measure::Repair | Measure::Failover);
        let rows = cases.into_iter().filter_map(|(system, pace, runs)| Row::new(system, pace, runs, pool));
        Ok(self.report(cpus, rows.collect()))
    }

    fn report(&self, cpus: [usize; 2], rows: Vec<Row>) -> Report {
        let Self { workload, link, loss, split, rounds, measure, .. } = self;
        let subject = match measure {
            Measure::Latency(_) => "One-way latency",
            Measure::Throughput(_) => "Throughput",
            Measure::Sustained => "Highest sustained rate",
            Measure::Repair => "Time to repair one lost datagram",
            Measure::Failover => "Time from kill -9 to the standby's first message",
        };
        let medium = match (workload.transport, link) {
            (Transport::Shm, _) => "shared memory",
            (_, Topology::Loopback) => "loopback",
            (_, Topology::Veth) => "veth",
        };
        let losing = match loss {
            Some(Loss::Percent(percent)) => format!(" with {percent}% loss"),
            Some(Loss::Burst { length, every }) => format!(" with {length} packets in every {every} lost"),
            _ => String::new(),
        };
        let settings = json!({
            "link": link, "loss": loss, "split": *split || self.loss().is_some(), "rounds": rounds, "cores": cpus,
            "seconds": workload.duration.as_secs_f64(), "pause_seconds": workload.pause.as_secs_f64(),
            "transport": workload.transport, "topics": workload.topics, "patterns": workload.patterns,
            "channels": workload.channels,
            "echo": workload.echo, "offload": workload.offload, "window": workload.window,
            "order": if workload.topic_order { "topic" } else { "channel" },
        });
        let spread = if workload.channels > 1 { format!(" on {} channels", workload.channels) } else { String::new() };
        let title =
            format!("{subject} over {medium}{spread}{losing}, 64-byte quotes, {rounds} × {:?}", workload.duration);
        Report { title, settings, rows, of_rates: matches!(measure, Measure::Throughput(_) | Measure::Sustained) }
    }

    fn loss(&self) -> Option<Loss> {
        if self.measure == Measure::Repair { Some(Loss::Triggered) } else { self.loss }
    }

    fn paces(&self) -> Vec<Pace> {
        match &self.measure {
            Measure::Latency(rates) => rates.iter().copied().map(Pace::Timed).collect(),
            Measure::Throughput(rates) => rates.iter().map(|rate| rate.map_or(Pace::Unpaced, Pace::Sampled)).collect(),
            Measure::Repair => vec![Pace::Repair { tail: false }, Pace::Repair { tail: true }],
            _ => vec![Pace::Unpaced],
        }
    }

    fn systems(&self) -> Result<Vec<String>> {
        let offered = self.peer_systems()?;
        let known: Vec<_> =
            [TICKCAST, UDP, UDP_OFFLOAD].into_iter().chain(offered.iter().map(|(name, _)| &**name)).collect();
        let names = if self.systems.is_empty() { self.usual_systems(&offered) } else { self.systems.clone() };
        let mut systems = Vec::new();
        for name in names.iter().chain(&self.extra_systems) {
            ensure!(self.measure != Measure::Failover || name == TICKCAST, "{name} has no failover to measure");
            ensure!(self.measure != Measure::Repair || !name.starts_with(UDP), "{name} repairs nothing");
            if !is_built_in(name) && !known.contains(&name.as_str()) {
                let known = known.join(", ");
                bail!(
                    "there is no system {name:?}; choose among {known}, or add a --peer. After tickcast may come, with hyphens: {WORDS}"
                );
            } else if !systems.contains(name) {
                systems.push(name.clone());
            }
        }
        Ok(systems)
    }

    fn usual_systems(&self, offered: &[(String, Transport)]) -> Vec<String> {
        let Workload { transport, offload, patterns, .. } = self.workload;
        let has_baseline =
            transport == Transport::Multicast && !matches!(self.measure, Measure::Repair | Measure::Failover);
        let in_bulk = !matches!(self.measure, Measure::Latency(_));
        let own = [
            (TICKCAST, true),
            (UNFILTERED, patterns > 1 && self.measure != Measure::Failover),
            (UDP, has_baseline),
            (UDP_OFFLOAD, has_baseline && in_bulk && offload),
        ];
        let peers = offered.iter().map(|(name, its)| (&**name, *its == transport && self.measure != Measure::Failover));
        own.into_iter().chain(peers).filter(|&(_, suits)| suits).map(|(name, _)| name.into()).collect()
    }

    /// Asked for its `systems`, a peer's program lists each with its transport, in JSON.
    fn peer_systems(&self) -> Result<Vec<(String, Transport)>> {
        let Some(path) = &self.peer else { return Ok(Vec::new()) };
        let cure = || format!("{} is not a peer's program; build one with benches/peers/build", path.display());
        let output = Command::new(path).arg("systems").stdin(Stdio::null()).output().with_context(cure)?;
        ensure!(output.status.success(), cure());
        serde_json::from_slice(&output.stdout).with_context(cure)
    }
}

pub(crate) fn usual_cpus() -> Option<[usize; 2]> {
    last_two(&tickcast_host::allowed_cpus())
}

/// The first CPUs are left out since they take most of a host's interrupts.
fn last_two(cpus: &[usize]) -> Option<[usize; 2]> {
    Some([*cpus.get(cpus.len().saturating_sub(2))?, *cpus.last()?])
}

/// Halves the interval below the unpaced rate, and returns the fastest run that kept up; with none, an empty one.
fn search(mut run: impl FnMut(Pace) -> Result<Run>) -> Result<Run> {
    let (mut kept_up, mut fell_behind, mut best) = (0.0, run(Pace::Unpaced)?.per_second() * 1.25, Run::default());
    for _ in 0..SEARCH_STEPS {
        let rate = f64::midpoint(kept_up, fell_behind).max(1.0);
        let trial = run(Pace::Sampled(rate as u64))?;
        if trial.received.messages == trial.sent.messages && trial.per_second() >= rate * SUSTAINED_SHARE {
            kept_up = rate;
            best = trial;
        } else {
            fell_behind = rate;
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests;
