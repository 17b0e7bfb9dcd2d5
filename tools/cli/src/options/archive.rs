//! The archive's options, with object storage, which only the command has.

use std::sync::OnceLock;

use tickcast_gapfill::{ArchiveOptions, Offload};
use tickcast_options::ArchiveArgs;

use crate::signals::stopping;

/// Offloading goes on after the command has released its directory.
static OFFLOAD: OnceLock<Offload> = OnceLock::new();

/// A command that takes these must have an argument named `dir`.
#[derive(clap::Args)]
pub(crate) struct StorageArgs {
    #[command(flatten)]
    archive: ArchiveArgs,
    /// Copy complete segments to s3://BUCKET/PREFIX, as the AWS_* variables say, or to a directory. --retain-size and
    /// --retain-age then limit only what stays in --dir, and no message is lost
    #[arg(long, value_name = "LOCATION", value_parser = offload, requires = "dir", help_heading = "Archive")]
    object_store: Option<Offload>,
}

fn offload(location: &str) -> std::io::Result<Offload> {
    tickcast_objects::open(location).map(Offload::to)
}

/// Gives the last segments time to reach the object store, if any. A store that is down does not change the exit status.
pub(crate) fn finish_offload() {
    OFFLOAD.get().map(|offload| offload.finish(stopping));
}

impl StorageArgs {
    pub(crate) fn options(&self) -> ArchiveOptions {
        let mut options = self.archive.options();
        options.object_store =
            self.object_store.as_ref().map(|offload| OFFLOAD.get_or_init(|| offload.clone()).clone());
        options
    }
}
