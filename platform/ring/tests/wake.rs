//! Who is woken, and when the writer stops paying for it. No test waits for a sleep to run out.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tickcast_ring::{Log, RingReader, RingWriter, Sleeper};
use tickcast_wire::{Channel, Feed};

const SECOND: u64 = 1_000_000_000;

fn open() -> (Log, RingWriter) {
    let (log, mut rings) = Log::open(None, &Feed::default(), false, Some(1 << 16), None).unwrap();
    (log, rings.remove(0))
}

/// It has the ring open only to read.
struct Reader {
    ring: RingReader,
    sleeper: Sleeper,
    descriptor: OwnedFd,
}

impl Reader {
    fn of(log: &Log) -> Self {
        let mut descriptor = None;
        let sleeper = Sleeper::new(|fd| fd.try_clone_to_owned().map(|fd| descriptor = Some(fd)));
        Self {
            ring: RingReader::open(log.info().session, Channel(0)).unwrap(),
            sleeper,
            descriptor: descriptor.unwrap(),
        }
    }

    fn may_sleep_long(&mut self, now_ns: u64) -> bool {
        self.sleeper.prepare([(Channel(0), &self.ring)].into_iter(), now_ns) == Sleeper::LONGEST_SLEEP
    }

    fn is_woken_within(&self, timeout: Duration) -> bool {
        let timeout = Timespec::try_from(timeout).unwrap();
        poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], Some(&timeout)).unwrap() == 1
    }

    fn is_woken(&self) -> bool {
        self.is_woken_within(Duration::ZERO)
    }
}

#[test]
fn one_call_wakes_every_sleeper_and_none_is_made_without_one() {
    let (log, mut writer) = open();
    let mut readers = [(); 3].map(|()| Reader::of(&log));
    writer.check_sleepers();
    assert!(!writer.wake());
    readers.iter_mut().for_each(|reader| assert!(!reader.may_sleep_long(0), "the writer has not seen the lease"));
    writer.check_sleepers();
    readers.iter_mut().for_each(|reader| assert!(reader.may_sleep_long(0) && !reader.is_woken()));
    assert!(writer.wake());
    readers.iter_mut().for_each(|reader| assert!(reader.is_woken() && reader.may_sleep_long(0) && !reader.is_woken()));
    drop(readers);
    writer.check_sleepers();
    assert!(!writer.wake());
}

#[test]
fn a_lease_lasts_while_it_is_renewed_and_its_end_wakes_the_sleeper() {
    let (log, mut writer) = open();
    let mut reader = Reader::of(&log);
    for _ in 0..50 {
        reader.may_sleep_long(0);
        writer.check_sleepers();
        writer.check_sleepers();
        assert!(writer.wake());
    }
    assert!(reader.may_sleep_long(0) && !reader.is_woken());
    (0..6).for_each(|_| writer.check_sleepers());
    assert!(!writer.wake() && reader.is_woken() && !reader.may_sleep_long(0));
    writer.check_sleepers();
    assert!(writer.wake() && reader.may_sleep_long(0));
}

#[test]
fn a_sleeper_that_never_reads_holds_up_nobody() {
    let (log, mut writer) = open();
    let [mut stuck, mut other] = [(); 2].map(|()| Reader::of(&log));
    stuck.may_sleep_long(0);
    writer.check_sleepers();
    for _ in 0..20_000 {
        assert!(other.may_sleep_long(0) && !other.is_woken() && writer.wake() && other.is_woken());
    }
}

#[test]
fn a_writer_that_does_not_wake_is_looked_at_often_for_as_long_as_it_lives() {
    let (log, mut writer) = open();
    let mut reader = Reader::of(&log);
    assert!(!reader.may_sleep_long(0) && reader.may_sleep_long(2 * SECOND));
    writer.pulse();
    assert!(!reader.may_sleep_long(3 * SECOND));
}

#[test]
fn the_next_publisher_wakes_those_who_slept_through_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Log::open(Some(directory.path()), &Feed::default(), false, Some(1 << 16), None).unwrap();
    let (log, mut rings) = open();
    let mut reader = Reader::of(&log);
    reader.may_sleep_long(0);
    rings[0].check_sleepers();
    drop((log, rings));
    let (_log, rings) = open();
    assert!(reader.may_sleep_long(0) && !reader.is_woken() && rings[0].wake() && reader.is_woken());
    // So that the log removes its ring.
    directory.close().unwrap();
}

#[test]
fn no_wake_up_is_lost_while_leases_come_and_go() {
    const PULSES: u64 = 5000;
    let (log, mut writer) = open();
    let (mut reader, seen) = (Reader::of(&log), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let sleeping = scope.spawn(|| {
            let mut long_sleeps = 0;
            while seen.load(SeqCst) < PULSES {
                if reader.may_sleep_long(0) && reader.ring.pulse() == seen.load(SeqCst) {
                    long_sleeps += 1;
                    assert!(reader.is_woken_within(Duration::from_secs(30)), "a wake-up was lost");
                }
                seen.store(reader.ring.pulse(), SeqCst);
            }
            long_sleeps
        });
        for pulse in 1..=PULSES {
            (0..pulse % 8).for_each(|_| writer.check_sleepers());
            writer.pulse();
            writer.wake();
            while seen.load(SeqCst) < pulse && !sleeping.is_finished() {
                std::thread::sleep(Duration::from_micros(1));
            }
        }
        assert!(sleeping.join().unwrap() > 0);
    });
}
