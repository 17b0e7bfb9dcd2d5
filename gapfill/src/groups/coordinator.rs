//! Answers the requests of members, for all groups. Pure: replies are queued in `replies`, and records are gathered in
//! batches.
//!
//! A commit takes effect in memory at once, so the next owner of a slot sees it even if the disk is slow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tickcast_wire::internal::control::{GroupStatus, LEASE, Mode, Refusal, Reply, Request, SLOTS, SlotOffsets};
use tickcast_wire::{Channel, GroupName, Session};

use super::balance::{offer_work, unfinished};
use super::claims::Claims;
use super::group::{Group, Member};
use super::journal::{Journal, OffsetBatch};
use super::record::{Patterns, Record, Stored};
use super::shared::{MAX_GROUPS, StoreRequest, StoreResponse};
use super::table::GroupTable;
use crate::log::LogState;
use crate::request::{ConnectionId, Refused, Replies, Requester, parse_name};

/// The most members of one group. Beyond 64 they can only stand by.
const MAX_MEMBERS: usize = 256;
/// For this long after it starts, a server expects its predecessor's members to rejoin.
const REJOIN_WINDOW: Duration = Duration::from_secs(5);
/// How long the first of them waits for the rest, who try again every 250 ms.
const REJOIN_WAIT: Duration = Duration::from_millis(600);

#[derive(Default)]
pub(crate) struct Coordinator {
    groups: GroupTable,
    /// Why no group can be used.
    unavailable: Option<Refused>,
    memberships: BTreeMap<ConnectionId, GroupName>,
    journal: Journal,
    /// The server is a mirror: groups of its own would fork from its origin's.
    pub(crate) is_copy: bool,
    /// Only if groups are shared with other servers.
    claims: Option<Claims>,
    /// One count for all groups, so a member that joins again never sees a generation twice.
    generation: u64,
    pub(crate) replies: Replies,
}

fn not_a_member() -> Refused {
    (Refusal::Replaced, "this connection is not a member of a group, or was replaced; join again".into())
}

impl Coordinator {
    /// Ends every membership and forgets every group, until `restore`.
    pub(crate) fn forget(&mut self, why: &Refused) {
        self.drop_groups(why);
        self.unavailable = Some((Refusal::Busy, "the server is reading its groups; try again".into()));
    }

    fn drop_groups(&mut self, why: &Refused) {
        let members = self.groups.usable.values().flat_map(|group| &group.members);
        self.replies.extend(members.map(|member| member.requester.refuse(why.clone())));
        self.journal.abandon(why, &mut self.replies);
        self.groups = GroupTable::default();
        self.memberships.clear();
        self.claims.iter_mut().for_each(Claims::clear);
    }

    pub(crate) fn restore(&mut self, stored: Result<Stored, String>) {
        self.unavailable = stored.as_ref().err().map(|why| (Refusal::Storage, why.clone()));
        stored.unwrap_or_default().into_iter().for_each(|(name, record)| self.groups.restore(name, record));
    }

    /// From now on groups are in a shared store. Call it before any request.
    pub(crate) fn share(&mut self) {
        *self = Self { claims: Some(Claims::default()), is_copy: self.is_copy, ..Self::default() };
    }

    /// Every group that is in memory, in the order of their names.
    pub(crate) fn statuses(&self, session: Option<Session>) -> impl Iterator<Item = GroupStatus> {
        let after = move |name: &str| self.groups.status_after(name, session);
        std::iter::successors(after(""), move |group| after(&group.name))
    }

    pub(crate) fn handle(
        &mut self,
        requester: Requester,
        request: Request,
        log: &mut LogState<'_>,
        now: Duration,
    ) -> Result<(), Refused> {
        self.unavailable.clone().map_or(Ok(()), Err)?;
        if self.claims.is_none() && self.is_copy {
            let why = "this server is a mirror, which keeps no groups; name the publisher's server with --gapfill too, \
                       or give both servers --etcd";
            return Err((Refusal::Unsupported, why.into()));
        }
        self.check_lapse();
        if let Some(claims) = &mut self.claims
            && claims.must_wait(requester, &request)?
        {
            return Ok(());
        }
        match request {
            Request::Join { session, group, mode, channels, patterns_digest, patterns, snapshot_at, .. } => {
                let name = parse_name(&group)?;
                log.check(session, Channel(channels.checked_ilog2().unwrap_or(0) as u8))?;
                let patterns = Some(Patterns { digest: patterns_digest, text: patterns.chars().take(250).collect() });
                let mut wanted = Record { mode, channels, patterns, ..Record::new(session) };
                for (channel, next) in snapshot_at {
                    if wanted.followed().any(|followed| followed == channel) {
                        wanted.start_with_snapshot(channel, next.min(log.next_seq(channel)));
                    }
                }
                self.join(name, Member::new(requester, now), wanted, now)
            }
            Request::Commit { generation, channel, offsets, .. } => {
                self.commit(requester, generation, (channel, &offsets), log)
            }
            Request::Renew { generation, working, .. } => self.renew(requester, (generation, working), log, now),
            Request::NextGroup { id, after } => {
                let group = self.groups.status_after(&after, log.session());
                self.replies.push((requester.connection, Reply::Group { id, group }));
                Ok(())
            }
            Request::ResetGroup { session, group, offsets, .. } => {
                self.change(requester, &parse_name(&group)?, |groups, name| groups.reset(name, session, &offsets, log))
            }
            Request::DeleteGroup { group, .. } => self.change(requester, &parse_name(&group)?, |groups, name| {
                groups.remove(name);
                Ok(())
            }),
            _ => Err((Refusal::Unsupported, "this server does not offer that request".into())),
        }
    }

    /// Makes an operator's change to a group, and answers once that is stored.
    fn change(
        &mut self,
        requester: Requester,
        name: &GroupName,
        change: impl FnOnce(&mut GroupTable, &GroupName) -> Result<(), Refused>,
    ) -> Result<(), Refused> {
        self.groups.check_idle(name)?;
        self.journal.check_room()?;
        change(&mut self.groups, name)?;
        self.journal.changed(name);
        self.journal.acknowledge(name, requester, &mut self.replies);
        Ok(())
    }

    fn join(&mut self, name: GroupName, member: Member, wanted: Record, now: Duration) -> Result<(), Refused> {
        self.leave(member.requester.connection, now);
        if let Some(why) = self.groups.problem(&name, Some(wanted.session)) {
            return Err((Refusal::BadOffset, why));
        } else if self.groups.usable.len() >= MAX_GROUPS && !self.groups.usable.contains_key(&name) {
            return Err((Refusal::Full, format!("the server has its limit of {MAX_GROUPS} groups; delete some")));
        }
        let new = || Group::new(Record::new(wanted.session));
        let Group { record, members, hold_until, restored } =
            self.groups.usable.entry(name.clone()).or_insert_with(new);
        // A subscriber that has connected again does not wait for the lease of its own dead connection.
        let yields = |other: &Member| {
            member.requester.subscriber.is_some_and(|own| other.requester.subscriber == Some(own))
                || wanted.mode == Mode::Exclusive && other.is_overdue(now)
        };
        check_agreement(&name, record, !members.is_empty(), &wanted)?;
        let rivals = members.iter().filter(|other| !yields(other)).count();
        if rivals > 0 && wanted.mode == Mode::Exclusive {
            let why =
                format!("group {name} is exclusive and has a member; stop that one, or use another group or mode");
            return Err((Refusal::GroupConflict, why));
        } else if rivals >= MAX_MEMBERS {
            return Err((Refusal::Full, format!("group {name} has its limit of {MAX_MEMBERS} members")));
        }
        for other in members.extract_if(.., |other| yields(other)) {
            self.memberships.remove(&other.requester.connection);
            let why = format!("another took this place in group {name}");
            self.replies.push(other.requester.refuse((Refusal::Replaced, why)));
        }
        if members.is_empty() {
            let before = record.clone();
            record.change_mode(wanted.mode);
            record.channels = wanted.channels;
            record.patterns = wanted.patterns;
            if record.offsets.is_empty() {
                record.offsets = wanted.offsets;
                record.snapshot_at = wanted.snapshot_at;
            }
            if *record != before && !record.offsets.is_empty() {
                self.journal.changed(&name);
            }
        }
        let expects_others = wanted.mode != Mode::Exclusive && (now < REJOIN_WINDOW || self.claims.is_some());
        if std::mem::take(restored) && expects_others {
            *hold_until = now + REJOIN_WAIT;
        }
        self.memberships.insert(member.requester.connection, name.clone());
        members.push(member);
        self.rebalance(&name, now);
        Ok(())
    }

    fn commit(
        &mut self,
        requester: Requester,
        generation: u64,
        (channel, offsets): (Channel, &SlotOffsets),
        log: &mut LogState<'_>,
    ) -> Result<(), Refused> {
        let name = self.memberships.get(&requester.connection).ok_or_else(not_a_member)?;
        let group = self.groups.usable.get_mut(name).ok_or_else(not_a_member)?;
        let member = &group.members[group.position(requester.connection).ok_or_else(not_a_member)?];
        let record = &mut group.record;
        log.check(record.session, channel)?;
        if !record.followed().any(|followed| followed == channel) {
            return Err((Refusal::BadRequest, format!("group {name} does not follow channel {channel}")));
        }
        self.journal.check_room()?;
        let next = log.next_seq(channel);
        // A member may well be ahead of a mirror, and must be able to commit when only mirrors are left.
        let knows_the_end = self.claims.is_none() || !self.is_copy && log.is_origin();
        let mut advances = false;
        for slot in (0..SLOTS).filter(|&slot| offsets[slot] > record.offset(channel, slot)) {
            if !member.may_commit(slot, generation) {
                let why =
                    format!("this member of group {name} does not hold slot {slot} as of generation {generation}");
                return Err((Refusal::Replaced, why));
            } else if offsets[slot] > next && knows_the_end {
                // Only a server that reads the publisher's own log knows that it is not just behind.
                let refusal = if log.is_origin() { Refusal::BadRequest } else { Refusal::Busy };
                let offset = offsets[slot];
                return Err((refusal, format!("offset {offset} is in the future: channel {channel} is at {next}")));
            }
            advances = true;
        }
        if advances {
            record.advance(channel, offsets);
            self.journal.changed(name);
        }
        self.journal.acknowledge(name, requester, &mut self.replies);
        Ok(())
    }

    fn renew(
        &mut self,
        requester: Requester,
        (generation, working): (u64, bool),
        log: &mut LogState<'_>,
        now: Duration,
    ) -> Result<(), Refused> {
        let name = self.memberships.get(&requester.connection).ok_or_else(not_a_member)?.clone();
        let group = self.groups.usable.get_mut(&name).ok_or_else(not_a_member)?;
        let index = group.position(requester.connection).ok_or_else(not_a_member)?;
        let (member, record) = (&mut group.members[index], &group.record);
        if generation > member.generation {
            return Err((Refusal::BadRequest, format!("generation {generation} has not been given to this member")));
        }
        member.renew(generation, working, now);
        let ends: Vec<_> = record.followed().map(|channel| (channel, log.next_seq(channel))).collect();
        let complete = self.journal.is_saved(&name)
            && record.followed().all(|channel| log.extent(channel).ended)
            && unfinished(u64::MAX, record, &ends) == 0;
        if record.mode == Mode::Shared {
            offer_work(group, index, ends, now);
        }
        self.replies.push((requester.connection, Reply::Renewed { id: requester.id, complete }));
        self.rebalance(&name, now);
        Ok(())
    }

    pub(crate) fn has_member(&self, connection: ConnectionId) -> bool {
        self.memberships.contains_key(&connection)
    }

    /// Frees the connection's slots, if it has any.
    pub(crate) fn leave(&mut self, connection: ConnectionId, now: Duration) {
        self.claims.iter_mut().for_each(|claims| claims.unpark(connection));
        let Some(name) = self.memberships.remove(&connection) else { return };
        let Some(group) = self.groups.usable.get_mut(&name) else { return };
        group.members.retain(|member| member.requester.connection != connection);
        if group.members.is_empty() && group.record.offsets.is_empty() {
            self.groups.usable.remove(&name);
        }
        self.rebalance(&name, now);
    }

    /// Acts on leases that have run out.
    pub(crate) fn run_timers(&mut self, now: Duration) {
        self.maintain_claims(now);
        BTreeSet::from_iter(self.memberships.values().cloned()).iter().for_each(|name| self.rebalance(name, now));
    }

    fn rebalance(&mut self, name: &GroupName, now: Duration) {
        let Some(group) = self.groups.usable.get_mut(name) else { return };
        for member in group.expel_overdue(now) {
            self.memberships.remove(&member.requester.connection);
            let why = format!("this member of group {name} made no progress for {LEASE:?}, so another took its slots");
            self.replies.push(member.requester.refuse((Refusal::Replaced, why)));
        }
        group.rebalance(now, &mut self.generation, &mut self.replies);
    }

    pub(crate) fn store_requests(&mut self) -> impl Iterator<Item = StoreRequest> {
        self.claims.iter_mut().flat_map(Claims::store_requests)
    }

    /// Returns the connections that can now `resume`.
    pub(crate) fn handle_response(&mut self, response: StoreResponse, session: Option<Session>) -> Vec<ConnectionId> {
        self.check_lapse();
        let Some(claims) = &mut self.claims else { return Vec::new() };
        claims.handle_response(response, &mut self.groups, session, &mut self.replies)
    }

    /// Answers the connection's request, if that waited for a claim that has been made. Returns whether it did.
    pub(crate) fn resume(&mut self, connection: ConnectionId, log: &mut LogState<'_>, now: Duration) -> bool {
        let Some(parked) = self.claims.as_mut().and_then(|claims| claims.take_resumed(connection)) else {
            return false;
        };
        let outcome = self.handle(parked.requester, parked.request, log, now);
        self.replies.extend(outcome.err().map(|why| parked.requester.refuse(why)));
        true
    }

    fn check_lapse(&mut self) {
        if self.claims.as_mut().is_some_and(Claims::take_lapse) {
            let why = "this server has lost touch with etcd, and with it its groups";
            tracing::warn!("{why}");
            self.drop_groups(&(Refusal::Elsewhere, why.into()));
        }
    }

    /// Releases the groups that are saved and that nobody uses, so that any server can have them.
    fn maintain_claims(&mut self, now: Duration) {
        self.check_lapse();
        let Some(claims) = &mut self.claims else { return };
        // Members whose leases have run out may be cut off from this server, and waiting at another.
        let has_member = |name: &GroupName| self.groups.members(name).iter().any(|member| !member.is_overdue(now));
        for name in claims.release_unused(|name| has_member(name) || !self.journal.is_saved(name)) {
            for member in self.groups.members(&name) {
                self.memberships.remove(&member.requester.connection);
                let why = format!("this member of group {name} made no progress for {LEASE:?}");
                self.replies.push(member.requester.refuse((Refusal::Replaced, why)));
            }
            self.groups.remove(&name);
        }
        claims.keep(|name| self.groups.members(name).len() as u32, now);
    }

    /// What should be saved now. Give the outcome to `saved` before another will come.
    pub(crate) fn next_batch(&mut self, now: Duration) -> Option<OffsetBatch> {
        let with_offsets =
            |name| self.groups.usable.get(name).map(|group| &group.record).filter(|it| !it.offsets.is_empty());
        Some(self.journal.begin(now)?.iter().map(|name| (name.clone(), with_offsets(name).cloned())).collect())
    }

    pub(crate) fn saved(&mut self, outcome: &Result<(), String>, now: Duration) {
        self.journal.end(outcome, now, &mut self.replies);
        if let Some(claims) = &self.claims {
            // Saving a group that has left memory would delete it.
            self.journal.retain(|name| claims.holds(name));
        }
    }

    /// Whether a reply waits for the disk.
    pub(crate) fn is_committing(&self) -> bool {
        self.journal.has_waiters()
    }
}

/// Members must agree on everything. An empty group checks only the patterns, which its offsets depend on.
fn check_agreement(name: &GroupName, group: &Record, has_members: bool, wanted: &Record) -> Result<(), Refused> {
    let why = match (&group.patterns, &wanted.patterns) {
        _ if has_members && group.mode != wanted.mode => {
            format!("group {name} is {}, and this member is {}; use one mode for all", group.mode, wanted.mode)
        }
        (Some(theirs), Some(own)) if theirs.digest != own.digest => format!(
            "group {name} follows \"{}\", and this member follows \"{}\"; use the same patterns and kinds, or {}",
            theirs.text,
            own.text,
            if has_members { "another group" } else { "reset or delete the group, whose offsets would skip messages" }
        ),
        _ if has_members && group.channels != wanted.channels => {
            let [theirs, own] = [group, wanted].map(|it| it.followed().map(|channel| channel.0).collect::<Vec<_>>());
            format!("group {name} follows channels {theirs:?}, and this member follows {own:?}; use one feed file")
        }
        _ => return Ok(()),
    };
    Err((Refusal::GroupConflict, why))
}
