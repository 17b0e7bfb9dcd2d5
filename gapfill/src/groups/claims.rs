//! Which of the shared groups are this server's. It has a group in memory only while it has its claim.
//!
//! A member's lease is begun or renewed only if the claim will outlast it, so whoever gets the group next need not
//! wait for this server's members, even if it is dead or cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tickcast_wire::Session;
use tickcast_wire::internal::control::{GroupName, LEASE, Refusal, Reply, Request};

use super::record::Record;
use super::shared::{Claim, MAX_GROUPS, StoreRequest, StoreResponse, TimeLeft};
use super::table::GroupTable;
use crate::request::{ConnectionId, Refused, Replies, Requester, parse_name};

/// How often the store is told what to keep even if nothing has changed, since the last request may have failed.
const KEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Claims {
    held: BTreeSet<GroupName>,
    time_left: Option<TimeLeft>,
    /// Claims that are being made.
    wanted: BTreeSet<GroupName>,
    parked: BTreeMap<ConnectionId, ParkedRequest>,
    listings: usize,
    /// What the store was last told to keep.
    kept: Vec<(GroupName, u32)>,
    keep_at: Duration,
    is_keeping: bool,
    store_requests: Vec<StoreRequest>,
}

/// A request that waits for a claim.
pub(super) struct ParkedRequest {
    group: GroupName,
    pub(super) requester: Requester,
    pub(super) request: Request,
}

impl Claims {
    pub(super) fn holds(&self, name: &GroupName) -> bool {
        self.held.contains(name)
    }

    pub(super) fn clear(&mut self) {
        self.held.clear();
        self.time_left = None;
    }

    pub(super) fn unpark(&mut self, connection: ConnectionId) {
        self.parked.remove(&connection);
    }

    pub(super) fn store_requests(&mut self) -> impl Iterator<Item = StoreRequest> {
        self.store_requests.drain(..)
    }

    /// Whether claims that it held have just been found to have run out.
    pub(super) fn take_lapse(&mut self) -> bool {
        self.time_left.take_if(|left| left().is_zero()).is_some() && !self.held.is_empty()
    }

    /// Whether a request has to wait for the store, which is then asked. Otherwise it can be answered from memory now.
    pub(super) fn must_wait(&mut self, requester: Requester, request: &Request) -> Result<bool, Refused> {
        let is_full =
            self.listings + self.wanted.len() >= MAX_GROUPS || self.parked.contains_key(&requester.connection);
        let busy = || Err((Refusal::Busy, "too many requests are waiting for etcd; try again".into()));
        let group = match request {
            Request::Join { group, .. } | Request::ResetGroup { group, .. } | Request::DeleteGroup { group, .. } => {
                parse_name(group)?
            }
            Request::NextGroup { .. } if is_full => return busy(),
            Request::NextGroup { after, .. } => {
                self.listings += 1;
                self.store_requests.push(StoreRequest::List(requester, after.clone()));
                return Ok(true);
            }
            Request::Renew { .. } => return self.check_outlasts_a_lease().map(|()| false),
            _ => return Ok(false),
        };
        if self.holds(&group) {
            return self.check_outlasts_a_lease().map(|()| false);
        } else if is_full {
            return busy();
        } else if self.wanted.insert(group.clone()) {
            self.store_requests.push(StoreRequest::Claim(group.clone()));
        }
        self.parked.insert(requester.connection, ParkedRequest { group, requester, request: request.clone() });
        Ok(true)
    }

    /// The connection's request, if that waited for a claim which has now been made.
    pub(super) fn take_resumed(&mut self, connection: ConnectionId) -> Option<ParkedRequest> {
        self.parked.get(&connection).filter(|parked| !self.wanted.contains(&parked.group))?;
        self.parked.remove(&connection)
    }

    /// Returns the connections that waited for a claim which has been granted.
    pub(super) fn handle_response(
        &mut self,
        response: StoreResponse,
        groups: &mut GroupTable,
        session: Option<Session>,
        replies: &mut Replies,
    ) -> Vec<ConnectionId> {
        match response {
            StoreResponse::Kept => self.is_keeping = false,
            StoreResponse::Listed(requester, after, found) => {
                self.listings -= 1;
                replies.push(match found.map(|found| groups.merged_status(&after, found, session)) {
                    Ok(group) => (requester.connection, Reply::Group { id: requester.id, group }),
                    Err(why) => requester.refuse((Refusal::Storage, why)),
                });
            }
            StoreResponse::Claimed(name, claim) => {
                self.wanted.remove(&name);
                let why = match claim {
                    Ok(Claim::Held(text, time_left)) => {
                        text.inspect(|text| groups.restore(name.clone(), Record::decode_shared(text)));
                        self.held.insert(name.clone());
                        self.time_left = Some(time_left);
                        self.keep_at = Duration::ZERO;
                        let waiting = self.parked.values().filter(|parked| parked.group == name);
                        return waiting.map(|parked| parked.requester.connection).collect();
                    }
                    Ok(Claim::Elsewhere(_, address)) => {
                        format!("group {name} is in use on the server at {address}; name that one with --gapfill too")
                    }
                    Err(why) => why,
                };
                let refused = self.parked.values().filter(|parked| parked.group == name);
                replies.extend(refused.map(|parked| parked.requester.refuse((Refusal::Elsewhere, why.clone()))));
                self.parked.retain(|_, parked| parked.group != name);
            }
        }
        Vec::new()
    }

    /// Gives up the groups that are not in use and that no request waits for, and returns their names.
    pub(super) fn release_unused(&mut self, is_in_use: impl Fn(&GroupName) -> bool) -> Vec<GroupName> {
        let awaited: BTreeSet<_> = self.parked.values().map(|parked| &parked.group).collect();
        let unused: Vec<_> =
            self.held.iter().filter(|name| !is_in_use(name) && !awaited.contains(name)).cloned().collect();
        unused.iter().for_each(|name| _ = self.held.remove(name));
        unused
    }

    /// Tells the store which claims to keep and how many members each has, if that has changed or is due again.
    pub(super) fn keep(&mut self, members: impl Fn(&GroupName) -> u32, now: Duration) {
        let groups: Vec<_> = self.held.union(&self.wanted).map(|name| (name.clone(), members(name))).collect();
        if !self.is_keeping && (groups != self.kept || now >= self.keep_at) {
            self.store_requests.push(StoreRequest::Keep(groups.clone()));
            self.kept = groups;
            self.keep_at = now + KEEP_EVERY;
            self.is_keeping = true;
        }
    }

    fn check_outlasts_a_lease(&self) -> Result<(), Refused> {
        match &self.time_left {
            Some(left) if left() < LEASE => Err((Refusal::Busy, "this server is late in reaching etcd".into())),
            _ => Ok(()),
        }
    }
}
