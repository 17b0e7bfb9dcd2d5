use super::*;

/// How often it looks in a millisecond of turns 100 ns apart, with an event in every hundredth.
fn looks(schedule: &mut ServeSchedule, from_ns: u64, activity: Activity) -> usize {
    let turns = (from_ns..from_ns + 1_000_000).step_by(100).map(|now_ns| (now_ns, now_ns / 10_000));
    let look = |&(now_ns, published): &(u64, u64)| {
        schedule.is_due(now_ns, published).then(|| schedule.note_served(now_ns, published, activity)).is_some()
    };
    turns.filter(look).count()
}

#[test]
fn it_looks_seldom_but_for_a_while_after_a_repair() {
    let (mut schedule, repaired) = (ServeSchedule::default(), Activity { repairs: 1, ..Activity::default() });
    assert_eq!(looks(&mut schedule, 0, Activity::default()), 20);
    assert_eq!(looks(&mut schedule, 1_000_000, repaired), 500);
    assert_eq!(looks(&mut schedule, 100_000_000, repaired), 500);
    assert_eq!(looks(&mut schedule, 102_000_000, repaired), 20);
}

#[test]
fn followers_are_served_after_each_event_and_work_goes_on_at_once() {
    let idle = Activity::default();
    assert_eq!(looks(&mut ServeSchedule::default(), 0, Activity { has_followers: true, ..idle }), 100);
    assert_eq!(looks(&mut ServeSchedule::default(), 0, Activity { has_worked: true, ..idle }), 10_000);
}
