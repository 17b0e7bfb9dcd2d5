use super::*;

#[test]
fn a_rate_does_not_drift() {
    let mut pacer = Pacer::at_rate(3.0);
    let last = (0..3001).map(|_| pacer.due(Timestamp(0))).last().unwrap();
    assert!(last.abs_diff(Duration::from_secs(1000)) < Duration::from_micros(1));
}

#[test]
fn speed_keeps_bursts_and_shortens_silences_and_never_goes_back() {
    let mut pacer = Pacer::at_speed(10.0, Some(Duration::from_nanos(50)));
    let due = [1000, 1010, 900, 1020, 900_000, 900_100].map(|time| pacer.due(Timestamp(time)).as_nanos());
    assert_eq!(due, [0, 1, 1, 2, 52, 62]);
}
