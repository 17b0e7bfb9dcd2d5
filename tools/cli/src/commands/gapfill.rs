//! `tickcast gapfill`: the server in a process of its own, beside a publisher that was told `--no-gapfill`.

use std::path::PathBuf;
use std::time::Duration;

use tickcast_gapfill::{Server, Store};
use tickcast_ring::host::gapfill_addresses;
use tickcast_ring::{ArchiveGate, Directory};
use tickcast_trust::Tls;

use crate::exit::{Outcome, Usage};
use crate::log::say;
use crate::metrics::{self, MetricsArgs};
use crate::options::archive::ArchiveArgs;
use crate::options::feed::FeedArgs;
use crate::options::limits::LimitArgs;
use crate::signals::stopping;

/// Archives a publisher's directory, and serves repairs, replays, snapshots and groups from it
///
/// It may start before the publisher, and outlives it. It runs until SIGINT or SIGTERM.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickcast gapfill --dir state &\n  tickcast publish --synthetic --dir state --no-gapfill"
)]
pub(crate) struct Args {
    /// The publisher's directory
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Where to listen [default: the feed's first gap-fill address]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    archive: ArchiveArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.metrics.serve("gapfill")?;
        let mut feed = self.feed.feed()?;
        feed.gapfill = self.listen.into_iter().chain(feed.gapfill).take(1).collect();
        let address = gapfill_addresses(&feed).map_err(|cause| Usage(cause.to_string()))?[0];
        let tls = Tls::load(&feed)?;
        let store = Store::of_directory(Directory::new(&self.dir), self.archive.options(), ArchiveGate::default())?;
        let state = if store.view().is_some() { "" } else { "; waiting for a publisher to start there" };
        let mut server = Server::bind_with(address, store, tls, self.limits.limits())?;
        metrics::watch_server(server.monitor());
        say(format_args!("gap-fill for {} listens on {}{state}", self.dir.display(), server.local_addr()));
        while !stopping() {
            server.poll(Duration::from_millis(100))?;
        }
        let counters = server.stats().counters;
        // A signal is not kept waiting by a disk that hangs. What is not synced by then is still in the ring.
        let is_whole = server.finish_within(Duration::from_millis(1500))?;
        say(format_args!(
            "answered {} requests on {} connections: {} repairs, {} replays, {} snapshots, {} commits; {} refused",
            counters.requests,
            counters.connections,
            counters.repairs,
            counters.replays,
            counters.snapshots,
            counters.commits,
            counters.refused
        ));
        if !is_whole {
            say("warning: the archive is not whole; `tickcast verify` shows what it lacks");
        }
        Ok(Outcome::Done)
    }
}
