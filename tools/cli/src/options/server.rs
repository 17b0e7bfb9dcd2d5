//! The options of the commands that run a gap-fill server: its archive, object storage, its limits and etcd.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use tickcast_etcd::{Etcd, EtcdError, EtcdOptions};
use tickcast_gapfill::{ArchiveOptions, Offload};
use tickcast_options::units::duration;
use tickcast_options::{ArchiveArgs, LimitArgs};
use tickcast_wire::Feed;

use crate::exit::Usage;
use crate::signals::stopping;

/// Offloading goes on after the command has released its directory.
static OFFLOAD: OnceLock<Offload> = OnceLock::new();

/// A command that takes these must have an argument named `dir`.
#[derive(clap::Args)]
pub(crate) struct ServerArgs {
    #[command(flatten)]
    archive: ArchiveArgs,
    /// Copy complete segments to s3://BUCKET/PREFIX, as the AWS_* variables say, or to a directory. --retain-size and
    /// --retain-age then limit only what stays in --dir, and no message is lost
    #[arg(long, value_name = "LOCATION", value_parser = offload, requires = "dir", help_heading = "Archive")]
    object_store: Option<Offload>,
    #[command(flatten)]
    pub(crate) limits: LimitArgs,
    #[command(flatten)]
    pub(crate) etcd: EtcdArgs,
}

fn offload(location: &str) -> std::io::Result<Offload> {
    tickcast_objects::open(location).map(Offload::to)
}

/// Gives the last segments time to reach the object store, if any. A store that is down does not change the exit status.
pub(crate) fn finish_offload() {
    OFFLOAD.get().map(|offload| offload.finish(stopping));
}

impl ServerArgs {
    /// An option that was given, and that only a process with an archive can honour.
    pub(crate) fn archive_option(&self) -> Option<&'static str> {
        let ArchiveArgs { retain_size, retain_age, sync_interval, segment_size, snapshot_values, .. } = &self.archive;
        (retain_size.map(|_| "--retain-size"))
            .or(retain_age.map(|_| "--retain-age"))
            .or(sync_interval.map(|_| "--sync-interval"))
            .or(segment_size.map(|_| "--segment-size"))
            .or(snapshot_values.map(|_| "--snapshot-values"))
    }

    pub(crate) fn archive(&self) -> ArchiveOptions {
        let mut options = self.archive.options();
        options.object_store = self.object_store.clone().map(|offload| OFFLOAD.get_or_init(|| offload).clone());
        options
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "etcd")]
pub(crate) struct EtcdArgs {
    /// A member of the etcd cluster that keeps consumer groups and elects a --standby; repeat it, or use commas
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    etcd: Vec<String>,
    /// What this feed's keys start with [default: /tickcast/ and the first multicast group]
    #[arg(long, value_name = "KEY", requires = "etcd")]
    etcd_prefix: Option<String>,
    /// How long a silent host keeps its lease, in whole seconds from 2s [default: 3s]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "etcd")]
    etcd_lease: Option<Duration>,
    /// The certificate authorities to trust for https members, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// The certificate to show to etcd, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The private key of --etcd-cert, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// The user to log in as, if etcd has authentication on
    #[arg(long, value_name = "NAME", requires_all = ["etcd", "etcd_password_file"])]
    etcd_user: Option<String>,
    /// The file with that user's password
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

impl EtcdArgs {
    /// `None` without `--etcd`. It does not wait for etcd.
    pub(crate) fn client(&self, feed: &Feed) -> Result<Option<Etcd>, Usage> {
        if self.etcd.is_empty() {
            return Ok(None);
        }
        let mut options = EtcdOptions::new(&self.etcd, feed);
        options.prefix = self.etcd_prefix.clone().unwrap_or(options.prefix);
        options.lease = self.etcd_lease.unwrap_or(options.lease);
        options.ca_file.clone_from(&self.etcd_ca);
        options.identity_files = self.etcd_cert.clone().zip(self.etcd_key.clone());
        options.user = self.etcd_user.clone().zip(self.etcd_password_file.clone());
        let etcd = Etcd::new(&options).map_err(|cause| Usage(cause.to_string()))?;
        // A server does not use etcd until a group needs it, so check access at the start, while the operator is watching.
        let checked = etcd.clone();
        let _ = tickcast_host::spawn_background("etcd-check", move || {
            if let Err(denied @ EtcdError::Denied(_)) = checked.check_access() {
                tracing::warn!("no group can be kept: {denied}");
            }
        });
        Ok(Some(etcd))
    }
}
