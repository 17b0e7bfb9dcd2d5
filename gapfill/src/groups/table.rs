//! The groups that a server has in memory, and what an operator may see of them and do to them.

use std::collections::BTreeMap;

use tickcast_wire::internal::control::{GroupName, GroupStatus, Refusal};
use tickcast_wire::{Channel, Seq, Session};

use super::group::{Group, Member};
use super::record::{Record, all_slots_at};
use super::shared::Listing;
use crate::log::LogState;
use crate::request::Refused;

#[derive(Default)]
pub(super) struct GroupTable {
    pub(super) usable: BTreeMap<GroupName, Group>,
    /// Groups whose records cannot be read, and why.
    unreadable: BTreeMap<GroupName, String>,
}

impl GroupTable {
    /// Adds a group as it was read from storage.
    pub(super) fn restore(&mut self, name: GroupName, record: Result<Record, String>) {
        match record {
            Ok(record) => _ = self.usable.insert(name, Group { restored: true, ..Group::new(record) }),
            Err(why) => _ = self.unreadable.insert(name, why),
        }
    }

    pub(super) fn remove(&mut self, name: &GroupName) {
        self.usable.remove(name);
        self.unreadable.remove(name);
    }

    pub(super) fn members(&self, name: &GroupName) -> &[Member] {
        self.usable.get(name).map_or(&[], |group| &group.members)
    }

    /// Why a group's stored offsets cannot be used in this session.
    pub(super) fn problem(&self, name: &GroupName, session: Option<Session>) -> Option<String> {
        if let Some(why) = self.unreadable.get(name) {
            return Some(format!("the offsets of group {name} cannot be used: {why}"));
        }
        let (stored, session) = (self.usable.get(name)?.record.session, session?);
        (stored != session).then(|| {
            format!(
                "the offsets of group {name} are of session {stored}, and the feed is now session {session}; \
                 reset or delete the group"
            )
        })
    }

    pub(super) fn status_after(&self, after: &str, session: Option<Session>) -> Option<GroupStatus> {
        let is_later = |name: &&GroupName| name.as_str() > after;
        let name = self.usable.keys().find(is_later).into_iter().chain(self.unreadable.keys().find(is_later)).min()?;
        let problem = self.problem(name, session);
        let mut status = GroupStatus { name: name.to_string(), problem, ..GroupStatus::default() };
        if let Some(Group { record, members, .. }) = self.usable.get(name) {
            status.mode = record.mode;
            status.members = members.len() as u32;
            status.patterns = record.patterns.as_ref().map(|patterns| patterns.text.clone());
            if status.problem.is_none() {
                status.offsets = record.followed().map(|channel| (channel, record.lowest(channel))).collect();
            }
        }
        Some(status)
    }

    /// The earlier of this server's next group and the shared store's. For a group that it holds, this server's status
    /// is the more recent.
    pub(super) fn merged_status(&self, after: &str, stored: Listing, session: Option<Session>) -> Option<GroupStatus> {
        let stored = stored.and_then(|(name, text, members)| {
            let mut alone = Self::default();
            alone.restore(name, Record::decode_shared(&text));
            Some(GroupStatus { members, ..alone.status_after(after, session)? })
        });
        self.status_after(after, session).into_iter().chain(stored).min_by(|one, other| one.name.cmp(&other.name))
    }

    /// Only a group with no members can be reset or deleted.
    pub(super) fn check_idle(&self, name: &GroupName) -> Result<(), Refused> {
        match self.usable.get(name).map(|group| group.members.len()) {
            None if !self.unreadable.contains_key(name) => {
                Err((Refusal::BadRequest, format!("there is no group {name}; list the groups to see their names")))
            }
            None | Some(0) => Ok(()),
            Some(count) => {
                Err((Refusal::GroupConflict, format!("group {name} is in use (members: {count}); stop them first")))
            }
        }
    }

    pub(super) fn reset(
        &mut self,
        name: &GroupName,
        session: Session,
        offsets: &[(Channel, Seq)],
        log: &mut LogState<'_>,
    ) -> Result<(), Refused> {
        let mut channels = 0u64;
        for &(channel, offset) in offsets {
            log.check(session, channel)?;
            check_available(channel, offset, log)?;
            channels |= 1 << channel.0;
        }
        let problem = self.problem(name, Some(session));
        let old = self.usable.get(name).map(|group| &group.record);
        let mut record = match (old, problem) {
            _ if channels == 0 => return Err((Refusal::BadRequest, "a reset must name a channel".into())),
            (_, Some(why)) if channels.count_ones() as usize != log.channels() => {
                return Err((Refusal::BadOffset, format!("{why}; a reset must then cover every channel")));
            }
            (Some(old), None) if old.channels & !channels != 0 => old.clone(),
            _ => Record { mode: old.map(|old| old.mode).unwrap_or_default(), channels, ..Record::new(session) },
        };
        record.offsets.extend(offsets.iter().map(|&(channel, offset)| (channel, all_slots_at(offset))));
        record.snapshot_at.retain(|channel, _| channels >> channel.0 & 1 == 0);
        self.usable.insert(name.clone(), Group::new(record));
        self.unreadable.remove(name);
        Ok(())
    }
}

fn check_available(channel: Channel, offset: Seq, log: &mut LogState<'_>) -> Result<(), Refused> {
    let available = log.extent(channel).available;
    if (available.start..=available.end).contains(&offset) {
        return Ok(());
    }
    let fault = if offset < available.start { "is no longer kept" } else { "is in the future" };
    let (earliest, latest) = (available.start, available.end);
    let why = format!("offset {offset} {fault}; on channel {channel} choose from {earliest} to {latest}");
    Err((Refusal::BadRequest, why))
}
