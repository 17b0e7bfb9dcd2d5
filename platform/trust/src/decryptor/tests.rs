use tickcast_wire::Feed;

use super::*;
use crate::Encryptor;

const NOW: Timestamp = Timestamp(1_783_945_143_000_002_000);

#[test]
fn only_a_genuine_recent_datagram_displaces_a_sender_and_then_the_one_heard_longest_ago() {
    let (mut feed, file) = (Feed::default(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "5a".repeat(32)).unwrap();
    feed.key_files.push(file.path().into());
    let (keys, group) = (Keys::load(&feed).unwrap(), feed.channels[0].multicast[0]);
    let of_new_sender = |time| {
        let mut datagram = [0; 8 + ENCRYPTION_BYTES];
        Encryptor::new(&keys, group).unwrap().unwrap().batch(time).unwrap().encrypt(b"frames..", &mut datagram);
        datagram
    };
    let genuine = [NOW; MAX_SENDERS + 1].map(of_new_sender);
    let kept = |decryptor: &Decryptor| -> Vec<_> {
        let number = |sender: &Sender| genuine.iter().position(|datagram| datagram[8..24] == sender.salt).unwrap();
        decryptor.senders.iter().map(number).collect()
    };
    let mut decryptor = Decryptor::new(&keys, group).unwrap();
    for sender in [0, 1, 2, 3, 0] {
        decryptor.decrypt(&mut genuine[sender].clone(), NOW).unwrap();
    }
    assert_eq!(kept(&decryptor), [0, 3, 2, 1]);

    for at in 8..genuine[1].len() {
        let mut forged = genuine[1];
        forged[at] ^= 1;
        assert_eq!(decryptor.decrypt(&mut forged, NOW), Err(Rejection::Forged));
        assert_eq!(decryptor.decrypt(&mut of_new_sender(Timestamp(1)), NOW), Err(Rejection::Old));
    }
    assert_eq!(kept(&decryptor), [0, 3, 2, 1]);

    decryptor.decrypt(&mut genuine[4].clone(), NOW).unwrap();
    assert_eq!(kept(&decryptor), [4, 0, 3, 2]);
    decryptor.decrypt(&mut genuine[1].clone(), NOW).unwrap();
    assert_eq!(kept(&decryptor), [1, 4, 0, 3]);
}
