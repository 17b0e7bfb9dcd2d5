//! Tests of the engine's routing and small types, and what the owners' tests share. The simulator tests the whole.

use std::ops::Range;
use std::time::Duration;

use tickcast_wire::internal::control::{ChannelStatus, FeedStatus, Request};
use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{Body, Channel, Event, Feed, Notice, Seq, Session, Tick, Timestamp};

use super::context::Context;
use super::sets::{Slot, SlotSet};
use super::time::{Clock, MILLISECOND, SECOND, Time};
use super::{Engine, Settings};

pub(super) const SESSION: Session = Session(1);
pub(super) const CHANNEL: Channel = Channel(0);

pub(super) fn settings(choose: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings { reorder_bytes: 64 << 10, ..Settings::new(Feed::default()) };
    choose(&mut settings);
    settings
}

/// A context that is on `SESSION`, with no connection.
pub(super) fn context(choose: impl FnOnce(&mut Settings)) -> Context {
    let mut cx = Context::new(settings(choose), Time(0));
    cx.sessions.adopt(SESSION, cx.clock);
    cx
}

pub(super) fn pass(clock: &mut Clock, span_ns: u64) {
    clock.now = clock.now + span_ns;
    clock.monotonic = clock.monotonic + span_ns;
}

pub(super) fn status(session: Session, available: Range<u64>, origin: bool) -> FeedStatus {
    let (feed, available) = (Feed::default(), Seq(available.start)..Seq(available.end));
    let multicast = feed.channels[0].multicast.clone();
    let channels = vec![ChannelStatus { available, run_first: Seq::FIRST, ended: false, multicast }];
    FeedStatus {
        session,
        routing_digest: feed.routing_digest(),
        history: false,
        origin,
        run_age_ns: None,
        channels,
        behind: Vec::new(),
    }
}

/// Opens all of a server's connections, and gives each its status.
pub(super) fn connect(cx: &mut Context, server: usize, status: &FeedStatus) {
    for connection in cx.servers.connections() {
        if cx.servers[connection].server().0 == server {
            cx.servers.handle_connected(connection, cx.clock.now);
            cx.servers.set_status(connection, Some(status.clone()), cx.clock.now);
        }
    }
}

/// A frame of messages whose time is their sequence number, on the topic `ODD` or `EVEN`.
pub(super) fn frame(session: Session, seqs: Range<u64>) -> Vec<u8> {
    let (mut builder, mut bytes) = (FrameBuilder::new(session, CHANNEL, Seq(seqs.start)), vec![0; 8000]);
    for seq in seqs.clone() {
        let tick = Tick::new(["EVEN", "ODD"][seq as usize % 2], Timestamp(seq), Body::Opaque(b"price")).unwrap();
        assert!(builder.push(&mut bytes, &tick, 0));
    }
    let length = builder.seal(&mut bytes, Timestamp(seqs.start));
    bytes[..length].into()
}

/// What has been asked since the last call, and on which connection.
pub(super) fn requests(cx: &mut Context) -> Vec<(usize, Request)> {
    let mut requests = Vec::new();
    for connection in cx.servers.connections() {
        let mut rest = &std::mem::take(cx.servers[connection].outbox())[..];
        while let Ok(frame) = Frame::parse(rest) {
            requests.push((connection, Request::decode(&frame).unwrap()));
            rest = &rest[frame.length()..];
        }
    }
    requests
}

/// Takes every event: a message as its sequence number, or a notice.
pub(super) fn take_all(cx: &mut Context) -> Vec<Result<u64, Notice>> {
    let next = || {
        cx.delivery.advance(&[], None, &mut cx.stats).then(|| match cx.delivery.current(&[]).unwrap() {
            Event::Message(message) => Ok(message.seq().0),
            Event::Notice(notice) => Err(notice),
        })
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn the_clock_for_timeouts_leaves_out_a_long_pause_and_never_goes_back() {
    let mut clock = Clock { now: Time(0), monotonic: Time(SECOND) };
    clock.move_to(Time(61 * SECOND));
    clock.move_to(Time(SECOND));
    assert_eq!((clock.now, clock.monotonic), (Time(200 * MILLISECOND), Time(61 * SECOND)));
}

#[test]
fn a_set_holds_its_first_and_last_members() {
    let set = SlotSet::from_iter([Slot(63), Slot(0), Slot(5)]) - SlotSet::from_iter([Slot(5), Slot(6)]);
    assert_eq!(set.iter().collect::<Vec<_>>(), [Slot(0), Slot(63)]);
    assert_eq!(set.0, 1 << 63 | 1);
}

#[test]
fn an_idle_engine_sleeps_until_an_owner_has_news() {
    let mut engine = Engine::new(settings(|_| {}), 0).unwrap();
    assert!(engine.run_timers() && !engine.run_timers());
    assert_eq!(engine.time_to_next_timer(), Duration::from_millis(25));
    engine.handle_connected(0);
    assert!(engine.run_timers() && !engine.run_timers());
    assert!(!engine.outbox(0).is_empty(), "the status was not asked for at once");
}

#[test]
fn a_damaged_or_foreign_datagram_is_only_counted() {
    let mut engine = Engine::new(settings(|_| {}), 0).unwrap();
    let mut damaged = frame(SESSION, 1..3);
    *damaged.last_mut().unwrap() ^= 1;
    for bytes in [damaged, vec![7; 100]] {
        engine.datagram(CHANNEL, 0, &bytes, 0..bytes.len());
    }
    assert_eq!((engine.stats().corrupt, engine.stats().foreign), (1, 1));
    assert!(!engine.cx.sessions.has_candidate() && engine.is_drained());
}
