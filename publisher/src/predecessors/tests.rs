use super::*;

fn backs(table: &mut PredecessorTable, topics: &[impl AsRef<str>], first: Seq) -> Vec<u32> {
    let mut messages: Vec<_> = topics.iter().zip(0..).map(|(topic, at)| Unlinked::new(topic.as_ref(), at)).collect();
    let mut backs = vec![u32::MAX; topics.len()];
    table.advance(&mut messages, first, |at, back| backs[at] = back);
    backs
}

fn second_round(count: u32) -> Vec<u32> {
    let topics: Vec<_> = (0..count).map(|number| format!("EQ/US/{number}")).collect();
    let mut table = PredecessorTable::new();
    assert!(backs(&mut table, &topics, Seq::FIRST).iter().all(|&back| back == 0));
    backs(&mut table, &topics, Seq::FIRST + count.into())
}

#[test]
fn back_is_exact_while_the_table_grows_and_unknown_once_it_overflows() {
    assert!(second_round(131_072).iter().all(|&back| back == 131_072));
    let beyond = second_round(131_073);
    assert!(beyond.iter().all(|&back| back == 0 || back == 131_073) && beyond.contains(&0));
}

#[test]
fn a_predecessor_in_the_same_frame_is_found_and_one_too_far_back_is_unknown() {
    let mut table = PredecessorTable::new();
    assert_eq!(backs(&mut table, &["A", "B", "A", "A"], Seq::FIRST), [0, 0, 2, 1]);
    assert_eq!(backs(&mut table, &["B"], Seq(1 << 33)), [0]);
}
