//! `tickcast gapfill`: the server in a process of its own, beside a publisher or as a mirror of one.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tickcast_gapfill::{Mirror, MirrorError, Server, ServerCounters, ServerError, Store};
use tickcast_host::{check_core, own_gapfill_address, pin_to_core};
use tickcast_options::{FeedArgs, WAITS, choose, units};
use tickcast_ring::{ArchiveGate, Directory};
use tickcast_subscriber::Wait;
use tickcast_trust::{Keys, Tls};
use tickcast_wire::Feed;

use crate::exit::{Outcome, Usage};
use crate::log::say;
use crate::metrics::{self, MetricsArgs};
use crate::options::server::ServerArgs;
use crate::signals::stopping;

/// The longest wait before signals are checked.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

/// Archives a publisher's directory, and serves repairs, replays, snapshots and groups from it
///
/// It may start before the publisher, and outlives it. It runs until SIGINT or SIGTERM.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickcast gapfill --dir state &\n  tickcast publish --synthetic --dir state --no-gapfill\n  tickcast gapfill --mirror --dir copy --interface eth0 --gapfill 198.18.0.1:7702"
)]
pub(crate) struct Args {
    /// The publisher's directory, or the mirror's own
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Keep a copy of a feed that is published elsewhere: follow it by multicast, and repair from --gapfill. Subscribers on
    /// this host can read it with --transport shm
    #[arg(long)]
    mirror: bool,
    /// Have the mirror receive by AF_XDP, in place of the kernel's UDP; this host's subscribers then need --transport shm
    #[arg(long, requires = "mirror")]
    xdp: bool,
    /// Pin the mirror's receiving thread to this CPU; implies --wait spin
    #[arg(long, value_name = "N", requires = "mirror", value_parser = units::cpu)]
    core: Option<usize>,
    /// Whether the mirror sleeps or spins while nothing arrives [default: block]
    #[arg(long, value_name = "block|spin", requires = "mirror", value_parser = |word: &str| choose(word, &WAITS))]
    wait: Option<Wait>,
    /// Where to listen [default: the first of the feed's gap-fill addresses that is this host's; for a mirror, port 7702 of the interface]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.core.map(check_core).transpose()?;
        self.metrics.serve("gapfill")?;
        let feed = self.feed.feed()?;
        let (tls, limits) = (Tls::load_for_server(&feed)?, self.server.limits.limits());
        let address = self.address(feed.clone())?;
        let etcd = self.server.etcd.client(&feed)?;
        Directory::new(&self.dir).protect(&feed)?;
        let bind = move |store| -> Result<_, ServerError> {
            let mut server = Server::bind_with(address, store, tls.clone(), limits)?;
            etcd.iter().try_for_each(|etcd| tickcast_etcd::keep_groups(etcd, &mut server))?;
            metrics::watch_server(server.monitor());
            Ok(server)
        };
        let (counters, finished) = if self.mirror {
            let mut mirror = match Mirror::open_with_xdp(feed, &self.dir, self.server.archive(), self.xdp, bind) {
                Err(error @ MirrorError::NoOrigin) => anyhow::bail!(Usage(format!("{error} with --gapfill"))),
                opened => opened?,
            };
            self.core.map(pin_to_core).transpose()?;
            mirror.set_wait(self.wait.unwrap_or(if self.core.is_some() { Wait::Spin } else { Wait::Block }));
            say(format_args!("a mirror in {} listens on {}", self.dir.display(), mirror.local_addr()));
            let mut mirror_metrics = metrics::MirrorMetrics::default();
            while !stopping() {
                mirror_metrics.watch_mirror(&mut mirror);
                mirror.poll(POLL_TIMEOUT)?;
            }
            (mirror.stats().counters, mirror.finish().map_err(anyhow::Error::from))
        } else {
            let store = Store::of_directory(Directory::new(&self.dir), self.server.archive(), ArchiveGate::default())?;
            let state = if store.view().is_some() { "" } else { "; waiting for a publisher to start there" };
            let mut server = bind(store)?.with_keys(Keys::load(&feed)?);
            say(format_args!("gap-fill for {} listens on {}{state}", self.dir.display(), server.local_addr()));
            while !stopping() {
                server.poll(POLL_TIMEOUT)?;
            }
            // A disk that hangs must not delay the exit. What is not synced by then is still in the ring.
            (server.stats().counters, server.finish_within(Duration::from_millis(1500)).map_err(Into::into))
        };
        let ServerCounters { requests, connections, repairs, replays, snapshots, commits, refused, .. } = counters;
        say(format_args!(
            "answered {requests} requests on {connections} connections: {repairs} repairs, {replays} replays, \
             {snapshots} snapshots, {commits} commits; {refused} refused"
        ));
        finished.map(|()| Outcome::Done)
    }

    /// For a mirror, the feed's gap-fill addresses are the servers that it repairs from, and not where it listens.
    fn address(&self, mut feed: Feed) -> Result<SocketAddr, Usage> {
        if self.mirror || self.listen.is_some() {
            feed.gapfill = Vec::from_iter(self.listen.clone());
        }
        own_gapfill_address(&feed).map_err(|cause| Usage(cause.to_string()))
    }
}
