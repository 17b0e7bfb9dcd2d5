//! Which of the shared groups are this server's. It has a group in memory only while it has its claim.
//!
//! A member's lease is begun or renewed only if the claim will outlast it, so whoever gets the group next need not
//! wait for this server's members, even if it is dead or cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tickcast_wire::Session;
use tickcast_wire::internal::control::{GroupName, LEASE, Refusal, Reply, Request};

use super::{Coordinator, Group, MAX_GROUPS, Record, Roster, parse_name};
use crate::groups::shared::{Claim, Errand, Tidings, TimeLeft};
use crate::server::{Asker, ConnectionId, Refused, Shelves};

/// How often the store is told what to keep even if nothing has changed, since the last telling may have failed.
const KEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Claims {
    held: BTreeSet<GroupName>,
    time_left: Option<TimeLeft>,
    /// Claims that are being made.
    wanted: BTreeSet<GroupName>,
    parked: BTreeMap<ConnectionId, Parked>,
    listings: usize,
    /// What the store was last told to keep.
    kept: Vec<(GroupName, u32)>,
    keep_at: Duration,
    is_keeping: bool,
    errands: Vec<Errand>,
}

/// A request that waits for a claim.
struct Parked {
    group: GroupName,
    asker: Asker,
    subscriber: Option<u64>,
    request: Request,
}

impl Claims {
    pub(super) fn holds(&self, name: &GroupName) -> bool {
        self.held.contains(name)
    }

    pub(super) fn clear(&mut self) {
        (self.held, self.time_left) = Default::default();
    }

    pub(super) fn unpark(&mut self, connection: ConnectionId) {
        self.parked.remove(&connection);
    }

    fn check_outlasts_a_lease(&self) -> Result<(), Refused> {
        match &self.time_left {
            Some(left) if left() < LEASE => Err((Refusal::Busy, "this server is late in reaching etcd".into())),
            _ => Ok(()),
        }
    }
}

impl Coordinator {
    /// From now on groups are in a shared store. Call it before any request.
    pub(crate) fn share(&mut self) {
        *self = Self { claims: Some(Claims::default()), is_copy: self.is_copy, ..Self::default() };
    }

    pub(crate) fn errands(&mut self) -> impl Iterator<Item = Errand> {
        self.claims.iter_mut().flat_map(|claims| claims.errands.drain(..))
    }

    /// Gives the request back if it can be answered from memory now.
    pub(super) fn screen(
        &mut self,
        (connection, subscriber): (ConnectionId, Option<u64>),
        request: Request,
    ) -> Result<Option<Request>, Refused> {
        self.notice_lapse();
        let Some(claims) = &mut self.claims else { return Ok(Some(request)) };
        let is_full = claims.listings + claims.wanted.len() >= MAX_GROUPS || claims.parked.contains_key(&connection);
        let busy = || Err((Refusal::Busy, "too many requests are waiting for etcd; try again".into()));
        let (id, group) = match &request {
            Request::Join { id, group, .. }
            | Request::ResetGroup { id, group, .. }
            | Request::DeleteGroup { id, group } => (*id, parse_name(group)?),
            Request::NextGroup { .. } if is_full => return busy(),
            Request::NextGroup { id, after } => {
                claims.listings += 1;
                claims.errands.push(Errand::List(Asker { connection, id: *id }, after.clone()));
                return Ok(None);
            }
            Request::Renew { .. } => return claims.check_outlasts_a_lease().map(|()| Some(request)),
            _ => return Ok(Some(request)),
        };
        if claims.holds(&group) {
            return claims.check_outlasts_a_lease().map(|()| Some(request));
        } else if is_full {
            return busy();
        } else if claims.wanted.insert(group.clone()) {
            claims.errands.push(Errand::Claim(group.clone()));
        }
        claims.parked.insert(connection, Parked { group, asker: Asker { connection, id }, subscriber, request });
        Ok(None)
    }

    /// Gives the connections that can now `resume`.
    pub(crate) fn hear(&mut self, tidings: Tidings, session: Option<Session>) -> Vec<ConnectionId> {
        self.notice_lapse();
        let Some(claims) = &mut self.claims else { return Vec::new() };
        match tidings {
            Tidings::Kept => claims.is_keeping = false,
            Tidings::Listed(asker, after, found) => {
                claims.listings -= 1;
                self.mail.push(match found {
                    Ok(found) => {
                        let group = self.shared_group_after(&after, found, session);
                        (asker.connection, Reply::Group { id: asker.id, group })
                    }
                    Err(why) => asker.refuse((Refusal::Storage, why)),
                });
            }
            Tidings::Claimed(name, claim) => {
                claims.wanted.remove(&name);
                let why = match claim {
                    Ok(Claim::Held(text, time_left)) => {
                        let waiting = claims.parked.iter().filter(|(_, it)| it.group == name);
                        let waiting = waiting.map(|(&connection, _)| connection).collect();
                        (claims.time_left, claims.keep_at) = (Some(time_left), Duration::ZERO);
                        claims.held.insert(name.clone());
                        text.into_iter().for_each(|text| self.take_over(&name, &text));
                        return waiting;
                    }
                    Ok(Claim::Elsewhere(_, address)) => {
                        format!("group {name} is in use on the server at {address}; name that one with --gapfill too")
                    }
                    Err(why) => why,
                };
                let refused = claims.parked.values().filter(|parked| parked.group == name);
                self.mail.extend(refused.map(|parked| parked.asker.refuse((Refusal::Elsewhere, why.clone()))));
                claims.parked.retain(|_, parked| parked.group != name);
            }
        }
        Vec::new()
    }

    fn take_over(&mut self, name: &GroupName, text: &str) {
        match Record::decode_shared(text) {
            Ok(record) => {
                self.groups.insert(name.clone(), Group { record, roster: Roster::default(), restored: true });
            }
            Err(why) => drop(self.unreadable.insert(name.clone(), why)),
        }
    }

    /// Answers the connection's request, if that waited for a claim that has been made. Returns whether it did.
    pub(crate) fn resume(&mut self, connection: ConnectionId, shelves: &mut Shelves<'_>, now: Duration) -> bool {
        let Some(claims) = &mut self.claims else { return false };
        let is_due = claims.parked.get(&connection).is_some_and(|it| !claims.wanted.contains(&it.group));
        let Some(parked) = is_due.then(|| claims.parked.remove(&connection)).flatten() else { return false };
        let outcome = self.handle((connection, parked.subscriber), parked.request, shelves, now);
        self.mail.extend(outcome.err().map(|why| parked.asker.refuse(why)));
        true
    }

    fn notice_lapse(&mut self) {
        let Some(claims) = &mut self.claims else { return };
        if claims.time_left.take_if(|left| left().is_zero()).is_some() && !claims.held.is_empty() {
            let why = "this server has lost touch with etcd, and with it its groups";
            tracing::warn!("{why}");
            self.drop_groups(&(Refusal::Elsewhere, why.into()));
        }
    }

    /// Lets go of the groups that are saved and that nobody uses, so that any server can have them.
    pub(super) fn tend_claims(&mut self, now: Duration) {
        self.notice_lapse();
        let Some(claims) = &mut self.claims else { return };
        let awaited: BTreeSet<_> = claims.parked.values().map(|parked| &parked.group).collect();
        claims.held.retain(|name| {
            let members = self.groups.get(name).map_or(&[][..], |group| &group.roster.members);
            // Members whose leases have run out may be cut off from this server, and waiting at another.
            if members.iter().any(|it| !it.is_overdue(now)) || !self.journal.is_saved(name) || awaited.contains(name) {
                return true;
            }
            for member in members {
                self.memberships.remove(&member.asker.connection);
                let why = format!("this member of group {name} made no progress for {LEASE:?}");
                self.mail.push(member.asker.refuse((Refusal::Replaced, why)));
            }
            self.groups.remove(name);
            self.unreadable.remove(name);
            false
        });
        let members = |name| self.groups.get(name).map_or(0, |group| group.roster.members.len() as u32);
        let groups: Vec<_> = claims.held.union(&claims.wanted).map(|name| (name.clone(), members(name))).collect();
        if !claims.is_keeping && (groups != claims.kept || now >= claims.keep_at) {
            claims.errands.push(Errand::Keep(groups.clone()));
            (claims.kept, claims.keep_at, claims.is_keeping) = (groups, now + KEEP_EVERY, true);
        }
    }
}
