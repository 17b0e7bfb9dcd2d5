//! Two halves for two real hosts. Their clocks differ, so one sends each quote back, and the other times the round trip.
//!
//! Each half is one thread that publishes one feed and subscribes to the other, for tickcast and for bare UDP. They
//! take four ports in a row: tickcast out and back, which its gap-fill servers use too, then UDP out and back.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tickcast_host::{Interface, monotonic_ns};
use tickcast_subscriber::{Subscriber, Wait};

use crate::harness::market::Market;
use crate::harness::tally::{Tally, histogram, peak_rss_bytes, recorded};
use crate::harness::{Pace, Receiver, Sender, Workload};
use crate::report::{Report, Row, Run};
use crate::runner::{Observer, usual_cpus};
use crate::systems::tickcast::{TickcastSender, feed, station, subscriber};
use crate::systems::udp::{BareReceiver, BareSender};
use crate::systems::{TICKCAST, UDP};

const PROBE_EVERY_NS: u64 = 1_000_000;
const PROBES_TO_CONNECT: u64 = 50;
const CONNECT_TIMEOUT_NS: u64 = 15_000_000_000;
const STRAGGLER_TIMEOUT_NS: u64 = 1_000_000_000;
/// While one system is busy, the other is polled once in this many turns: enough to keep it alive.
const TURNS_BETWEEN_KEEP_ALIVES: u32 = 4096;

/// One host's half of a round-trip benchmark.
#[derive(Clone, Debug)]
pub struct RoundTripHost {
    /// Where multicast is sent and joined: a name, an address or a subnet. None means loopback.
    pub interface: Option<String>,
    /// The group, and the first of four ports.
    pub group: SocketAddrV4,
    /// The other host.
    pub other: Ipv4Addr,
    /// The CPU to spin on. The default is the last, or for the half that reflects, the one before.
    pub cpu: Option<usize>,
}

struct Duplex<S, R> {
    sender: S,
    receiver: R,
    market: Market,
    /// Message numbers go on from run to run, so that a straggler is not counted in the next.
    next: u64,
}

type Systems = (Duplex<TickcastSender<&'static str>, Subscriber>, Duplex<BareSender, BareReceiver>);

impl RoundTripHost {
    /// Sends back all that arrives, until the observer stops it. Returns how many messages that was.
    pub fn reflect(&self, observer: Observer) -> Result<u64> {
        let (mut tickcast, mut udp) = self.open(true)?;
        (observer.note)(&format!("reflecting {} for {}; stop with Ctrl-C", self.group, self.other));
        let (mut total, mut on_udp) = (0, false);
        while !(observer.is_stopping)() {
            for _ in 0..TURNS_BETWEEN_KEEP_ALIVES {
                total += if on_udp { udp.reflect()? } else { tickcast.reflect()? };
            }
            let elsewhere = if on_udp { tickcast.reflect()? } else { udp.reflect()? };
            total += elsewhere;
            on_udp ^= elsewhere > 0;
        }
        tickcast.sender.finish().map(|()| total)
    }

    /// Times round trips at a rate, for `duration` in each round.
    pub fn measure(&self, rate: u64, duration: Duration, rounds: u32, observer: Observer) -> Result<Report> {
        let (mut tickcast, mut udp) = self.open(false)?;
        let count = ((duration.as_secs_f64() * rate as f64).round() as u64).max(1);
        let (mut tickcast_runs, mut udp_runs) = (Vec::new(), Vec::new());
        let outcome = (1..=rounds).try_for_each(|round| {
            (observer.note)(&format!("round {round} of {rounds}"));
            tickcast_runs.push(tickcast.time(rate, count, observer, || udp.keep_alive())?);
            udp.time(rate, count, observer, || tickcast.keep_alive()).map(|run| udp_runs.push(run))
        });
        if !(observer.is_stopping)() {
            outcome?;
        }
        tickcast.sender.finish()?;
        let title = format!("Round trips to {}, 64-byte quotes, {rounds} × {duration:?}", self.other);
        let settings = json!({ "other": self.other, "rounds": rounds, "seconds": duration.as_secs_f64() });
        let row = |(system, runs)| Row::new(system, Pace::Timed(rate), runs, false);
        let rows = [(TICKCAST, tickcast_runs), (UDP, udp_runs)].into_iter().filter_map(row).collect();
        Ok(Report { title, settings, rows, of_rates: false })
    }

    fn open(&self, reflects: bool) -> Result<Systems> {
        ensure!(self.group.ip().is_multicast(), "{} is not a multicast group; use one like 239.254.77.1", self.group);
        ensure!((1..=u16::MAX - 3).contains(&self.group.port()), "the port starts a run of four; give 1 to 65532");
        let IpAddr::V4(own) = Interface::find(self.interface.as_deref(), false)?.address else {
            bail!("the interface has no IPv4 address, and the benchmark needs one")
        };
        ensure!(
            own.is_loopback() == self.other.is_loopback(),
            "{} cannot be reached from {own}; name the interface that leads to it with --interface",
            self.other
        );
        let cpu = self.cpu.or_else(|| Some(usual_cpus()?[usize::from(!reflects)])).context("name a CPU with --core")?;
        let at = |address, offset: u16| SocketAddrV4::new(address, self.group.port() + offset);
        let (group, out, back) = (*self.group.ip(), u16::from(reflects), u16::from(!reflects));
        let workload = Workload::default();
        let sender = station(feed(at(group, out), own, at(own, out), &workload), &workload).pin_to_core(cpu).open()?;
        let sender = TickcastSender::by_name(sender, &workload);
        let returning = feed(at(group, back), own, at(self.other, back), &workload);
        let receiver = subscriber(returning, &workload, Market::patterns(&workload))?.wait(Wait::Spin).open()?;
        let tickcast = Duplex { sender, receiver, market: Market::new(&workload), next: 1 };
        let sender = BareSender::open(at(group, 2 + out), own, false)?;
        let receiver = BareReceiver::open(at(group, 2 + back), own, false)?;
        Ok((tickcast, Duplex { sender, receiver, market: Market::new(&workload), next: 1 }))
    }
}

impl<S: Sender, R: Receiver> Duplex<S, R> {
    /// The first message of a poll leaves at once, since the poll goes on to look for more; the rest leave together.
    fn reflect(&mut self) -> Result<u64> {
        let (mut count, mut outcome) = (0, Ok(()));
        self.receiver.poll(|seen| {
            count += 1;
            if outcome.is_ok() {
                let sent = self.sender.send(&self.market.quote(seen.number, seen.time_ns));
                outcome = sent.and_then(|_| if count == 1 { self.sender.flush() } else { Ok(()) });
            }
        })?;
        outcome?;
        self.sender.flush().map(|()| count)
    }

    fn keep_alive(&mut self) -> Result<()> {
        self.receiver.poll(|_| ())?;
        self.sender.flush()
    }

    fn connect(&mut self, observer: Observer) -> Result<()> {
        let (began_ns, mut due_ns, mut heard) = (monotonic_ns(), 0, 0);
        while heard < PROBES_TO_CONNECT {
            let now_ns = monotonic_ns();
            observer.check()?;
            ensure!(
                now_ns - began_ns < CONNECT_TIMEOUT_NS,
                "nothing came back in 15 s; run `tickcast bench reflect` on the other host with the same --multicast, \
                 and check the path with `tickcast doctor`"
            );
            if now_ns >= due_ns {
                due_ns = now_ns + PROBE_EVERY_NS;
                self.sender.send(&self.market.quote(0, 0))?;
            }
            self.sender.flush()?;
            self.receiver.poll(|seen| heard += u64::from(seen.number == 0))?;
        }
        Ok(())
    }

    fn time(
        &mut self,
        rate: u64,
        count: u64,
        observer: Observer,
        mut keep_alive: impl FnMut() -> Result<()>,
    ) -> Result<Run> {
        self.connect(observer)?;
        let (mut latencies, mut received, mut highest) = (histogram(), Tally::default(), 0);
        let (first, mut sent) = (self.next, Tally { time_ns: monotonic_ns(), ..Tally::default() });
        let start_ns = sent.time_ns;
        let due_ns = |index: u64| start_ns + (index as f64 * 1e9 / rate as f64) as u64;
        for turn in 1_u64.. {
            let now_ns = monotonic_ns();
            if received.messages >= count || now_ns > due_ns(count) + STRAGGLER_TIMEOUT_NS {
                break;
            }
            let limit = count.min(sent.messages + 1024);
            while sent.messages < limit && due_ns(sent.messages) <= now_ns {
                let record = self.market.quote(first + sent.messages, due_ns(sent.messages));
                self.sender.send(&record)?;
                sent.messages += 1;
                sent.digest = sent.digest.wrapping_add(record.seen().digest());
            }
            self.sender.flush()?;
            self.receiver.poll(|seen| {
                if seen.number >= first {
                    received.time_ns = monotonic_ns();
                    latencies.saturating_record(received.time_ns.saturating_sub(seen.time_ns));
                    received.out_of_order += u64::from(seen.number <= std::mem::replace(&mut highest, seen.number));
                    received.messages += 1;
                    received.digest = received.digest.wrapping_add(seen.digest());
                }
            })?;
            if turn % u64::from(TURNS_BETWEEN_KEEP_ALIVES) == 0 {
                observer.check()?;
                keep_alive()?;
            }
        }
        self.next += sent.messages;
        received.latencies = recorded(&latencies);
        received.peak_rss_bytes = peak_rss_bytes();
        Ok(Run { sent: Tally { peak_rss_bytes: received.peak_rss_bytes, ..sent }, received, drops: None })
    }
}
