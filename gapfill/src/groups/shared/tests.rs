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
    let mut worker =
        StoreWorker::new(Box::new(Contested { refusals: 2, saved }), Some(OffsetFolder::within(scratch.path())));
    for is_there in [true, true, false] {
        worker.run(StoreRequest::Keep(Vec::new()));
        assert_eq!(file.exists(), is_there);
    }
    assert_eq!(Vec::from_iter(stored.try_iter()), [Some("offsets".into())]);
}
