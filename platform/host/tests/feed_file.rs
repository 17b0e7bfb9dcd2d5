//! A feed file means the same however an editor saved it.
#![cfg(feature = "toml")]

use tickcast_host::read_feed;

#[test]
fn a_byte_order_mark_does_not_hide_the_first_key() {
    let (file, marked) = (tempfile::NamedTempFile::new().unwrap(), "\u{feff}ttl = 7\r\n");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        std::fs::write(&file, &bytes).unwrap();
        assert_eq!(read_feed(&file).map(|feed| feed.ttl), Ok(7), "{bytes:?}");
    }
    std::fs::write(&file, b"# \xff\n").unwrap();
    assert!(read_feed(&file).unwrap_err().to_string().contains("UTF-8"));
}
