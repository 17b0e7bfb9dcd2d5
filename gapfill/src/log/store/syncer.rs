//! The thread that syncs, so that appending never waits for it; and the watchdog, which never touches the disk.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use super::shared::StoreState;
use crate::log::Alarm;
use crate::log::archive::sync;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// How many checks in a row must find the same append, or the same sync, for it to count as stalled.
const CHECKS_FOR_STALL: [u32; 2] = [2, 6];

pub(super) fn sync_until_closed(shared: &StoreState) {
    let (mut alarm, mut synced_at) = (Alarm::default(), Instant::now());
    while !shared.is_closing.load(SeqCst) {
        let wait = shared.options.sync_interval.saturating_sub(synced_at.elapsed());
        if !shared.is_dirty.load(SeqCst) {
            thread::park();
        } else if !shared.is_sync_urgent.swap(false, SeqCst) && !wait.is_zero() {
            thread::park_timeout(wait);
        } else {
            synced_at = Instant::now();
            shared.is_dirty.store(false, SeqCst);
            if !sync_all(shared, &mut alarm) {
                shared.is_dirty.store(true, SeqCst);
                thread::park_timeout(RETRY_INTERVAL);
            }
        }
    }
}

/// Returns whether every channel was synced.
pub(super) fn sync_all(shared: &StoreState, alarm: &mut Alarm) -> bool {
    let archives = shared.view().map(|view| view.archives()).unwrap_or_default();
    let failures = archives.iter().filter_map(|archive| shared.syncing.time(|| sync(archive)).err());
    let failures = failures.inspect(|error| {
        shared.counters.sync_failures.add(1);
        alarm.raise(Instant::now(), format_args!("{error}; until a sync succeeds, a power loss would take more"));
    });
    failures.count() == 0
}

pub(super) fn watch_until_closed(shared: &StoreState) {
    let (mut alarm, mut seen) = (Alarm::default(), [(0, 0); 2]);
    while !shared.is_closing.load(SeqCst) {
        thread::park_timeout(WATCH_INTERVAL);
        // Checks are counted, not time, so that a process that was merely stopped does not blame its disk.
        for (which, stopwatch) in [&shared.appending, &shared.syncing].into_iter().enumerate() {
            let started_ns = stopwatch.started_ns.load(SeqCst);
            let checks = if started_ns != 0 && started_ns == seen[which].0 { seen[which].1 + 1 } else { 0 };
            seen[which] = (started_ns, checks);
            if checks < CHECKS_FOR_STALL[which] {
                continue;
            }
            shared.counters.stalls.add(u64::from(checks == CHECKS_FOR_STALL[which]));
            let Some(view) = shared.view() else { continue };
            let (work, risk) = if which == 0 {
                // The archiver undoes both as soon as it moves again.
                view.logs.iter().for_each(|log| shared.gate.release(log.stream.channel));
                view.logs.iter().flat_map(|log| &log.archive).for_each(|archive| archive.set_archiving(false));
                ("write", "what leaves the ring meanwhile is lost")
            } else {
                ("sync", "a power loss now would take all that came since")
            };
            let waited = WATCH_INTERVAL * checks;
            let error = format_args!(
                "the archive's disk has stalled: a {work} has taken over {waited:?}; the feed goes on, but {risk}"
            );
            alarm.raise(Instant::now(), error);
        }
    }
}
