//! Renews a lease, and says until when its holder may act.
//!
//! The deadline is counted from before a renewal was sent, less a margin, so it passes before etcd lets the lease go.
//! Each member is asked by a thread of its own, so that one which hangs delays no renewal. Those threads outlive a
//! holder that hangs, so a holder that is watched must keep showing progress, or they stop renewing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{ops::Deref, thread, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

use crate::client::{READ_TIMEOUT, WRITE_TIMEOUT};
use crate::keys::{entries, named, number};
use crate::{Etcd, EtcdError, Result};

/// Far more often than one member needs: what is left of the lease must outlast an election among the members.
const RENEWALS_PER_LEASE: u32 = 15;
/// The margin, for clocks that differ in rate and for an act that has begun, is the lease over this.
const MARGINS_PER_LEASE: u32 = 12;
/// A watched holder must show progress within the lease over this.
const SILENCES_PER_LEASE: u32 = 3;
const ENDED: u64 = 0;

/// Unlike `Instant`, this clock goes on while the host is suspended, as the lease does.
fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Whether a lease's holder may act. It is cheap to ask, from any thread.
#[derive(Debug, Default)]
pub struct Permit {
    until_ns: AtomicU64,
    /// No renewal is sent after this.
    progress_due_ns: AtomicU64,
    max_silence: Duration,
}

impl Permit {
    /// Whether nobody else can have taken the holder's place. It costs one reading of the clock.
    ///
    /// It is false while etcd is out of reach, and true again if the lease turns out to have lasted.
    #[inline]
    pub fn is_valid(&self) -> bool {
        now_ns() < self.until_ns.load(Relaxed)
    }

    /// Whether the lease is known to be gone, so that the permit will never be valid again.
    pub fn has_ended(&self) -> bool {
        self.until_ns.load(Relaxed) == ENDED
    }

    /// From now on the lease is renewed only while its holder [shows progress](Self::show_progress). It has this long
    /// to begin.
    pub fn expect_progress_within(&self, time: Duration) {
        self.progress_due_ns.store(now_ns() + time.as_nanos() as u64, Relaxed);
    }

    /// As [`is_valid`](Self::is_valid), and keeps the renewals going for a third of the lease.
    pub fn show_progress(&self) -> bool {
        let now_ns = now_ns();
        self.progress_due_ns.store(now_ns + self.max_silence.as_nanos() as u64, Relaxed);
        now_ns < self.until_ns.load(Relaxed)
    }

    /// For how much longer it is valid. Only a renewal makes this grow.
    pub fn time_left(&self) -> Duration {
        Duration::from_nanos(self.until_ns.load(Relaxed).saturating_sub(now_ns()))
    }

    fn extend(&self, until_ns: u64) {
        let _ = self.until_ns.fetch_update(Relaxed, Relaxed, |old| (old != ENDED).then_some(old.max(until_ns)));
    }

    pub(crate) fn end(&self) {
        self.until_ns.store(ENDED, Relaxed);
    }
}

/// It is renewed until it is dropped, and then given up, with its keys.
#[derive(Debug)]
pub(crate) struct Lease(Arc<LeaseState>);

/// What a lease shares with the threads that renew it.
#[derive(Debug)]
pub(crate) struct LeaseState {
    pub(crate) etcd: Etcd,
    pub(crate) id: i64,
    pub(crate) permit: Permit,
    /// Once this is set, a renewal counts only if a majority says that the key is still the lease's.
    pub(crate) guarded_key: OnceLock<String>,
    /// Whether the reason that renewals have stopped has been logged.
    has_warned: AtomicBool,
}

impl Lease {
    pub(crate) fn grant(etcd: &Etcd) -> Result<Self> {
        let sent_ns = now_ns();
        // If the reply is lost, so is a lease with no keys.
        let answer = etcd.call("lease/grant", &json!({ "TTL": etcd.lease.as_secs() }), WRITE_TIMEOUT)?;
        let id = number(&answer["ID"]);
        if id == 0 {
            return Err(EtcdError::Unavailable("it granted no lease".into()));
        }
        let permit = Permit {
            until_ns: deadline_ns(sent_ns, number(&answer["TTL"]), etcd).into(),
            progress_due_ns: u64::MAX.into(),
            max_silence: etcd.lease / SILENCES_PER_LEASE,
        };
        let state =
            LeaseState { etcd: etcd.clone(), id, permit, guarded_key: OnceLock::new(), has_warned: false.into() };
        let lease = Self(state.into());
        for member in 0..etcd.members.len() {
            let state = lease.0.clone();
            let spawned = tickcast_host::spawn_background("etcd-lease", move || state.keep_renewing(member));
            spawned.map_err(|cause| EtcdError::Thread(cause.to_string()))?;
        }
        Ok(lease)
    }
}

impl Deref for Lease {
    type Target = Arc<LeaseState>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let LeaseState { etcd, id, permit, .. } = &*self.0;
        permit.end();
        // One try: an exit must not wait for etcd, and the lease runs out by itself.
        let _ = etcd.ask(etcd.preferred.load(Relaxed), "lease/revoke", &json!({ "ID": id.to_string() }), READ_TIMEOUT);
    }
}

fn deadline_ns(sent_ns: u64, granted_seconds: i64, etcd: &Etcd) -> u64 {
    let lease = etcd.lease.min(Duration::from_secs(granted_seconds.max(0) as u64));
    sent_ns + (lease - lease / MARGINS_PER_LEASE).as_nanos() as u64
}

impl LeaseState {
    fn keep_renewing(&self, member: usize) {
        let (period, mut began_ns) = (self.etcd.lease / RENEWALS_PER_LEASE, now_ns());
        loop {
            thread::sleep(period.saturating_sub(Duration::from_nanos(now_ns() - began_ns)));
            if self.permit.has_ended() {
                return;
            }
            began_ns = now_ns();
            if began_ns > self.permit.progress_due_ns.load(Relaxed) {
                self.warn("the publishing thread shows no progress, so that a standby may take over");
                continue;
            }
            match self.renew(member) {
                Ok(..=0) => self.permit.end(),
                Ok(seconds) => {
                    self.permit.extend(deadline_ns(began_ns, seconds, &self.etcd));
                    self.has_warned.store(false, Relaxed);
                }
                Err(EtcdError::Unavailable(_)) if self.permit.is_valid() => {}
                Err(EtcdError::Unavailable(why)) => self.warn(&why),
                Err(denied) => self.warn(&denied.to_string()),
            }
        }
    }

    fn warn(&self, why: &str) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!("the lease in etcd is not being renewed: {why}");
        }
    }

    /// Gives the seconds that the lease now has.
    fn renew(&self, member: usize) -> Result<i64> {
        let timeout = READ_TIMEOUT.max(self.etcd.lease / 6);
        let answer = self.etcd.ask(member, "lease/keepalive", &json!({ "ID": self.id.to_string() }), timeout)?;
        let Some(key) = self.guarded_key.get() else { return Ok(number(&answer["TTL"])) };
        let is_held = entries(&self.etcd.ask(member, "kv/range", &named(key), timeout)?).any(|it| it.lease == self.id);
        Ok(if is_held { number(&answer["TTL"]) } else { 0 })
    }
}

#[cfg(test)]
mod tests;
