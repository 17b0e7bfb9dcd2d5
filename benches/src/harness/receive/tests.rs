use super::*;
use crate::harness::Workload;

fn tally_of(numbers: &[u64], topics_in_order: usize) -> Tally {
    let market = Market::new(&Workload::default());
    let mut recorder = Recorder::new(ControlPage::create().unwrap().0, 0, 1, topics_in_order);
    numbers.iter().for_each(|&number| recorder.take(market.quote(number, 0).seen()));
    recorder.tally
}

#[test]
fn a_swap_is_disorder_only_within_what_is_kept_in_order() {
    let [channel, same_topic, other_topics] = [0, 1, 1000].map(|topics| tally_of(&[1, 3, 2, 4], topics));
    assert_eq!((channel.out_of_order, same_topic.out_of_order, other_topics.out_of_order), (1, 1, 0));
    assert_eq!(channel.digest, tally_of(&[1, 2, 3, 4], 0).digest);
}

#[test]
fn a_repeat_cannot_stand_in_for_a_loss() {
    assert_ne!(tally_of(&[1, 2, 2, 4], 0).digest, tally_of(&[1, 2, 3, 4], 0).digest);
}
