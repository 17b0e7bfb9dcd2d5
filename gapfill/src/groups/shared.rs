//! Groups that several servers share through a store outside them all. It is not a stable interface.
//!
//! A server *claims* a group when it is asked for it, and lets it go when it has no member. All of a server's claims
//! lapse together. Everything here may block, and runs on the thread that saves offsets, in the order asked.

use std::time::Duration;

use tickcast_wire::internal::control::GroupName;

use super::{Batch, Folder, Record};
use crate::server::Asker;

/// The most groups that a feed has.
pub const MAX_GROUPS: usize = 4096;

/// For how much longer nobody else can get a server's claims. It must not block.
pub type TimeLeft = Box<dyn Fn() -> Duration + Send + Sync>;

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
    /// The first group with a record whose name is after this; the record; and its members, on any server.
    fn group_after(&mut self, after: &str) -> Result<Option<(GroupName, String, u32)>, String>;
}

/// What the coordinator asks of the store, besides saves.
pub(crate) enum Errand {
    Claim(GroupName),
    Keep(Vec<(GroupName, u32)>),
    List(Asker, String),
}

/// What comes of an errand.
pub(crate) enum Tidings {
    Claimed(GroupName, Result<Claim, String>),
    Kept,
    Listed(Asker, String, Result<Option<(GroupName, String, u32)>, String>),
}

/// Runs errands, and carries into the store what the server's directory still has.
pub(crate) struct Runner {
    store: Box<dyn GroupStore>,
    /// Until it has been emptied.
    folder: Option<Folder>,
}

impl Runner {
    pub(crate) fn new(store: Box<dyn GroupStore>, folder: Option<Folder>) -> Self {
        Self { store, folder }
    }

    pub(crate) fn save(&mut self, batch: &Batch) -> Result<(), String> {
        let texts = batch.iter().map(|(name, record)| (name.clone(), record.as_ref().map(Record::encode)));
        self.store.save(&texts.collect::<Vec<_>>())
    }

    pub(crate) fn run(&mut self, errand: Errand) -> Tidings {
        match errand {
            Errand::Claim(name) => {
                let claim = self.claim(&name);
                Tidings::Claimed(name, claim)
            }
            Errand::Keep(groups) => {
                // Both are tried again within a second, and a member that needs the store is told why it fails.
                let _ = self.empty_folder();
                let _ = self.store.keep(&groups);
                Tidings::Kept
            }
            Errand::List(asker, after) => {
                let found = self.empty_folder().and_then(|()| self.store.group_after(&after));
                Tidings::Listed(asker, after, found)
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
        // Even a damaged file goes as it is, so that it stays an error for its group.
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
        // Or a group that is deleted would come back.
        let aside = folder.set_aside(name)?;
        match is_carried {
            true => tracing::info!("the offsets of group {name} have moved to etcd"),
            false => tracing::warn!("etcd already has group {name}, so the offsets in {} are unused", aside.display()),
        }
        Ok(claim)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Its one group has no record, and is another server's for the first few claims.
    struct Contested {
        refusals: u32,
        saved: mpsc::Sender<Option<String>>,
    }

    impl GroupStore for Contested {
        fn claim(&mut self, _: &GroupName) -> Result<Claim, String> {
            let Some(left) = self.refusals.checked_sub(1) else {
                return Ok(Claim::Held(None, Box::new(|| Duration::MAX)));
            };
            self.refusals = left;
            Ok(Claim::Elsewhere(None, "another".into()))
        }

        fn save(&mut self, records: &[(GroupName, Option<String>)]) -> Result<(), String> {
            self.saved.send(records[0].1.clone()).map_err(|cause| cause.to_string())
        }

        fn keep(&mut self, _: &[(GroupName, u32)]) -> Result<(), String> {
            Ok(())
        }

        fn group_after(&mut self, _: &str) -> Result<Option<(GroupName, String, u32)>, String> {
            Ok(None)
        }
    }

    #[test]
    fn offsets_stay_in_their_file_until_the_store_has_some() {
        let (scratch, (saved, stored)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        let file = scratch.path().join("groups/risk.offsets");
        std::fs::create_dir(file.parent().unwrap()).unwrap();
        std::fs::write(&file, "offsets").unwrap();
        let mut runner = Runner::new(Box::new(Contested { refusals: 2, saved }), Some(Folder::within(scratch.path())));
        for is_there in [true, true, false] {
            runner.run(Errand::Keep(Vec::new()));
            assert_eq!(file.exists(), is_there);
        }
        assert_eq!(Vec::from_iter(stored.try_iter()), [Some("offsets".into())]);
    }
}
