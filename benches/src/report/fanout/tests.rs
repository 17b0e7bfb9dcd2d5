use super::*;

#[test]
fn one_wrong_subscriber_in_one_round_is_not_hidden_by_the_medians() {
    let tally = |digest, wait_ns| Tally { messages: 9, digest, latencies: vec![(wait_ns, 1)], ..Tally::default() };
    let traffic = Traffic { total_bytes: 3, multicast_bytes: 2, tcp_bytes: 1, repair_bytes: 1, datagrams_dropped: 1 };
    let run = |digest| {
        let received = vec![tally(7, 500), tally(digest, 100)];
        FanoutRun { system: TICKCAST, sent: tally(7, 0), received, traffic }
    };
    let [right, wrong] =
        [[7, 7, 7], [7, 8, 7]].map(|digests| FanoutReport::new(String::new(), Value::Null, &digests.map(run)));
    assert!(right.is_intact() && !wrong.is_intact());
    assert_eq!((right.rows[0].first_ns, right.rows[0].last_ns), (Some(100), Some(500)));
    assert!(wrong.to_string().contains("1 of tickcast's 2 subscribers") && wrong.to_string().contains("left out"));
}
