//! Tells a slow subscriber from a stalled one. A slow one is waited for without limit. Stalls share one allowance for
//! the whole run, however many they are and whoever has them.

use std::collections::BTreeMap;
use std::time::Duration;

/// A subscriber that is waited for, and does not move for this long, has stalled.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
/// A subscriber that stalls after this is spent is found in one more [`SHORTEST_STALL`], so the total is under 30 s.
const ALLOWANCE: Duration = Duration::from_secs(24);

struct Wait {
    /// Changes whenever the client makes progress.
    progress: u64,
    since: Duration,
    is_given_up: bool,
}

#[derive(Default)]
pub(crate) struct StallDetector {
    waits: BTreeMap<u64, Wait>,
    spent: Duration,
    /// Stalls that overlap are counted once.
    counted_until: Duration,
}

impl StallDetector {
    /// Takes the clients that hold the station back, each with its progress, and returns those that are still
    /// worth waiting for, in order. One that is given up is passed to `on_give_up`, and counts again once it moves.
    pub(crate) fn update(
        &mut self,
        clients: impl IntoIterator<Item = (u64, u64)>,
        now: Duration,
        mut on_give_up: impl FnMut(u64),
    ) -> Vec<u64> {
        let mut before = std::mem::take(&mut self.waits);
        for (client, progress) in clients {
            let unmoved = before.remove(&client).filter(|wait| wait.progress == progress);
            self.waits.insert(client, unmoved.unwrap_or(Wait { progress, since: now, is_given_up: false }));
        }
        let is_stalled = |wait: &Wait| !wait.is_given_up && now >= wait.since + SHORTEST_STALL;
        if let Some(since) = self.waits.values().filter(|wait| is_stalled(wait)).map(|wait| wait.since).min() {
            self.spent += now - since.max(self.counted_until);
            self.counted_until = now;
        }
        for (&client, wait) in self.waits.iter_mut().filter(|(_, wait)| self.spent >= ALLOWANCE && is_stalled(wait)) {
            wait.is_given_up = true;
            on_give_up(client);
        }
        self.waits.iter().filter(|(_, wait)| !wait.is_given_up).map(|(&client, _)| client).collect()
    }
}

#[cfg(test)]
mod tests;
