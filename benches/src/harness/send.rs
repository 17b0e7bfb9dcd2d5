//! The publisher's loops. A message carries the time when it was due, not when it left, so a sender that stalls or
//! falls behind shows in the latency of everything that it held up. As with live data, no system is told when the
//! next message will come: the loop sends what is due, flushes, and looks again.

use std::net::{Ipv4Addr, UdpSocket};
use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use tickcast_host::monotonic_ns;

use super::control_page::{ControlPage, Signal};
use super::market::Market;
use super::tally::Tally;
use super::{Job, Pace, Record, parent};

/// The most messages between flushes: about what one read of 64 KiB brings a feed handler.
const BATCH: u64 = 1024;
const PROBE_EVERY_NS: u64 = 1_000_000;
/// A full window that does not move for this long has been lost whole, by a system that does not repair.
const STUCK_WINDOW_NS: u64 = 20_000_000;
/// Short enough that no system sends a heartbeat between two messages.
const REPAIR_SPACING_NS: u64 = 100_000;
const REPAIR_LEAD_IN: u64 = 20;
const REPAIR_TIMEOUT_NS: u64 = 5_000_000_000;
const QUOTES_PER_DATAGRAM: u64 = 22;
/// Few enough for two CPUs to wake a hundred subscribers for each.
const FANOUT_BATCHES_PER_SECOND: u64 = 100;
const FANOUT_STEP_NS: u64 = 1_000_000_000 / FANOUT_BATCHES_PER_SECOND;

/// A system's publishing side.
pub trait Sender {
    /// Whether it refuses messages while its subscriber is behind. If not, the harness holds back an unpaced run.
    const PUSHES_BACK: bool = false;

    /// Queues a message. `false` means that there is no room: flush, and try again.
    fn send(&mut self, record: &Record) -> Result<bool>;

    /// Sends all that is queued, and does one turn of its background work. It is called without pause while idle.
    fn flush(&mut self) -> Result<()>;

    /// Flushes, and sleeps for at most this long. Only a fan-out's publisher sleeps.
    fn sleep(&mut self, longest: Duration) -> Result<()> {
        self.flush().map(|()| thread::sleep(longest))
    }
}

struct SendLoop<'a, S> {
    job: &'a Job,
    control: ControlPage,
    sender: &'a mut S,
    market: Market,
    /// The next message's number.
    next: u64,
    unsent: u64,
}

pub(super) fn run<S: Sender>(job: &Job, control: ControlPage, sender: &mut S) -> Result<Tally> {
    let mut side = SendLoop { job, control, sender, market: Market::new(&job.workload), next: 1, unsent: 0 };
    let subscribers = if let Pace::Fanout { subscribers, .. } = job.pace { Some(subscribers.into()) } else { None };
    while !control.is_set(Signal::Go) {
        // In a fan-out, probes would slow the subscribers' start, and would later be among the bytes that are counted.
        if subscribers.is_none_or(|all| control.is_set(Signal::Started) && control.get(Signal::Connected) < all) {
            side.sender.send(&side.market.quote(0, 0))?;
            side.flush()?;
        }
        side.wait_until(monotonic_ns() + subscribers.map_or(PROBE_EVERY_NS, |_| FANOUT_STEP_NS))?;
    }
    let time_ns = match job.pace {
        Pace::Timed(rate) | Pace::Sampled(rate) => side.paced(rate)?,
        Pace::Unpaced => side.unpaced()?,
        Pace::Repair { tail } => side.with_drops(tail)?,
        Pace::Fanout { rate, spike, .. } => side.in_fixed_batches(rate, spike.into())?,
    };
    control.set(Signal::End, side.next);
    while control.get(Signal::Done) < subscribers.unwrap_or(1) {
        side.wait_until(monotonic_ns() + PROBE_EVERY_NS)?;
    }
    // Worked out afterwards, so as not to slow the run.
    let digests = Market::expected(job, side.next).map(|number| side.market.quote(number, 0).seen().digest());
    let (messages, digest) = (Market::expected_count(job, side.next), digests.fold(0, u64::wrapping_add));
    Ok(Tally { messages, digest, time_ns, unsent: side.unsent, ..Tally::default() })
}

/// Each loop returns when its first measured message was due.
impl<S: Sender> SendLoop<'_, S> {
    fn paced(&mut self, rate: u64) -> Result<u64> {
        let (job, control) = (self.job, self.control);
        let (duration, mut pause) = (job.workload.duration, job.workload.pause);
        let measured = ((duration.as_secs_f64() * rate as f64).round() as u64).max(1);
        let (first, start_ns) = (job.warm_up() + 1, monotonic_ns());
        let period = (1_000_000_000 << 32) / rate;
        let due_ns = |number: u64| start_ns + ((u128::from(number - 1) * u128::from(period)) >> 32) as u64;
        let end = first + measured;
        // A rate that the system cannot reach must not make the run endless.
        let give_up_ns = due_ns(end) + (duration + pause + Duration::from_secs(1)).as_nanos() as u64;
        while self.next < end && !control.is_set(Signal::TakeoverNs) {
            if !pause.is_zero() && self.next >= first + measured / 2 {
                thread::sleep(std::mem::take(&mut pause));
            }
            let now_ns = self.wait_until(due_ns(self.next))?;
            if now_ns > give_up_ns {
                self.unsent = end - self.next.max(first);
                break;
            }
            let limit = end.min(self.next + BATCH);
            while self.next < limit && due_ns(self.next) <= now_ns {
                self.send(due_ns(self.next))?;
            }
            self.flush()?;
        }
        Ok(due_ns(first))
    }

    fn unpaced(&mut self) -> Result<u64> {
        let job = self.job;
        self.send_batches_until(job.warm_up() + 1, u64::MAX)?;
        self.flush()?;
        self.await_room(1)?;
        let (start_ns, duration_ns) = (monotonic_ns(), job.workload.duration.as_nanos() as u64);
        self.send_batches_until(u64::MAX, start_ns + duration_ns / 2)?;
        thread::sleep(job.workload.pause);
        self.send_batches_until(u64::MAX, start_ns + duration_ns)?;
        self.flush().map(|()| start_ns)
    }

    fn send_batches_until(&mut self, end: u64, deadline_ns: u64) -> Result<()> {
        let window = if S::PUSHES_BACK { 0 } else { self.job.workload.window };
        while self.next < end {
            if window > 0 {
                self.await_room(window)?;
            }
            let now_ns = monotonic_ns();
            for _ in 0..BATCH.min(end - self.next) {
                self.send(now_ns)?;
            }
            if self.job.workload.flush_batches { self.flush() } else { parent::check() }?;
            if now_ns >= deadline_ns {
                break;
            }
        }
        Ok(())
    }

    /// Waits until fewer than `window` messages are on their way.
    fn await_room(&mut self, window: u64) -> Result<()> {
        let mut deadline_ns = None;
        while self.next - self.control.get(Signal::Progress) > window.max(2 * BATCH) {
            let now_ns = monotonic_ns();
            if now_ns > *deadline_ns.get_or_insert(now_ns + STUCK_WINDOW_NS) {
                break;
            }
            self.wait_until(now_ns + 1000)?;
        }
        Ok(())
    }

    fn with_drops(&mut self, tail: bool) -> Result<u64> {
        let (job, control) = (self.job, self.control);
        let trigger = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        let start_ns = monotonic_ns();
        while self.next == 1 || monotonic_ns() - start_ns < job.workload.duration.as_nanos() as u64 {
            for _ in 0..REPAIR_LEAD_IN {
                self.send_untimed()?;
            }
            let (dropped, due_ns) = (self.next, monotonic_ns() + REPAIR_SPACING_NS / 2);
            trigger.send_to(&[], job.trigger)?;
            // With no background work, so that the next datagram is this message's.
            while monotonic_ns() < due_ns {}
            self.send(due_ns)?;
            self.flush()?;
            while control.get(Signal::Progress) < dropped {
                ensure!(monotonic_ns() - due_ns < REPAIR_TIMEOUT_NS, "a dropped datagram was not repaired in 5 s");
                if tail { self.wait_until(monotonic_ns() + REPAIR_SPACING_NS).map(drop)? } else { self.send_untimed()? }
            }
        }
        Ok(start_ns)
    }

    fn in_fixed_batches(&mut self, rate: u64, spike: u64) -> Result<u64> {
        let (job, start_ns) = (self.job, monotonic_ns());
        let trigger = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        let steps = (job.workload.duration.as_nanos() as u64).div_ceil(FANOUT_STEP_NS);
        let due_before = |step: u64| (step * rate).div_ceil(FANOUT_BATCHES_PER_SECOND);
        for step in 0..steps {
            self.wait_until(start_ns + step * FANOUT_STEP_NS)?;
            let (mut count, mut time_ns) = (due_before(step + 1) - due_before(step), 0);
            if step == steps / 2 {
                trigger.send_to(&[], job.trigger)?;
                count += spike * QUOTES_PER_DATAGRAM;
                time_ns = monotonic_ns();
            }
            for left in (0..count).rev() {
                self.send(if left == 0 { time_ns } else { 0 })?;
            }
            self.flush()?;
        }
        Ok(start_ns)
    }

    fn send_untimed(&mut self) -> Result<()> {
        self.wait_until(monotonic_ns() + REPAIR_SPACING_NS)?;
        self.send(0)?;
        self.flush()
    }

    #[inline(always)]
    fn send(&mut self, time_ns: u64) -> Result<()> {
        let record = self.market.quote(self.next, time_ns);
        while !self.sender.send(&record)? {
            self.flush()?;
        }
        self.next += 1;
        Ok(())
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        self.sender.flush()?;
        parent::check()
    }

    #[inline]
    fn wait_until(&mut self, deadline_ns: u64) -> Result<u64> {
        loop {
            let now_ns = monotonic_ns();
            if now_ns >= deadline_ns {
                return Ok(now_ns);
            }
            if matches!(self.job.pace, Pace::Fanout { .. }) {
                self.sender.sleep(Duration::from_nanos(deadline_ns - now_ns))?;
            }
            self.flush()?;
            if self.job.shares_cpu {
                thread::yield_now();
            }
        }
    }
}
