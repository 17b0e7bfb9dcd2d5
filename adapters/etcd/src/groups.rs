//! Consumer groups' offsets, and which gap-fill server has each group.
//!
//! | Key | Lasts | Value |
//! |---|---|---|
//! | `PREFIX/offsets/GROUP` | Until the group is deleted | The same text as a group's file |
//! | `PREFIX/claims/GROUP` | As its server's lease, at most | `{"gapfill":"198.18.0.1:7702","members":2,"version":1}` |
//! | `PREFIX/servers/LEASE` | As that lease | The same, with no members |
//!
//! Every write to a group requires its claim to be unchanged, and changes it. So neither a deposed server's write nor
//! one of this server's own that was delayed can overwrite a later one.

use std::collections::BTreeMap;
use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tickcast_gapfill::internal::{Claim, GroupStore, MAX_GROUPS, share_groups};
use tickcast_gapfill::{Server, ServerError};
use tickcast_wire::internal::control::{GroupName, LEASE};

use crate::keys::{Entry, VERSION, delete, entries, number, put, unchanged};
use crate::lease::Lease;
use crate::{Etcd, EtcdError};

/// A member's lease is renewed only while its server's has more than that left. This is how much more it starts with.
const HEADROOM: Duration = Duration::from_secs(1);
/// This many of the largest records fit etcd's default limit on a request.
const GROUPS_PER_WRITE: usize = 12;
/// A write fails its condition when an earlier try turns out to have worked, which cannot go on for long.
const TRIES: usize = 4;

/// Makes a server keep its consumer groups in etcd, where any other server of the feed can take them over.
///
/// Call it before the server is first polled. Nothing is sent yet. Offsets in the server's directory move to etcd.
///
/// ```no_run
/// # fn example(etcd: tickcast_etcd::Etcd, store: tickcast_gapfill::Store) -> Result<(), Box<dyn std::error::Error>> {
/// let mut server = tickcast_gapfill::Server::bind("127.0.0.1:7702".parse()?, store)?;
/// tickcast_etcd::keep_groups(&etcd, &mut server)?;
/// let service = server.spawn();
/// # Ok(()) }
/// ```
pub fn keep_groups(etcd: &Etcd, server: &mut Server) -> Result<(), ServerError> {
    let mut etcd = etcd.clone();
    etcd.lease = etcd.lease.max(LEASE) + HEADROOM;
    let gapfill = server.local_addr().to_string();
    share_groups(server, Box::new(EtcdGroups { etcd, gapfill, lease: None, held: BTreeMap::new() }))
}

struct EtcdGroups {
    etcd: Etcd,
    gapfill: String,
    /// Only while it has a group.
    lease: Option<Lease>,
    /// Each claim as it was last seen.
    held: BTreeMap<GroupName, Entry>,
}

fn field(claim: &Entry, name: &str) -> Value {
    serde_json::from_str::<Value>(&claim.value).unwrap_or_default()[name].clone()
}

impl EtcdGroups {
    fn claim_key(&self, group: &GroupName) -> String {
        self.etcd.key(&format!("claims/{group}"))
    }

    fn offsets_key(&self, group: &GroupName) -> String {
        self.etcd.key(&format!("offsets/{group}"))
    }

    fn claim_value(&self, members: u32) -> String {
        json!({ "version": VERSION, "gapfill": self.gapfill, "members": members }).to_string()
    }

    fn lease_id(&self) -> Option<i64> {
        self.lease.as_ref().filter(|lease| !lease.permit.has_ended()).map(|lease| lease.id)
    }

    fn give_up_all(&mut self) {
        self.lease = None;
        self.held.clear();
    }

    fn write(&mut self, records: &[(GroupName, Option<String>)]) -> Result<(), EtcdError> {
        let keys: Vec<_> = records.iter().map(|(group, _)| self.claim_key(group)).collect();
        for _ in 0..TRIES {
            let (mut conditions, mut changes) = (Vec::new(), Vec::new());
            for (group, record) in records {
                let (claim, key) = (self.held.get(group).ok_or(EtcdError::Deposed)?, self.offsets_key(group));
                conditions.push(unchanged(&claim.key, claim.revision));
                changes.push(put(&claim.key, &claim.value, claim.lease));
                changes.push(record.as_ref().map_or_else(|| delete(&key), |record| put(&key, record, 0)));
            }
            let seen = self.etcd.transact(&conditions, &changes, &Vec::from_iter(keys.iter().map(String::as_str)))?;
            records.iter().zip(&keys).try_for_each(|((group, _), key)| self.still_holds(group, seen.entry(key)))?;
            if seen.applied {
                return Ok(());
            }
        }
        Err(overtaken())
    }

    fn still_holds(&mut self, group: &GroupName, claim: Option<&Entry>) -> Result<(), EtcdError> {
        let Some(claim) = claim.filter(|claim| Some(claim.lease) == self.lease_id()) else {
            // Ending the lease is how the server learns that it has lost the claim.
            self.give_up_all();
            return Err(EtcdError::Deposed);
        };
        self.held.insert(group.clone(), claim.clone());
        Ok(())
    }
}

fn overtaken() -> EtcdError {
    EtcdError::Unavailable("another change came first; try again".into())
}

impl GroupStore for EtcdGroups {
    fn claim(&mut self, group: &GroupName) -> Result<Claim, String> {
        let (claim_key, offsets_key) = (self.claim_key(group), self.offsets_key(group));
        let mut seen = self.etcd.read(&[&claim_key, &offsets_key])?;
        if seen.entry(&offsets_key).is_none()
            && number(&self.etcd.list("offsets/", "", json!({ "count_only": true }))?["count"]) >= MAX_GROUPS as i64
        {
            return Err(format!("the feed has its limit of {MAX_GROUPS} groups; delete some"));
        }
        if seen.entry(&claim_key).is_none_or(|claim| Some(claim.lease) == self.lease_id()) {
            let lease = match self.lease_id() {
                Some(lease) => lease,
                None => {
                    self.give_up_all();
                    self.lease.insert(Lease::grant(&self.etcd)?).id
                }
            };
            let (server_key, value) = (self.etcd.key(&format!("servers/{lease:x}")), self.claim_value(0));
            let condition = unchanged(&claim_key, seen.entry(&claim_key).map_or(0, |claim| claim.revision));
            let changes = [put(&claim_key, &value, lease), put(&server_key, &value, lease)];
            seen = self.etcd.transact(&[condition], &changes, &[&claim_key, &offsets_key])?;
            if let (Some(claim), Some(lease)) = (seen.entry(&claim_key).filter(|it| it.lease == lease), &self.lease) {
                lease.guarded_key.get_or_init(|| server_key);
                self.held.insert(group.clone(), claim.clone());
                let (record, lease) = (seen.entry(&offsets_key).map(|it| it.value.clone()), Arc::clone(lease));
                return Ok(Claim::Held(record, Box::new(move || lease.permit.time_left())));
            }
        }
        let claim = seen.entry(&claim_key).ok_or_else(overtaken)?;
        let address = field(claim, "gapfill");
        let address = address.as_str().unwrap_or("?").chars().filter(|it| !it.is_control()).take(80).collect();
        Ok(Claim::Elsewhere(seen.entry(&offsets_key).map(|it| it.value.clone()), address))
    }

    fn save(&mut self, records: &[(GroupName, Option<String>)]) -> Result<(), String> {
        let written = records.chunks(GROUPS_PER_WRITE).try_for_each(|records| self.write(records));
        written.map_err(|cause| format!("cannot store offsets: {cause}"))
    }

    fn keep(&mut self, groups: &[(GroupName, u32)]) -> Result<(), String> {
        let Some(lease) = self.lease_id().filter(|_| !groups.is_empty()) else {
            self.give_up_all();
            return Ok(());
        };
        let wanted: BTreeMap<_, _> = groups.iter().map(|(group, members)| (self.claim_key(group), *members)).collect();
        self.held.retain(|_, claim| wanted.contains_key(&claim.key));
        // From etcd and not from memory, since a claim that seemed to fail may have worked.
        let answer = self.etcd.list("claims/", "", json!({}))?;
        let claims: BTreeMap<_, _> = entries(&answer).map(|claim| (claim.key.clone(), claim)).collect();
        for (group, claim) in self.held.clone() {
            self.still_holds(&group, claims.get(&claim.key))?;
        }
        for Entry { key, value, revision, .. } in claims.values().filter(|claim| claim.lease == lease) {
            let change = match wanted.get(key).map(|&members| self.claim_value(members)) {
                Some(new) if new == *value => continue,
                Some(new) => put(key, &new, lease),
                None => delete(key),
            };
            self.etcd.transact(&[unchanged(key, *revision)], &[change], &[])?;
        }
        Ok(())
    }

    fn group_after(&mut self, after: &str) -> Result<Option<(GroupName, String, u32)>, String> {
        let answer = self.etcd.list("offsets/", after, json!({ "limit": 1 }))?;
        let Some(record) = entries(&answer).next() else { return Ok(None) };
        let name = record.key.strip_prefix(&self.etcd.key("offsets/")).and_then(|name| name.parse().ok());
        let name = name.ok_or_else(|| record.unusable("does not name a group; remove it, or use another prefix"))?;
        let key = self.claim_key(&name);
        let members = self.etcd.read(&[&key])?.entry(&key).map_or(0, |claim| number(&field(claim, "members")));
        Ok(Some((name, record.value, members.try_into().unwrap_or(0))))
    }
}
