//! Damage at every byte of a segment whose payloads hold forged frames.

use std::collections::BTreeSet;

use tickcast_wire::Seq;
use tickcast_wire::internal::{Frame, FrameHeader};

use super::{World, seeded};
use crate::log::archive::format::{HEADER_BYTES, Name};

/// Calls `harm` for every `stride`th offset of a segment. Gives `check` the offset, what can still be read, and the
/// sequence numbers and end offset of each frame.
fn at_each_offset(
    mut world: World,
    (frames, stride): (u32, usize),
    harm: impl Fn(&mut Vec<u8>, usize),
    check: impl Fn(usize, BTreeSet<Seq>, &[(Vec<Seq>, usize)]),
) {
    let mut process = world.start().unwrap();
    for _ in 0..frames {
        world.market.publish(1);
        assert!(world.drain(&mut process));
    }
    let name = Name::Segment(Seq::FIRST).text();
    let (sound, mut layout, mut at) = (world.disk.medium().bytes_mut(&name).clone(), Vec::new(), HEADER_BYTES as usize);
    while let Ok(frame) = Frame::parse(&sound[at..]) {
        at += frame.length();
        layout.push(((frame.first().0..frame.end().0).map(Seq).collect(), at));
    }
    for offset in (0..sound.len()).step_by(stride) {
        let mut bytes = sound.clone();
        harm(&mut bytes, offset);
        *world.disk.medium().bytes_mut(&name) = bytes;
        check(offset, world.on_disk(&world.archive(false).unwrap()), &layout);
    }
}

fn numbers(layout: &[(Vec<Seq>, usize)], is_kept: impl Fn(usize, usize) -> bool) -> BTreeSet<Seq> {
    let starts = [HEADER_BYTES as usize].into_iter().chain(layout.iter().map(|(_, end)| *end));
    layout
        .iter()
        .zip(starts)
        .filter(|((_, end), start)| is_kept(*start, *end))
        .flat_map(|(it, _)| it.0.clone())
        .collect()
}

#[test]
fn a_tail_torn_at_any_byte_keeps_exactly_the_whole_frames() {
    at_each_offset(World::new(seeded(), u64::MAX), (8, 1), Vec::truncate, |offset, read, layout| {
        assert_eq!(read, numbers(layout, |_, end| end <= offset), "torn at {offset}");
    });
}

#[test]
fn a_flipped_bit_costs_exactly_its_frame() {
    let flip = |bytes: &mut Vec<u8>, offset: usize| bytes[offset] ^= 1 << (offset % 7);
    at_each_offset(World::new(seeded(), u64::MAX), (8, 1), flip, |offset, read, layout| {
        assert_eq!(read, numbers(layout, |start, end| !(start..end).contains(&offset)), "flipped at {offset}");
    });
}

#[test]
fn a_stretch_of_zeros_costs_only_the_frames_that_it_touches() {
    for (length, size) in [(200, (12, 8)), (70_000, (450, 9973))] {
        let wipe =
            |bytes: &mut Vec<u8>, offset: usize| bytes.iter_mut().skip(offset).take(length).for_each(|it| *it = 0);
        at_each_offset(World::new(seeded(), u64::MAX), size, wipe, |offset, read, layout| {
            let untouched = numbers(layout, |start, end| end <= offset || start >= offset + length);
            assert!(read.is_superset(&untouched), "wiped from {offset}");
        });
    }
}

#[test]
fn frames_in_a_body_of_the_users_own_kind_are_never_served() {
    for kind in [128, 200, 255] {
        let mut world = World::new(seeded(), u64::MAX);
        world.market.payload_kind = Some(kind);
        at_each_offset(world, (8, 1), Vec::truncate, |offset, read, layout| {
            assert_eq!(read, numbers(layout, |_, end| end <= offset), "kind {kind} torn at {offset}");
        });
    }
}

#[test]
fn data_that_looks_like_a_message_header_costs_no_frame() {
    let mut world = World::new(seeded(), u64::MAX);
    let mut process = world.start().unwrap();
    // Read as a header: 1,024 bytes long, of kind 200, with a topic of 1 byte.
    let lookalike = [0, 4, 200, 1, 0, 0, 0, 0];
    (0..2).for_each(|_| world.market.publish_payload(&lookalike));
    assert!(world.drain(&mut process));
    let name = Name::Segment(Seq::FIRST).text();
    let sound = world.disk.medium().bytes_mut(&name).clone();
    // The segment starts with a heartbeat.
    let start = HEADER_BYTES as usize + FrameHeader::BYTES;
    for offset in start..start + FrameHeader::BYTES {
        let mut bytes = sound.clone();
        bytes[offset] ^= 1;
        *world.disk.medium().bytes_mut(&name) = bytes;
        assert_eq!(world.on_disk(&world.archive(false).unwrap()), [Seq(2)].into(), "flipped at {offset}");
    }
}
