//! Who publishes, in which session and era. No era is ever handed out twice.
//!
//! | Key | Lasts | Value |
//! |---|---|---|
//! | `PREFIX/feed` | For ever | `{"era":2,"session":"5eed0001","version":1}`: the highest era handed out |
//! | `PREFIX/leader` | As the leader's lease | The same as of its election, and `"gapfill":"198.18.0.1:7702"` |

use serde_json::{Value, json};
use tickcast_wire::{Seq, Session};

use crate::keys::{Entry, Outcome, VERSION, put, unchanged};
use crate::lease::{Lease, Permit};
use crate::{Etcd, EtcdError};

/// What a publisher proposes in an election.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Where others reach its gap-fill server, as `HOST:PORT`.
    pub gapfill: String,
    /// The session, should etcd know of none.
    pub session: Session,
    /// The highest era that it has seen in use, if any. Its own will be higher, even if etcd has lost its data.
    pub used_era: Option<u64>,
}

/// The publisher that holds the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// Where its gap-fill server is, as `HOST:PORT`.
    pub gapfill: String,
    /// The feed's session.
    pub session: Session,
    /// The era in which it began.
    pub era: u64,
}

/// How a campaign went.
#[derive(Debug)]
pub enum Campaign {
    /// The candidate leads.
    Won(Term),
    /// Another leads.
    Lost(Leader),
}

/// One publisher's part in a feed's elections.
///
/// ```no_run
/// # use tickcast_etcd::{Etcd, internal::{Campaign, Candidate, Election}};
/// # fn example(etcd: &Etcd, candidate: &Candidate) -> Result<(), tickcast_etcd::EtcdError> {
/// let mut election = Election::new(etcd);
/// let term = loop {
///     match election.campaign(candidate)? {
///         Campaign::Won(term) => break term,
///         Campaign::Lost(_leader) => std::thread::sleep(std::time::Duration::from_millis(100)),
///     }
/// };
/// while term.permit().is_valid() { /* Send, in `term.session`, from the start of `term.era`. */ }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Election {
    etcd: Etcd,
    /// The lease of a bid whose reply was lost, which may have won.
    bid: Option<Lease>,
}

impl Election {
    /// Nothing is sent yet.
    pub fn new(etcd: &Etcd) -> Self {
        Self { etcd: etcd.clone(), bid: None }
    }

    /// Who leads now, if anyone does.
    pub fn leader(&self) -> Result<Option<Leader>, EtcdError> {
        let key = self.etcd.key("leader");
        self.etcd.read(&[&key])?.entry(&key).map(decode).transpose()
    }

    /// Takes the lead if nobody has it. While another leads this costs one read, so call it every 100 ms or so.
    ///
    /// After [`EtcdError::Unavailable`], call it again or drop the election: the bid may have won.
    pub fn campaign(&mut self, candidate: &Candidate) -> Result<Campaign, EtcdError> {
        let (feed_key, leader_key) = (self.etcd.key("feed"), self.etcd.key("leader"));
        let mut seen = self.etcd.read(&[&feed_key, &leader_key])?;
        self.bid.take_if(|lease| lease.permit.has_ended());
        if seen.entry(&leader_key).is_none() {
            seen = self.make_bid(candidate, seen.entry(&feed_key))?;
        }
        let bid = self.bid.take();
        let again = || EtcdError::Unavailable("the election was overtaken; try again".into());
        let entry = seen.entry(&leader_key).ok_or_else(again)?;
        let leader = decode(entry)?;
        let Some(lease) = bid.filter(|lease| lease.id == entry.lease) else { return Ok(Campaign::Lost(leader)) };
        // The winning bid may be an earlier call's, from before the candidate saw this era in use.
        if candidate.used_era >= Some(leader.era) {
            return Err(again());
        }
        lease.guarded_key.get_or_init(|| leader_key);
        Ok(Campaign::Won(Term { session: leader.session, era: leader.era, revision: entry.revision, lease }))
    }

    fn make_bid(&mut self, candidate: &Candidate, feed: Option<&Entry>) -> Result<Outcome, EtcdError> {
        let (feed_key, leader_key) = (self.etcd.key("feed"), self.etcd.key("leader"));
        let before = feed.map(decode).transpose()?;
        let session = before.as_ref().map_or(candidate.session, |before| before.session);
        let era = before.map(|before| before.era).max(candidate.used_era).map_or(0, |era| era.saturating_add(1));
        let mut record = encode(session, era)?;
        let lease = match &self.bid {
            Some(lease) => lease.id,
            None => self.bid.insert(Lease::grant(&self.etcd)?).id,
        };
        let record_era = put(&feed_key, &record.to_string(), 0);
        record["gapfill"] = candidate.gapfill.as_str().into();
        let conditions = [unchanged(&leader_key, 0), unchanged(&feed_key, feed.map_or(0, |feed| feed.revision))];
        self.etcd.transact(&conditions, &[record_era, put(&leader_key, &record.to_string(), lease)], &[&leader_key])
    }
}

/// A leader's term. Its lease is renewed in the background; dropping it resigns, within half a second.
#[derive(Debug)]
pub struct Term {
    /// The feed's session, which need not be the one that the candidate proposed.
    pub session: Session,
    /// An era that is this leader's alone. It is 0 only for the first leader of a new feed.
    pub era: u64,
    /// The revision of the leader's key.
    revision: i64,
    lease: Lease,
}

impl Term {
    /// Ask this before every send.
    pub fn permit(&self) -> &Permit {
        &self.lease.permit
    }

    /// Makes every era up to this one the leader's too. It must succeed before sequence numbers run on into that era.
    pub fn reserve_era(&self, era: u64) -> Result<(), EtcdError> {
        let etcd = &self.lease.etcd;
        let (feed_key, leader_key) = (etcd.key("feed"), etcd.key("leader"));
        let record = [put(&feed_key, &encode(self.session, era)?.to_string(), 0)];
        let mut seen = etcd.read(&[&feed_key, &leader_key])?;
        loop {
            if seen.entry(&leader_key).is_none_or(|entry| entry.revision != self.revision) {
                self.permit().end();
                return Err(EtcdError::Deposed);
            }
            let feed = seen.entry(&feed_key);
            if feed.map(decode).transpose()?.is_some_and(|feed| feed.era >= era) {
                return Ok(());
            }
            let conditions =
                [unchanged(&leader_key, self.revision), unchanged(&feed_key, feed.map_or(0, |feed| feed.revision))];
            seen = etcd.transact(&conditions, &record, &[&feed_key, &leader_key])?;
            if seen.applied {
                return Ok(());
            }
        }
    }
}

fn encode(session: Session, era: u64) -> Result<Value, EtcdError> {
    if session.0 == 0 || era >= Seq::MAX.era() {
        return Err(EtcdError::Options(format!("era {era} of session {session} is out of range; start a new feed")));
    }
    Ok(json!({ "version": VERSION, "session": session.to_string(), "era": era }))
}

fn decode(entry: &Entry) -> Result<Leader, EtcdError> {
    let value: Value = serde_json::from_str(&entry.value).unwrap_or_default();
    let session = value["session"].as_str().and_then(|text| text.parse().ok()).filter(|it| *it != Session(0));
    let gapfill = value["gapfill"].as_str().unwrap_or("");
    match (value["version"].as_u64(), session, value["era"].as_u64()) {
        (Some(VERSION), Some(session), Some(era)) if era < Seq::MAX.era() && !gapfill.contains(char::is_control) => {
            Ok(Leader { gapfill: gapfill.into(), session, era })
        }
        (Some(found), ..) if found > VERSION => Err(entry.unusable(format!(
            "has format version {found}, and this program reads version {VERSION}; upgrade tickcast"
        ))),
        _ => Err(entry.unusable("is damaged, or is not tickcast's; restore it, or use another prefix")),
    }
}

#[cfg(test)]
mod tests;
