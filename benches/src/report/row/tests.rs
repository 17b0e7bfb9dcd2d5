use super::*;

#[test]
fn one_bad_round_moves_the_maximum_and_the_totals_but_not_the_median() {
    let mut runs = Vec::new();
    for (latency_ns, delivered) in [(100, 10), (2000, 9), (120, 10)] {
        let received = Tally { messages: delivered, latencies: vec![(latency_ns, delivered)], ..Tally::default() };
        runs.push(Run { sent: Tally { messages: 10, ..Tally::default() }, received, drops: None });
    }
    let [row, pooled] = [false, true].map(|pool| Row::new("x", Pace::Timed(10), runs.clone(), pool).unwrap());
    assert_eq!((row.figures.p99_ns, row.max_ns, row.sent, row.delivered, row.intact), (120, 2000, 30, 29, false));
    assert_eq!(pooled.figures.p99_ns, 2000);
}
