//! `--metrics`: each part of a command registers a source, and other threads read the sources when they are scraped.
//!
//! A source must not wait for the thread that does the work, which may be stuck; that is when it is needed most.

mod http;
mod mirroring;
mod page;
mod receiving;
mod sending;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Context;
pub(crate) use mirroring::Follower;
pub(crate) use page::Page;
pub(crate) use receiving::{watch_output, watch_subscriber, watch_subscription};
pub(crate) use sending::{watch_inactive, watch_server, watch_station};

use crate::log::say;

const POST_EVERY: Duration = Duration::from_millis(20);

type Source = Arc<Mutex<dyn FnMut(&mut Page) + Send>>;

static IS_SERVED: AtomicBool = AtomicBool::new(false);
static SOURCES: Mutex<BTreeMap<&str, Source>> = Mutex::new(BTreeMap::new());

#[derive(clap::Args)]
pub(crate) struct MetricsArgs {
    /// Serve Prometheus metrics at http://HOST:PORT/metrics
    #[allow(rustdoc::bare_urls)]
    #[arg(long, value_name = "HOST:PORT", value_parser = address, help_heading = "Monitoring")]
    metrics: Option<String>,
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_whole = text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    is_whole
        .then(|| text.into())
        .ok_or("give a host and a port, like 127.0.0.1:9770, or 0.0.0.0:9770 for every interface")
}

impl MetricsArgs {
    /// Call it first: before any source is registered, and before pinning, which its threads would inherit.
    pub(crate) fn serve(&self, command: &'static str) -> anyhow::Result<()> {
        let Some(address) = &self.metrics else { return Ok(()) };
        let listener = TcpListener::bind(address).map_err(|cause| {
            anyhow::anyhow!("cannot serve metrics on {address}: {cause}; give --metrics a free port of this host")
        })?;
        IS_SERVED.store(true, Relaxed);
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        watch("process", move |page| {
            let labels = [("command", command), ("version", env!("CARGO_PKG_VERSION"))];
            page.gauge("build_info", "The command and its version.").with(&labels, 1);
            page.gauge("start_time_seconds", "When the process started, since 1970.").is(started);
        });
        say(format_args!("metrics at http://{}/metrics", listener.local_addr()?));
        http::serve(listener, render).context("cannot start the thread that serves metrics")
    }
}

/// Whether anything will read a source.
pub(crate) fn is_served() -> bool {
    IS_SERVED.load(Relaxed)
}

/// Registers a source, in place of any that had this name.
pub(crate) fn watch(name: &'static str, source: impl FnMut(&mut Page) + Send + 'static) {
    if is_served() {
        lock(&SOURCES).insert(name, Arc::new(Mutex::new(source)));
    }
}

fn render() -> String {
    let (mut page, sources) = (Page::default(), lock(&SOURCES).clone());
    sources.values().for_each(|source| lock(source)(&mut page));
    page.into_text()
}

fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A source for counts that only a command's own loop has.
pub(crate) struct Board<T> {
    posted: Option<(Arc<Mutex<T>>, Instant)>,
}

impl<T: Default + Send + 'static> Board<T> {
    pub(crate) fn new(name: &'static str, show: fn(&T, &mut Page)) -> Self {
        let shared = Arc::new(Mutex::new(T::default()));
        let posted = is_served().then(|| (shared.clone(), Instant::now()));
        watch(name, move |page| show(&lock(&shared), page));
        Self { posted }
    }

    /// Posts if it has not for 20 ms. It is for a loop that is about to wait.
    pub(crate) fn post(&mut self, counts: impl FnOnce() -> T) {
        if self.posted.as_ref().is_some_and(|(_, at)| at.elapsed() >= POST_EVERY) {
            self.post_now(counts);
        }
    }

    /// Posts, unless a scrape is reading at this instant.
    pub(crate) fn post_now(&mut self, counts: impl FnOnce() -> T) {
        if let Some((shared, posted_at)) = &mut self.posted
            && let Ok(mut posted) = shared.try_lock()
        {
            (*posted, *posted_at) = (counts(), Instant::now());
        }
    }
}
