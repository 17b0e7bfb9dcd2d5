use std::collections::HashSet;

use super::*;

const NOW_NS: u64 = 1_783_945_143_000_002_000;

fn encryptor() -> Encryptor {
    let key = Key::new(std::array::from_fn(|at| at as u8));
    Encryptor::with_salt(key, "239.255.77.1:7701".parse().unwrap(), std::array::from_fn(|at| 0xa0 + at as u8))
}

/// The salt and time of each datagram of one batch.
fn send(encryptor: &mut Encryptor, now_ns: u64, count: usize) -> Vec<(Salt, u64)> {
    let (mut batch, mut datagram) = (encryptor.batch(Timestamp(now_ns)).unwrap(), [0; 8 + ENCRYPTION_BYTES]);
    let next = |_| {
        batch.encrypt(b"frames..", &mut datagram);
        let Header { salt, time_ns, .. } = Header::from_bytes(datagram.first_chunk().unwrap());
        (salt, time_ns)
    };
    (0..count).map(next).collect()
}

#[test]
fn a_nonce_does_not_repeat_when_the_clock_stands_still_or_steps_back() {
    let (mut encryptor, mut seen) = (encryptor(), HashSet::new());
    for now_ns in [NOW_NS, NOW_NS, NOW_NS + 10, NOW_NS - 5, NOW_NS + 1000, NOW_NS - MAX_LEAD_NS / 2, NOW_NS] {
        seen.extend(send(&mut encryptor, now_ns, 44));
    }
    assert_eq!(seen.len(), 7 * 44);
    assert!(seen.iter().all(|(salt, _)| *salt == encryptor.header.salt));
}

#[test]
fn a_long_run_a_fork_and_a_large_step_back_each_take_a_new_salt() {
    let mut encryptor = encryptor();
    let mut salts = HashSet::from([encryptor.header.salt]);
    let mut takes_new_salt = |encryptor: &mut Encryptor, now_ns| {
        let (salt, time_ns) = send(encryptor, now_ns, 1)[0];
        assert_eq!(time_ns, now_ns);
        salts.insert(salt)
    };
    encryptor.datagrams = DATAGRAMS_PER_SALT - 1;
    assert!(!takes_new_salt(&mut encryptor, NOW_NS));
    assert!(takes_new_salt(&mut encryptor, NOW_NS + 1));
    // What a forked child finds.
    encryptor.process += 1;
    assert!(takes_new_salt(&mut encryptor, NOW_NS + 2));
    assert!(takes_new_salt(&mut encryptor, NOW_NS - MAX_LEAD_NS));
    assert!(!takes_new_salt(&mut encryptor, NOW_NS));
}
