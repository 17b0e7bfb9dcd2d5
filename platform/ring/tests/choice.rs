//! Whose ring a subscriber reads, on a host with a publisher, mirrors, or both.

use std::time::Duration;

use tickcast_ring::{Log, MirrorLog, NoRing, RingChoice, RingReader, RingWriter};
use tickcast_wire::{Channel, Feed, Session, Timestamp};

struct Mirror {
    ring: RingWriter,
    _log: MirrorLog,
    _directory: tempfile::TempDir,
}

impl Mirror {
    fn of(session: Session) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut log = MirrorLog::open(directory.path(), 1, false).unwrap();
        log.renew(session, &Feed::default()).unwrap();
        Self { ring: log.make_rings().remove(0), _log: log, _directory: directory }
    }

    /// Asks until the answer is yes, since the test itself may be held up for longer than a mirror stays fresh.
    fn while_fresh(&mut self, mut ask: impl FnMut() -> Option<RingReader>) -> RingReader {
        let tries = (0..20).find_map(|_| {
            self.ring.note_fresh(Timestamp::now());
            ask()
        });
        tries.expect("a fresh mirror is chosen")
    }

    fn fall_behind(&mut self) {
        self.ring.note_fresh(Timestamp(Timestamp::now().0 - 2_000_000_000));
    }
}

#[test]
fn only_a_fresh_mirror_is_read_and_a_silent_one_is_left_for_another() {
    let session = Session(fastrand::u32(1..));
    let mut choice = RingChoice::new(session, Channel(0));
    assert!(matches!(choice.first(), Err(NoRing::Absent)));
    let [mut one, mut other] = [session; 2].map(Mirror::of);
    assert!(matches!(choice.first(), Err(NoRing::MirrorBehind)));
    other.ring.pulse();
    let first = one.while_fresh(|| choice.first().ok());
    one.fall_behind();
    assert!(first.pulse() == 0 && !RingChoice::is_usable(&first));
    other.ring.note_fresh(Timestamp::now());
    assert!(choice.better_than(&first, Duration::ZERO).is_none());
    assert_eq!(other.while_fresh(|| choice.better_than(&first, Duration::from_secs(1))).pulse(), 1);
    drop((one, other));
    assert!(first.is_removed() && matches!(choice.first(), Err(NoRing::Absent)));
}

#[test]
fn the_publishers_ring_comes_first_for_as_long_as_it_changes() {
    let (log, mut rings) = Log::open(None, &Feed::default(), false, Some(1 << 16), None).unwrap();
    let (mut mirror, mut choice) = (Mirror::of(log.info().session), RingChoice::new(log.info().session, Channel(0)));
    let own = mirror.while_fresh(|| choice.first().ok());
    assert!(!own.is_copy());
    for second in 0..3 {
        rings[0].pulse();
        assert!(choice.better_than(&own, Duration::from_secs(second)).is_none());
    }
    let copy = mirror.while_fresh(|| choice.better_than(&own, Duration::from_secs(3)));
    assert!(copy.is_copy() && choice.better_than(&copy, Duration::from_secs(4)).is_none());
    rings[0].pulse();
    mirror.ring.pulse();
    assert!(!choice.better_than(&copy, Duration::from_secs(5)).unwrap().is_copy());
}

#[test]
fn a_ring_that_nothing_writes_is_not_settled_on() {
    let (log, mut rings) = Log::open(None, &Feed::default(), false, Some(1 << 16), None).unwrap();
    let settle = || RingChoice::settle(vec![RingChoice::new(log.info().session, Channel(0))]);
    assert!(matches!(settle(), Err(NoRing::Silent)));
    std::thread::scope(|scope| {
        let settling = scope.spawn(settle);
        while !settling.is_finished() {
            rings[0].pulse();
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(!settling.join().unwrap().unwrap()[0].is_copy());
    });
}
