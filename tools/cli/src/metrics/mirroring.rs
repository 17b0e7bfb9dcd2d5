//! The metrics of a mirror and of a standby, whose server and subscriber may be replaced at any turn of their loop.

use std::time::{Duration, Instant};

use tickcast_gapfill::Mirror;
use tickcast_station::Standby;

use super::receiving::watch_subscriber;
use super::registry::{COLLECTORS, is_served, watch};
use super::sending::watch_server;
use crate::lock::lock;

const REFRESH_EVERY: Duration = Duration::from_millis(100);

/// Call it at every turn of the loop. It registers the collectors again ten times a second.
#[derive(Default)]
pub(crate) struct MirrorMetrics {
    refreshed_at: Option<Instant>,
}

impl MirrorMetrics {
    fn is_due(&mut self) -> bool {
        let is_due = is_served() && self.refreshed_at.is_none_or(|at| at.elapsed() >= REFRESH_EVERY);
        is_due.then(|| self.refreshed_at = Some(Instant::now())).is_some()
    }

    /// Its server is registered as it is bound.
    pub(crate) fn watch_mirror(&mut self, mirror: &mut Mirror) {
        if !self.is_due() {
            return;
        }
        if let Some(monitor) = mirror.subscriber_monitor() {
            watch_subscriber(monitor);
        }
        let wake_calls = mirror.wake_calls();
        watch("mirror", move |page| {
            page.counter("mirror_wake_calls", "System calls made to wake the sleeping readers of a ring.")
                .is(wake_calls);
        });
    }

    pub(crate) fn watch_standby(&mut self, standby: &mut Standby) {
        if !self.is_due() {
            return;
        }
        if let Some(monitor) = standby.gapfill_monitor() {
            watch_server(monitor);
        }
        if let Some(monitor) = standby.subscriber_monitor() {
            watch_subscriber(monitor);
        }
        let (leader, silence) = standby.leader();
        let (leader, asked_at) = (leader.cloned(), Instant::now());
        watch("standby", move |page| {
            page.gauge("standby_etcd_silence_seconds", "How long ago etcd last named a leader.")
                .is((silence + asked_at.elapsed()).as_secs_f64());
            if let Some(leader) = &leader {
                page.gauge("standby_leader_info", "The leader that etcd last named.")
                    .with(&[("gapfill", &leader.gapfill), ("era", &leader.era.to_string())], 1);
            }
        });
    }
}

/// A standby that has taken over has no subscriber, whose old metrics would look like a stale feed.
impl Drop for MirrorMetrics {
    fn drop(&mut self) {
        lock(&COLLECTORS).retain(|(name, _)| !["standby", "subscriber"].contains(name));
    }
}
