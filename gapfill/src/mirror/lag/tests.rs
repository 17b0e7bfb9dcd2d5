use tickcast_wire::Seq;

use super::Lag;

/// Each step is the time in milliseconds, the log's end, the known end and `informed_ns`.
fn behind(steps: &[(u64, u64, u64, u64)]) -> Vec<bool> {
    let mut lag = Lag::new(0);
    let note = |&(ms, next, end, informed_ns): &(u64, u64, u64, u64)| {
        lag.note(Seq(next), Seq(end), informed_ns, ms * 1_000_000);
        lag.is_behind
    };
    steps.iter().map(note).collect()
}

#[test]
fn a_backlog_is_over_only_once_what_came_meanwhile_is_logged_too() {
    let steps = [(0, 1, 900, 1), (5000, 900, 990, 2), (5700, 990, 999, 3), (5800, 999, 1001, 4)];
    assert_eq!(behind(&steps), [true, true, true, false]);
}

#[test]
fn steady_loss_is_not_lag_and_a_gap_that_lasts_is() {
    let steps = [(0, 5, 5, 1), (400, 8, 10, 2), (800, 18, 20, 3), (1200, 28, 30, 4), (1800, 28, 40, 5)];
    assert_eq!(behind(&steps), [false, false, false, false, true]);
}

#[test]
fn a_publisher_that_stops_and_starts_leaves_it_current() {
    assert_eq!(behind(&[(0, 5, 5, 1), (9000, 5, 5, 1), (9001, 6, 6, 2)]), [false; 3]);
}

#[test]
fn what_it_missed_while_cut_off_is_old_at_once() {
    assert_eq!(behind(&[(0, 5, 5, 1), (9000, 5, 5, 1), (9001, 6, 900, 2)]), [false, false, true]);
}

#[test]
fn with_nobody_to_ask_it_soon_serves_what_it_has() {
    assert_eq!(behind(&[(0, 5, 0, 0), (900, 5, 0, 0), (1000, 5, 0, 0)]), [true, true, false]);
}

#[test]
fn what_comes_from_a_mirror_that_is_behind_is_old() {
    assert_eq!(behind(&[(0, 5, 5, 1), (2000, 9, 9, 1), (2500, 12, 12, 1)]), [false, true, true]);
}
