//! Frames round-trip, refuse damage, tolerate later versions and keep their limits.

mod common;

use common::{bytes, frame, number, pick, repair_checksum, rng};
use fastrand::Rng;
use tickcast_wire::Mode;
use tickcast_wire::internal::control::Inbox;
use tickcast_wire::internal::{Filter, Frame, FrameBuilder, FrameError, FrameHeader, FrameKind};
use tickcast_wire::*;

fn decimal(rng: &mut Rng) -> Option<Decimal> {
    let any = rng.i64(..);
    Decimal::from_billionths(pick(rng, &[i64::MIN, i64::MAX, 0, any, any >> 24]))
}

fn random_frame(rng: &mut Rng) -> Vec<u8> {
    let (payload, long) = (bytes(rng, 40), "x".repeat(rng.usize(1..=250)));
    let (mut builder, mut buffer) = (FrameBuilder::new(Session(7), Channel(1), Seq(rng.u64(1..1 << 61))), [0xff; 2048]);
    let mut ticks = Vec::new();
    for _ in 0..rng.usize(1..6) {
        let body = match rng.u8(..6) {
            0 => Quote::new().with_bid(decimal(rng), decimal(rng)).with_ask(decimal(rng), decimal(rng)).into(),
            1 => Trade::new(decimal(rng).unwrap_or_default(), decimal(rng)).with_id(number(rng)).into(),
            2 => Status::new(TradingState::Paused, &payload).into(),
            3 => Body::Watermark,
            4 => Body::Opaque(&payload),
            _ => Body::Unknown { kind: rng.u8(64..), bytes: &payload },
        };
        ticks.push(Tick::new(pick(rng, &["A", "EQ/US/É", &long]), Timestamp(number(rng)), body).unwrap());
        assert!(builder.push(&mut buffer, ticks.last().unwrap(), rng.u32(..)));
    }
    let length = builder.seal(&mut buffer, Timestamp(number(rng)));
    assert_eq!(length, 32 + ticks.iter().map(Tick::encoded_len).sum::<usize>());
    let read = Frame::parse(&buffer).unwrap().messages(Via::Live).map(|message| message.to_tick().unwrap());
    assert_eq!(read.collect::<Vec<_>>(), ticks);
    buffer[..length].to_vec()
}

/// Calls all that a reader can call, and says whether the bytes were a frame.
fn read_all(bytes: &[u8], filter: &mut Filter) -> bool {
    let alone = Message::parse(bytes, Channel(0), Seq::FIRST, Timestamp(0), Via::Live);
    for message in Frame::already_checked(bytes).into_iter().flat_map(|frame| frame.messages(Via::Live)).chain(alone) {
        Digest::default().add(&message);
        filter.matches(message.topic_bytes());
        assert!(Mode::KeyShared.slot_of(&message) < 64 && message.predecessor() < Some(message.seq()));
        assert!(!format!("{message:?} {:?}", message.to_tick()).is_empty());
        if let Body::Status(status) = message.body() {
            assert!(status.reason().bytes().all(|byte| byte.is_ascii_graphic()), "{:?}", status.state());
        }
    }
    let Ok(frame) = Frame::parse(bytes) else { return false };
    let is_skipped = matches!(frame.kind(), FrameKind::Unknown | FrameKind::Repair);
    assert!(is_skipped || frame.messages(Via::Live).count() == frame.count().into());
    true
}

#[test]
fn every_flipped_bit_and_every_cut_is_refused() {
    let mut rng = rng();
    for _ in 0..10 {
        let mut frame = random_frame(&mut rng);
        for bit in 0..frame.len() * 8 {
            frame[bit / 8] ^= 1 << (bit % 8);
            assert!(Frame::parse(&frame).is_err(), "bit {bit}");
            frame[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Frame::parse(&frame[..bit / 8]).unwrap_err(), FrameError::Short);
        }
    }
}

#[test]
fn damage_behind_a_right_checksum_never_panics() {
    let (mut rng, mut passed) = (rng(), 0);
    let mut filter = Filter::or_everything(&["EQ/*/A*".parse().unwrap()]);
    for _ in 0..5000 {
        let mut frame = random_frame(&mut rng);
        for _ in 0..rng.usize(1..5) {
            let span = pick(&mut rng, &[48, frame.len()]);
            let (at, any) = (rng.usize(..span), rng.u8(..));
            frame[at] = pick(&mut rng, &[0, 1, 8, 255, any]);
        }
        repair_checksum(&mut frame);
        passed += usize::from(read_all(&frame, &mut filter));
        assert!(!read_all(&bytes(&mut rng, 300), &mut filter));
    }
    assert!((500..4500).contains(&passed), "{passed} passed, so one outcome was hardly tried");
}

#[test]
fn an_inbox_yields_the_same_frames_wherever_the_stream_is_cut() {
    let mut rng = rng();
    let mut frames: Vec<_> = (0..4).map(|_| random_frame(&mut rng)).collect();
    frames.insert(2, frame(FrameKind::Heartbeat, 0, &[0; Frame::MAX_BYTES - 32]));
    let stream = frames.concat();
    let cuts = (0..=stream.len()).map(|cut| <[_; 2]>::from(stream.split_at(cut)).to_vec());
    for pieces in cuts.chain([stream.chunks(1).collect()]) {
        let (mut inbox, mut expected) = (Inbox::new(0), frames.iter());
        for mut piece in pieces {
            while !piece.is_empty() {
                let count = std::io::Read::read(&mut piece, inbox.room()).unwrap();
                assert!(count > 0, "no room");
                inbox.filled(count);
                while let Some(frame) = inbox.next_frame().unwrap() {
                    assert_eq!(frame.as_bytes(), expected.next().unwrap());
                }
            }
        }
        assert!(inbox.is_empty() && expected.next().is_none());
    }
}

#[test]
fn a_run_ends_where_it_is_told_to_or_at_damage_and_the_inbox_keeps_the_rest() {
    let mark = |first| FrameHeader::new(FrameKind::Heartbeat, Session(1), Channel(0), Seq(first)).mark(Timestamp(0));
    let mut stream = [1, 2, 3, 4, 5, 6].map(mark).concat();
    *stream.last_mut().unwrap() ^= 1;
    let (mut inbox, mut other) = (Inbox::new(0), Vec::new());
    inbox.room()[..stream.len()].copy_from_slice(&stream);
    inbox.filled(stream.len());
    assert_eq!(inbox.next_frame().unwrap().unwrap().first(), Seq(1));
    let run = inbox.take_run(&mut other, |frame| frame.first() < Seq(4));
    assert_eq!((run, &other[..96]), (32..96, &stream[..96]));
    let run = inbox.take_run(&mut other, |_| true);
    assert_eq!(other[run], stream[96..160]);
    assert_eq!(inbox.next_frame().unwrap_err(), FrameError::Damaged);
}

fn message(kind: u8, body: &[u8], topic: &[u8]) -> Vec<u8> {
    let length = (16 + body.len() + topic.len()) as u16;
    [&length.to_le_bytes()[..], &[kind, topic.len() as u8], &[0; 12], body, topic].concat()
}

#[test]
fn bodies_of_other_versions_are_read_or_passed_on() {
    let quote = Body::from(Quote::new().with_ask(Decimal::ONE, None));
    let longer = [quote.encoded().1, b"new field"].concat();
    let cases = [
        (1, &longer[..], quote),
        (1, &longer[..31], Body::Unknown { kind: 1, bytes: &longer[..31] }),
        (4, &longer[..], Body::Watermark),
        (200, &longer[..], Body::Unknown { kind: 200, bytes: &longer }),
    ];
    for (kind, body, expected) in cases {
        let bytes = frame(FrameKind::Data, 1, &message(kind, body, b"\xff"));
        let message = Frame::parse(&bytes).unwrap().messages(Via::Live).next().unwrap();
        assert_eq!((message.body(), message.topic()), (expected, "\u{fffd}"));
    }
}

#[test]
fn header_fields_at_their_limits_and_one_over() {
    let with = |at: usize, value: &[u8]| {
        let mut bytes = frame(FrameKind::Data, 1, &message(5, b"abc", b"T"));
        bytes[at..at + value.len()].copy_from_slice(value);
        bytes.resize(9000, 0);
        repair_checksum(&mut bytes);
        Frame::parse(&bytes).map(|frame| (frame.kind(), frame.messages(Via::Live).count()))
    };
    assert_eq!(with(7, &[0xe1]), Ok((FrameKind::Data, 1)), "unknown flags");
    assert_eq!(with(7, &[9]), Ok((FrameKind::Unknown, 0)));
    assert_eq!(with(6, &[2]), Err(FrameError::Version(2)));
    assert_eq!(with(16, &(Seq::MAX.0 - 1).to_le_bytes()), Ok((FrameKind::Data, 1)));
    assert_eq!(with(7, &[2, 0x00, 0x23, 0]), Ok((FrameKind::Heartbeat, 0)), "8,960 bytes");
    assert_eq!(with(35, &[4]), Ok((FrameKind::Data, 1)), "all topic and no body");
    let damaged: [(usize, &[u8]); 11] = [
        (7, &[2, 0x08, 0x23, 0]),
        (7, &[2, 24, 0, 0]),
        (7, &[2, 33, 0, 0]),
        (7, &[2]),
        (8, &[64]),
        (10, &[0]),
        (10, &[2]),
        (16, &[0; 8]),
        (16, &Seq::MAX.0.to_le_bytes()),
        (32, &[25]),
        (35, &[5]),
    ];
    for (at, value) in damaged {
        assert_eq!(with(at, value), Err(FrameError::Damaged), "{value:?} at {at}");
    }
}

#[test]
fn a_full_frame_takes_no_more_and_uses_no_sequence_number() {
    let (topic, payload, time) = ("x".repeat(250), [0; 1025], Timestamp(0));
    assert_eq!(Tick::new("T", time, Body::Opaque(&payload)), Err(TickError::PayloadTooLong(1025)));
    let longest = Tick::new(&topic, time, Body::Opaque(&payload[1..])).unwrap();
    assert_eq!(longest.encoded_len(), Message::MAX_BYTES);
    let cases = [(Tick::watermark(time), 20_000, 255), (longest, 20_000, 6), (longest, 1328, 1), (longest, 1327, 0)];
    for (tick, room, fit) in cases {
        let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq::FIRST), vec![0; room]);
        assert_eq!((0..300).filter(|_| builder.push(&mut buffer, &tick, 0)).count() as u64, fit);
        assert_eq!(builder.next_seq(), Seq::FIRST + fit);
    }
}

#[test]
fn a_hole_is_lost_within_an_era_and_a_break_across_one() {
    let (channel, era) = (Channel(0), Seq::first_of_era(2));
    let notices = |hole| Notice::for_hole(channel, hole).collect::<Vec<_>>();
    let broken = Notice::Break { channel, after: Seq(4), next: era };
    assert_eq!(notices(Seq(5)..Seq(5)), []);
    assert_eq!(notices(Seq(5)..Seq(6)), [Notice::Lost { channel, first: Seq(5), last: Seq(5) }]);
    assert_eq!(notices(Seq(5)..era), [broken]);
    assert_eq!(notices(Seq(5)..era + 2), [broken, Notice::Lost { channel, first: era, last: era + 1 }]);
}

#[test]
fn a_digest_depends_on_everything_but_back_and_order() {
    let digest = |bytes: &[u8], names: &[(u8, u64)]| {
        let mut digest = Digest::default();
        for &(channel, seq) in names {
            digest.add(&Message::parse(bytes, Channel(channel), Seq(seq), Timestamp(seq), Via::Live).unwrap());
        }
        digest
    };
    let bytes = message(5, b"abc", b"T");
    let whole = digest(&bytes, &[(0, 1), (1, 2)]);
    let mut merged = digest(&bytes, &[(1, 2)]);
    merged.merge(digest(&bytes, &[(0, 1)]));
    assert_eq!(merged, whole);
    assert_ne!(digest(&bytes, &[(0, 2), (1, 1)]), whole);
    for at in 2..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert_eq!(digest(&changed, &[(0, 1), (1, 2)]) == whole, (4..8).contains(&at), "byte {at}");
    }
}

#[test]
fn a_quote_has_the_same_layout_whatever_the_length_of_its_topic() {
    let quote = Body::Quote(Quote::new().with_bid(Decimal::ONE, Decimal::from(7)));
    for topic in (1..=26).map(|length| &"ABCDEFGHIJKLMNOPQRSTUVWXYZ"[..length]) {
        let (mut builder, mut buffer) = (FrameBuilder::new(Session(7), Channel(0), Seq(100)), [0xff; 200]);
        assert!(builder.push(&mut buffer, &Tick::new(topic, Timestamp(0), quote).unwrap(), 0));
        let length = builder.seal(&mut buffer, Timestamp(1));
        assert_eq!(
            buffer[..length],
            common::frame(FrameKind::Data, 1, &message(1, quote.encoded().1, topic.as_bytes()))
        );
    }
}
