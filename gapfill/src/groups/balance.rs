//! Moves a `shared` group's slots from members that are behind to those that are free.
//!
//! A member's pace is read from its commits: it is timed from when the stream was at some end until all its slots are
//! committed that far. A slot still changes hands in the usual steps, so nothing is repeated.

use std::time::Duration;

use tickcast_wire::internal::control::SLOTS;
use tickcast_wire::{Channel, Seq};

use super::group::{Group, Member, choose};
use super::record::Record;

/// A member with no backlog reaches its target within this time, since it commits, and renews, every 200 ms.
const KEEPING_UP: Duration = Duration::from_millis(600);
/// For this long after slots were taken from it, a member gets more only if another falls behind.
const COOLDOWN: Duration = Duration::from_secs(5);

/// Those of these slots that are not committed up to the ends.
pub(super) fn unfinished(slots: u64, record: &Record, ends: &[(Channel, Seq)]) -> u64 {
    let is_short =
        |&slot: &usize| ends.iter().any(|&(channel, end)| record.offset(channel, slot).max(Seq::FIRST) < end);
    slots & (0..SLOTS).filter(is_short).fold(0, |short, slot| short | 1 << slot)
}

/// Times the member at `index`, which has just renewed, and plans more slots for it if it is free.
pub(super) fn offer_work(group: &mut Group, index: usize, ends: Vec<(Channel, Seq)>, now: Duration) {
    let Group { members, record, .. } = group;
    let member = &mut members[index];
    if unfinished(member.due, record, &member.pace.target) != 0 {
        return;
    }
    let was_quick = !member.pace.target.is_empty() && now - member.pace.since <= KEEPING_UP;
    let is_free = member.is_settled() && (was_quick || unfinished(member.due, record, &ends) == 0);
    member.pace.target = ends;
    member.pace.since = now;
    if !is_free {
        return;
    }
    let (owned, is_cooling_down) = (member.due.count_ones(), now < member.pace.cooldown_until);
    let settled = || members.iter().enumerate().filter(|(_, other)| other.is_settled());
    let behind = settled().filter(|(_, other)| now - other.pace.since > KEEPING_UP);
    let slots_to_take =
        behind.map(|(at, other)| (at, slots_to_take(other, owned, record))).filter(|&(_, slots)| slots != 0);
    let (giver, slots) = if let Some((giver, slots)) = slots_to_take.max_by_key(|(_, slots)| slots.count_ones()) {
        members[giver].pace.cooldown_until = now + COOLDOWN;
        (giver, slots)
    } else {
        // Shares even out a slot at a time, so a member that is still slow is given little.
        match settled().max_by_key(|(_, other)| other.due.count_ones()) {
            Some((giver, other)) if !is_cooling_down && other.due.count_ones() > owned + 1 => {
                (giver, choose(1, [other.due]))
            }
            _ => return,
        }
    };
    members[giver].due &= !slots;
    members[index].due |= slots;
}

/// What a free member with `owned` slots takes from one that is behind: half of its unfinished slots. One with few may
/// be free only because it is slow and has lost slots, so it at most doubles its share, and never takes the last.
fn slots_to_take(behind: &Member, owned: u32, record: &Record) -> u64 {
    let waiting = unfinished(behind.due, record, &behind.pace.target);
    let count = waiting.count_ones();
    choose(if owned >= behind.due.count_ones() { count.div_ceil(2) } else { (count / 2).min(owned.max(1)) }, [waiting])
}
