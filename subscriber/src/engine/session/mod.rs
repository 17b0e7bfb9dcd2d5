//! Decides which session the subscriber is on. One stray frame must not move it, and two publishers never mix.
//!
//! Frames of another session, or far beyond the known end of their channel, are held here as a candidate. They are
//! accepted when gap-fill confirms them or, failing that, when they have kept coming for a second while the current
//! session is silent. A session that was left is returned to only if it shows signs of life.

#[cfg(test)]
mod tests;

use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::internal::{Frame, FrameHeader};
use tickcast_wire::{Notice, Seq, Session};

use super::servers::Servers;
use super::sets::ServerSet;
use super::settings::Settings;
use super::time::{CHECK_EVERY_NS, Clock, EngineTime, MILLISECOND, MonotonicTime, SECOND};
use crate::Start;

/// A frame this far beyond the known end of its channel is believed only once it is confirmed.
pub(crate) const LONGEST_JUMP: u64 = 1 << 20;
/// A candidate's frames past this are not kept. If it is accepted, gap-fill has them.
const CANDIDATE_BYTES: usize = 4 << 20;
const MAX_LEFT_SESSIONS: usize = 64;
/// With no session to protect, gap-fill is waited for only this long.
const FIRST_CONTACT_WAIT_NS: u64 = 250 * MILLISECOND;
/// A candidate that is silent for this long was a stray.
const FORGET_AFTER_NS: u64 = 600 * MILLISECOND;

/// Live frames that are not yet believed.
pub(crate) struct Candidate {
    pub(crate) first: FrameHeader,
    since: EngineTime,
    heard_at: EngineTime,
    /// Frames made at two different times have come, so it is more than one stray and its copies.
    is_stream: bool,
    is_reported: bool,
    /// When an origin last had the current session instead.
    overruled_at: Option<EngineTime>,
    /// Each frame follows a byte with its line.
    frames: Vec<u8>,
}

impl Candidate {
    /// The frames that were kept, each with the line that it came on.
    pub(crate) fn frames(&self) -> impl Iterator<Item = (usize, Frame<'_>)> {
        let mut rest = &self.frames[..];
        std::iter::from_fn(move || {
            let (line, bytes) = rest.split_first()?;
            let frame = Frame::already_checked(bytes).ok()?;
            rest = &bytes[frame.length()..];
            Some((usize::from(*line), frame))
        })
    }

    /// Whether its first frame is at most `slack` beyond what a server has.
    fn is_confirmed_by(&self, status: &FeedStatus, slack: u64) -> bool {
        let served = status.channels.get(self.first.channel().index());
        self.first.session() == status.session
            && served.is_some_and(|it| self.first.first() <= it.available.end + slack)
    }
}

/// What to do about a candidate that no server has confirmed.
#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Adopt(Session),
    /// It goes on beside the current session.
    Report(Notice),
}

/// What bears on a server's status, beside what it says.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence {
    /// The connection that it came on.
    pub(crate) connection: usize,
    /// How long ago a channel that has not ended was last heard live.
    pub(crate) silence_ns: Option<u64>,
    /// The status is of a session that was left, and the server has more of that than was taken.
    pub(crate) has_more: bool,
}

#[derive(Default)]
pub(crate) struct SessionTracker {
    current: Option<Session>,
    /// When it was adopted, or last rolled back.
    since: EngineTime,
    candidate: Option<Candidate>,
    /// The sessions that were left, and when.
    left: Vec<(Session, MonotonicTime)>,
    /// Only a server may move it to another session.
    needs_confirmation: bool,
    /// The feed names its servers, so there should be one.
    expects_servers: bool,
    deadline: EngineTime,
}

impl SessionTracker {
    pub(crate) fn new(Settings { start, policy, feed, .. }: &Settings) -> Self {
        let current = match *start {
            Start::Offsets(session, _) if policy.continues_a_log => Some(session),
            _ => None,
        };
        let expects_servers = !feed.gapfill.is_empty();
        Self { current, needs_confirmation: policy.sets_sessions_aside, expects_servers, ..Self::default() }
    }

    pub(crate) fn next_deadline(&self) -> EngineTime {
        self.deadline
    }

    pub(crate) fn current(&self) -> Option<Session> {
        self.current
    }

    pub(crate) fn since(&self) -> EngineTime {
        self.since
    }

    pub(crate) fn has_candidate(&self) -> bool {
        self.candidate.is_some()
    }

    pub(crate) fn left_at(&self, session: Session) -> Option<MonotonicTime> {
        self.left.iter().find(|(left, _)| *left == session).map(|(_, at)| *at)
    }

    /// Holds a frame that is not yet believed. Returns whether it begins a candidate, which the servers should confirm.
    #[cold]
    pub(crate) fn hold(&mut self, frame: Frame<'_>, line: usize, now: EngineTime) -> bool {
        let is_new = self.candidate.is_none();
        let candidate = self.candidate.get_or_insert_with(|| Candidate {
            first: *frame,
            since: now,
            heard_at: now,
            is_stream: false,
            is_reported: false,
            overruled_at: None,
            frames: Vec::new(),
        });
        if candidate.first.session() == frame.session() {
            candidate.heard_at = now;
            candidate.is_stream |= frame.send_time() != candidate.first.send_time();
            if candidate.frames.len() < CANDIDATE_BYTES && !candidate.is_reported {
                candidate.frames.push(line as u8);
                candidate.frames.extend_from_slice(frame.as_bytes());
            }
        }
        is_new
    }

    /// Judges the candidate by how long it has lasted. `silence_ns` is as in [`Evidence`].
    pub(crate) fn run_timers(
        &mut self,
        silence_ns: Option<u64>,
        servers: &Servers,
        now: EngineTime,
    ) -> Option<Verdict> {
        self.deadline = now + CHECK_EVERY_NS;
        let candidate = self.candidate.as_mut()?;
        let session = candidate.first.session();
        // A mirror takes its first session unconfirmed only from the very start, before which there is nothing to fetch.
        let is_harmless = self.current.map_or(candidate.first.first() == Seq::FIRST, |current| current == session);
        let may_adopt = candidate.is_stream && (is_harmless || !self.needs_confirmation);
        if self.current.is_none() && may_adopt {
            let has_no_server = servers.unreachable(candidate.since) == servers.all();
            return (has_no_server || now - candidate.since >= FIRST_CONTACT_WAIT_NS)
                .then_some(Verdict::Adopt(session));
        } else if now - candidate.heard_at >= FORGET_AFTER_NS {
            self.candidate = None;
            return None;
        } else if candidate.heard_at - candidate.since < SECOND {
            return None;
        }
        let is_overruled = candidate.overruled_at.is_some_and(|at| now - at < 2 * SECOND);
        if !is_overruled && silence_ns.is_none_or(|ns| ns >= SECOND) {
            return may_adopt.then_some(Verdict::Adopt(session));
        }
        candidate.frames = Vec::new();
        let conflict = Notice::Conflict { channel: candidate.first.channel(), session };
        (!std::mem::replace(&mut candidate.is_reported, true)).then_some(Verdict::Report(conflict))
    }

    /// Whether a status is of the current session, or is reason enough to move to its own.
    pub(crate) fn accepts(&self, status: &FeedStatus, evidence: Evidence, servers: &Servers, clock: Clock) -> bool {
        if self.current == Some(status.session) {
            return true;
        }
        let candidate = self.candidate.as_ref().filter(|candidate| candidate.first.session() == status.session);
        let from = &servers[evidence.connection];
        let others = servers.all() - ServerSet::from_iter([from.server()]);
        let any_other_in = |set: ServerSet| others.iter().any(|other| set.contains(other));
        // A frame may only be late, and a server may outlive its publisher.
        let is_heard = candidate.is_some_and(|it| it.heard_at - it.since >= FIRST_CONTACT_WAIT_NS);
        // The current session's own server may not have had time to answer.
        let is_early = !others.is_empty() && clock.now - self.since < SECOND;
        let is_decisive = !is_early && (others.is_empty() || status.origin && !any_other_in(servers.origins()));
        if let Some(left_at) = self.left_at(status.session) {
            let has_restarted = status.run_age_ns.is_some_and(|age_ns| age_ns < clock.monotonic - left_at);
            let is_alive = is_heard || has_restarted;
            if is_alive && is_decisive {
                return true;
            }
            // A mirror that has not had the current session may only be stuck on the old one.
            let is_up_to_date = status.origin || from.has_had_feed_since(self.since);
            if is_early || !(is_alive || is_up_to_date && evidence.has_more) {
                return false;
            }
        } else if is_heard && is_decisive && self.is_on_a_stray(servers, clock.now) {
            return true;
        }
        // Another mirror may still be on a session that is over.
        let needs_origin = self.needs_confirmation && self.current.is_some() && !others.is_empty();
        let is_undisputed = !any_other_in(servers.with_feed()) && (status.origin || !needs_origin);
        // While the current publisher is heard, the one that this server knows is a rival.
        evidence.silence_ns.is_none_or(|ns| ns >= 350 * MILLISECOND) && (candidate.is_some() || is_undisputed)
    }

    /// Whether no server has had the current session, in a feed that is known to have a server.
    fn is_on_a_stray(&self, servers: &Servers, now: EngineTime) -> bool {
        let had_feed_at = servers.last_had_feed(ServerSet::EMPTY, now);
        had_feed_at < self.since && (had_feed_at > EngineTime::ZERO || self.expects_servers)
    }

    /// Compares the candidate with a status that was accepted. Returns whether the status's session is to be adopted.
    pub(crate) fn handle_status(&mut self, status: &FeedStatus, now: EngineTime) -> bool {
        if self.current != Some(status.session) {
            // A first frame that is far beyond the server's end is a stray, and must not set the position.
            self.candidate
                .take_if(|it| it.first.session() == status.session && !it.is_confirmed_by(status, LONGEST_JUMP));
            return true;
        }
        let Some(candidate) = &mut self.candidate else { return false };
        let is_confirmed = candidate.is_confirmed_by(status, 0);
        if status.origin && !is_confirmed {
            candidate.overruled_at = Some(now);
        }
        is_confirmed
    }

    /// Moves to a session, or stays on it. Returns its candidate, whose frames are now believed.
    pub(crate) fn adopt(&mut self, session: Session, clock: Clock) -> Option<Candidate> {
        let previous = self.current.replace(session);
        if previous != Some(session) {
            self.since = clock.now;
            self.left.retain(|(left, _)| *left != session);
            self.left.extend(previous.map(|previous| (previous, clock.monotonic)));
            self.left.drain(..self.left.len().saturating_sub(MAX_LEFT_SESSIONS));
        }
        self.deadline = EngineTime::ZERO;
        self.candidate.take_if(|candidate| candidate.first.session() == session)
    }

    /// The publisher has been rolled back, so what the servers said before no longer counts.
    pub(crate) fn note_rollback(&mut self, now: EngineTime) {
        self.since = now;
        self.deadline = EngineTime::ZERO;
    }
}
