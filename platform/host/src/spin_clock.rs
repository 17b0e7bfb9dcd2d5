//! The monotonic clock for a loop that spins. Reading it is most of an idle turn, and a quote must wait for the turn to end.
//!
//! So while turns are quick, an idle one may go by the last reading. That is about a microsecond old at most. If the loop
//! suddenly slows, it is used for a few more turns, and never past the kernel's next tick.

use rustix::time::Timespec;

use crate::clock::{kernel_tick, monotonic_ns};

const MOST_SKIPS: u8 = 31;
/// More turns are skipped while readings are closer than this, and none once they are four times as far apart.
const CLOSE_NS: u64 = 500;

/// Decides which turns of a loop read the clock.
#[derive(Default)]
pub struct SpinClock {
    read_ns: u64,
    read_in: Timespec,
    skips: u8,
    skips_left: u8,
}

impl SpinClock {
    /// Whether an idle turn can do without a reading. If not, it must [`read`](Self::read).
    #[inline]
    pub fn skip(&mut self) -> bool {
        self.skips_left > 0 && self.skip_in(kernel_tick())
    }

    /// As [`monotonic_ns`].
    #[inline]
    pub fn read(&mut self) -> u64 {
        self.note(monotonic_ns(), kernel_tick())
    }

    #[inline]
    fn skip_in(&mut self, tick: Timespec) -> bool {
        self.skips_left -= 1;
        tick == self.read_in
    }

    #[inline]
    fn note(&mut self, now_ns: u64, tick: Timespec) -> u64 {
        self.skips = match now_ns - self.read_ns {
            ..CLOSE_NS => (2 * self.skips + 1).min(MOST_SKIPS),
            apart_ns if apart_ns < 4 * CLOSE_NS => self.skips,
            _ => 0,
        };
        self.skips_left = self.skips;
        self.read_ns = now_ns;
        self.read_in = tick;
        now_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK_NS: u64 = 4_000_000;

    /// Takes idle turns of one length. Returns how many read the clock, and the age of the oldest reading that was used.
    fn spin(clock: &mut SpinClock, turn_ns: u64, turns: u64) -> (u64, u64) {
        let (start_ns, mut reads, mut oldest_ns) = (clock.read_ns, 0, 0);
        for now_ns in (1..=turns).map(|turn| start_ns + turn * turn_ns) {
            let tick = Timespec { tv_sec: 0, tv_nsec: (now_ns / TICK_NS) as _ };
            if !(clock.skips_left > 0 && clock.skip_in(tick)) {
                clock.note(now_ns, tick);
                reads += 1;
            }
            oldest_ns = oldest_ns.max(now_ns - clock.read_ns);
        }
        (reads, oldest_ns)
    }

    #[test]
    fn a_quick_loop_seldom_reads_and_is_never_far_behind() {
        for (turn_ns, most_reads) in [(10, 330), (50, 650), (200, 2510), (450, 5010)] {
            let (reads, oldest_ns) = spin(&mut SpinClock::default(), turn_ns, 10_000);
            assert!(reads <= most_reads && oldest_ns < 1000, "turns of {turn_ns} ns: {reads} reads, {oldest_ns} ns");
        }
    }

    #[test]
    fn a_slow_loop_reads_in_every_turn() {
        assert_eq!(spin(&mut SpinClock::default(), CLOSE_NS, 100), (100, 0));
    }

    #[test]
    fn a_loop_that_slows_is_late_once_and_by_less_than_a_tick() {
        for turn_ns in [5_000, 1_000_000, 100_000_000] {
            let mut clock = SpinClock::default();
            spin(&mut clock, 10, 1000);
            assert_eq!(clock.skips, MOST_SKIPS);
            let (_, oldest_ns) = spin(&mut clock, turn_ns, 40);
            assert!(oldest_ns < TICK_NS.min(32 * turn_ns), "turns of {turn_ns} ns: {oldest_ns} ns");
            assert_eq!(spin(&mut clock, turn_ns, 40), (40, 0));
        }
    }
}
