use tickcast_wire::{Seq, Timestamp};

use super::Freshness;

/// Each step is the log's end, the known end and `heard_ns`; its place in the list is its time.
fn times(steps: &[(u64, u64, u64)]) -> Vec<Option<u64>> {
    let mut freshness = Freshness::default();
    let note = |(now, &(next, end, heard_ns))| freshness.note(Seq(next), Seq(end), heard_ns, Timestamp(now));
    (0..).zip(steps).map(note).map(|time| time.map(|time| time.0)).collect()
}

#[test]
fn only_hearing_the_publisher_makes_a_log_fresh() {
    assert_eq!(times(&[(5, 5, 0), (5, 5, 1), (5, 5, 1), (9, 9, 1), (9, 9, 0)]), [None, Some(1), None, None, None]);
}

#[test]
fn a_log_that_catches_up_is_as_old_as_what_it_has_caught_up_with() {
    assert_eq!(times(&[(1, 100, 1), (50, 110, 2), (100, 120, 3), (130, 130, 4)]), [None, None, Some(0), Some(3)]);
}

#[test]
fn a_gap_that_is_always_open_does_not_stop_the_time() {
    assert_eq!(times(&[(8, 10, 1), (18, 20, 2), (28, 30, 3)]), [None, Some(0), Some(1)]);
}

#[test]
fn an_end_that_only_a_stray_frame_claimed_is_not_waited_for() {
    assert_eq!(times(&[(5, 900, 1), (6, 6, 2)]), [None, Some(1)]);
}
