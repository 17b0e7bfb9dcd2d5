use super::*;

#[test]
fn watermarks_trail_the_events_never_go_back_and_go_on_through_silence() {
    let mut watermarks = Watermarks::new(Duration::from_secs(10), Duration::from_secs(1));
    let seconds = |tick: Option<Tick<'_>>| tick.map(|tick| tick.time().0 / 1_000_000_000);
    assert_eq!(seconds(watermarks.after_quiet(u64::MAX)), None);
    let sent = [105, 110, 111, 90].map(|at| seconds(watermarks.after_event(Timestamp(at * 1_000_000_000))));
    assert_eq!(sent, [Some(100), None, Some(110), None]);
    assert_eq!(seconds(watermarks.after_quiet(10_000_000_000)), Some(120));
}
