use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tickcast_ring::{ArchiveGate, RepairRoute, RingWriter};
use tickcast_trust::Keys;
use tickcast_wire::Feed;

use super::*;
use crate::lines::Lines;
use crate::outputs::Outputs;
use crate::transport::TransportOptions;

/// Valid for its first two checks, and for eras up to 4.
#[derive(Debug, Default)]
struct ShortLease(AtomicU64);

impl LeaderLease for ShortLease {
    fn session_and_era(&self) -> (Session, u64) {
        (Session(1), 3)
    }

    fn is_valid(&self) -> bool {
        self.0.fetch_add(1, Relaxed) != 2
    }

    fn reserve_era(&self, era: u64) -> bool {
        era == 4
    }
}

fn guard() -> LeaseGuard {
    LeaseGuard::new(Some(Arc::new(ShortLease::default())))
}

#[test]
fn it_checks_when_the_clock_has_moved_either_way_and_stays_deposed() {
    let mut guard = guard();
    let due = [5_000_000, 5_000_100, 5_999_999, 6_000_000, 1_000].map(|now| guard.is_due(Timestamp(now)));
    assert_eq!(due, [true, false, false, true, true]);
    let deposed = [(); 4].map(|()| {
        guard.check();
        guard.is_deposed
    });
    assert_eq!(deposed, [false, false, true, true]);
}

#[test]
fn it_is_deposed_before_an_era_that_it_cannot_have() {
    let mut guard = guard();
    let deposed = [3, 4, 4, 5].map(|era| {
        guard.reserve_era(era);
        guard.is_deposed
    });
    assert_eq!(deposed, [false, false, false, true]);
}

#[test]
fn a_deposed_leader_forbids_multicast_repairs() {
    let mut ring = RingWriter::in_memory(0);
    ring.set_repair_route(Some(RepairRoute { mtu: 1500, offload: true, digest: 1 }));
    let (reader, options) = (ring.reader(), TransportOptions { udp_offload: true, xdp: false });
    let lines = Lines::open(&Feed::default(), &Keys::default(), false, options).unwrap();
    let mut outputs = Outputs::new(vec![ring], ArchiveGate::default(), lines, guard());
    let allowed = [(); 4].map(|()| {
        outputs.check_lease();
        reader.repair_route().is_some()
    });
    assert_eq!(allowed, [true, true, false, false]);
}
