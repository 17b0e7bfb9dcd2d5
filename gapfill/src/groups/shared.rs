//! Groups that several servers share through a store outside them all. It is not a stable interface.
//!
//! A server *claims* a group when it is asked for it, and lets it go when it has no member. All of a server's claims
//! lapse together. Everything here may block, and runs on the thread that saves offsets, in the order asked.

use std::time::Duration;

use tickcast_wire::internal::control::GroupName;

use super::{OffsetBatch, OffsetFolder, Record};
use crate::request::Requester;

/// The most groups that a feed has.
pub const MAX_GROUPS: usize = 4096;

/// For how much longer nobody else can get a server's claims. It must not block.
pub type TimeLeft = Box<dyn Fn() -> Duration + Send + Sync>;

/// A group, its record, and how many members it has on any server; `None` after the last.
pub(super) type Listing = Option<(GroupName, String, u32)>;

/// The answer to a claim.
pub enum Claim {
    /// The group is this server's, with this record if it has one.
    Held(Option<String>, TimeLeft),
    /// The server at this address has it, with this record if it has one.
    Elsewhere(Option<String>, String),
}

/// Where records are kept, each as text. An error gives its cause and cure; what was asked may still have happened.
pub trait GroupStore: Send {
    /// Claims a group, or claims it again.
    fn claim(&mut self, group: &GroupName) -> Result<Claim, String>;
    /// Durably replaces or removes records. It fails unless each group has been this server's since it was claimed.
    fn save(&mut self, records: &[(GroupName, Option<String>)]) -> Result<(), String>;
    /// Gives up every claim but these, in the order of their names, and shows how many members each has.
    fn keep(&mut self, groups: &[(GroupName, u32)]) -> Result<(), String>;
    /// The first group with a record whose name is after this.
    fn group_after(&mut self, after: &str) -> Result<Listing, String>;
}

/// What the coordinator asks of the store, besides saves.
pub(crate) enum StoreRequest {
    Claim(GroupName),
    Keep(Vec<(GroupName, u32)>),
    List(Requester, String),
}

/// The store's answer to a [`StoreRequest`].
pub(crate) enum StoreResponse {
    Claimed(GroupName, Result<Claim, String>),
    Kept,
    Listed(Requester, String, Result<Listing, String>),
}

/// Performs store requests, and moves into the store any offsets that the server's directory still has.
pub(crate) struct StoreWorker {
    store: Box<dyn GroupStore>,
    /// Until it has been emptied.
    folder: Option<OffsetFolder>,
}

impl StoreWorker {
    pub(crate) fn new(store: Box<dyn GroupStore>, folder: Option<OffsetFolder>) -> Self {
        Self { store, folder }
    }

    pub(crate) fn save(&mut self, batch: &OffsetBatch) -> Result<(), String> {
        let texts = batch.iter().map(|(name, record)| (name.clone(), record.as_ref().map(Record::encode)));
        self.store.save(&texts.collect::<Vec<_>>())
    }

    pub(crate) fn run(&mut self, request: StoreRequest) -> StoreResponse {
        match request {
            StoreRequest::Claim(name) => StoreResponse::Claimed(name.clone(), self.claim(&name)),
            StoreRequest::Keep(groups) => {
                // Both are tried again within a second, and a member that needs the store is told why it fails.
                let _ = self.empty_folder();
                let _ = self.store.keep(&groups);
                StoreResponse::Kept
            }
            StoreRequest::List(requester, after) => {
                let found = self.empty_folder().and_then(|()| self.store.group_after(&after));
                StoreResponse::Listed(requester, after, found)
            }
        }
    }

    fn empty_folder(&mut self) -> Result<(), String> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        folder.names()?.iter().try_for_each(|name| self.claim(name).map(drop))?;
        if folder.names()?.is_empty() {
            self.folder = None;
        }
        Ok(())
    }

    fn claim(&mut self, name: &GroupName) -> Result<Claim, String> {
        let mut claim = self.store.claim(name)?;
        let Some(folder) = &self.folder else { return Ok(claim) };
        // Even a damaged file is copied as it is, so that it stays an error for its group.
        let Some(text) = folder.text(name)? else { return Ok(claim) };
        let is_carried = match &mut claim {
            Claim::Held(record @ None, _) => {
                self.store.save(&[(name.clone(), Some(text.clone()))])?;
                *record = Some(text);
                true
            }
            Claim::Held(Some(record), _) | Claim::Elsewhere(Some(record), _) => *record == text,
            // The claim may be this server's own, from a try that was cut short. The file is then the only copy.
            Claim::Elsewhere(None, _) => return Ok(claim),
        };
        // The file must go, or a group that is deleted would come back.
        let aside = folder.set_aside(name)?;
        match is_carried {
            true => tracing::info!("the offsets of group {name} have moved to etcd"),
            false => tracing::warn!("etcd already has group {name}, so the offsets in {} are unused", aside.display()),
        }
        Ok(claim)
    }
}

#[cfg(test)]
mod tests;
