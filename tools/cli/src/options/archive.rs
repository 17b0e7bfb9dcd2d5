//! How much the archive keeps, where it is offloaded, and how soon it is durable.

use std::sync::OnceLock;
use std::time::Duration;

use tickcast_gapfill::{ArchiveOptions, Offload};

use super::units::{duration, size};
use crate::signals::stopping;

/// It goes on after the command has let go of its directory.
static OFFLOAD: OnceLock<Offload> = OnceLock::new();

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Archive")]
pub(crate) struct ArchiveArgs {
    /// Remove the oldest segments while the archive is larger than this [default: keep everything]
    #[arg(long, value_name = "SIZE", value_parser = retained_size, requires = "dir")]
    retain_size: Option<u64>,
    /// Remove segments that were last written longer ago than this [default: keep everything]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "dir")]
    retain_age: Option<Duration>,
    /// How often the archive is synced: about what a power loss can take [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "dir")]
    sync_interval: Option<Duration>,
    /// The size at which a segment file ends, from 64KiB to 4GiB [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = segment_size, requires = "dir")]
    segment_size: Option<u64>,
    /// Copy complete segments to s3://BUCKET/PREFIX, as the AWS_* variables say, or to a directory. --retain-size and
    /// --retain-age then limit only what stays in --dir, and no message is lost
    #[arg(long, value_name = "LOCATION", value_parser = offload, requires = "dir")]
    object_store: Option<Offload>,
    /// How many last values, one for each topic and kind, a channel keeps in memory for snapshots [default: 8000000]
    #[arg(long, value_name = "N", value_parser = snapshot_values)]
    snapshot_values: Option<usize>,
}

fn snapshot_values(text: &str) -> Result<usize, &'static str> {
    let count = text.replace('_', "").parse().ok();
    count.filter(|count| ArchiveOptions::SNAPSHOT_VALUES.contains(count)).ok_or("give a number from 100 to 100000000")
}

fn offload(location: &str) -> std::io::Result<Offload> {
    tickcast_objects::open(location).map(Offload::to)
}

/// Gives the last segments time to reach the object store, if there is one. A store that is down changes no status.
pub(crate) fn finish_offload() {
    OFFLOAD.get().map(|offload| offload.finish(stopping));
}

fn retained_size(text: &str) -> Result<u64, String> {
    // A bare number is more likely a forgotten unit than a wish to delete everything.
    Some(size(text)?).filter(|bytes| *bytes >= ArchiveOptions::MIN_SEGMENT_BYTES).ok_or("give at least 64KiB".into())
}

fn segment_size(text: &str) -> Result<u64, String> {
    let limits = ArchiveOptions::MIN_SEGMENT_BYTES..=ArchiveOptions::MAX_SEGMENT_BYTES;
    Some(size(text)?).filter(|bytes| limits.contains(bytes)).ok_or("give 64KiB to 4GiB".into())
}

impl ArchiveArgs {
    /// The command that flattens these must have an argument named `dir`.
    pub(crate) fn options(&self) -> ArchiveOptions {
        let mut options = ArchiveOptions::default();
        (options.retain_bytes, options.retain_age) = (self.retain_size, self.retain_age);
        options.sync_interval = self.sync_interval.unwrap_or(options.sync_interval);
        options.segment_bytes = self.segment_size.unwrap_or(options.segment_bytes);
        options.snapshot_values = self.snapshot_values.unwrap_or(options.snapshot_values);
        options.object_store =
            self.object_store.as_ref().map(|offload| OFFLOAD.get_or_init(|| offload.clone()).clone());
        options
    }
}
