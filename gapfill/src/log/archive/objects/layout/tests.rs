use super::*;

#[test]
fn a_name_of_version_1_is_read_and_any_other_spelling_is_not() {
    let stem = "00000000000000000001-00000000000000000811-65600-10-8100-more-000000000000000000000000000000ff";
    let label = Label::parse(&format!("{stem}.segment"), SEGMENT).unwrap();
    assert_eq!((label.first, label.next, label.ended, label.hash), (Seq(1), Seq(811), false, 255));
    assert_eq!(
        label.summary,
        Summary { bytes: 65_600, times: Times { least: Timestamp(10), greatest: Timestamp(8100) } }
    );
    let others = [("more", "less"), ("-10-", "-+10-"), ("0811", "0000"), ("-65600", ""), ("ff", "FF")];
    for (from, to) in others {
        assert_eq!(Label::parse(&format!("{}.segment", stem.replace(from, to)), SEGMENT), None, "{to}");
    }
    assert_eq!(Label::parse(&format!("{stem}.segment#1"), SEGMENT), None);
}
