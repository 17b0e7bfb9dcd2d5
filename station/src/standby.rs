//! A publisher that waits its turn on another host: it mirrors whoever leads, and takes over when etcd elects it.
//!
//! etcd is asked on a thread of its own, so that a member which hangs holds up neither the mirror nor its clients.

use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tickcast_etcd::internal::{Campaign, Candidate, Election, Term};
use tickcast_etcd::{Etcd, EtcdError, Leader};
use tickcast_gapfill::ServerMonitor;
use tickcast_gapfill::internal::StandbyMirror;
use tickcast_publisher::internal::{LeaderLease, check_xdp};
use tickcast_ring::Directory;
use tickcast_subscriber::Monitor;
use tickcast_trust::{Keys, Tls};
use tickcast_wire::{Feed, Session};

use crate::gapfill::{bind, free_address};
use crate::{Builder, Error, Options, Station};

const CAMPAIGN_INTERVAL: Duration = Duration::from_millis(50);
/// etcd is silent for about this long whenever its own members hold an election.
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(1);
const WARNING_EVERY: Duration = Duration::from_secs(10);
/// Each try costs etcd the check of a password.
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(1);
/// A standby that does not notice its election in this time has hung, and must not keep the lease.
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// From then until the publisher is first polled, which includes opening the archive.
const LONGEST_TAKEOVER: Duration = Duration::from_secs(60);

/// A [`Station`] that is yet to be elected. Every host that may publish the feed starts as one, the first too.
///
/// ```no_run
/// use std::time::Duration;
/// use tickcast_station::{Etcd, EtcdOptions, Feed, Standby};
///
/// let feed = Feed::default();
/// let etcd = Etcd::new(&EtcdOptions::new(["http://127.0.0.1:2379"], &feed))?;
/// let mut standby = Standby::builder(feed, &etcd).directory("state").open()?;
/// while !standby.poll(Duration::from_millis(20))? {}
/// let station = standby.take_over()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Standby {
    feed: Feed,
    options: Options,
    follower: StandbyMirror,
    /// Where other hosts reach its gap-fill.
    advertised: String,
    /// For a feed that has no session yet.
    new_session: Session,
    /// `None` while it should only watch.
    candidate: Arc<Mutex<Option<Candidate>>>,
    outcomes: Receiver<Result<Campaign, EtcdError>>,
    leader: Option<Leader>,
    /// When etcd last named a leader; until then, when the standby started.
    leader_named_at: Instant,
    term: Option<Term>,
}

impl Standby {
    /// Starts on the options of a standby for `feed`. Give it a directory, and leave gap-fill on.
    pub fn builder(feed: Feed, etcd: &Etcd) -> Builder<Self> {
        let open =
            |feed, options: &Options| Self::open(feed, options, options.etcd.as_ref().ok_or(Error::StandbyOptions)?);
        Builder::new(feed, open).etcd(etcd)
    }

    /// Starts gap-fill on the directory, and starts to ask etcd who leads. The options must name a directory, and leave
    /// gap-fill on. Consumer groups are kept in `etcd` too.
    pub fn open(mut feed: Feed, options: &Options, etcd: &Etcd) -> Result<Self, Error> {
        let Some(path) = options.directory.as_ref().filter(|_| options.gapfill && !options.history) else {
            return Err(Error::StandbyOptions);
        };
        Directory::new(path).check_no_publisher()?;
        options.core.map(tickcast_host::check_core).transpose()?;
        // A bad key must be reported at the start, and not only after an election.
        Keys::load(&feed)?;
        options.xdp.then(|| check_xdp(&feed)).transpose()?;
        let (address, tls) = (free_address(&feed)?, Tls::load_for_server(&feed)?);
        let options = Options { etcd: Some(etcd.clone()), ..options.clone() };
        let advertised = advertised_name(address, &feed)?;
        let (own, archive) = (options.clone(), options.archive.clone());
        let follower =
            StandbyMirror::open(feed.clone(), path, archive, move |store| bind(address, store, tls.clone(), &own))?;
        // A takeover must not depend on DNS.
        feed.gapfill = vec![address.to_string()];
        let (candidate, (sender, outcomes)) = (Arc::default(), mpsc::sync_channel(1));
        let (etcd, shared) = (etcd.clone(), Arc::clone(&candidate));
        let spawned = tickcast_host::spawn_background("election", move || campaign(&etcd, &shared, &sender));
        spawned.map_err(|cause| EtcdError::Thread(cause.to_string()))?;
        let new_session = Session((tickcast_host::random() as u32).max(1));
        Ok(Self {
            feed,
            options,
            follower,
            advertised,
            new_session,
            candidate,
            outcomes,
            leader: None,
            leader_named_at: Instant::now(),
            term: None,
        })
    }

    /// Mirrors the leader for at most about `timeout`. Returns whether it has been elected; then take over at once.
    pub fn poll(&mut self, timeout: Duration) -> Result<bool, Error> {
        if self.term.is_some() {
            return Ok(true);
        }
        self.follower.mirror.poll(timeout)?;
        // Whatever it has not fetched when it takes over is missing from the feed's history.
        let candidate = (!self.follower.is_catching_up()).then(|| {
            let (session, used_era) = self.follower.seen().unzip();
            Candidate { gapfill: self.advertised.clone(), session: session.unwrap_or(self.new_session), used_era }
        });
        *self.candidate.lock().unwrap_or_else(PoisonError::into_inner) = candidate;
        match self.outcomes.try_recv().ok().transpose()?.inspect(|_| self.leader_named_at = Instant::now()) {
            Some(Campaign::Won(term)) => self.term.insert(term).permit().expect_progress_within(LONGEST_TAKEOVER),
            Some(Campaign::Lost(leader)) if self.leader.as_ref() != Some(&leader) => {
                tracing::info!("standing by: the publisher at {} leads in era {}", leader.gapfill, leader.era);
                if let Err(error) = self.follower.add_source(&leader.gapfill) {
                    tracing::warn!("this standby cannot mirror the leader: {error}");
                }
                self.leader = Some(leader);
            }
            _ => {}
        }
        Ok(self.term.is_some())
    }

    /// Becomes the publisher, from the first sequence number of a new era. If it is not yet elected, it waits for that.
    ///
    /// The station fails with [`Deposed`](crate::PublisherError::Deposed) once its lease is in doubt. The lease is
    /// renewed only while the station sends or is polled: first within a minute, then within each third of the lease.
    pub fn take_over(mut self) -> Result<Station, Error> {
        let term = loop {
            self.poll(CAMPAIGN_INTERVAL)?;
            if let Some(term) = self.term.take() {
                break term;
            }
        };
        self.follower.hand_over(term.session)?;
        Station::open_with(self.feed, &self.options, Some(Arc::new(Elected(term))))
    }

    /// Where its gap-fill listens.
    pub fn gapfill_address(&self) -> SocketAddr {
        self.follower.mirror.local_addr()
    }

    /// See [`Mirror::monitor`](tickcast_gapfill::Mirror::monitor).
    pub fn gapfill_monitor(&self) -> Option<ServerMonitor> {
        self.follower.mirror.monitor()
    }

    /// See [`Mirror::subscriber_monitor`](tickcast_gapfill::Mirror::subscriber_monitor).
    pub fn subscriber_monitor(&mut self) -> Option<Monitor> {
        self.follower.mirror.subscriber_monitor()
    }

    /// The leader that etcd last named, and how long ago it did. With none, the time is since the standby opened.
    pub fn leader(&self) -> (Option<&Leader>, Duration) {
        (self.leader.as_ref(), self.leader_named_at.elapsed())
    }
}

/// How other hosts are to write this host's address: as the feed does, which is what a certificate would name.
fn advertised_name(mut address: SocketAddr, feed: &Feed) -> Result<String, Error> {
    if address.ip().is_unspecified() {
        address.set_ip(tickcast_host::Interface::find(feed.interface(0), address.is_ipv6())?.address);
    }
    Ok(tickcast_host::gapfill_name(feed, address))
}

/// Ends when it has won, or when the standby is gone.
fn campaign(etcd: &Etcd, shared: &Arc<Mutex<Option<Candidate>>>, outcomes: &SyncSender<Result<Campaign, EtcdError>>) {
    let mut warn_at = Instant::now() + FIRST_WARNING_AFTER;
    // Until etcd has shown that it would let this host lead, a denial is a mistake in the options, and ends the standby.
    let (mut election, mut has_access) = (Election::new(etcd), false);
    while Arc::strong_count(shared) > 1 {
        let candidate = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut outcome = match candidate {
            Some(candidate) => election.campaign(&candidate).map(Some),
            None => election.leader().map(|leader| leader.map(Campaign::Lost)),
        };
        match &outcome {
            Ok(Some(Campaign::Won(term))) => term.permit().expect_progress_within(LONGEST_POLL),
            Ok(_) if !has_access => match etcd.check_access() {
                Err(denied @ EtcdError::Denied(_)) => outcome = Err(denied),
                checked => has_access = checked.is_ok(),
            },
            _ => {}
        }
        let is_denied = matches!(outcome, Err(EtcdError::Denied(_)));
        let is_transient = matches!(outcome, Err(EtcdError::Unavailable(_))) || is_denied && has_access;
        match outcome.transpose() {
            Some(Err(error)) if is_transient && Instant::now() >= warn_at => {
                warn_at = Instant::now() + WARNING_EVERY;
                tracing::warn!("{error}; this standby cannot take over meanwhile");
            }
            Some(Err(_)) if is_transient => {}
            None => {}
            Some(outcome) => {
                warn_at = Instant::now() + FIRST_WARNING_AFTER;
                let is_last = !matches!(outcome, Ok(Campaign::Lost(_)));
                if outcomes.send(outcome).is_err() || is_last {
                    return;
                }
            }
        }
        thread::sleep(if is_denied { RETRY_AFTER_DENIAL } else { CAMPAIGN_INTERVAL });
    }
}

#[derive(Debug)]
struct Elected(Term);

impl LeaderLease for Elected {
    fn session_and_era(&self) -> (Session, u64) {
        (self.0.session, self.0.era)
    }

    fn is_valid(&self) -> bool {
        self.0.permit().show_progress()
    }

    fn reserve_era(&self, era: u64) -> bool {
        self.0.reserve_era(era).inspect_err(|error| tracing::error!("cannot go on into era {era}: {error}")).is_ok()
    }
}
