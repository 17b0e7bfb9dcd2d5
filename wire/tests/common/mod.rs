//! Seeded makers of test data.
#![allow(dead_code, unreachable_pub)]

use fastrand::Rng;
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

pub fn rng() -> Rng {
    let seed = std::env::var("TICKCAST_SEED").map_or(1, |seed| seed.parse().expect("TICKCAST_SEED is a number"));
    println!("TICKCAST_SEED={seed}");
    Rng::with_seed(seed)
}

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Up to `most` of the pieces, joined.
pub fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, pieces)).collect()
}

pub fn bytes(rng: &mut Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(..=most)).map(|_| rng.u8(..)).collect()
}

/// Small and large numbers are equally likely.
pub fn number(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(..64)
}

/// A frame around any body, with a right checksum.
pub fn frame(kind: FrameKind, count: u8, body: &[u8]) -> Vec<u8> {
    let mut frame = [&[0; FrameHeader::BYTES], body].concat();
    frame.resize(frame.len().next_multiple_of(8), 0);
    FrameHeader::new(kind, Session(7), Channel(0), Seq(100)).seal(&mut frame, count, Timestamp(1));
    frame
}

/// Makes the checksum right for the length that the header claims.
pub fn repair_checksum(frame: &mut [u8]) {
    let length = usize::from(u16::from_le_bytes([frame[8], frame[9]])).clamp(4, frame.len());
    let checksum = tickcast_checksum::crc32c(&frame[4..length]);
    frame[..4].copy_from_slice(&checksum.to_le_bytes());
}
