use super::*;

#[test]
fn a_permit_lapses_and_returns_but_an_ended_one_never_does() {
    let permit = Permit { until_ns: now_ns().into(), ..Permit::default() };
    assert!(!permit.is_valid() && !permit.has_ended());
    permit.extend(u64::MAX);
    permit.extend(1);
    assert!(permit.is_valid());
    permit.end();
    permit.extend(u64::MAX);
    assert!(!permit.is_valid() && permit.has_ended());
}
