use super::*;

const FIXTURE: &str = include_str!("../../../tests/fixtures/risk-v1.offsets");

#[test]
fn the_fixture_of_version_1_opens_and_is_written_the_same() {
    let record = Record::decode(FIXTURE).unwrap();
    assert_eq!((record.session, record.mode, record.channels), (Session(0x5eed), Mode::KeyShared, 0b101));
    assert_eq!(record.patterns, Some(Patterns { digest: 0xabc, text: "EQ/US/> FX/EUR*".into() }));
    assert_eq!((record.offset(Channel(0), 63), record.lowest(Channel(0))), (Seq(163), Seq(100)));
    assert_eq!((record.offset(Channel(2), 0), record.lowest(Channel(2))), (Seq(0), Seq(7)));
    assert_eq!(record.encode(), FIXTURE);
}

#[test]
fn the_fixture_of_version_2_opens_and_is_written_the_same() {
    let fixture = include_str!("../../../tests/fixtures/risk-v2.offsets");
    let record = Record::decode(fixture).unwrap();
    assert_eq!((record.lowest(Channel(0)), record.snapshot_at[&Channel(0)]), (Seq(100), Seq(150)));
    assert_eq!(record.encode(), fixture);
}

#[test]
fn any_cut_or_changed_byte_is_an_error() {
    for at in 0..FIXTURE.len() {
        assert!(Record::decode(&FIXTURE[..at]).is_err(), "cut at {at}");
        let mut bytes = FIXTURE.as_bytes().to_vec();
        bytes[at] ^= 1;
        assert!(Record::decode(&String::from_utf8_lossy(&bytes)).is_err(), "changed at {at}");
    }
}

#[test]
fn a_newer_version_is_refused_by_name() {
    assert!(Record::decode("tickcast offsets 3\n").unwrap_err().contains("format version 3"));
}
