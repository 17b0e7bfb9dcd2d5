//! Datagrams and replies that are well formed and have valid checksums, but make no sense. Nothing can be promised of
//! their content. The engine must still not panic, and must not give a sequence number twice or out of order.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use tickcast_subscriber::internal::{ConnectionCommand, Engine, Settings};
use tickcast_subscriber::{Group, Order, Start, Transport};
use tickcast_wire::internal::control::{ChannelStatus, FeedStatus, Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameBuilder, FrameKind};
use tickcast_wire::{Body, Channel, Event, Feed, Mode, Notice, Seq, Session, Tick, Timestamp, Via};

use crate::{MS, each_seed};

struct Fuzzer {
    rng: Rng,
    /// Most sequence numbers are near this, so that they meet what the engine is waiting for.
    near: u64,
}

impl Fuzzer {
    fn seq(&mut self) -> Seq {
        Seq(match self.rng.u16(..400) {
            0 => self.rng.choice([0, 1, Seq::ERA_LENGTH, Seq::MAX.0 - 1, Seq::MAX.0, u64::MAX]).unwrap(),
            _ => (self.near + self.rng.u64(..80)).saturating_sub(40),
        })
    }

    fn session(&mut self) -> Session {
        Session(if self.rng.u16(..300) == 0 { self.rng.u32(..4) } else { 1 })
    }

    fn frame(&mut self) -> Vec<u8> {
        let first = self.seq().clamp(Seq::FIRST, Seq(Seq::MAX.0 - 1));
        let (mut builder, time) = (FrameBuilder::new(self.session(), Channel(0), first), Timestamp(self.rng.u64(..)));
        if self.rng.u8(..5) == 0 {
            return builder.mark(if self.rng.bool() { FrameKind::End } else { FrameKind::Heartbeat }, time).into();
        }
        let (mut bytes, tick) = (vec![0; 8000], Tick::new("A", time, Body::Opaque(&[0; 200])).unwrap());
        (0..self.rng.u8(1..30)).for_each(|_| assert!(builder.push(&mut bytes, &tick, self.rng.u32(..30))));
        let length = builder.seal(&mut bytes, time);
        bytes[..length].into()
    }

    fn reply(&mut self, id: u64, feed: &Feed, is_status: bool) -> Reply {
        let (channel, range) = (Channel(self.rng.u8(..20) / 19 * self.rng.u8(..)), self.seq()..self.seq());
        match if is_status { 0 } else { self.rng.u8(..12) } {
            0 => {
                let available = if self.rng.bool() { Seq::FIRST..range.end } else { range };
                let multicast = feed.channels[0].multicast.clone();
                let channel = ChannelStatus { available, run_first: self.seq(), ended: self.rng.bool(), multicast };
                let channels = vec![channel];
                let (session, routing_digest, origin) = (self.session(), feed.routing_digest(), self.rng.bool());
                let run_age_ns = self.rng.choice([None, Some(0), Some(u64::MAX)]).unwrap();
                let feed = FeedStatus {
                    session,
                    routing_digest,
                    history: false,
                    origin,
                    run_age_ns,
                    channels,
                    behind: Vec::new(),
                };
                Reply::Status { id, feed: Some(feed) }
            }
            1 | 2 => Reply::Missing { id, channel, range },
            3 => Reply::Located { id, channel, range },
            4 => Reply::Offsets { id, channel, offsets: Box::new(std::array::from_fn(|_| self.seq())) },
            5 | 6 => Reply::Assign { id, generation: self.rng.u64(..), slots: self.rng.u64(..) },
            7 => Reply::Committed { id },
            8 => Reply::Renewed { id, complete: self.rng.bool() },
            9 => {
                let refusal = self.rng.choice([Refusal::Busy, Refusal::Replaced]).unwrap();
                Reply::Refused { id, refusal, why: String::new() }
            }
            _ => Reply::Done { id, channel, next: range.end },
        }
    }
}

/// Returns how many events the engine gave.
fn fuzz(seed: u64) -> u64 {
    let mut fuzzer = Fuzzer { rng: Rng::with_seed(seed), near: 50 };
    let (mut settings, rng) = (Settings::new(Feed::default()), &mut fuzzer.rng);
    settings.start = rng.choice([Start::Live, Start::Earliest, Start::Snapshot, Start::Time(Timestamp(9))]).unwrap();
    settings.order = rng.choice([Order::Channel, Order::Topic]).unwrap();
    settings.transport = rng.choice([Transport::Multicast, Transport::Tcp]).unwrap();
    settings.group = seed.is_multiple_of(3).then(|| Group::new("desk".parse().unwrap(), Mode::Failover));
    settings.servers = 2;
    settings.reorder_bytes = 64 << 10;
    settings.give_up_ns = 500 * MS;
    let (mut engine, mut now_ns, mut events) = (Engine::new(settings.clone(), 0).unwrap(), 0, 0);
    let (mut asked, mut given, mut last) = (HashMap::new(), HashSet::new(), Seq(0));
    let mut received = Vec::new();
    for _ in 0..600 {
        now_ns += fuzzer.rng.u64(..20 * MS);
        fuzzer.near += fuzzer.rng.u64(..8);
        engine.set_time(now_ns);
        for connection in engine.connections() {
            if let Some(ConnectionCommand::Connect(_)) = engine.take_command(connection) {
                engine.handle_connected(connection);
            }
            let (outbox, mut said) = (std::mem::take(engine.outbox(connection)), Vec::new());
            for frame in frames(&outbox) {
                match Request::decode(&frame).unwrap() {
                    Request::Status { id, .. } => fuzzer.reply(id, &settings.feed, true).encode(&mut said),
                    Request::Range { id, .. }
                    | Request::Join { id, .. }
                    | Request::Locate { id, .. }
                    | Request::Snapshot { id, .. } => drop(asked.insert(connection, id)),
                    _ => {}
                }
            }
            match fuzzer.rng.u8(..100) {
                0 => engine.handle_closed(connection),
                1..10 => said.extend(fuzzer.frame()),
                10..35 => fuzzer.reply(*asked.get(&connection).unwrap_or(&0), &settings.feed, false).encode(&mut said),
                _ => {}
            }
            frames(&said).for_each(|frame| engine.handle_frame(connection, frame));
        }
        engine.run_timers();
        if engine.take_error().is_some() {
            break;
        }
        if engine.can_receive() {
            received = fuzzer.frame();
            engine.datagram(Channel(0), fuzzer.rng.usize(..2), &received, 0..received.len());
        }
        while fuzzer.rng.u8(..50) > 0 && engine.advance(&received) {
            events += 1;
            match engine.current(&received).unwrap() {
                // A member may be sent back.
                Event::Message(message) if settings.group.is_none() => {
                    let (seq, may_overtake) =
                        (message.seq(), settings.order == Order::Topic && message.via() != Via::Snapshot);
                    assert!(given.insert(seq) && (may_overtake || seq > last), "{seq} came after {last}");
                    last = seq;
                }
                // A server has said that its publisher was rolled back.
                Event::Notice(Notice::Break { after, next, .. }) if next <= after => {
                    given.retain(|&seq| seq < next);
                    last = last.min(next.previous());
                }
                Event::Notice(Notice::Session { .. }) => (given, last) = (HashSet::new(), Seq(0)),
                _ => {}
            }
        }
    }
    events
}

fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || Frame::already_checked(bytes).ok().inspect(|frame| bytes = &bytes[frame.length()..]))
}

#[test]
fn nonsense_with_valid_checksums_causes_no_panic_and_no_repeat() {
    let (mut seeds, mut events) = (0, 0);
    each_seed(60, |seed| (seeds, events) = (seeds + 1, events + fuzz(seed)));
    assert!(seeds < 10 || events > 100 * seeds, "only {events} events: the nonsense did not reach the streams");
}
