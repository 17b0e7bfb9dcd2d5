//! A ring against a plain list of everything that was written.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tickcast_ring::{Lapped, Position, RingWriter};
use tickcast_wire::internal::{Frame, FrameBuilder, FrameKind};
use tickcast_wire::{Body, Channel, Seq, Session, Tick, Timestamp, Via};

fn seeded() -> fastrand::Rng {
    let seed = std::env::var("TICKCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    fastrand::Rng::with_seed(seed)
}

fn random_frame(builder: &mut FrameBuilder, rng: &mut fastrand::Rng) -> Vec<u8> {
    if rng.u8(..10) == 0 {
        return builder.mark([FrameKind::End, FrameKind::Heartbeat][rng.usize(..2)], Timestamp(0)).to_vec();
    }
    let mut buffer = vec![0; Frame::MAX_BYTES];
    for _ in 0..[1, 1, 3, 30][rng.usize(..4)] {
        let (seq, payload) = (builder.next_seq(), vec![0xee; rng.usize(..1024)]);
        let _ = builder.push(&mut buffer, &Tick::new("A/B", Timestamp(seq.0), Body::Opaque(&payload)).unwrap(), 0);
    }
    let length = builder.seal(&mut buffer, Timestamp(0));
    buffer[..length].to_vec()
}

#[test]
fn seek_read_and_state_agree_with_a_list_over_many_laps() {
    let (mut rng, mut builder) = (seeded(), FrameBuilder::new(Session(1), Channel(0), Seq::FIRST));
    let mut writer = RingWriter::in_memory(100_000);
    let (reader, mut written, mut buffer) = (writer.reader(), Vec::new(), vec![0; Frame::MAX_BYTES]);
    for _ in 0..2000 {
        let frame = random_frame(&mut builder, &mut rng);
        let kept: Vec<Position> = written.iter().map(|(at, _)| *at).filter(|at| *at >= reader.tail()).collect();
        let promised = kept.into_iter().find(|at| writer.can_append(frame.len(), *at));
        written.push((reader.head(), frame.clone()));
        writer.append(&frame);
        assert!(promised.is_none_or(|at| at >= reader.tail()));

        written.retain(|(at, _)| *at >= reader.tail());
        let frames: Vec<_> = written.iter().map(|(at, bytes)| (*at, Frame::parse(bytes).unwrap())).collect();
        let state = reader.state();
        assert_eq!(state.available, frames[0].1.first()..builder.next_seq());
        assert_eq!(state.ended, frames.last().unwrap().1.kind() == FrameKind::End);
        assert!(state.head.0 - reader.tail().0 > state.head.0.min(80_000) - 1);

        let seq = Seq(rng.u64(state.available.start.0.saturating_sub(20)..state.available.end.0 + 3));
        let expected = frames.iter().find(|(_, frame)| frame.end() > seq || frame.first() >= seq);
        let mut position = reader.seek(seq);
        assert_eq!(position, expected.map_or(state.head, |(at, _)| *at));
        let length = reader.read(&mut position, &mut buffer).unwrap();
        assert!(expected.map_or(length == 0, |(_, frame)| buffer[..length].starts_with(frame.as_bytes())));
    }
    assert_eq!(reader.read(&mut Position(0), &mut buffer), Err(Lapped));
}

#[test]
fn a_lapped_reader_never_sees_new_bytes_under_an_old_number() {
    let (mut rng, mut builder) = (seeded(), FrameBuilder::new(Session(1), Channel(0), Seq::FIRST));
    let mut writer = RingWriter::in_memory(0);
    let (reader, done) = (writer.reader(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let checker = scope.spawn(|| {
            let (mut laps, mut reads, mut position, mut buffer) = (0, 0, Position(0), vec![0; 1 << 16]);
            let mut next = Seq::FIRST;
            while laps < 20 || reads < 20 {
                match reader.read(&mut position, &mut buffer) {
                    Ok(length) => {
                        let mut rest = &buffer[..length];
                        while !rest.is_empty() {
                            let frame = Frame::parse(rest).unwrap();
                            assert!(frame.first() >= next);
                            assert!(frame.messages(Via::Live).all(|message| message.time().0 == message.seq().0));
                            (next, rest) = (frame.end(), &rest[frame.length()..]);
                        }
                        reads += usize::from(length > 0);
                        std::thread::sleep(std::time::Duration::from_micros(reads as u64 % 7 * 500));
                    }
                    Err(Lapped) => (laps, position) = (laps + 1, reader.seek(next)),
                }
            }
            done.store(true, Relaxed);
        });
        while !done.load(Relaxed) && !checker.is_finished() {
            writer.append(&random_frame(&mut builder, &mut rng));
        }
    });
}

#[test]
fn a_run_that_is_older_than_the_hosts_clock_keeps_its_age() {
    let (mut ring, now_ns) = (RingWriter::in_memory(0), tickcast_host::monotonic_ns());
    let age_ns = now_ns + 3_600_000_000_000;
    ring.note_run(Seq(7), now_ns.wrapping_sub(age_ns));
    assert!(matches!(ring.reader().run(), (Seq(7), found_ns) if (age_ns..2 * age_ns).contains(&found_ns)));
}
