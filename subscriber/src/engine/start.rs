//! Turns a [`Start`] into a position on each channel. Live frames are held meanwhile, so the two meet with no seam.

use std::ops::Range;

use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{ChannelStatus, Request};
use tickcast_wire::{Channel, Pattern, Seq, Timestamp, Via};

use super::stream::{Stream, UNKNOWN};
use super::{Core, MILLISECOND, SECOND};
use crate::{Error, Start};

/// Frames that a server has just told of may still be on their way.
pub(super) const IN_FLIGHT_NS: u64 = 5 * MILLISECOND;

const HEARTBEAT_WAIT_NS: u64 = 300 * MILLISECOND;
/// How long a start in the past waits for every server's word, since one may have what another lacks.
const OTHER_SERVERS_WAIT_NS: u64 = 2 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// It has listened since this moment of the real clock, and waits for what it needs to know.
    Undecided {
        start: Start,
        since_real_ns: u64,
    },
    /// It starts at this number, whatever the servers have: what they lack is a loss.
    From(Seq),
    /// It has asked a server for a time's position or for a snapshot, of which all up to `after` is delivered. The stream
    /// follows a snapshot no later than at `until`, and values from there on are left to the stream.
    Asking {
        start: Start,
        request: Option<(usize, u64)>,
        after: Seq,
        until: Seq,
    },
    Running {
        first: Seq,
    },
}

impl Core {
    pub(super) fn try_to_start(&mut self, channel: Channel) {
        let (Some(stream), Some(session)) = (&self.streams[channel.index()], self.session) else { return };
        // A member starts when it is first given slots, since a stored offset wins.
        if self.ready.share.as_ref().is_some_and(|share| !share.owns_any())
            || self.member.as_ref().is_some_and(|member| member.needs_reset)
        {
            return;
        }
        let waited_out = self.now_ns - self.contact_ns.max(stream.progress_ns) >= self.settings.give_up_ns;
        match stream.phase.clone() {
            Phase::Undecided { start, since_real_ns } => self.decide(channel, start, since_real_ns, waited_out),
            Phase::From(first) => self.run_from(channel, first, false),
            Phase::Asking { request: None, .. } if waited_out => {
                let refused =
                    self.refusals.latest(self.now_ns).map(|why| Error::Refused { what: "the start".into(), why });
                self.fail(refused.unwrap_or(Error::NoServer { needed_for: "starting from a time or a snapshot" }));
            }
            Phase::Asking { start, request: None, after, until } => {
                let link =
                    self.links.choose(self.links.shallow(channel), None, self.settings.client as usize, self.now_ns);
                let Some(link) = link.filter(|_| self.has_heard_the_servers()) else { return };
                // What it has may have moved on since it last said.
                self.links.all[link].status_asked_ns = None;
                let prefix = common_prefix(self.ready.filter.patterns());
                let id = self.links.send(link, self.now_ns, |id| match start {
                    Start::Time(from) => Request::Locate { id, session, channel, from, to: Timestamp(u64::MAX) },
                    _ => Request::Snapshot { id, session, channel, prefix },
                });
                self.set_phase(channel, Phase::Asking { start, request: Some((link, id)), after, until });
            }
            Phase::Asking { .. } | Phase::Running { .. } => {}
        }
    }

    fn decide(&mut self, channel: Channel, start: Start, since_real_ns: u64, waited_out: bool) {
        let Some(stream) = &self.streams[channel.index()] else { return };
        let heard = (stream.horizon != UNKNOWN).then_some(stream.next..stream.horizon);
        let served = self.served(channel);
        if self.settings.relays {
            return self.start_relay(channel, &start);
        }
        // If the publisher started after the subscriber, all of its run is live, even what was lost at first.
        let run_first = self.links.freshest_status().zip(served.as_ref()).and_then(|((status, at_ns), served)| {
            let age_ns = status.run_age_ns?.saturating_add(self.now_ns - at_ns);
            (age_ns < self.real_ns - since_real_ns).then_some(served.run_first.max(Seq::FIRST))
        });
        let wanted = match &start {
            Start::Live => {
                // The origin's end is as live as a frame, and one stray frame cannot move it.
                // A mirror's may be far in the past, so the live feed is given the time of a heartbeat first.
                let is_settled =
                    self.now_ns - self.contact_ns >= HEARTBEAT_WAIT_NS || self.is_served_to_its_end(channel);
                let current = served.filter(|_| is_settled).map(|served| served.available.end);
                let origin = self.links.all.iter().filter_map(|link| link.status.as_ref()).filter(|it| it.0.origin);
                let ends = origin.filter_map(|(status, _)| Some(status.channels.get(channel.index())?.available.end));
                let positions = [run_first, ends.max(), heard.map(|heard| heard.start).or(current)];
                let least = self.left_at[channel.index()].max(Seq::FIRST);
                let position = positions.into_iter().flatten().min().map(|position| position.max(least));
                return position.into_iter().for_each(|position| self.run_from(channel, position, false));
            }
            Start::Time(_) | Start::Snapshot => {
                self.set_phase(channel, Phase::Asking { start, request: None, after: UNKNOWN, until: Seq::MAX });
                return self.try_to_start(channel);
            }
            Start::Earliest => None,
            Start::Seq(seq) => Some(*seq),
            Start::Offsets(_, offsets) => offsets.iter().find(|(of, _)| *of == channel).map(|(_, seq)| *seq),
        };
        let position = wanted.or(served.as_ref().map(|served| served.available.start)).unwrap_or(Seq::FIRST);
        let is_heard = heard.as_ref().is_some_and(|heard| (heard.start..=heard.end).contains(&position));
        let is_final = self.has_heard_the_servers();
        match served {
            Some(_) if !is_final && wanted.is_none() && position > Seq::FIRST => {}
            _ if is_heard => self.run_from(channel, position, run_first.is_none()),
            Some(served) if (served.available.start..=served.available.end).contains(&position) => {
                self.run_from(channel, position, run_first.is_none_or(|first| position < first));
            }
            Some(served) if is_final && (position < served.available.start || run_first.is_none() || served.ended) => {
                self.fail(Error::Unavailable {
                    wanted: format!("number {position}"),
                    channel,
                    available: served.available,
                });
            }
            None if waited_out && heard.is_some_and(|heard| position < heard.start) => {
                self.run_from(channel, position, false)
            }
            _ => {}
        }
    }

    /// A mirror goes on where its own log ends, whatever the servers have. With no log, all its channels start at once.
    fn start_relay(&mut self, channel: Channel, start: &Start) {
        let offsets = if let Start::Offsets(_, offsets) = start { &offsets[..] } else { &[] };
        let earliest = |channel| self.served(channel).map(|served| served.available.start);
        let is_final = self.has_heard_the_servers()
            || Channel::all(self.streams.len()).all(|channel| earliest(channel) == Some(Seq::FIRST));
        let own = offsets.iter().find(|(of, _)| *of == channel).map(|(_, seq)| *seq);
        let is_serverless = self.served(channel).is_none() && self.now_ns - self.contact_ns >= SECOND;
        let is_from_first =
            |it: &Stream| it.next == Seq::FIRST || matches!(it.phase, Phase::Running { first: Seq::FIRST });
        let without_server = (is_serverless && self.streams.iter().flatten().any(is_from_first)).then_some(Seq::FIRST);
        if let Some(position) = own.or_else(|| earliest(channel).filter(|_| is_final)).or(without_server) {
            self.run_from(channel, position, false);
        }
    }

    /// Whether the servers agree that the stream has ended. A mirror alone may not have heard of the next run.
    pub(super) fn is_served_to_its_end(&self, channel: Channel) -> bool {
        self.served(channel).is_some_and(|served| served.ended)
            && (self.links.origins() != 0 || self.has_heard_the_servers())
    }

    pub(super) fn has_heard_the_servers(&self) -> bool {
        self.links.all_have_spoken()
            || self.now_ns - self.contact_ns >= OTHER_SERVERS_WAIT_NS.min(self.settings.give_up_ns / 2)
    }

    /// What the servers have of a channel, between them.
    pub(super) fn served(&self, channel: Channel) -> Option<ChannelStatus> {
        let all = || self.links.all.iter().filter_map(|link| link.status.as_ref()?.0.channels.get(channel.index()));
        let latest = self.links.freshest_status()?.0.channels.get(channel.index())?;
        let earliest = all().map(|served| served.available.start).min()?.max(Seq::FIRST);
        let furthest = all().map(|served| served.available.end).max()?.max(earliest);
        Some(ChannelStatus {
            available: earliest..furthest,
            ended: latest.ended && latest.available.end == furthest,
            ..latest.clone()
        })
    }

    fn set_phase(&mut self, channel: Channel, phase: Phase) {
        self.streams[channel.index()].iter_mut().for_each(|stream| stream.phase = phase.clone());
    }

    /// Starts delivering. With `replaying`, what gap-fill supplies up to the present is a replay.
    pub(super) fn run_from(&mut self, channel: Channel, first: Seq, replaying: bool) {
        let (served, ended) = (self.served(channel), self.is_served_to_its_end(channel));
        let Some(stream) = &mut self.streams[channel.index()] else { return };
        let was_snapshot = matches!(stream.phase, Phase::Asking { start: Start::Snapshot, .. });
        // With no server, the deadline has been running since the first contact.
        stream.move_to(first, if served.is_some() { self.now_ns } else { self.contact_ns });
        if let Some(served) = served.filter(|_| stream.listener.is_quiet(self.now_ns)) {
            stream.extend(served.available.end, self.now_ns, if replaying { 0 } else { IN_FLIGHT_NS });
            stream.end = stream.end.or(ended.then_some(served.available.end));
        }
        stream.replay_until = (was_snapshot || replaying && first < stream.horizon).then_some(stream.horizon);
        stream.phase = Phase::Running { first };
        self.stats.started_at_first |= u64::from(first == Seq::FIRST) << channel.0;
        self.ready.push_position(channel, first);
        stream.drain(&mut self.ready);
        if !was_snapshot {
            self.store_start(channel, u64::MAX, first);
        }
    }

    /// The channel whose start is waiting for this answer.
    pub(super) fn asking(&self, link: usize, id: u64) -> Option<Channel> {
        let mut streams = self.streams.iter().flatten();
        streams
            .find(|stream| matches!(stream.phase, Phase::Asking { request, .. } if request == Some((link, id))))
            .map(|stream| stream.channel)
    }

    pub(super) fn located(&mut self, link: usize, channel: Channel, range: Range<Seq>) {
        let Some(Phase::Asking { start: Start::Time(time), .. }) =
            self.streams[channel.index()].as_ref().map(|stream| stream.phase.clone())
        else {
            return;
        };
        match self.links.all[link].available(channel) {
            // Earlier messages have expired, and may have been within the time.
            Some(available) if available.start > Seq::FIRST && range.start <= available.start => {
                self.fail(Error::Unavailable { wanted: format!("the time {time}"), channel, available });
            }
            _ => {
                // From one earlier, which is skipped by its time. If the start expired during the search, that one is
                // missing, and so the loss is told.
                let is_past = self.links.all[link].available(channel).is_some_and(|it| range.start < it.end);
                let first = if is_past && range.start > Seq::first_of_era(range.start.era()) {
                    range.start.previous()
                } else {
                    range.start
                };
                // A member's stored offset wins over its time.
                if let Some(floor) = self.lowest_floor(channel).filter(|&floor| floor < first) {
                    return self.run_from(channel, floor, true);
                }
                (self.ready.start_time, self.ready.awaiting_time) = (time, self.ready.awaiting_time | 1 << channel.0);
                self.run_from(channel, first.max(Seq::FIRST), true);
            }
        }
    }

    /// If an earlier attempt got further than this server has, the stream continues from there.
    pub(super) fn snapshot_done(&mut self, channel: Channel, next: Seq) {
        if let Some(stream) = &mut self.streams[channel.index()]
            && let Phase::Asking { after, until, .. } = stream.phase
        {
            // The replay is over only once it has brought the values that were left to it.
            stream.extend(next, self.now_ns, 0);
            self.run_from(channel, next.max(after + 1).min(until), true);
        }
    }

    /// A snapshot that was cut off is asked for again. Its values come in the order of their numbers, so those up to
    /// the last delivered are unchanged, and are skipped.
    pub(super) fn snapshot_frame(&mut self, link: usize, frame: Frame<'_>) {
        let Some(Some(stream)) = self.streams.get_mut(frame.channel().index()) else { return };
        if let Phase::Asking { start: Start::Snapshot, request: Some((asked_on, _)), after, until } = &mut stream.phase
            && *asked_on == link
        {
            for message in frame.messages(Via::Snapshot).filter(|message| (*after + 1..*until).contains(&message.seq()))
            {
                self.ready.push_message(&message, true);
            }
            (*after, stream.progress_ns) = (frame.end().previous().max(*after), self.now_ns);
        }
    }
}

fn common_prefix<'a>(patterns: impl Iterator<Item = &'a Pattern>) -> String {
    let shared = patterns.map(Pattern::literal_prefix).reduce(|one, other| {
        let length = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
        &one[..length]
    });
    shared.unwrap_or_default().into()
}
