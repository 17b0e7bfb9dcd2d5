//! What a key hides and vouches for, and what a build without a feature does.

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
    use tickcast_trust::{Decryptor, ENCRYPTION_BYTES, Encryptor, Rejection};
    use tickcast_wire::Timestamp;
    use tickcast_wire::internal::{Frame, FrameError};

    use super::load;

    const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
    const GROUP: &str = "239.255.77.1:7701";
    const NOW: Timestamp = Timestamp(1_783_945_143_000_002_000);

    fn encrypt(keys: &[&str], frames: &[u8]) -> Vec<u8> {
        let mut encryptor = Encryptor::new(&load(keys).unwrap(), GROUP.parse().unwrap()).unwrap().unwrap();
        let mut datagram = vec![0; frames.len() + ENCRYPTION_BYTES];
        assert_eq!(encryptor.batch(NOW).unwrap().encrypt(frames, &mut datagram), datagram.len());
        datagram
    }

    fn decryptor(keys: &[&str], group: &str) -> Decryptor {
        Decryptor::new(&load(keys).unwrap(), group.parse().unwrap()).unwrap()
    }

    fn decrypt(decryptor: &mut Decryptor, datagram: &[u8], now: Timestamp) -> Result<Vec<u8>, Rejection> {
        let mut datagram = datagram.to_vec();
        decryptor.decrypt(&mut datagram, now).map(|frames| datagram[frames].into())
    }

    fn example(name: &str) -> Vec<u8> {
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/wire.md")).unwrap();
        let block = page.split_once(&format!("```hex {name}\n")).unwrap().1.split_once("```").unwrap().0;
        let digits = block.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
        digits.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
    }

    #[test]
    fn the_example_in_the_specification() {
        let (datagram, mark) = (example("encrypted"), &example("datagram")[48..80]);
        assert_eq!(decrypt(&mut decryptor(&[KEY], GROUP), &datagram, NOW).unwrap(), mark);
        assert_eq!(Frame::parse(&datagram).err(), Some(FrameError::Version(129)));
        let ours = encrypt(&[KEY], mark);
        assert_eq!((&ours[..8], &ours[24..32]), (&datagram[..8], &datagram[24..32]));
    }

    #[test]
    fn two_senders_share_no_key_stream_even_at_the_same_time() {
        let [one, other] = [(); 2].map(|()| encrypt(&[KEY], &[0; 96]));
        assert!(one[32..].chunks(8).zip(other[32..].chunks(8)).all(|(one, other)| one != other && one != [0; 8]));
    }

    #[test]
    fn no_bit_can_change_and_no_byte_be_cut_or_added() {
        let (datagram, mut decryptor) = (encrypt(&[KEY], &[7; 96]), decryptor(&[KEY], GROUP));
        let mut passes = |datagram: &[u8]| decrypt(&mut decryptor, datagram, NOW).is_ok();
        for sender in ["unknown", "known"] {
            for bit in 0..8 * datagram.len() {
                let mut altered = datagram.clone();
                altered[bit / 8] ^= 1 << (bit % 8);
                assert!(!passes(&altered), "bit {bit} of a sender that is {sender}");
            }
            assert!((1..=datagram.len()).all(|cut| !passes(&datagram[cut..]) && !passes(&datagram[..cut - 1])));
            assert!(!passes(&[&[0; 8], &datagram[..]].concat()) && !passes(&[&datagram[..], &[0; 8]].concat()));
            assert!(passes(&datagram));
        }
    }

    #[test]
    fn a_datagram_is_good_for_its_key_its_group_and_a_minute() {
        let other = "AB".repeat(32) + "\r\n";
        let datagram = encrypt(&[KEY, &other], b"frames..");
        let check =
            |keys: &[&str], group, now_ns| decrypt(&mut decryptor(keys, group), &datagram, Timestamp(now_ns)).err();
        assert_eq!(check(&[&other], GROUP, NOW.0), Some(Rejection::OtherKey));
        assert_eq!(check(&[&other, KEY], GROUP, NOW.0), None);
        for group in ["239.255.77.2:7701", "239.255.77.1:7703", "[ff15::77]:7701"] {
            assert_eq!(check(&[KEY], group, NOW.0), Some(Rejection::Forged));
        }
        let mut decryptor = decryptor(&[KEY], GROUP);
        let ages = [0, NOW.0 + 60_000_000_000, NOW.0 + 60_000_000_001];
        let verdicts = ages.map(|now_ns| decrypt(&mut decryptor, &datagram, Timestamp(now_ns)).err());
        assert_eq!(verdicts, [None, None, Some(Rejection::Old)]);
    }

    #[test]
    fn a_sender_that_does_not_encrypt_is_named() {
        let (plain, mut decryptor) = (example("datagram"), decryptor(&[KEY], GROUP));
        assert_eq!(decrypt(&mut decryptor, &plain, NOW), Err(Rejection::Unencrypted));
        let tagged = [&plain[..], &[1; 4], b"TAG1", &[2; 24]].concat();
        assert_eq!(decrypt(&mut decryptor, &tagged, NOW), Err(Rejection::OnlyTagged));
    }

    #[test]
    fn a_key_is_never_shown() {
        for text in ["", &KEY[1..], &format!("{KEY}0"), &KEY.replace('f', "g"), &KEY.repeat(20_000)] {
            let why = load(&[text]).unwrap_err().to_string();
            assert!(why.contains("tickcast keygen") && !why.contains("0405"), "{why}");
        }
        let shown = format!("{:?}", load(&[KEY]));
        assert!(shown.len() < 60 && !shown.contains("0405") && !shown.contains("4, 5"), "{shown}");
    }
}
