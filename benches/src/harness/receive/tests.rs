use super::*;

fn tally_of(numbers: &[u64], workload: &Workload) -> Tally {
    let market = Market::new(workload);
    let mut recorder = Recorder::new(ControlPage::create().unwrap().0, 0, 1, workload);
    numbers.iter().for_each(|&number| recorder.take(market.quote(number, 0).seen()));
    recorder.tally
}

#[test]
fn a_swap_is_disorder_only_within_what_is_kept_in_order() {
    for (topics, topic_order, channels, disorder) in
        [(1000, false, 1, 1), (1, true, 1, 1), (1000, true, 1, 0), (1, false, 64, 1), (1000, false, 64, 0)]
    {
        let workload = Workload { topics, topic_order, channels, ..Workload::default() };
        let swapped = tally_of(&[1, 3, 2, 4], &workload);
        assert_eq!(swapped.out_of_order, disorder, "{workload:?}");
        assert_eq!(swapped.digest, tally_of(&[1, 2, 3, 4], &workload).digest);
    }
}

#[test]
fn a_repeat_cannot_stand_in_for_a_loss() {
    let workload = Workload::default();
    assert_ne!(tally_of(&[1, 2, 2, 4], &workload).digest, tally_of(&[1, 2, 3, 4], &workload).digest);
}
