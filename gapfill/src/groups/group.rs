//! One group's members, and who owns each slot.
//!
//! No two members ever hold a slot. It goes from one to the next in three steps: an `Assign` without it, the member's
//! `Renew` with that generation, and an `Assign` to the next. Only leaving or being replaced cuts this short.

use std::time::Duration;

use tickcast_wire::internal::control::{LEASE, Mode, Reply, SLOTS};
use tickcast_wire::{Channel, Seq};

use super::record::{Record, all_slots_at};
use crate::request::{ConnectionId, Replies, Requester};

/// How fast a member of a `shared` group works, as `balance` measures it.
#[derive(Default)]
pub(super) struct MemberPace {
    /// Where each channel ended at `since`.
    pub(super) target: Vec<(Channel, Seq)>,
    pub(super) since: Duration,
    pub(super) cooldown_until: Duration,
}

/// Sets of slots are a bit for each.
pub(super) struct Member {
    /// Where assignments go: they repeat the id of its `Join`.
    pub(super) requester: Requester,
    /// The generation of its latest assignment; 0 before the first.
    pub(super) generation: u64,
    pub(super) assigned: u64,
    /// The slots planned for it, which it gets once others have released them.
    pub(super) due: u64,
    pub(super) pace: MemberPace,
    /// Slots taken from it and not yet released, oldest first.
    revoked: Vec<Revocation>,
    /// The generation at which it was last given each slot.
    granted: [u64; SLOTS],
    renewed_at: Duration,
}

struct Revocation {
    slots: u64,
    generation: u64,
    at: Duration,
}

impl Member {
    pub(super) fn new(requester: Requester, now: Duration) -> Self {
        Self {
            requester,
            generation: 0,
            assigned: 0,
            due: 0,
            pace: MemberPace::default(),
            revoked: Vec::new(),
            granted: [0; SLOTS],
            renewed_at: now,
        }
    }

    fn held(&self) -> u64 {
        self.revoked.iter().fold(self.assigned, |held, revocation| held | revocation.slots)
    }

    /// Whether it holds the slot, and has since `generation`.
    pub(super) fn may_commit(&self, slot: usize, generation: u64) -> bool {
        self.held() >> slot & 1 == 1 && self.granted[slot] <= generation
    }

    /// Whether no slot is on its way to it or from it.
    pub(super) fn is_settled(&self) -> bool {
        self.due == self.assigned && self.revoked.is_empty()
    }

    /// One that is `working` gets a whole lease again to release what it still holds.
    pub(super) fn renew(&mut self, generation: u64, working: bool, now: Duration) {
        self.renewed_at = now;
        self.revoked.retain(|revocation| revocation.generation > generation);
        if working {
            self.revoked.iter_mut().for_each(|revocation| revocation.at = now);
        }
    }

    pub(super) fn is_overdue(&self, now: Duration) -> bool {
        now >= self.revoked.first().map_or(self.renewed_at, |oldest| oldest.at.min(self.renewed_at)) + LEASE
    }

    fn assign(&mut self, slots: u64, generation: u64, now: Duration) {
        if self.assigned & !slots != 0 {
            self.revoked.push(Revocation { slots: self.assigned & !slots, generation, at: now });
        }
        let gained = slots & !self.assigned;
        (0..SLOTS).filter(|slot| gained >> slot & 1 == 1).for_each(|slot| self.granted[slot] = generation);
        self.assigned = slots;
        self.generation = generation;
    }
}

pub(super) struct Group {
    pub(super) record: Record,
    /// Longest-standing first.
    pub(super) members: Vec<Member>,
    /// No slot is given out before this.
    pub(super) hold_until: Duration,
    /// It was read from storage, and nobody has joined since.
    pub(super) restored: bool,
}

impl Group {
    pub(super) fn new(record: Record) -> Self {
        Self { record, members: Vec::new(), hold_until: Duration::ZERO, restored: false }
    }

    /// A connection's place in `members`.
    pub(super) fn position(&self, connection: ConnectionId) -> Option<usize> {
        self.members.iter().position(|member| member.requester.connection == connection)
    }

    /// Removes the members that hold slots past their lease, if another could use them.
    pub(super) fn expel_overdue(&mut self, now: Duration) -> Vec<Member> {
        let wanted = self.members.iter().any(|member| !member.is_overdue(now));
        self.members.extract_if(.., |member| wanted && member.held() != 0 && member.is_overdue(now)).collect()
    }

    /// Moves slots as far as they can go now, and tells each member that has a new assignment.
    pub(super) fn rebalance(&mut self, now: Duration, generation: &mut u64, replies: &mut Replies) {
        if now >= self.hold_until && self.members.iter().any(|member| !member.is_overdue(now)) {
            self.plan(self.record.mode, now);
        }
        let free = !self.members.iter().fold(0, |held, member| held | member.held());
        for member in &mut self.members {
            let slots = member.due & (member.assigned | free);
            if slots != member.assigned || member.generation == 0 {
                *generation += 1;
                member.assign(slots, *generation, now);
                let Requester { connection, id, .. } = member.requester;
                for (&channel, &next) in &self.record.snapshot_at {
                    replies.push((connection, Reply::SnapshotAt { id, channel, next }));
                }
                for channel in self.record.followed() {
                    let offsets = self.record.offsets.get(&channel).cloned().unwrap_or_else(|| all_slots_at(Seq(0)));
                    replies.push((connection, Reply::Offsets { id, channel, offsets }));
                }
                replies.push((connection, Reply::Assign { id, generation: *generation, slots }));
            }
        }
    }

    /// Plans each member's slots, changing as little as it can.
    fn plan(&mut self, mode: Mode, now: Duration) {
        let (mut able, overdue): (Vec<_>, Vec<_>) = self.members.iter_mut().partition(|member| !member.is_overdue(now));
        overdue.into_iter().for_each(|member| member.due = 0);
        // A shared group's shares follow its members' pace until one comes or goes.
        let is_covered = able.iter().fold(0, |slots, member| slots | member.due) == u64::MAX;
        if mode == Mode::Shared && is_covered && able.iter().all(|member| member.generation != 0) {
            return;
        }
        // Stable, so the longest-standing comes first among equals. Those that have most keep the odd slots.
        able.sort_by_key(|member| member.due.count_zeros());
        let sharers = if matches!(mode, Mode::Shared | Mode::KeyShared) { able.len() } else { 1 };
        let share =
            |rank| if rank < sharers { (SLOTS / sharers + usize::from(rank < SLOTS % sharers)) as u32 } else { 0 };
        for (rank, member) in able.iter_mut().enumerate() {
            member.due = choose(share(rank), [member.due & member.assigned, member.due]);
        }
        let mut spare = !able.iter().fold(0, |taken, member| taken | member.due);
        for (rank, member) in able.iter_mut().enumerate() {
            member.due = choose(share(rank), [member.due, spare]);
            spare &= !member.due;
        }
    }
}

/// Up to `count` slots: all that it can from the first set, and the rest from the next.
pub(super) fn choose(count: u32, sets: impl IntoIterator<Item = u64>) -> u64 {
    let mut chosen = 0u64;
    for mut set in sets {
        while set != 0 && chosen.count_ones() < count {
            chosen |= 1 << set.trailing_zeros();
            set &= set - 1;
        }
    }
    chosen
}
