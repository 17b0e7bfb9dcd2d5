use tickcast_wire::{Channel, Seq, Session, Timestamp};

use super::*;

/// Frames of these lengths, where a negative one is padding.
fn joined(parts: &[i32]) -> Vec<u8> {
    let part = |&length: &i32| {
        let mut bytes = vec![0; length.unsigned_abs() as usize];
        if length > 0 {
            FrameHeader::new(FrameKind::Data, Session(1), Channel(0), Seq(1)).seal(&mut bytes, 1, Timestamp(0));
        }
        bytes
    };
    parts.iter().flat_map(part).collect()
}

#[test]
fn joined_datagrams_are_told_apart_whatever_their_size() {
    let cases: [(&[i32], usize); 6] = [
        (&[], 0),
        (&[96, 96], 192),
        (&[1440, -32, 1440, -32, 96], 1472),
        (&[1472, 96], 1472),
        (&[1120, -112, 96], 1232),
        (&[8928, -32, 96], 8960),
    ];
    for (parts, end) in cases {
        assert_eq!(first_datagram(&joined(parts), 1472, 2), end, "{parts:?}");
    }
}

#[test]
fn small_datagrams_are_cut_by_whether_the_publisher_echoes() {
    let (mut detector, run) = (EchoDetector::new(), joined(&[96; 6]));
    (0..100).for_each(|_| detector.sample(&joined(&[1440, -32])));
    assert!(detector.is_sampling(), "a full datagram has no room for an echo");
    (0..SAMPLES).for_each(|_| detector.sample(&joined(&[96])));
    assert!(!detector.is_sampling());
    assert_eq!(first_datagram(&run, 1472, detector.frames_per_datagram), 96);

    detector = EchoDetector::new();
    detector.sample(&joined(&[96]));
    detector.sample(&joined(&[96, 96]));
    assert!(!detector.is_sampling());
    assert_eq!(first_datagram(&run, 1472, detector.frames_per_datagram), 192);
}

#[test]
fn a_damaged_datagram_does_not_take_the_next_with_it() {
    for (at, value) in [(4, 0), (8, 0x20), (9, 0xff)] {
        let mut bytes = joined(&[1440, -32, 96]);
        bytes[at] = value;
        assert_eq!(first_datagram(&bytes, 1472, 2), 1472);
    }
}
