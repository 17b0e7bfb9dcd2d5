//! Which groups have changed, and which requests wait for them to reach the disk.
//!
//! One batch is saved at a time, and what changes meanwhile makes up the next: the busier, the more a sync covers.
//! Nobody is told `Committed` unless a batch that began after the change has succeeded.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use tickcast_wire::internal::control::{GroupName, Refusal, Reply};

use super::record::Record;
use crate::request::{Refused, Replies, Requester};

/// Replies that may wait for a stalled disk.
const MAX_WAITING: usize = 1 << 16;
const RETRY: Duration = Duration::from_secs(1);

/// Records to write; `None` removes one.
pub(crate) type OffsetBatch = Vec<(GroupName, Option<Record>)>;

#[derive(Default)]
struct Changes {
    groups: BTreeSet<GroupName>,
    waiting: Vec<Requester>,
}

#[derive(Default)]
pub(super) struct Journal {
    unsaved: Changes,
    /// Empty unless a batch is being saved.
    saving: Changes,
    retry_at: Duration,
}

impl Journal {
    pub(super) fn check_room(&self) -> Result<(), Refused> {
        if self.unsaved.waiting.len().max(self.saving.waiting.len()) < MAX_WAITING {
            return Ok(());
        }
        Err((Refusal::Busy, format!("{MAX_WAITING} commits are waiting for the server's disk; try again later")))
    }

    pub(super) fn changed(&mut self, group: &GroupName) {
        if !self.unsaved.groups.contains(group) {
            self.unsaved.groups.insert(group.clone());
        }
    }

    pub(super) fn is_saved(&self, group: &GroupName) -> bool {
        !self.unsaved.groups.contains(group) && !self.saving.groups.contains(group)
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.unsaved.waiting.is_empty() || !self.saving.waiting.is_empty()
    }

    /// Answers `Committed` once the group is on disk as it is now.
    pub(super) fn acknowledge(&mut self, group: &GroupName, requester: Requester, replies: &mut Replies) {
        match [&mut self.unsaved, &mut self.saving].into_iter().find(|changes| changes.groups.contains(group)) {
            Some(changes) => changes.waiting.push(requester),
            None => replies.push((requester.connection, Reply::Committed { id: requester.id })),
        }
    }

    /// Gives up what is not yet being saved.
    pub(super) fn abandon(&mut self, why: &Refused, replies: &mut Replies) {
        replies.extend(mem::take(&mut self.unsaved).waiting.into_iter().map(|requester| requester.refuse(why.clone())));
    }

    /// Forgets changes that nobody waits for any more.
    pub(super) fn retain(&mut self, wanted: impl Fn(&GroupName) -> bool) {
        self.unsaved.groups.retain(wanted);
    }

    /// The groups to save now, if any are due and the disk is free.
    pub(super) fn begin(&mut self, now: Duration) -> Option<&BTreeSet<GroupName>> {
        let due = !self.unsaved.groups.is_empty() && (now >= self.retry_at || !self.unsaved.waiting.is_empty());
        (due && self.saving.groups.is_empty()).then(|| {
            mem::swap(&mut self.saving, &mut self.unsaved);
            &self.saving.groups
        })
    }

    pub(super) fn end(&mut self, outcome: &Result<(), String>, now: Duration, replies: &mut Replies) {
        let Changes { mut groups, waiting } = mem::take(&mut self.saving);
        replies.extend(waiting.into_iter().map(|requester| match outcome {
            Ok(()) => (requester.connection, Reply::Committed { id: requester.id }),
            Err(why) => requester.refuse((Refusal::Storage, why.clone())),
        }));
        if outcome.is_err() {
            self.unsaved.groups.append(&mut groups);
            self.retry_at = now + RETRY;
        }
    }
}
