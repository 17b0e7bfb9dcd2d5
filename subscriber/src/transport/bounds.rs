//! Where the first datagram ends, in what receive offload may have joined: after its frames, its padding and any trailer.
//! The kernel would say, but only to `recvmsg`, which delays every lone quote by a few percent.
//!
//! The bytes are not yet checked, so the answer may be wrong. That costs a repair, and never lets anything past the key.

use tickcast_trust::Tags;
use tickcast_wire::{Frame, FrameHeader};

/// The first datagram's length, and whether it ends in a trailer. Nothing else shows where a full one ends, so its frames
/// are taken to fit `datagram_bytes`.
#[inline]
pub(super) fn first_datagram(bytes: &[u8], datagram_bytes: usize) -> (usize, bool) {
    let mut end = 0;
    while let Some(Ok(header)) = bytes.get(end..).map(FrameHeader::peek)
        && (end == 0 || end + header.length() <= datagram_bytes)
    {
        end += header.length();
    }
    if end == bytes.len() {
        return (end, false);
    }
    let rest = bytes.get(end..).unwrap_or_default();
    let padding = 8 * rest.as_chunks().0.iter().take_while(|word| **word == [0; 8]).count();
    if end > 0 && FrameHeader::peek(&rest[padding..]).is_ok() {
        return (end + padding, false);
    } else if Tags::is_trailer(&rest[padding..]) {
        return (end + padding + Tags::TRAILER_BYTES, true);
    }
    // This is the last, or something is damaged; then the usual size is the best guess at where the next begins.
    (end.max(datagram_bytes / 8 * 8).min(bytes.len()), false)
}

/// A trailer shows where a datagram ends, even if its publisher has a larger MTU than `datagram_bytes`.
pub(super) fn first_tagged_datagram(bytes: &[u8], datagram_bytes: usize) -> usize {
    match first_datagram(bytes, Frame::MAX_BYTES) {
        (length, true) => length,
        _ => first_datagram(bytes, datagram_bytes).0,
    }
}

#[cfg(test)]
mod tests {
    use tickcast_wire::{Channel, FrameKind, Seq, Session, Timestamp};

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
            assert_eq!(first_datagram(&joined(parts), 1472), (end, false), "{parts:?}");
        }
    }

    #[test]
    fn a_damaged_datagram_does_not_take_the_next_with_it() {
        for (at, value) in [(4, 0), (8, 0x20), (9, 0xff)] {
            let mut bytes = joined(&[1440, -32, 96]);
            bytes[at] = value;
            assert_eq!(first_datagram(&bytes, 1472), (1472, false));
        }
    }

    #[test]
    fn a_trailer_ends_a_datagram_whatever_the_mtu_and_whatever_follows() {
        let trailer = [&[0; 4], &b"TAG1"[..], &[7; 24]].concat();
        for parts in [&[96][..], &[96, 96], &[1408, -32], &[1400, 1400]] {
            let datagram = [joined(parts), trailer.clone()].concat();
            for rest in [&datagram[..], &[], &[9; 5]] {
                assert_eq!(first_tagged_datagram(&[&datagram, rest].concat(), 1472), datagram.len(), "{parts:?}");
            }
        }
        assert_eq!(first_tagged_datagram(&joined(&[1472, 1472, 96]), 1472), 1472);
    }
}
