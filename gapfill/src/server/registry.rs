//! The subscribers that have reported: how each is doing, and whether any of them still needs this server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use tickcast_wire::internal::control::{Report, SubscriberStatus};
use tickcast_wire::{Channel, Seq};

use super::client::Client;
use super::stats::Need;
use crate::log::LogState;

/// How long a subscriber that was closed at a deadline is waited for. Its process is probably stopped, and will come
/// back.
const GRACE: Duration = Duration::from_secs(30);
/// A subscriber that has missed a report may be stopped, so its lag then grows with the feed.
const OVERDUE: Duration = Duration::from_secs(2);
/// How long one that has closed its connections is remembered, since it may only be replacing them.
const RECONNECT: Duration = Duration::from_secs(1);
/// A subscriber that still reports no position after this long is standing by, and needs nothing.
pub(super) const TIME_TO_START: Duration = Duration::from_secs(2);
/// A subscriber is asked for a report again after this long, if it has not given one.
const PROMPT_INTERVAL: Duration = Duration::from_millis(500);
const MAX_NAME_BYTES: usize = 64;
/// This many subscribers, with the longest names, fit in one reply.
pub(super) const PAGE: usize = 48;

struct Registration {
    address: SocketAddr,
    report: Report,
    reported_at: Duration,
    /// Measured when the report came: against a later head, every subscriber would seem up to a second behind.
    reported_lag: u64,
    /// What its live stream has left out and not yet said so, which is no lag.
    untold: Vec<(Channel, Range<Seq>)>,
    requests: u64,
    connections: usize,
    awaited_until: Duration,
    first_seen_at: Duration,
    disconnected_at: Duration,
    next_prompt: Duration,
}

fn lag_of(report: &Report, untold: &[(Channel, Range<Seq>)], log: &mut LogState<'_>) -> u64 {
    let each = report.positions.iter().map(|&(channel, at)| {
        let spared = untold.iter().find(|(of, range)| *of == channel && range.contains(&at));
        spared.map_or(at, |(_, range)| range.end).lag_behind(log.next_seq(channel))
    });
    each.fold(0, u64::saturating_add)
}

impl Registration {
    fn has_all(&self, log: &mut LogState<'_>) -> bool {
        let Report { satisfied, positions, .. } = &self.report;
        *satisfied && positions.iter().all(|&(channel, position)| position >= log.next_seq(channel))
    }

    fn is_present(&self, now: Duration) -> bool {
        self.connections > 0 || now < self.awaited_until
    }
}

#[derive(Default)]
pub(super) struct SubscriberRegistry {
    subscribers: BTreeMap<u64, Registration>,
}

impl SubscriberRegistry {
    /// Also notes in `from` which subscriber it reports for.
    pub(super) fn record(&mut self, mut report: Report, from: &mut Client, log: &mut LogState<'_>, now: Duration) {
        let before = from.subscriber.replace(report.client);
        let is_new = before != from.subscriber;
        if let Some(before) = before.filter(|_| is_new) {
            self.disconnected(before, false, now);
        }
        while report.name.len() > MAX_NAME_BYTES {
            report.name.pop();
        }
        let known = self.subscribers.get(&report.client);
        let untold = known.map_or(Vec::new(), |known| known.untold.clone());
        let registration = Registration {
            address: known.map_or(from.address, |known| known.address),
            first_seen_at: known.map_or(now, |known| known.first_seen_at),
            requests: known.map_or(0, |known| known.requests),
            connections: known.map_or(0, |known| known.connections) + usize::from(is_new),
            awaited_until: Duration::ZERO,
            disconnected_at: now,
            next_prompt: now,
            reported_at: now,
            reported_lag: lag_of(&report, &untold, log),
            untold,
            report,
        };
        self.subscribers.insert(registration.report.client, registration);
    }

    /// Notes what a connection has been spared. What was noted before stays true, so it is kept if there is nothing new.
    pub(super) fn note_untold(&mut self, of: &Client) {
        if of.untold().next().is_some()
            && let Some(subscriber) = of.subscriber.and_then(|client| self.subscribers.get_mut(&client))
        {
            subscriber.untold.clear();
            subscriber.untold.extend(of.untold().take(Channel::LIMIT));
        }
    }

    pub(super) fn count_request(&mut self, client: Option<u64>) {
        if let Some(subscriber) = client.and_then(|client| self.subscribers.get_mut(&client)) {
            subscriber.requests += 1;
        }
    }

    /// One of a subscriber's connections has closed.
    pub(super) fn disconnected(&mut self, client: u64, at_deadline: bool, now: Duration) {
        let Some(subscriber) = self.subscribers.get_mut(&client) else { return };
        subscriber.connections -= 1;
        if at_deadline {
            subscriber.awaited_until = now + GRACE;
        }
        subscriber.disconnected_at = now;
    }

    pub(super) fn run_timers(&mut self, now: Duration) {
        self.subscribers.retain(|_, it| it.is_present(now) || now < it.disconnected_at + RECONNECT);
    }

    /// Whether to ask this subscriber for a report now.
    pub(super) fn take_prompt(&mut self, client: u64, now: Duration) -> bool {
        let due = self.subscribers.get_mut(&client).filter(|it| now >= it.next_prompt);
        due.map(|it| it.next_prompt = now + PROMPT_INTERVAL).is_some()
    }

    pub(super) fn needs(&self, log: &mut LogState<'_>, now: Duration) -> Vec<Need> {
        let need = |(&client, it): (&u64, &Registration)| {
            (!it.has_all(log)).then(|| Need {
                client,
                name: it.report.name.clone(),
                positions: it.report.positions.clone(),
                is_starting: it.report.positions.is_empty() && it.reported_at < it.first_seen_at + TIME_TO_START,
                is_behind: lag_of(&it.report, &it.untold, log) > 0,
                has_left: !it.is_present(now),
            })
        };
        self.subscribers.iter().filter_map(need).collect()
    }

    pub(super) fn list(&self, from: u64, limit: usize, log: &mut LogState<'_>, now: Duration) -> Vec<SubscriberStatus> {
        let describe = |(&client, it): (&u64, &Registration)| SubscriberStatus {
            client,
            address: it.address,
            name: it.report.name.clone(),
            silent_ns: (now - it.reported_at).as_nanos() as u64,
            lag: if now < it.reported_at + OVERDUE { it.reported_lag } else { lag_of(&it.report, &it.untold, log) },
            requests: it.requests,
            losses: it.report.losses,
        };
        self.subscribers.range(from..).filter(|(_, it)| it.is_present(now)).take(limit).map(describe).collect()
    }
}
