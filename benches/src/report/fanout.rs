//! A fan-out's results. Bytes and times are medians over the rounds; what must hold is given for the worst round.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::row::{median, summed_counters};
use super::table::{Column, grouped, write_table};
use crate::harness::tally::Tally;
use crate::systems::{NATS, TICKCAST};

/// What left the publisher's host in one run, in bytes from the Ethernet header on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traffic {
    /// By the interface's own counter. The next two are the firewall's, at the other end of the cable.
    pub(crate) total_bytes: u64,
    pub(crate) multicast_bytes: u64,
    pub(crate) tcp_bytes: u64,
    /// The part of those two that repair caused.
    pub(crate) repair_bytes: u64,
    pub(crate) datagrams_dropped: u64,
}

/// One run of one system.
pub(crate) struct FanoutRun {
    pub(crate) system: &'static str,
    pub(crate) sent: Tally,
    pub(crate) received: Vec<Tally>,
    pub(crate) traffic: Traffic,
}

#[derive(Clone, Debug, Serialize)]
struct Row {
    system: &'static str,
    subscribers: u64,
    sent: u64,
    /// Subscribers that got every message once, unchanged and in order.
    exact: u64,
    intact: bool,
    datagrams_dropped: u64,
    /// Subscribers that had messages repaired.
    repaired: u64,
    multicast_bytes: u64,
    tcp_bytes: u64,
    total_bytes: u64,
    /// Only tickcast has any.
    repair_bytes: Option<u64>,
    first_ns: Option<u64>,
    last_ns: Option<u64>,
    /// Of all subscribers, in all rounds.
    counters: BTreeMap<String, u64>,
}

impl Row {
    fn new(runs: &[&FanoutRun]) -> Option<Self> {
        let (system, subscribers) = runs.first().map(|run| (run.system, run.received.len() as u64))?;
        let middle = |pick: fn(&FanoutRun) -> u64| median(runs.iter().map(|run| pick(run)));
        let least = |pick: fn(&FanoutRun) -> u64| runs.iter().map(|run| pick(run)).min();
        // How long each subscriber waited for the one timed message, if every one got it.
        let waits_ns = |run: &&FanoutRun| run.received.iter().map(|tally| Some(tally.latencies.first()?.0)).collect();
        let waits: Option<Vec<Vec<u64>>> = runs.iter().map(waits_ns).collect();
        let wait_ns = |pick: fn(u64, u64) -> u64| {
            Some(median(waits.as_ref()?.iter().filter_map(|round| round.iter().copied().reduce(pick))))
        };
        let exact = least(|run| run.received.iter().filter(|tally| tally.is_all_of(&run.sent)).count() as u64)?;
        Some(Self {
            system,
            subscribers,
            sent: middle(|run| run.sent.messages),
            exact,
            intact: exact == subscribers,
            datagrams_dropped: least(|run| run.traffic.datagrams_dropped)?,
            repaired: least(|run| run.received.iter().filter(was_repaired).count() as u64)?,
            multicast_bytes: middle(|run| run.traffic.multicast_bytes),
            tcp_bytes: middle(|run| run.traffic.tcp_bytes),
            total_bytes: middle(|run| run.traffic.total_bytes),
            repair_bytes: (system == TICKCAST).then(|| middle(|run| run.traffic.repair_bytes)),
            first_ns: wait_ns(u64::min),
            last_ns: wait_ns(u64::max),
            counters: summed_counters(runs.iter().flat_map(|run| &run.received)),
        })
    }
}

const COLUMNS: [Column<Row>; 11] = [
    ("system", |row| row.system.into()),
    ("subscribers", |row| grouped(row.subscribers)),
    ("exact", |row| grouped(row.exact)),
    ("dropped", |row| grouped(row.datagrams_dropped)),
    ("repaired", |row| grouped(row.repaired)),
    ("multicast bytes", |row| grouped(row.multicast_bytes)),
    ("TCP bytes", |row| grouped(row.tcp_bytes)),
    ("all bytes", |row| grouped(row.total_bytes)),
    ("repair bytes", |row| row.repair_bytes.map_or("-".into(), grouped)),
    ("first ms", |row| milliseconds(row.first_ns)),
    ("last ms", |row| milliseconds(row.last_ns)),
];

const LEGEND: &str = "
Bytes are those that left the publisher's host. `repair bytes` is the part that the loss caused, by multicast and
by TCP, with its answers and acknowledgements. The rest of tickcast's TCP is each subscriber's status.
`dropped` counts datagrams, and `repaired` subscribers. `first` and `last` are the times until one subscriber,
and all, had the spike.";

fn was_repaired(tally: &&Tally) -> bool {
    tally.counters.get("repaired") > Some(&0)
}

fn milliseconds(nanoseconds: Option<u64>) -> String {
    nanoseconds.map_or("never".into(), |nanoseconds| format!("{:.2}", nanoseconds as f64 / 1e6))
}

/// What a fan-out benchmark found. Shown with `{}`, it is a table; serialised, it is the settings and the rows.
#[derive(Clone, Debug, Serialize)]
pub struct FanoutReport {
    title: String,
    settings: Value,
    /// One for each system and number of subscribers.
    #[serde(rename = "results")]
    rows: Vec<Row>,
}

impl FanoutReport {
    /// The runs come in order of their number of subscribers.
    pub(crate) fn new(title: String, settings: Value, runs: &[FanoutRun]) -> Self {
        let rows_of = |system| {
            let own: Vec<_> = runs.iter().filter(|run| run.system == system).collect();
            own.chunk_by(|a, b| a.received.len() == b.received.len()).filter_map(Row::new).collect::<Vec<_>>()
        };
        Self { title, settings, rows: [TICKCAST, NATS].map(rows_of).concat() }
    }

    /// Whether every subscriber of tickcast got every message once, unchanged and in order.
    pub fn is_intact(&self) -> bool {
        self.rows.iter().all(|row| row.intact || row.system != TICKCAST)
    }
}

impl fmt::Display for FanoutReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_table(f, &self.title, &COLUMNS, &self.rows)?;
        match self.settings["nats_server"].as_str() {
            Some(version) => writeln!(f, "{LEGEND} nats-server {version} carries the same messages, with no loss.")?,
            None => writeln!(f, "{LEGEND} NATS is left out, since nats-server is not installed.")?,
        }
        for Row { system, subscribers, exact, counters, .. } in self.rows.iter().filter(|row| !row.intact) {
            write!(f, "\n{} of {system}'s {subscribers} subscribers did not get what was sent", subscribers - exact)?;
            counters.get("lost").map_or(Ok(()), |&lost| write!(f, ", and named {} messages lost", grouped(lost)))?;
            writeln!(f, ".")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
