//! Keys and certificates mean the same however an editor saved them.
#![cfg(all(feature = "key", feature = "tls"))]

use std::fs;
use std::os::unix::net::UnixStream;

use tickcast_trust::{Keys, Tls};
use tickcast_wire::Feed;

/// The text after a byte order mark, in UTF-8 and in both orders of UTF-16.
fn marked(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{text}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    [text.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn a_mark_does_not_hide_the_first_item_of_a_pem_file() {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    let authorities = own.cert.pem() + &other.cert.pem();
    let files = [("ca.crt", authorities), ("tls.crt", own.cert.pem()), ("tls.key", own.signing_key.serialize_pem())];
    let (folder, mut feed) = (tempfile::tempdir().unwrap(), Feed::default());
    feed.tls_dir = Some(folder.path().into());
    for (name, text) in &files {
        for bytes in marked(text) {
            files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
            fs::write(folder.path().join(name), bytes).unwrap();
            let (tls, (near, far)) = (Tls::load(&feed).unwrap(), UnixStream::pair().unwrap());
            [&near, &far].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
            let (mut client, mut server) = (tls.connect(near, "localhost:7702").unwrap(), tls.accept(far).unwrap());
            assert!((0..5).any(|_| client.handshake().is_ok() & server.handshake().is_ok()), "{name}");
        }
    }
}

#[test]
fn a_mark_does_not_change_a_shared_key() {
    let (file, mut feed) = (tempfile::NamedTempFile::new().unwrap(), Feed::default());
    feed.key_files.push(file.path().into());
    let id_of = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        Keys::load(&feed).unwrap().id().unwrap()
    };
    let key = "5a".repeat(32) + "\r\n";
    for bytes in marked(&key) {
        assert_eq!(id_of(&bytes), id_of(key.as_bytes()));
    }
}
