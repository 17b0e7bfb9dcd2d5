//! Holds one subscriber to the promise: every matching message once and in order, or named in a notice; and no loss
//! that a server could have repaired.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tickcast_subscriber::internal::ChannelSet;
use tickcast_subscriber::{Order, Start};
use tickcast_wire::{Channel, Message, Notice, Seq, Session, Via};

use crate::SECOND;
use crate::ledger::{History, Ledger, Record, WATERMARK};
use crate::server::Server;

/// What a checker may look at.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) servers: &'a [Server],
    /// Until when this subscriber was cut off from the servers.
    pub(crate) cut_off_until_ns: u64,
    pub(crate) give_up_ns: u64,
    /// The session that its engine is on, which is ahead of what the application has taken.
    pub(crate) session: Option<Session>,
}

impl Facts<'_> {
    /// The records that a notice names. None may be on a server that could be reached.
    pub(crate) fn named_by(&self, session: Session, notice: Notice) -> Option<(Channel, Range<usize>)> {
        let (channel, range) = match notice {
            Notice::Lost { channel, first, last } => (channel, first..last + 1),
            Notice::Break { channel, after, next } => (channel, after + 1..next),
            _ => return None,
        };
        let history = self.ledger.history(session, channel);
        let named = history.index(range.start)..history.index(range.end);
        let is_served = self.servers.iter().any(|server| server.earliest(session, channel).is_some());
        let exact = named.len() as u64 == range.end - range.start || matches!(notice, Notice::Break { .. });
        let may_be_inexact = !is_served || self.ledger.has_strays;
        assert!(exact || may_be_inexact, "{notice:?} names sequence numbers that were never used");
        for record in &history.records[named.clone()] {
            let (having, lacking): (Vec<_>, Vec<_>) =
                self.servers.iter().partition(|it| it.has(session, channel, record));
            // It is enough that one server lacks it, if the others cannot be reached.
            let timeout_ns = if lacking.is_empty() { self.give_up_ns } else { 0 };
            let was_away = |it: &&Server| {
                let until_ns = it.dead_until_ns.max(it.silent_until_ns).max(self.cut_off_until_ns);
                // A subscriber that leaves a session does not wait for a mirror that has yet to leave it.
                let is_left_behind = it.is_mirror && self.session != Some(session);
                is_left_behind || until_ns > 0 && until_ns + SECOND >= record.logged_ns + timeout_ns
            };
            assert!(having.iter().all(was_away), "{notice:?}, though a server had {} and was in reach", record.seq);
        }
        Some((channel, named))
    }
}

/// One channel. Positions are indexes of its history.
#[derive(Default)]
struct Track {
    /// Everything from here on is owed. A live start is not known until something is heard.
    owed_from: Option<usize>,
    /// Everything before this has been accounted for, and may not come again.
    settled: usize,
    /// Delivered ahead of `settled`.
    early: HashSet<usize>,
    /// The era that the stream is in, once known.
    era: Option<u64>,
    /// While a snapshot lasts: its values and its holes.
    snapshot: Option<HashSet<usize>>,
    /// A snapshot has no watermarks and no removals, and does not show where it ends. They and other depth, which the books
    /// check, are owed from here on.
    all_owed_from: usize,
    ended_at: Option<Seq>,
    /// An end mark or a break is the last thing that it was told, so the session may be left.
    is_closed: bool,
}

/// Since when each topic has been wanted without a pause.
type Wanted = HashMap<usize, u64>;

fn is_wanted(record: &Record, wanted: &Wanted) -> bool {
    wanted.get(&record.topic).is_some_and(|&since_ns| record.logged_ns >= since_ns)
}

impl Track {
    fn is_missing(&self, index: usize, history: &History, wanted: &Wanted) -> bool {
        self.owed_from.is_some_and(|from| index >= from.max(self.settled))
            && is_wanted(&history.records[index], wanted)
            && (history.records[index].has_last_value() || index >= self.all_owed_from)
            && !self.early.contains(&index)
    }

    /// Accounts for a range, before which nothing may be missing.
    fn settle(&mut self, range: Range<usize>, channel: Channel, history: &History, wanted: &Wanted) {
        for index in self.settled..range.start {
            let seq = history.records[index].seq;
            assert!(!self.is_missing(index, history, wanted), "{seq} of channel {channel} was lost in silence");
        }
        self.settled = self.settled.max(range.end);
    }

    /// Up to its last value, a snapshot has each topic's latest message. All that follows is owed.
    fn close_snapshot(&mut self, history: &History, wanted: &Wanted) {
        let Some(given) = self.snapshot.take() else { return };
        // A value may be left out if a later one supersedes it, since that one is owed.
        let later = history.records[self.settled..].iter().filter(|record| record.has_last_value());
        let mut seen: HashSet<_> = later.map(|record| record.topic).collect();
        for (index, record) in history.records[..self.settled].iter().enumerate().rev() {
            let is_latest = record.has_last_value() && seen.insert(record.topic) && is_wanted(record, wanted);
            assert!(!is_latest || given.contains(&index), "the snapshot lacks {}", record.seq);
        }
        self.owed_from = Some(self.settled);
        self.early = given;
        self.all_owed_from = history.records.len();
    }
}

#[derive(Default)]
pub(crate) struct Checker {
    pub(crate) session: Option<Session>,
    start: Start,
    order: Order,
    opened_ns: u64,
    wanted: Wanted,
    tracks: [Track; 3],
    /// The sessions that it has left, which must go on where they were.
    left: HashMap<Session, [Track; 3]>,
    /// The channels that it follows.
    pub(crate) channels: ChannelSet,
    /// How many messages came before an earlier one of another topic.
    pub(crate) overtakings: u64,
    pub(crate) watermarks: u64,
}

impl Checker {
    pub(crate) fn new(start: Start, order: Order, topics: u64, opened_ns: u64) -> Self {
        let wanted = (0..=WATERMARK).filter(|topic| topics >> topic & 1 == 1).map(|topic| (topic, 0)).collect();
        Self { start, order, opened_ns, wanted, ..Self::default() }
    }

    /// The subscriber has made its first contact.
    pub(crate) fn begin(&mut self, session: Session, facts: Facts<'_>) {
        self.session = Some(session);
        for (channel, track) in Channel::all(3).zip(&mut self.tracks) {
            let history = facts.ledger.history(session, channel);
            let expired = |server: &Server| server.earliest(session, channel) != Some(Seq::FIRST);
            track.snapshot = (self.start == Start::Snapshot).then(HashSet::new);
            track.owed_from = match &self.start {
                Start::Seq(seq) => Some(history.index(*seq)),
                Start::Offsets(_, offsets) => Some(history.index(offsets[channel.index()].1)),
                Start::Time(time) => Some(history.records.partition_point(|record| record.time < *time)),
                Start::Earliest if facts.servers.iter().all(|it| it.ring_bytes >= 1 << 20 && !expired(it)) => Some(0),
                _ => None,
            };
            track.settled = track.owed_from.unwrap_or(0);
        }
    }

    /// The patterns have changed, and these channels were joined for it.
    pub(crate) fn want(&mut self, topics: u64, joined: ChannelSet, now_ns: u64) {
        let with_time = |topic| (topic, self.wanted.get(&topic).copied().unwrap_or(now_ns + 1));
        self.wanted = (0..=WATERMARK).filter(|topic| topics >> topic & 1 == 1).map(with_time).collect();
        let tracks = self.left.values_mut().chain([&mut self.tracks]).flat_map(|tracks| tracks.iter_mut().enumerate());
        for (_, track) in tracks.filter(|(channel, _)| joined.contains(Channel(*channel as u8))) {
            let settled = if track.settled > track.owed_from.unwrap_or(0) { track.settled } else { 0 };
            *track = Track { settled, early: std::mem::take(&mut track.early), ..Track::default() };
        }
    }

    /// The subscriber has been handed a frame, so a live start is no later than now.
    pub(crate) fn heard(&mut self, session: Session, channel: Channel, ledger: &Ledger) {
        let track = &mut self.tracks[channel.index()];
        if self.session == Some(session) && track.snapshot.is_none() && self.start == Start::Live {
            track.owed_from.get_or_insert(ledger.history(session, channel).records.len());
        }
    }

    pub(crate) fn message(&mut self, message: &Message<'_>, facts: Facts<'_>) {
        let (channel, seq) = (message.channel(), message.seq());
        let history = facts.ledger.history(self.session.unwrap(), channel);
        let index = history.identify(message);
        let (record, track) = (&history.records[index], &mut self.tracks[channel.index()]);
        track.is_closed = false;
        assert!(self.wanted.contains_key(&record.topic), "{seq} matches no pattern");
        assert!(index >= track.settled && !track.early.contains(&index), "{seq} is a repeat, or out of order");
        if message.via() == Via::Snapshot {
            track.snapshot.as_mut().expect("a value came outside a snapshot").insert(index);
            return track.settled = index + 1;
        }
        let is_first = track.owed_from.is_none_or(|from| index < from);
        let too_old = self.start == Start::Live && record.logged_ns + SECOND < self.opened_ns;
        assert!(!(is_first && too_old), "{seq} is from before a live start");
        track.close_snapshot(history, &self.wanted);
        assert!(*track.era.get_or_insert(seq.era()) == seq.era(), "{seq} is of a new era, with no break");
        track.owed_from = Some(track.owed_from.map_or(index, |from| from.min(index)));
        // In either order, a watermark comes after all that was published before it.
        self.watermarks += u64::from(record.topic == WATERMARK);
        if self.order == Order::Channel || record.topic == WATERMARK {
            return track.settle(index..index + 1, channel, history, &self.wanted);
        }
        track.early.insert(index);
        let is_missing = |at| track.is_missing(at, history, &self.wanted);
        assert!(!record.previous.is_some_and(is_missing), "{seq} overtook its topic's previous message");
        self.overtakings += u64::from(index > 0 && is_missing(index - 1));
    }

    pub(crate) fn notice(&mut self, notice: Notice, facts: Facts<'_>) {
        let session = self.session.unwrap();
        if let Notice::Session { previous, current } = notice {
            assert_eq!(previous, session);
            for channel in self.channels.iter() {
                let Track { is_closed, owed_from, .. } = self.tracks[channel.index()];
                assert!(is_closed || owed_from.is_none(), "channel {channel} was left with no end or break");
            }
            let fresh = || std::array::from_fn(|_| Track { owed_from: Some(0), ..Track::default() });
            let tracks = self.left.remove(&current).unwrap_or_else(fresh);
            self.left.insert(previous, std::mem::replace(&mut self.tracks, tracks));
            return self.session = Some(current);
        }
        let channel = notice.channel().unwrap();
        let (history, track) = (facts.ledger.history(session, channel), &mut self.tracks[channel.index()]);
        if let Notice::Break { after, next, .. } = notice
            && next <= after + 1
        {
            assert!(next > after || facts.ledger.has_strays, "{notice:?}, though no sequence number was used again");
            track.is_closed = true;
            if next > Seq::FIRST && next > after {
                track.settle(history.index(next)..history.index(next), channel, history, &self.wanted);
            }
        } else if let Some((_, named)) = facts.named_by(session, notice) {
            // A start from a time takes in a hole that touches it.
            let is_start = matches!(self.start, Start::Time(_)) && track.owed_from == Some(track.settled);
            let in_order = named.is_empty() || named.start >= track.settled || is_start;
            assert!(in_order, "{notice:?} is a repeat, or out of order");
            assert!(!named.clone().any(|index| track.early.contains(&index)), "{notice:?} names what was delivered");
            if let Notice::Break { next, .. } = notice {
                track.era = track.era.map(|_| next.era());
            }
            match &mut track.snapshot {
                Some(snapshot) => snapshot.extend(named),
                None => {
                    track.owed_from.get_or_insert(named.start);
                    track.settle(named, channel, history, &self.wanted);
                }
            }
        } else if let Notice::End { next, .. } = notice {
            assert!(history.end_marks.contains(&next), "the publisher never ended at {next}");
            assert!(history.index(next) >= track.settled, "{notice:?} came after later messages");
            track.ended_at = Some(next);
            track.is_closed = true;
            track.close_snapshot(history, &self.wanted);
            track.owed_from.get_or_insert(history.index(next));
            track.settle(history.index(next)..history.index(next), channel, history, &self.wanted);
        }
    }

    pub(crate) fn has_ended_at(&self, channel: Channel, next: Seq) -> bool {
        self.tracks[channel.index()].ended_at == Some(next)
    }
}
