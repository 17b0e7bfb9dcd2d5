//! Answers the requests of members, for all groups. Pure: replies go into the mail, and records into batches.
//!
//! A commit takes effect in memory at once, so the next owner of a slot sees it even if the disk is slow.

mod claims;
mod operator;

use std::collections::BTreeMap;
use std::time::Duration;

use tickcast_wire::internal::control::{GroupName, LEASE, Mode, Refusal, Reply, Request, SLOTS, SlotOffsets};
use tickcast_wire::{Channel, Seq, Session};

use self::claims::Claims;
use super::balance::{offer_work, unfinished};
use super::journal::Journal;
use super::record::{Patterns, all_slots_at};
use super::roster::{Member, Roster};
use super::{Batch, MAX_GROUPS, MAX_MEMBERS, Record, Stored};
use crate::server::{Asker, ConnectionId, Mail, Refused, Shelves};

/// For this long after it starts, a server expects the members that the last one had.
const REUNION: Duration = Duration::from_secs(5);
/// How long the first of them waits for the rest, who try again every 250 ms.
const REUNION_PATIENCE: Duration = Duration::from_millis(600);

struct Group {
    record: Record,
    roster: Roster,
    /// It was read from storage, and nobody has joined since.
    restored: bool,
}

#[derive(Default)]
pub(crate) struct Coordinator {
    groups: BTreeMap<GroupName, Group>,
    /// Groups whose files cannot be read, and why.
    unreadable: BTreeMap<GroupName, String>,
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
    pub(crate) mail: Mail,
}

fn parse_name(name: &str) -> Result<GroupName, Refused> {
    name.parse().map_err(|cause| (Refusal::BadRequest, format!("{cause}")))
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
        let members = self.groups.values().flat_map(|group| &group.roster.members);
        self.mail.extend(members.map(|member| member.asker.refuse(why.clone())));
        self.journal.abandon(why, &mut self.mail);
        self.groups.clear();
        self.unreadable.clear();
        self.memberships.clear();
        self.claims.iter_mut().for_each(Claims::clear);
    }

    pub(crate) fn restore(&mut self, stored: Result<Stored, String>) {
        self.unavailable = stored.as_ref().err().map(|why| (Refusal::Storage, why.clone()));
        for (name, record) in stored.unwrap_or_default() {
            match record {
                Ok(record) => {
                    drop(self.groups.insert(name, Group { record, roster: Roster::default(), restored: true }))
                }
                Err(why) => drop(self.unreadable.insert(name, why)),
            }
        }
    }

    /// `subscriber` is the `Report::client` of the connection, if it has sent one.
    pub(crate) fn handle(
        &mut self,
        (connection, subscriber): (ConnectionId, Option<u64>),
        request: Request,
        shelves: &mut Shelves<'_>,
        now: Duration,
    ) -> Result<(), Refused> {
        self.unavailable.clone().map_or(Ok(()), Err)?;
        if self.claims.is_none() && self.is_copy {
            let why = "this server is a mirror, which keeps no groups; name the publisher's server with --gapfill too, \
                       or give both servers --etcd";
            return Err((Refusal::Unsupported, why.into()));
        }
        let Some(request) = self.screen((connection, subscriber), request)? else { return Ok(()) };
        let asker = |id| Asker { connection, id };
        match request {
            Request::Join { id, session, group, mode, channels, patterns_digest, patterns, snapshot_at } => {
                let name = parse_name(&group)?;
                shelves.check(session, Channel(channels.checked_ilog2().unwrap_or(0) as u8))?;
                let patterns = Some(Patterns { digest: patterns_digest, text: patterns.chars().take(250).collect() });
                let mut wanted = Record { mode, channels, patterns, ..Record::new(session) };
                for (channel, next) in snapshot_at {
                    if wanted.followed().any(|followed| followed == channel) {
                        wanted.start_with_snapshot(channel, next.min(shelves.extent(channel).available.end));
                    }
                }
                self.join(name, Member::new(asker(id), subscriber, now), wanted, now)
            }
            Request::Commit { id, generation, channel, offsets } => {
                self.commit(asker(id), generation, (channel, &offsets), shelves)
            }
            Request::Renew { id, generation, working } => self.renew(asker(id), (generation, working), shelves, now),
            Request::NextGroup { id, after } => {
                self.mail.push((connection, Reply::Group { id, group: self.group_after(&after, shelves.session()) }));
                Ok(())
            }
            Request::ResetGroup { id, session, group, offsets } => {
                self.reset(asker(id), &parse_name(&group)?, session, &offsets, shelves)
            }
            Request::DeleteGroup { id, group } => self.delete(asker(id), &parse_name(&group)?),
            _ => Err((Refusal::Unsupported, "this server does not offer that request".into())),
        }
    }

    fn join(&mut self, name: GroupName, member: Member, wanted: Record, now: Duration) -> Result<(), Refused> {
        self.leave(member.asker.connection, now);
        if let Some(why) = self.problem(&name, Some(wanted.session)) {
            return Err((Refusal::BadOffset, why));
        } else if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&name) {
            return Err((Refusal::Full, format!("the server has its limit of {MAX_GROUPS} groups; delete some")));
        }
        let new = || Group { record: Record::new(wanted.session), roster: Roster::default(), restored: false };
        let Group { record, roster, restored } = self.groups.entry(name.clone()).or_insert_with(new);
        // A subscriber that has connected again does not wait for the lease of its own dead connection.
        let yields = |other: &Member| {
            member.subscriber.is_some() && other.subscriber == member.subscriber
                || wanted.mode == Mode::Exclusive && other.is_overdue(now)
        };
        check_agreement(&name, record, !roster.members.is_empty(), &wanted)?;
        let rivals = roster.members.iter().filter(|other| !yields(other)).count();
        if rivals > 0 && wanted.mode == Mode::Exclusive {
            let why =
                format!("group {name} is exclusive and has a member; stop that one, or use another group or mode");
            return Err((Refusal::GroupConflict, why));
        } else if rivals >= MAX_MEMBERS {
            return Err((Refusal::Full, format!("group {name} has its limit of {MAX_MEMBERS} members")));
        }
        for other in roster.members.extract_if(.., |other| yields(other)) {
            self.memberships.remove(&other.asker.connection);
            self.mail.push(other.asker.refuse((Refusal::Replaced, format!("another took this place in group {name}"))));
        }
        if roster.members.is_empty() {
            let before = record.clone();
            record.change_mode(wanted.mode);
            (record.channels, record.patterns) = (wanted.channels, wanted.patterns);
            if record.offsets.is_empty() {
                (record.offsets, record.snapshot_at) = (wanted.offsets, wanted.snapshot_at);
            }
            if *record != before && !record.offsets.is_empty() {
                self.journal.changed(&name);
            }
        }
        if std::mem::take(restored) && wanted.mode != Mode::Exclusive && (now < REUNION || self.claims.is_some()) {
            roster.hold_until = now + REUNION_PATIENCE;
        }
        self.memberships.insert(member.asker.connection, name.clone());
        roster.members.push(member);
        self.rebalance(&name, now);
        Ok(())
    }

    /// Why a group's stored offsets cannot be used in this session.
    fn problem(&self, name: &GroupName, session: Option<Session>) -> Option<String> {
        if let Some(why) = self.unreadable.get(name) {
            return Some(format!("the offsets of group {name} cannot be used: {why}"));
        }
        let (stored, session) = (self.groups.get(name)?.record.session, session?);
        (stored != session).then(|| {
            format!(
                "the offsets of group {name} are of session {stored}, and the feed is now session {session}; \
                 reset or delete the group"
            )
        })
    }

    fn commit(
        &mut self,
        asker: Asker,
        generation: u64,
        (channel, offsets): (Channel, &SlotOffsets),
        shelves: &mut Shelves<'_>,
    ) -> Result<(), Refused> {
        let name = self.memberships.get(&asker.connection).ok_or_else(not_a_member)?;
        let Group { record, roster, .. } = self.groups.get_mut(name).ok_or_else(not_a_member)?;
        let member = roster.member(asker.connection).ok_or_else(not_a_member)?;
        shelves.check(record.session, channel)?;
        if !record.followed().any(|followed| followed == channel) {
            return Err((Refusal::BadRequest, format!("group {name} does not follow channel {channel}")));
        }
        self.journal.check_room()?;
        let next = shelves.extent(channel).available.end;
        // A member may well be ahead of a mirror, and must be able to commit when only mirrors are left.
        let knows_the_end = self.claims.is_none() || !self.is_copy && shelves.is_origin();
        let mut advances = false;
        for slot in (0..SLOTS).filter(|&slot| offsets[slot] > record.offset(channel, slot)) {
            if !member.may_commit(slot, generation) {
                let why =
                    format!("this member of group {name} does not hold slot {slot} as of generation {generation}");
                return Err((Refusal::Replaced, why));
            } else if offsets[slot] > next && knows_the_end {
                // Only a server that reads the publisher's own log knows that it is not just behind.
                let refusal = if shelves.is_origin() { Refusal::BadRequest } else { Refusal::Busy };
                let offset = offsets[slot];
                return Err((refusal, format!("offset {offset} is in the future: channel {channel} is at {next}")));
            }
            advances = true;
        }
        if advances {
            record.advance(channel, offsets);
            self.journal.changed(name);
        }
        self.journal.acknowledge(name, asker, &mut self.mail);
        Ok(())
    }

    fn renew(
        &mut self,
        asker: Asker,
        (generation, working): (u64, bool),
        shelves: &mut Shelves<'_>,
        now: Duration,
    ) -> Result<(), Refused> {
        let name = self.memberships.get(&asker.connection).ok_or_else(not_a_member)?.clone();
        let Group { record, roster, .. } = self.groups.get_mut(&name).ok_or_else(not_a_member)?;
        let member = roster.member(asker.connection).ok_or_else(not_a_member)?;
        if generation > member.generation {
            return Err((Refusal::BadRequest, format!("generation {generation} has not been given to this member")));
        }
        member.renew(generation, working, now);
        let ends: Vec<_> = record.followed().map(|channel| (channel, shelves.extent(channel).available.end)).collect();
        let complete = self.journal.is_saved(&name)
            && record.followed().all(|channel| shelves.extent(channel).ended)
            && unfinished(u64::MAX, record, &ends) == 0;
        let index = roster.members.iter().position(|member| member.asker.connection == asker.connection);
        if let Some(index) = index.filter(|_| record.mode == Mode::Shared) {
            offer_work(&mut roster.members, index, record, ends, now);
        }
        self.mail.push((asker.connection, Reply::Renewed { id: asker.id, complete }));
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
        let Some(group) = self.groups.get_mut(&name) else { return };
        group.roster.members.retain(|member| member.asker.connection != connection);
        if group.roster.members.is_empty() && group.record.offsets.is_empty() {
            self.groups.remove(&name);
        }
        self.rebalance(&name, now);
    }

    /// Acts on leases that have run out.
    pub(crate) fn tick(&mut self, now: Duration) {
        self.tend_claims(now);
        let mut names: Vec<_> = self.memberships.values().cloned().collect();
        names.sort_unstable();
        names.dedup();
        names.iter().for_each(|name| self.rebalance(name, now));
    }

    fn rebalance(&mut self, name: &GroupName, now: Duration) {
        let Some(Group { record, roster, .. }) = self.groups.get_mut(name) else { return };
        for member in roster.expel_overdue(now) {
            self.memberships.remove(&member.asker.connection);
            let why = format!("this member of group {name} made no progress for {LEASE:?}, so another took its slots");
            self.mail.push(member.asker.refuse((Refusal::Replaced, why)));
        }
        roster.rebalance(record.mode, now, &mut self.generation, |member| {
            let Asker { connection, id } = member.asker;
            self.mail.extend(
                record
                    .snapshot_at
                    .iter()
                    .map(|(&channel, &next)| (connection, Reply::SnapshotAt { id, channel, next })),
            );
            for channel in record.followed() {
                let offsets = record.offsets.get(&channel).cloned().unwrap_or_else(|| all_slots_at(Seq(0)));
                self.mail.push((connection, Reply::Offsets { id, channel, offsets }));
            }
            self.mail.push((connection, Reply::Assign { id, generation: member.generation, slots: member.assigned }));
        });
    }

    /// What should be saved now. Give the outcome to `saved` before another will come.
    pub(crate) fn next_batch(&mut self, now: Duration) -> Option<Batch> {
        let with_offsets = |name| self.groups.get(name).map(|group| &group.record).filter(|it| !it.offsets.is_empty());
        Some(self.journal.begin(now)?.iter().map(|name| (name.clone(), with_offsets(name).cloned())).collect())
    }

    pub(crate) fn saved(&mut self, outcome: &Result<(), String>, now: Duration) {
        self.journal.end(outcome, now, &mut self.mail);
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

/// Members must agree on everything. An empty group minds only the patterns, which its offsets depend on.
fn check_agreement(name: &GroupName, group: &Record, has_members: bool, wanted: &Record) -> Result<(), Refused> {
    let why = match (&group.patterns, &wanted.patterns) {
        _ if has_members && group.mode != wanted.mode => {
            format!("group {name} is {}, and this member is {}; use one mode for all", group.mode, wanted.mode)
        }
        (Some(theirs), Some(own)) if theirs.digest != own.digest => format!(
            "group {name} follows \"{}\", and this member follows \"{}\"; use the same patterns, or {}",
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
