use super::*;

#[test]
fn a_password_is_the_same_however_an_editor_saved_it() {
    let marked = "\u{feff}pässword\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in ["pässword\n".into(), marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        std::fs::write(&file, &bytes).unwrap();
        assert_eq!(Login::new("me", file.path(), 1).unwrap().request()["password"], "pässword", "{bytes:?}");
    }
    std::fs::write(&file, "\u{feff}\r\n").unwrap();
    assert!(Login::new("me", file.path(), 1).unwrap_err().contains("must hold the password alone"));
}
