use super::*;

fn add(to: &mut Patterns, memory: &PatternMemory, text: String) -> Result<(), Refused> {
    to.change(Change { revision: 1, wanted: true, patterns: vec![text] }, memory, 0)
}

#[test]
fn a_connection_has_room_for_its_count_of_ordinary_patterns_and_no_more() {
    let (mut patterns, memory) = (Patterns::None, PatternMemory::default());
    let mut add = |number| add(&mut patterns, &memory, format!("OPT/US/CBOE/SPXW260713C{number:08}"));
    assert_eq!((0..).find(|&number| add(number).is_err()), Some(MAX_PATTERNS));
    assert!(add(0).is_ok(), "it is refused only once");
    assert!(patterns.in_force().is_none());
    assert_eq!(memory.0.load(Relaxed), 0);
}

#[test]
fn patterns_of_many_levels_meet_the_limit_on_memory_first() {
    let (mut patterns, memory) = (Patterns::None, PatternMemory::default());
    let refused_at = (0..).find(|number| add(&mut patterns, &memory, format!("{number}{}", "/A".repeat(120))).is_err());
    assert!(refused_at < Some(2000), "{refused_at:?}");
}

#[test]
fn connections_share_a_limit_and_give_back_what_they_took() {
    let (mut first, mut second, memory) = (Patterns::None, Patterns::None, PatternMemory::default());
    add(&mut first, &memory, "EQ/A".into()).unwrap();
    let others = MAX_SERVER_BYTES - memory.0.swap(MAX_SERVER_BYTES, Relaxed);
    assert!(matches!(add(&mut second, &memory, "EQ/A".into()), Err((Refusal::Full, why)) if why.contains("1 GiB")));
    assert!(first.in_force().is_some() && second.in_force().is_none());
    first.change(Change { revision: 1, wanted: false, patterns: vec!["EQ/A".into()] }, &memory, 0).unwrap();
    assert_eq!(memory.0.load(Relaxed), others);
}
