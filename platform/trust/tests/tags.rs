//! What a key vouches for, and what a build without a feature does.

use std::fs;

use tickcast_trust::{Keys, Tls, TrustError};
use tickcast_wire::Feed;

fn load(texts: &[&str]) -> Result<Keys, TrustError> {
    let (folder, mut feed) = (tempfile::tempdir().unwrap(), Feed::default());
    for (number, text) in texts.iter().enumerate() {
        feed.key_files.push(folder.path().join(number.to_string()));
        fs::write(&feed.key_files[number], text).unwrap();
    }
    Keys::load(&feed)
}

#[test]
fn a_feed_is_refused_rather_than_left_unprotected() {
    let mut feed = Feed::default();
    feed.tls_dir = Some("nowhere".into());
    let why = Tls::load(&feed).unwrap_err().to_string();
    assert!(why.contains(if cfg!(feature = "tls") { "ca.crt" } else { "feature \"tls\"" }), "{why}");
    match load(&[&"00".repeat(32)]) {
        Ok(keys) => assert!(cfg!(feature = "key") && !keys.is_empty()),
        Err(why) => assert!(!cfg!(feature = "key") && why.to_string().contains("feature \"key\""), "{why}"),
    }
}

#[cfg(feature = "key")]
mod with_key {
    use tickcast_trust::{Rejection, Tags};
    use tickcast_wire::Timestamp;

    use super::load;

    const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
    const GROUP: &str = "239.255.77.1:7701";
    const NOW: Timestamp = Timestamp(1_783_945_143_000_002_000);

    fn tags(keys: &[&str], group: &str) -> Tags {
        load(keys).unwrap().for_group(group.parse().unwrap()).unwrap()
    }

    fn tagged(tags: &Tags, frames: &[u8]) -> Vec<u8> {
        let mut datagram = vec![0; frames.len() + Tags::TRAILER_BYTES];
        tags.write(frames, NOW, &mut datagram);
        datagram
    }

    #[test]
    fn the_example_in_the_specification() {
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/wire.md")).unwrap();
        let block = page.split_once("```hex tagged\n").unwrap().1.split_once("```").unwrap().0;
        let digits = block.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
        let datagram: Vec<_> = digits.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
        let (tags, mark) = (tags(&[KEY], GROUP), tickcast_wire::internal::Frame::parse(&datagram).unwrap().as_bytes());
        assert_eq!(tagged(&tags, mark), datagram);
        assert_eq!(tags.check(&datagram, NOW), Ok(mark));
    }

    #[test]
    fn no_bit_can_change_and_no_byte_be_cut_or_added() {
        let tags = tags(&[KEY], GROUP);
        let datagram = tagged(&tags, &[7; 96]);
        for bit in 0..8 * datagram.len() {
            let mut altered = datagram.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(tags.check(&altered, NOW).is_err(), "{bit}");
        }
        for cut in 1..=datagram.len() {
            assert!(tags.check(&datagram[cut..], NOW).is_err());
            assert!(tags.check(&datagram[..cut - 1], NOW).is_err());
        }
        assert!(tags.check(&[&[0; 8], &datagram[..]].concat(), NOW).is_err());
    }

    #[test]
    fn a_datagram_is_good_for_its_key_its_group_and_a_minute() {
        let (datagram, other) = (tagged(&tags(&[KEY], GROUP), b"frames.."), "AB".repeat(32) + "\r\n");
        let check = |keys: &[&str], group, now_ns| tags(keys, group).check(&datagram, Timestamp(now_ns)).err();
        assert_eq!(check(&[&other], GROUP, NOW.0), Some(Rejection::OtherKey));
        assert_eq!(check(&[&other, KEY], GROUP, NOW.0), None);
        assert_eq!(tagged(&tags(&[KEY, &other], GROUP), b"frames.."), datagram);
        for group in ["239.255.77.2:7701", "239.255.77.1:7703", "[ff15::77]:7701"] {
            assert_eq!(check(&[KEY], group, NOW.0), Some(Rejection::Forged));
        }
        let ages = [0, NOW.0 + 60_000_000_000, NOW.0 + 60_000_000_001].map(|now_ns| check(&[KEY], GROUP, now_ns));
        assert_eq!(ages, [None, None, Some(Rejection::Old)]);
    }

    #[test]
    fn a_key_is_never_shown() {
        for text in ["", &KEY[1..], &format!("{KEY}0"), &KEY.replace('f', "g"), &KEY.repeat(20_000)] {
            let why = load(&[text]).unwrap_err().to_string();
            assert!(why.contains("tickcast keygen") && !why.contains("0405"), "{why}");
        }
        let shown = format!("{:?}", (load(&[KEY]), tags(&[KEY], GROUP)));
        assert!(shown.len() < 60 && !shown.contains("0405") && !shown.contains("4, 5"), "{shown}");
    }
}
