//! Keeps a gap-fill server's addresses current. A look-up can hang for many seconds, so each name has a thread of its
//! own, and whoever needs an address takes the last that was found.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::{HostError, cpus};

/// The shortest time between two look-ups of a name.
const LOOKUP_INTERVAL: Duration = Duration::from_millis(500);
/// A first look-up that takes longer counts as failed until it ends.
const SLOW_LOOKUP: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 16;

/// The names in use, so that a subscriber that is opened again while DNS is down still has their addresses.
static NAMES: Mutex<Vec<Weak<Name>>> = Mutex::new(Vec::new());

struct Name {
    /// The name, whether IPv6 comes first, and the process, since a fork does not copy the thread.
    key: (String, bool, u32),
    began: Instant,
    answer: Mutex<Answer>,
    requests: SyncSender<()>,
}

#[derive(Clone, Default)]
struct Answer {
    /// A look-up that fails leaves these as they were.
    addresses: Arc<[SocketAddr]>,
    failure: Option<HostError>,
}

/// One server, named as `HOST:PORT`. No method blocks.
pub struct Resolver {
    name: String,
    /// `None` for an address, which needs no thread.
    shared: Option<Arc<Name>>,
    answer: Answer,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Resolver {
    /// Starts the first look-up. Addresses of the family that `ipv6` says will come first.
    pub fn new(name: &str, ipv6: bool) -> Result<Self, HostError> {
        if let Ok(address) = name.parse() {
            let answer = Answer { addresses: [address].into(), failure: None };
            return Ok(Self { name: name.into(), shared: None, answer });
        }
        let is_host = |host: &str| !host.is_empty() && !host.contains(|it: char| it <= ' ' || "/,@".contains(it));
        if !name.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok()) {
            return Err(HostError(format!("gap-fill server {name:?} is not HOST:PORT; write it like 10.0.0.5:7702")));
        }
        let shared = Name::share((name.into(), ipv6, std::process::id()))?;
        let answer = lock(&shared.answer).clone();
        Ok(Self { name: name.into(), shared: Some(shared), answer })
    }

    /// As the user wrote it, which is what its certificate must say.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Asks for another look-up.
    pub fn refresh(&self) {
        if let Some(shared) = &self.shared {
            let _ = shared.requests.try_send(());
        }
    }

    /// The last addresses that it was found to have.
    pub fn addresses(&mut self) -> &[SocketAddr] {
        if let Some(answer) = self.shared.as_ref().and_then(|shared| shared.answer.try_lock().ok()) {
            self.answer.clone_from(&answer);
        }
        &self.answer.addresses
    }

    /// Whether the first look-up is still under way.
    pub fn is_pending(&mut self) -> bool {
        self.addresses().is_empty() && self.answer.failure.is_none()
    }

    /// For how long the name has been in use in this process.
    pub(crate) fn age(&self) -> Duration {
        self.shared.as_ref().map_or(Duration::ZERO, |shared| shared.began.elapsed())
    }

    /// Why the last look-up gave no address, if it did not.
    pub fn failure(&mut self) -> Option<HostError> {
        if self.is_pending() && self.age() >= SLOW_LOOKUP {
            return Some(failure(&self.name, "the resolver does not answer"));
        }
        self.answer.failure.clone()
    }
}

impl Name {
    fn share(key: (String, bool, u32)) -> Result<Arc<Self>, HostError> {
        let mut names = lock(&NAMES);
        names.retain(|name| name.strong_count() > 0);
        if let Some(known) = names.iter().filter_map(Weak::upgrade).find(|name| name.key == key) {
            let _ = known.requests.try_send(());
            return Ok(known);
        }
        let (requests, requested) = mpsc::sync_channel(1);
        let name = Arc::new(Self { key, began: Instant::now(), answer: Mutex::default(), requests });
        let weak = Arc::downgrade(&name);
        let spawned = cpus::spawn_background("resolver", move || serve(&weak, &requested));
        spawned.map_err(|cause| HostError(format!("cannot start a thread to look up {}: {cause}", name.key.0)))?;
        names.push(Arc::downgrade(&name));
        Ok(name)
    }

    fn look_up(&self) {
        let (name, ipv6, _) = &self.key;
        let found = name.to_socket_addrs();
        let mut answer = lock(&self.answer);
        answer.failure = found.as_ref().err().map(|cause| failure(name, &cause.to_string()));
        let Ok(mut found) = found.map(Vec::from_iter) else { return };
        // A resolver may shuffle them, and a client that tries each in turn needs one order.
        let place = |address: &SocketAddr| answer.addresses.iter().position(|known| known == address);
        found.sort_by_key(|address| (address.is_ipv6() != *ipv6, place(address)));
        found.dedup();
        found.truncate(MAX_ADDRESSES);
        answer.addresses = found.into();
    }
}

/// Ends when the name is no longer in use.
fn serve(name: &Weak<Name>, requested: &Receiver<()>) {
    loop {
        let Some(()) = name.upgrade().map(|name| name.look_up()) else { return };
        thread::sleep(LOOKUP_INTERVAL);
        let Ok(()) = requested.recv() else { return };
    }
}

fn failure(name: &str, cause: &str) -> HostError {
    let cause = cause.trim_start_matches("failed to lookup address information: ");
    HostError(format!("cannot look up the gap-fill server {name}: {cause}; check the name and DNS, or give an address"))
}

#[cfg(test)]
mod tests;
