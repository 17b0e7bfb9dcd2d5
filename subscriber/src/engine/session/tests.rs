use tickcast_wire::internal::Frame;
use tickcast_wire::{Notice, Seq, Session};

use super::{Evidence, Verdict};
use crate::engine::context::Context;
use crate::engine::tests::{CHANNEL, SESSION, context, frame, pass, status};
use crate::engine::time::{EngineTime, MILLISECOND, SECOND};

const OTHER: Session = Session(2);

/// Hears a frame of the other session every 100 ms, and returns the verdicts.
fn hear_other(cx: &mut Context, frames: u64, silence_ns: Option<u64>) -> Vec<Verdict> {
    let hear = |seq| {
        cx.sessions.hold(Frame::parse(&frame(OTHER, seq..seq + 1)).unwrap(), 1, cx.clock.now);
        pass(&mut cx.clock, 100 * MILLISECOND);
        cx.sessions.run_timers(silence_ns, &cx.servers, cx.clock.now)
    };
    (1..=frames).filter_map(hear).collect()
}

fn accepts(cx: &Context, session: Session, evidence: Evidence) -> bool {
    cx.sessions.accepts(&status(session, 1..100, true), evidence, &cx.servers, cx.clock)
}

#[test]
fn a_single_stray_is_forgotten() {
    let mut cx = context(|_| {});
    assert_eq!(hear_other(&mut cx, 1, None), []);
    assert_eq!(cx.sessions.run_timers(None, &cx.servers, cx.clock.now + SECOND), None);
    assert!(!cx.sessions.has_candidate());
}

#[test]
fn a_stream_is_adopted_with_its_frames_after_a_second_of_silence() {
    let mut cx = context(|_| {});
    assert_eq!(hear_other(&mut cx, 11, Some(SECOND)), [Verdict::Adopt(OTHER)]);
    let candidate = cx.sessions.adopt(OTHER, cx.clock).unwrap();
    assert!(candidate.frames().map(|(line, frame)| (line, frame.first())).eq((1..=11).map(|seq| (1, Seq(seq)))));
    assert_eq!(cx.sessions.left_at(SESSION), Some(cx.clock.monotonic));
    assert_eq!(cx.sessions.next_deadline(), EngineTime::ZERO);
}

#[test]
fn a_stream_beside_a_live_session_is_reported_once() {
    let conflict = Notice::Conflict { channel: CHANNEL, session: OTHER };
    assert_eq!(hear_other(&mut context(|_| {}), 40, Some(0)), [Verdict::Report(conflict)]);
}

#[test]
fn only_a_server_moves_a_mirror() {
    let mut cx = context(|settings| settings.mirror(Some(SESSION), &[Seq(5)]));
    assert_eq!(hear_other(&mut cx, 40, None), []);
    assert!(accepts(&cx, OTHER, Evidence::default()));
}

#[test]
fn a_server_does_not_move_it_from_a_session_that_is_heard() {
    assert!(!accepts(&context(|_| {}), OTHER, Evidence { silence_ns: Some(MILLISECOND), ..Evidence::default() }));
}

#[test]
fn a_session_that_was_left_is_returned_to_only_for_more_messages() {
    let mut cx = context(|_| {});
    cx.sessions.adopt(OTHER, cx.clock);
    assert!(!accepts(&cx, SESSION, Evidence::default()));
    assert!(accepts(&cx, SESSION, Evidence { has_more: true, ..Evidence::default() }));
}
