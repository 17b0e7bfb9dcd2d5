//! Decides which session the subscriber is on. One stray frame must not move it, and two publishers never mix.
//!
//! Frames of another session, or far beyond the horizon, wait here. They are let in when gap-fill vouches for them or,
//! failing that, when they have kept coming for a second while the current stream is silent. A session that was
//! left is returned to only if it shows signs of life, and is resumed where it was left.

use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::internal::{Frame, FrameHeader};
use tickcast_wire::{Channel, Notice, Seq, Session};

use super::live::{LONGEST_JUMP, Origin};
use super::restarts::{RestartDetector, Sighting};
use super::start::Phase;
use super::stream::{Stream, UNKNOWN};
use super::{Core, MILLISECOND, SECOND};
use crate::{Error, Start, Transport};

/// Frames past this are not kept; if their stream is let in, gap-fill has them.
const WAITING_BYTES: usize = 4 << 20;
const RETIRED_SESSIONS: usize = 64;
/// With no stream to protect, gap-fill is waited for only this long.
const FIRST_CONTACT_WAIT_NS: u64 = 250 * MILLISECOND;
/// A candidate that is silent for this long was a stray.
const FORGET_AFTER_NS: u64 = 600 * MILLISECOND;

pub(super) struct Candidate {
    first: FrameHeader,
    since_ns: u64,
    heard_ns: u64,
    /// Frames made at two different times have come, so it is more than one stray and its copies.
    is_stream: bool,
    reported: bool,
    /// When the origin last stood by the current stream instead.
    overruled_ns: Option<u64>,
    /// Each frame follows a byte with its line.
    frames: Vec<u8>,
}

/// A session that was left.
pub(super) struct Retired {
    session: Session,
    left_real_ns: u64,
    /// By channel; `None` for one that was not followed.
    channels: Vec<Option<Bookmark>>,
}

/// Where one channel was left.
struct Bookmark {
    phase: Phase,
    restarts: RestartDetector,
}

impl Bookmark {
    fn of(stream: &Stream, real_ns: u64) -> Self {
        let mut restarts = stream.restarts.clone();
        let phase = match stream.phase.clone() {
            Phase::Running { .. } => {
                restarts.part(Sighting { real_ns, position: stream.next });
                Phase::From(stream.next)
            }
            Phase::Asking { start, after, until, .. } => Phase::Asking { start, request: None, after, until },
            waiting => waiting,
        };
        Self { phase, restarts }
    }
}

impl Retired {
    /// Whether a server has more of it than was taken.
    fn has_more(&self, status: &FeedStatus) -> bool {
        self.channels.iter().zip(&status.channels).any(|(left, served)| match left {
            Some(Bookmark { phase: Phase::From(next), .. }) => served.available.end > *next,
            _ => false,
        })
    }
}

impl Core {
    #[cold]
    pub(super) fn doubt(&mut self, frame: Frame<'_>, origin: Origin) {
        let now_ns = self.now_ns;
        self.stats.doubted += u64::from(self.session.is_some());
        let candidate = self.candidate.get_or_insert_with(|| {
            self.links.hurry();
            self.chores_due_ns = 0;
            Candidate {
                first: *frame,
                since_ns: now_ns,
                heard_ns: now_ns,
                is_stream: false,
                reported: false,
                overruled_ns: None,
                frames: Vec::new(),
            }
        });
        if candidate.first.session() == frame.session() {
            candidate.heard_ns = now_ns;
            candidate.is_stream |= frame.send_time() != candidate.first.send_time();
            if candidate.frames.len() < WAITING_BYTES && !candidate.reported {
                candidate.frames.push(origin.line as u8);
                candidate.frames.extend_from_slice(frame.as_bytes());
            }
        }
    }

    /// Deals with a candidate for which no server has vouched.
    pub(super) fn judge_candidate(&mut self) {
        let (now_ns, current_is_heard) = (self.now_ns, self.is_heard_within(SECOND));
        let Some(candidate) = &mut self.candidate else { return };
        let vouched_for = candidate.overruled_ns.is_some_and(|at_ns| now_ns - at_ns < 2 * SECOND);
        let (session, lasted_ns) = (candidate.first.session(), candidate.heard_ns - candidate.since_ns);
        // A mirror would set its whole archive aside, so only a server's word moves it to another session. It takes
        // its first without one only if it hears the very start, before which there is nothing to fetch.
        let may_relay = self.session.map_or(candidate.first.first() == Seq::FIRST, |own| own == session);
        let may_adopt = candidate.is_stream && (!self.settings.relays || may_relay);
        if self.session.is_none() && may_adopt {
            let no_server = self.links.unreachable(candidate.since_ns) == self.links.every_server();
            if no_server || now_ns - candidate.since_ns >= FIRST_CONTACT_WAIT_NS {
                self.adopt(session);
            }
        } else if now_ns - candidate.heard_ns >= FORGET_AFTER_NS {
            self.candidate = None;
        } else if lasted_ns >= SECOND && may_adopt && !current_is_heard && !vouched_for {
            self.adopt(session);
        } else if lasted_ns >= SECOND
            && (current_is_heard || vouched_for)
            && !std::mem::replace(&mut candidate.reported, true)
        {
            candidate.frames = Vec::new();
            self.ready.push_notice(Notice::Conflict { channel: candidate.first.channel(), session });
        }
    }

    /// Whether a stream that has not ended was heard live within this time.
    fn is_heard_within(&self, time_ns: u64) -> bool {
        let mut open = self.streams.iter().flatten().filter(|stream| !stream.has_ended());
        open.any(|stream| stream.listener.last_end.is_some() && self.now_ns - stream.listener.silent_since_ns < time_ns)
    }

    /// Weighs a server's word on the session. Returns whether it has the feed that the subscriber is, or now is, on.
    pub(super) fn admit(&mut self, link: usize, status: &FeedStatus) -> bool {
        let ours = &self.settings.feed;
        let our_groups = || ours.channels.iter().flat_map(|channel| &channel.multicast);
        let shares_a_group = (status.channels.iter().flat_map(|channel| &channel.multicast))
            .any(|theirs| our_groups().any(|group| (group.ip(), group.port()) == (theirs.ip(), theirs.port())));
        let is_other =
            self.settings.transport == Transport::Multicast && !shares_a_group && self.session != Some(status.session);
        let is_history = status.history && !self.settings.accept_history;
        self.links.all[link].is_unwanted = is_other || is_history;
        if is_other {
            self.other_feed = status.channels.first().and_then(|channel| channel.multicast.first()).copied();
            return false;
        } else if is_history {
            self.stats.history_refused += 1;
            return false;
        }
        if self.session != Some(status.session) && !self.may_change_to(link, status) {
            return false;
        }
        let ours = &self.settings.feed;
        if status.routing_digest != ours.routing_digest() || status.channels.len() != ours.channels.len() {
            self.fail(Error::OtherRouting { theirs: status.channels.len(), ours: ours.channels.len() });
            return false;
        }
        let vouches_for = |first: &FrameHeader, slack: u64| {
            first.session() == status.session
                && status
                    .channels
                    .get(first.channel().index())
                    .is_some_and(|channel| first.first() <= channel.available.end + slack)
        };
        if self.session != Some(status.session) {
            // A first frame that is far beyond the server's end is a stray, and must not set the position.
            self.candidate.take_if(|it| it.first.session() == status.session && !vouches_for(&it.first, LONGEST_JUMP));
            self.adopt(status.session);
        } else if self.candidate.as_ref().is_some_and(|candidate| vouches_for(&candidate.first, 0)) {
            self.adopt(status.session);
        } else if let Some(candidate) = self.candidate.as_mut().filter(|_| status.origin) {
            candidate.overruled_ns = Some(self.now_ns);
        }
        true
    }

    /// Whether a server's word is enough to move to its session.
    fn may_change_to(&self, link: usize, status: &FeedStatus) -> bool {
        let candidate = self.candidate.as_ref().filter(|candidate| candidate.first.session() == status.session);
        let server = self.links.all[link].server;
        let is_disputed = self.links.all.iter().any(|other| other.server != server && other.status.is_some());
        // Another mirror may still be on a session that is over.
        let is_hearsay = self.settings.relays && self.session.is_some() && !status.origin && self.links.servers > 1;
        // A frame may only be late, and a server may outlive its publisher.
        let is_heard = candidate.is_some_and(|it| it.heard_ns - it.since_ns >= FIRST_CONTACT_WAIT_NS);
        // The current session's own server may not have had time to speak.
        let is_early = self.links.servers > 1 && self.now_ns - self.contact_ns < SECOND;
        let is_only_origin = status.origin && self.links.origins() & !(1 << server) == 0;
        let has_last_word = !is_early && (is_only_origin || self.links.servers == 1);
        if let Some(retired) = self.retired.iter().find(|retired| retired.session == status.session) {
            let has_restarted = status.run_age_ns.is_some_and(|age_ns| age_ns < self.real_ns - retired.left_real_ns);
            let is_alive = is_heard || has_restarted;
            if is_alive && has_last_word {
                return true;
            }
            // A mirror that has not had the current session may only be stuck on the old one.
            let is_current = status.origin || self.links.all[link].had_feed_ns > self.contact_ns;
            if is_early || !(is_alive || is_current && retired.has_more(status)) {
                return false;
            }
        } else if is_heard && has_last_word && self.is_on_a_stray() {
            return true;
        }
        // While the current publisher is heard, the one that this server knows is a rival.
        !self.is_heard_within(350 * MILLISECOND) && (candidate.is_some() || !is_disputed && !is_hearsay)
    }

    /// Whether no server has had the current session, in a feed that is known to have one.
    fn is_on_a_stray(&self) -> bool {
        let served_ns = self.links.last_served_ns(0, self.now_ns);
        served_ns < self.contact_ns && (served_ns > 0 || !self.settings.feed.gapfill.is_empty())
    }

    /// Moves to a session, or stays on it, and lets in its candidate.
    fn adopt(&mut self, session: Session) {
        match self.session.replace(session) {
            Some(previous) if previous != session => self.leave(previous, session),
            Some(_) => {}
            None => {
                self.contact_ns = self.now_ns;
                self.streams.iter_mut().flatten().for_each(|stream| stream.listener.silent_since_ns = self.now_ns);
                if let Start::Offsets(wanted, _) = self.settings.start
                    && wanted != session
                {
                    self.fail(Error::OtherSession { wanted, found: session });
                }
            }
        }
        self.chores_due_ns = 0;
        let Some(candidate) = self.candidate.take_if(|candidate| candidate.first.session() == session) else { return };
        if let Some(Some(stream)) = self.streams.get_mut(candidate.first.channel().index()) {
            self.stats.gaps += u64::from(stream.extend(candidate.first.first(), self.now_ns, 0));
        }
        let mut rest = &candidate.frames[..];
        while let [line, bytes @ ..] = rest
            && let Ok(frame) = Frame::already_checked(bytes)
        {
            // As echoes, since which of them were is not kept, and none should count as late or as a duplicate.
            let echoed = self.stats.echoed;
            self.live_frame(frame, Origin { line: usize::from(*line), at: None, is_echo: true });
            (self.stats.echoed, rest) = (echoed, &bytes[frame.length()..]);
        }
    }

    fn leave(&mut self, previous: Session, current: Session) {
        self.abandon_feed();
        self.ready.push_notice(Notice::Session { previous, current });
        self.ready.awaiting_time = 0;
        self.left_at.fill(UNKNOWN);
        let returning = self.retired.extract_if(.., |retired| retired.session == current).next();
        if self.retired.len() == RETIRED_SESSIONS {
            self.retired.remove(0);
        }
        let channels = self.streams.iter().map(|stream| Some(Bookmark::of(stream.as_ref()?, self.real_ns))).collect();
        self.retired.push(Retired { session: previous, left_real_ns: self.real_ns, channels });
        // A mirror has set aside what it had of a session that it left.
        let mut bookmarks = returning.filter(|_| !self.settings.relays).map(|retired| retired.channels.into_iter());
        for channel in Channel::all(self.streams.len()) {
            let bookmark = bookmarks.as_mut().map(|bookmarks| bookmarks.next().flatten());
            let (phase, restarts) = match bookmark {
                _ if self.streams[channel.index()].is_none() => continue,
                None => (Phase::From(Seq::FIRST), RestartDetector::default()),
                Some(None) => {
                    (Phase::Undecided { start: Start::Live, since_real_ns: self.real_ns }, Default::default())
                }
                Some(Some(Bookmark { phase, restarts })) => (phase, restarts),
            };
            self.open_stream(channel, phase).restarts = restarts;
        }
        self.start_afresh();
    }

    /// Delivers what is held and reports every gap. Nobody knows what followed on a channel that had not ended, so that
    /// gets a break. A mirror has no use for one, since it sets the whole session aside.
    pub(super) fn abandon_feed(&mut self) {
        let is_group_done = self.member.as_ref().is_none_or(|member| member.complete);
        for stream in self.streams.iter_mut().flatten() {
            stream.abandon(&mut self.ready);
            let reached = if stream.is_running() { stream.next } else { Seq::FIRST };
            let owed = self.ready.share.as_ref().and_then(|share| share.owed_from(stream.channel));
            let next = owed.map_or(reached, |owed| owed.min(reached));
            if !(stream.is_at_end() && is_group_done && next == reached || self.settings.relays) {
                self.ready.push_notice(Notice::Break { channel: stream.channel, after: next.previous(), next });
            }
        }
    }

    /// Drops what is on its way over any connection, and a member's offsets: their numbers now mean something else.
    pub(super) fn start_afresh(&mut self) {
        self.contact_ns = self.now_ns;
        self.member.iter_mut().for_each(|member| member.needs_reset = true);
        for link in 0..self.links.all.len() {
            self.close_link(link);
        }
        self.links.hurry();
    }
}
