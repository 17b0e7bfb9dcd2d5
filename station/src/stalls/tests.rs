use super::*;

/// The second at which nobody is waited for any more, and who was given up.
fn run(clients: impl Fn(u64) -> Vec<(u64, u64)>) -> (Option<u64>, Vec<u64>) {
    let (mut stalls, mut given_up) = (StallDetector::default(), Vec::new());
    let mut is_over = |at| stalls.update(clients(at), Duration::from_secs(at), |it| given_up.push(it)).is_empty();
    ((0..1000).find(|&at| is_over(at)), given_up)
}

#[test]
fn a_slow_client_is_waited_for_without_limit_even_after_another_was_given_up() {
    assert_eq!(run(|at| vec![(1, at / 4)]), (None, vec![]));
    assert_eq!(run(|at| vec![(1, at / 4), (2, 0)]), (None, vec![2]));
}

#[test]
fn stalls_share_one_allowance() {
    assert_eq!(run(|_| vec![(1, 0)]), (Some(24), vec![1]));
    assert_eq!(run(|at| vec![(1, at / 15)]), (Some(25), vec![1]), "one client, again and again");
    assert_eq!(run(|at| vec![(1, 0), (2, at.min(23))]), (Some(28), vec![1, 2]), "one client after another");
}
