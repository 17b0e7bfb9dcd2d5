//! Posts alerts from a thread of its own. The caller never waits for the endpoint, and every alert is accounted for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, net::IpAddr, thread, time::Duration};

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A response is read only so that its connection can be used again.
const MAX_RESPONSE_BYTES: u64 = 64 << 10;

/// The settings of a [`Webhook`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WebhookOptions {
    /// The limit of one attempt, from looking up the host to the end of the response; 2 s by default.
    pub timeout: Duration,
    /// Further attempts after a timeout, a failed connection, or status 408, 429 or 5xx; 3 by default.
    pub retries: u32,
    /// How many alerts may wait, at least 1; 10,000 by default. Further ones are dropped, and counted.
    pub queue: usize,
}

impl Default for WebhookOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(2), retries: 3, queue: 10_000 }
    }
}

/// Why a [`Webhook`] cannot start. No message repeats the URL, which often holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WebhookError {
    /// Not an HTTP or HTTPS URL.
    #[error("the webhook is not a URL like https://example.com/alerts")]
    Url,
    /// The system refused a thread.
    #[error("cannot start the webhook's thread: {0}")]
    Thread(io::Error),
}

/// What became of the alerts that were given to a [`Webhook`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deliveries {
    /// Answered with status 2xx.
    pub delivered: u64,
    /// Refused, or out of attempts.
    pub failed: u64,
    /// Never tried, since the queue was full.
    pub dropped: u64,
    /// In the queue, or being tried.
    pub waiting: u64,
    /// Why the latest attempt that failed did so.
    pub last_error: Option<String>,
}

/// Posts JSON to one URL, in order. Dropping it abandons what is waiting.
///
/// ```no_run
/// # use tickcast_analytics::{Alert, Webhook, WebhookOptions};
/// # fn example(alert: Alert<'_>) -> Result<(), tickcast_analytics::WebhookError> {
/// let webhook = Webhook::start("http://127.0.0.1:8080/alerts", WebhookOptions::default())?;
/// webhook.post(alert.key(), format!(r#"{{"rule":"{}"}}"#, alert.rule.name()).into());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Webhook {
    queue: SyncSender<(String, Vec<u8>)>,
    shared: Arc<WebhookState>,
}

#[derive(Debug, Default)]
struct WebhookState {
    /// Never held across I/O.
    deliveries: Mutex<Deliveries>,
    abandoned: AtomicBool,
}

impl WebhookState {
    fn deliveries(&self) -> MutexGuard<'_, Deliveries> {
        self.deliveries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Webhook {
    /// Checks the URL and starts the thread. Nothing is sent yet.
    pub fn start(url: &str, options: WebhookOptions) -> Result<Self, WebhookError> {
        let url: Uri = url.parse().map_err(|_| WebhookError::Url)?;
        let host = url.host().filter(|host| !host.is_empty() && matches!(url.scheme_str(), Some("http" | "https")));
        let agent = agent(host.ok_or(WebhookError::Url)?, options.timeout);
        let ((queue, alerts), shared) = (sync_channel(options.queue.max(1)), Arc::<WebhookState>::default());
        let worker = WebhookWorker { agent, url, retries: options.retries, shared: shared.clone() };
        tickcast_host::spawn_background("webhook", move || worker.run(alerts)).map_err(WebhookError::Thread)?;
        Ok(Self { queue, shared })
    }

    /// Queues `json`, to be sent with `key` as its `Idempotency-Key`. Returns `false` if the queue is full.
    pub fn post(&self, key: String, json: Vec<u8>) -> bool {
        let mut deliveries = self.shared.deliveries();
        let queued = self.queue.try_send((key, json)).is_ok();
        *if queued { &mut deliveries.waiting } else { &mut deliveries.dropped } += 1;
        queued
    }

    /// What became of the alerts so far.
    pub fn deliveries(&self) -> Deliveries {
        self.shared.deliveries().clone()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Relaxed);
    }
}

fn agent(host: &str, timeout: Duration) -> Agent {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let local = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but is a far lighter build than the alternative")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder()
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would send alerts to a host that the user never named.
        .max_redirects(0)
        .proxy(if local { None } else { Proxy::try_from_env() })
        .user_agent(concat!("tickcast/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .build()
        .new_agent()
}

struct WebhookWorker {
    agent: Agent,
    url: Uri,
    retries: u32,
    shared: Arc<WebhookState>,
}

impl WebhookWorker {
    fn run(self, alerts: Receiver<(String, Vec<u8>)>) {
        for (key, json) in alerts {
            let delivered = self.deliver(&key, &json);
            let mut deliveries = self.shared.deliveries();
            deliveries.waiting -= 1;
            *if delivered { &mut deliveries.delivered } else { &mut deliveries.failed } += 1;
        }
    }

    fn deliver(&self, key: &str, json: &[u8]) -> bool {
        let (mut backoff, mut retries) = (FIRST_BACKOFF, self.retries);
        while !self.shared.abandoned.load(Relaxed) {
            let (why, may_retry) = match self.attempt(key, json) {
                Ok(200..=299) => return true,
                Ok(status) => (format!("HTTP status {status}"), matches!(status, 408 | 429 | 500..)),
                Err(error) => (error.to_string(), true),
            };
            self.shared.deliveries().last_error = Some(why);
            if !may_retry || retries == 0 {
                break;
            }
            thread::sleep(backoff);
            backoff = (2 * backoff).min(MAX_BACKOFF);
            retries -= 1;
        }
        false
    }

    fn attempt(&self, key: &str, json: &[u8]) -> Result<u16, ureq::Error> {
        let request = self.agent.post(&self.url).content_type("application/json").header("Idempotency-Key", key);
        let mut response = request.send(json)?;
        let _ = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec();
        Ok(response.status().as_u16())
    }
}
