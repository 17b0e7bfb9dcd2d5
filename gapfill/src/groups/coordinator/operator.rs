//! Answers an operator's requests. Only a group with no members can be changed.

use tickcast_wire::internal::control::{GroupName, GroupStatus, Refusal};
use tickcast_wire::{Channel, Seq, Session};

use super::{Coordinator, Group, Record, Roster, all_slots_at};
use crate::server::{Asker, Refused, Shelves};

impl Coordinator {
    pub(crate) fn group_after(&self, after: &str, session: Option<Session>) -> Option<GroupStatus> {
        let is_later = |name: &&GroupName| name.as_str() > after;
        let name = self.groups.keys().find(is_later).into_iter().chain(self.unreadable.keys().find(is_later)).min()?;
        let problem = self.problem(name, session);
        let mut status = GroupStatus { name: name.to_string(), problem, ..GroupStatus::default() };
        if let Some(Group { record, roster, .. }) = self.groups.get(name) {
            (status.mode, status.members) = (record.mode, roster.members.len() as u32);
            status.patterns = record.patterns.as_ref().map(|patterns| patterns.text.clone());
            if status.problem.is_none() {
                status.offsets = record.followed().map(|channel| (channel, record.lowest(channel))).collect();
            }
        }
        Some(status)
    }

    /// The earlier of this server's next group and the shared store's. Of its own, this server knows best.
    pub(super) fn shared_group_after(
        &self,
        after: &str,
        stored: Option<(GroupName, String, u32)>,
        session: Option<Session>,
    ) -> Option<GroupStatus> {
        let stored = stored.and_then(|(name, text, members)| {
            let mut alone = Self::default();
            alone.restore(Ok([(name, Record::decode_shared(&text))].into()));
            Some(GroupStatus { members, ..alone.group_after(after, session)? })
        });
        self.group_after(after, session).into_iter().chain(stored).min_by(|one, other| one.name.cmp(&other.name))
    }

    pub(super) fn reset(
        &mut self,
        asker: Asker,
        name: &GroupName,
        session: Session,
        offsets: &[(Channel, Seq)],
        shelves: &mut Shelves<'_>,
    ) -> Result<(), Refused> {
        self.check_idle(name)?;
        let mut channels = 0u64;
        for &(channel, offset) in offsets {
            shelves.check(session, channel)?;
            check_available(channel, offset, shelves)?;
            channels |= 1 << channel.0;
        }
        let problem = self.problem(name, Some(session));
        let old = self.groups.get(name).map(|group| &group.record);
        let mut record = match (old, problem) {
            _ if channels == 0 => return Err((Refusal::BadRequest, "a reset must name a channel".into())),
            (_, Some(why)) if channels.count_ones() as usize != shelves.channels() => {
                return Err((Refusal::BadOffset, format!("{why}; a reset must then cover every channel")));
            }
            (Some(old), None) if old.channels & !channels != 0 => old.clone(),
            _ => Record { mode: old.map(|old| old.mode).unwrap_or_default(), channels, ..Record::new(session) },
        };
        record.offsets.extend(offsets.iter().map(|&(channel, offset)| (channel, all_slots_at(offset))));
        record.snapshot_at.retain(|channel, _| channels >> channel.0 & 1 == 0);
        self.groups.insert(name.clone(), Group { record, roster: Roster::default(), restored: false });
        self.store_change(asker, name);
        Ok(())
    }

    pub(super) fn delete(&mut self, asker: Asker, name: &GroupName) -> Result<(), Refused> {
        self.check_idle(name)?;
        self.groups.remove(name);
        self.store_change(asker, name);
        Ok(())
    }

    fn check_idle(&self, name: &GroupName) -> Result<(), Refused> {
        match self.groups.get(name).map(|group| group.roster.members.len()) {
            None if !self.unreadable.contains_key(name) => {
                Err((Refusal::BadRequest, format!("there is no group {name}; list the groups to see their names")))
            }
            None | Some(0) => self.journal.check_room(),
            Some(count) => {
                Err((Refusal::GroupConflict, format!("group {name} is in use (members: {count}); stop them first")))
            }
        }
    }

    fn store_change(&mut self, asker: Asker, name: &GroupName) {
        self.unreadable.remove(name);
        self.journal.changed(name);
        self.journal.acknowledge(name, asker, &mut self.mail);
    }
}

fn check_available(channel: Channel, offset: Seq, shelves: &mut Shelves<'_>) -> Result<(), Refused> {
    let available = shelves.extent(channel).available;
    if (available.start..=available.end).contains(&offset) {
        return Ok(());
    }
    let fault = if offset < available.start { "is no longer kept" } else { "is in the future" };
    let (earliest, latest) = (available.start, available.end);
    let why = format!("offset {offset} {fault}; on channel {channel} choose from {earliest} to {latest}");
    Err((Refusal::BadRequest, why))
}
