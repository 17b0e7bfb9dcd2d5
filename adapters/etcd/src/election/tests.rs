use super::*;

fn decoded(value: &str) -> Result<Leader, String> {
    decode(&Entry { key: "/a/leader".into(), value: value.into(), revision: 1, lease: 0 }).map_err(|e| e.to_string())
}

#[test]
fn version_1_is_read_and_anything_else_is_refused_by_name() {
    let leader = decoded(r#"{"era":2,"gapfill":"a:1","session":"00005eed","version":1,"later":0}"#).unwrap();
    assert_eq!(leader, Leader { gapfill: "a:1".into(), session: Session(0x5eed), era: 2 });
    assert!(decoded(r#"{"version":2}"#).unwrap_err().contains("/a/leader has format version 2"));
    for bad in ["", "7", r#"{"era":-1,"session":"1","version":1}"#, r#"{"era":1,"session":"0","version":1}"#] {
        assert!(decoded(bad).unwrap_err().contains("is damaged"), "{bad}");
    }
}
