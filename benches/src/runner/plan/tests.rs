use super::*;
use crate::harness::tally::Tally;

#[test]
fn the_last_two_cpus_are_taken_or_the_only_one() {
    assert_eq!(
        [&[0, 1, 2, 3, 8][..], &[0, 1], &[5], &[]].map(last_two),
        [Some([3, 8]), Some([0, 1]), Some([5, 5]), None]
    );
}

#[test]
fn the_search_settles_just_below_the_rate_at_which_messages_go_missing() {
    let best = search(|pace| {
        let sent = if let Pace::Sampled(rate) = pace { rate } else { 1_000_000 };
        let received = Tally { messages: sent - u64::from(sent > 700_000), time_ns: 1_000_000_000, ..<_>::default() };
        Ok(Run { sent: Tally { messages: sent, ..Tally::default() }, received, drops: None })
    });
    assert!((680_000.0..=700_000.0).contains(&best.unwrap().per_second()));
}
