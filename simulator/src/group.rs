//! Holds a group to its promise, from what its members are given and what passes between them and the server.
//!
//! The group starts at the first message, so all that matches is owed to some member; or with a snapshot, and then of
//! what came before that only each topic's last message is.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tickcast_wire::internal::control::{Refusal, Reply, Request, SLOTS, SlotOffsets};
use tickcast_wire::{Channel, Message, Mode, Seq, Session, Via};

use crate::MS;
use crate::ledger::{Ledger, Record, WATERMARK};

/// A busy member looks at its connection this often, so it may take this long to see that it was reset.
const UNAWARE_NS: u64 = 11 * MS;

pub(crate) struct GroupChecker {
    pub(crate) session: Session,
    mode: Mode,
    topics: u64,
    /// The records that have been processed or named lost, by channel and index.
    done: HashSet<(Channel, usize)>,
    /// Of those, the ones whose results would survive their member, and by member the ones that would not yet.
    kept: HashSet<(Channel, usize)>,
    unkept: HashMap<usize, Vec<(Channel, usize)>>,
    /// By member and channel, the watermarks that it was given.
    pub(crate) watermarks: HashMap<(usize, Channel), Vec<Seq>>,
    /// For each channel and slot, the index below which all is known to be done.
    verified: [[usize; SLOTS]; 3],
    /// For each channel and slot, the offset that has been acknowledged.
    stored: [[Seq; SLOTS]; 3],
    /// For each channel, where the stream follows the group's snapshot.
    pub(crate) snapshot_at: [Seq; 3],
    /// The member that was last given each slot, and when it got it from another.
    owners: [Option<(usize, u64)>; SLOTS],
    /// By member and request: commits that are unanswered, and the slots in them that were another's.
    commits: HashMap<(usize, u64), (Channel, SlotOffsets, bool)>,
    pub(crate) repeats: u64,
    pub(crate) hand_overs: u64,
    pub(crate) fenced_commits: u64,
}

impl GroupChecker {
    pub(crate) fn new(session: Session, mode: Mode, topics: u64) -> Self {
        Self {
            session,
            mode,
            topics,
            done: HashSet::new(),
            kept: HashSet::new(),
            unkept: HashMap::new(),
            watermarks: HashMap::new(),
            verified: [[0; SLOTS]; 3],
            stored: [[Seq(0); SLOTS]; 3],
            snapshot_at: [Seq(0); 3],
            owners: [None; SLOTS],
            commits: HashMap::new(),
            repeats: 0,
            hand_overs: 0,
            fenced_commits: 0,
        }
    }

    pub(crate) fn message(&mut self, member: usize, message: &Message<'_>, ledger: &Ledger, now_ns: u64) {
        let (channel, seq) = (message.channel(), message.seq());
        let history = ledger.history(self.session, channel);
        let index = history.identify(message);
        let (record, slot) = (&history.records[index], self.slot_of(&history.records[index]));
        assert!(self.topics >> record.topic & 1 == 1, "{seq} matches no pattern");
        if record.topic == WATERMARK {
            let given = self.watermarks.entry((member, channel)).or_default();
            assert!(given.last() < Some(&seq), "member {member} got watermark {seq} again, or out of order");
            return given.push(seq);
        }
        let (owner, since_ns) = self.owners[slot].expect("nobody was given the slot");
        let may_be_unaware = now_ns < since_ns + UNAWARE_NS;
        if owner == member {
            assert!(seq >= self.stored[channel.index()][slot] || may_be_unaware, "{seq} was committed, and came again");
        } else {
            assert!(may_be_unaware, "member {member} got {seq}, whose slot is {owner}'s");
        }
        let snapshot_at = self.snapshot_at[channel.index()];
        assert!(message.via() != Via::Snapshot || seq < snapshot_at, "{seq} is the stream's, and came in a snapshot");
        let previous = record.previous.filter(|&previous| history.records[previous].seq >= snapshot_at);
        let overtook = previous.is_some_and(|previous| !self.done.contains(&(channel, previous)));
        assert!(!overtook || self.mode == Mode::Shared, "{seq} overtook its topic's previous message");
        self.repeats += u64::from(!self.done.insert((channel, index)));
        self.unkept.entry(member).or_default().push((channel, index));
    }

    /// A member has made durable all that it was given. No offset may pass a message before that.
    pub(crate) fn keep(&mut self, member: usize) {
        self.kept.extend(self.unkept.entry(member).or_default().drain(..));
    }

    /// Records that a member is told are lost count as processed.
    pub(crate) fn lost(&mut self, member: usize, (channel, named): (Channel, Range<usize>)) {
        let records = named.map(|index| (channel, index));
        self.done.extend(records.clone());
        self.unkept.entry(member).or_default().extend(records);
    }

    pub(crate) fn request(&mut self, member: usize, request: &Request, ledger: &Ledger) {
        let Request::Commit { id, channel, offsets, .. } = request else { return };
        let mut is_for_others = false;
        for slot in 0..SLOTS {
            self.verify(*channel, slot, offsets[slot], ledger);
            is_for_others |= offsets[slot] > self.stored[channel.index()][slot]
                && self.owners[slot].is_some_and(|(owner, _)| owner != member);
        }
        self.commits.insert((member, *id), (*channel, offsets.clone(), is_for_others));
    }

    pub(crate) fn reply(&mut self, member: usize, reply: &Reply, now_ns: u64) {
        match *reply {
            Reply::Assign { slots, .. } => {
                for (_, owner) in self.owners.iter_mut().enumerate().filter(|(slot, _)| slots >> slot & 1 == 1) {
                    if owner.is_none_or(|(owner, _)| owner != member) {
                        self.hand_overs += u64::from(owner.replace((member, now_ns)).is_some());
                    }
                }
            }
            Reply::SnapshotAt { channel, next, .. } => self.snapshot_at[channel.index()] = next,
            Reply::Committed { id } => {
                let (channel, offsets, is_for_others) = self.commits.remove(&(member, id)).unwrap();
                assert!(!is_for_others, "member {member} committed a slot that it had lost");
                for (stored, new) in self.stored[channel.index()].iter_mut().zip(*offsets) {
                    *stored = new.max(*stored);
                }
            }
            Reply::Refused { id, refusal: Refusal::Replaced, .. } => {
                self.fenced_commits += u64::from(self.commits.remove(&(member, id)).is_some());
            }
            _ => {}
        }
    }

    /// Checks that all of a slot below an offset is done.
    pub(crate) fn verify(&mut self, channel: Channel, slot: usize, offset: Seq, ledger: &Ledger) {
        let history = ledger.history(self.session, channel);
        for index in self.verified[channel.index()][slot]..history.index(offset) {
            let record = &history.records[index];
            let owed = self.slot_of(record) == slot
                && self.topics >> record.topic & 1 == 1
                && record.topic != WATERMARK
                && (record.seq >= self.snapshot_at[channel.index()]
                    || history.is_latest(index) && record.has_last_value());
            let is_kept = || self.kept.contains(&(channel, index));
            assert!(!owed || is_kept(), "offset {offset} passes {}, which nobody kept", record.seq);
            self.verified[channel.index()][slot] = index + 1;
        }
    }

    fn slot_of(&self, record: &Record) -> usize {
        if self.mode == Mode::KeyShared { record.key_slot } else { record.seq.0 as usize % SLOTS }
    }
}
