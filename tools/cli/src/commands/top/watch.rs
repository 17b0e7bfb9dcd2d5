//! Two threads keep the view current: one receives the feed and one questions gap-fill. Neither waits for the terminal,
//! so a slow one cannot show up as latency or loss. They end with the process.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tickcast_gapfill::internal::{InspectError, Inspector};
use tickcast_host::gapfill_servers;
use tickcast_subscriber::{Error, Start, Subscriber, Transport};
use tickcast_wire::internal::control::SubscriberStatus;
use tickcast_wire::{Channel, Event, Feed, Notice, Pattern, Timestamp, Via};

use super::board::Board;
use super::view::{Client, Live, Query, Second, Server, View};
use crate::{census, log, metrics};

const SECOND: Duration = Duration::from_secs(1);
/// How often the board is paged: when the query has changed, and anyway.
const RESPOND: Duration = Duration::from_millis(20);
const REFRESH: Duration = Duration::from_millis(250);
/// Figures from a server that has stopped answering are not shown as current.
const SERVER_FRESH: Duration = Duration::from_secs(3);
const WARNING_FRESH: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Shared {
    query: Query,
    view: View,
    server_answered: Option<Instant>,
    /// What is to be said of a server that has another feed, and when it last had.
    other_feed: Option<(String, Instant)>,
    failure: Option<Error>,
}

#[derive(Clone, Default)]
pub(super) struct Watch(Arc<Mutex<Shared>>);

impl Watch {
    pub(super) fn start(
        feed: Feed,
        patterns: Vec<Pattern>,
        transport: Transport,
        history: bool,
    ) -> anyhow::Result<Self> {
        let (watch, servers) = (Self::default(), gapfill_servers(&feed)?);
        let channels = census::channels(&feed, &patterns);
        let groups = feed.channels[channels.first().map_or(0, |it| it.index())].multicast.clone();
        watch.lock().view = View { transport, groups, ..View::default() };
        // Only by multicast do the groups say which feed is meant. Otherwise the server does.
        let (answers, checks_feed) = (census::ask_servers(&feed), transport == Transport::Multicast);
        let has_server = answers.own.is_some() || !checks_feed && !answers.others.is_empty();
        let mut start = if has_server { Start::Snapshot } else { Start::Live };
        let asked_feed = feed.clone();
        let open = move |start| {
            let builder = Subscriber::builder(feed.clone()).patterns(patterns.clone()).accept_history(history);
            let mut subscriber = builder.transport(transport).start(start).open()?;
            if metrics::is_served() {
                metrics::watch_subscriber(subscriber.monitor());
            }
            Ok::<_, Error>(subscriber)
        };
        let (mut subscriber, receiver, asker) = (open(start.clone())?, watch.clone(), watch.clone());
        thread::spawn(move || {
            loop {
                let loading = if start == Start::Snapshot { channels.clone() } else { Vec::new() };
                let reopened = match receiver.receive(subscriber, channels.len(), loading) {
                    error @ (Error::Refused { .. } | Error::NoServer { .. }) if start == Start::Snapshot => {
                        tracing::warn!("quiet topics are left out: {error}");
                        start = Start::Live;
                        open(Start::Live)
                    }
                    error => Err(error),
                };
                match reopened {
                    Ok(reopened) => subscriber = reopened,
                    Err(error) => return receiver.lock().failure = Some(error),
                }
            }
        });
        // One for each server, so that one that hangs does not hide the next.
        for mut server in servers {
            let (asker, feed) = (asker.clone(), asked_feed.clone());
            thread::spawn(move || {
                loop {
                    for &address in server.addresses() {
                        let _ = asker.question(&feed, address, checks_feed);
                    }
                    server.refresh();
                    thread::sleep(SECOND / 2);
                }
            });
        }
        Ok(watch)
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The latest view. A new query shows in a later one.
    pub(super) fn view(&self, query: &Query) -> Result<View, Error> {
        let mut shared = self.lock();
        shared.query.clone_from(query);
        if shared.server_answered.is_some_and(|at| at.elapsed() > SERVER_FRESH) {
            shared.view.server = None;
        }
        let mut warnings = shared.other_feed.clone().into_iter().chain(log::last_muted());
        let warning = warnings.find(|(_, at)| at.elapsed() < WARNING_FRESH).map(|(line, _)| line);
        shared.failure.take().map_or_else(|| Ok(View { warning, ..shared.view.clone() }), Err)
    }

    fn receive(&self, mut subscriber: Subscriber, channels: usize, loading: Vec<Channel>) -> Error {
        let mut tally = Tally::new(loading);
        let (mut shown, mut looked, mut second_began) = (Query::default(), Instant::now(), Instant::now());
        let (mut paged, mut second) = (looked, None::<Second>);
        loop {
            match subscriber.next_timeout(RESPOND) {
                Ok(Some(event)) => tally.take(&event),
                Ok(None) => {}
                Err(error) => return error,
            }
            if looked.elapsed() < RESPOND {
                continue;
            }
            looked = Instant::now();
            let (query, is_new_second) = (self.lock().query.clone(), looked - second_began >= SECOND);
            if query == shown && looked - paged < REFRESH && !is_new_second {
                continue;
            }
            let stats = subscriber.stats();
            if is_new_second {
                let (length, before) = (looked - second_began, second.map(|it| it.after).unwrap_or_default());
                (second, second_began) = (Some(Second { before, after: stats, ..tally.end_second(length) }), looked);
            }
            let live = Live {
                session: subscriber.session(),
                is_loading: !tally.loading.is_empty(),
                is_stale: tally.stale & !tally.ended != 0,
                has_ended: tally.ended.count_ones() as usize == channels,
                has_rival: tally.had_rival && second.as_ref().is_some_and(|it| it.rate(|stats| stats.doubted) > 0.0),
                stats,
                second: second.clone(),
                page: tally.board.page(&query),
            };
            (self.lock().view.live, shown, paged) = (live, query, looked);
        }
    }

    fn question(&self, feed: &Feed, address: SocketAddr, checks_feed: bool) -> Result<(), InspectError> {
        let (mut inspector, mut before) =
            (Inspector::connect(feed, address)?, None::<(Instant, HashMap<u64, SubscriberStatus>)>);
        loop {
            if let Some(status) = inspector.feed()?.filter(|_| checks_feed)
                && let Err(why) = census::check_feed(feed, address, &status)
            {
                self.lock().other_feed = Some((format!("warning: {why}"), Instant::now()));
                return Ok(());
            }
            // The publisher's own server is shown if it answers, and otherwise whichever answered first.
            let overview = inspector.overview()?;
            let outranks = |shown: &Server| {
                shown.address == address || overview.sender.is_some() && shown.overview.sender.is_none()
            };
            if self.lock().view.server.as_ref().is_none_or(outranks) {
                let (all, now) = (inspector.subscribers()?, Instant::now());
                let earlier = |client| before.as_ref().and_then(|(at, all)| Some((all.get(&client)?, now - *at)));
                let mut subscribers: Vec<_> =
                    all.iter().map(|it| Client::new(it.clone(), earlier(it.client))).collect();
                subscribers.sort_by_key(|it| Reverse(it.badness()));
                let has_rates = before.replace((now, all.into_iter().map(|it| (it.client, it)).collect())).is_some();
                let mut shared = self.lock();
                (shared.view.server, shared.server_answered) =
                    (Some(Server { address, overview, subscribers, has_rates }), Some(now));
            }
            thread::sleep(SECOND);
        }
    }
}

/// What the events come to.
struct Tally {
    board: Board,
    latency_ns: Histogram<u64>,
    clocks_differ: bool,
    loading: Vec<Channel>,
    /// A bit for each channel.
    stale: u64,
    ended: u64,
    had_rival: bool,
}

impl Tally {
    fn new(loading: Vec<Channel>) -> Self {
        let latency_ns = Histogram::new_with_max(3_600_000_000_000, 2).expect("these bounds are valid");
        Self {
            board: Board::default(),
            latency_ns,
            clocks_differ: false,
            loading,
            stale: 0,
            ended: 0,
            had_rival: false,
        }
    }

    fn take(&mut self, event: &Event<'_>) {
        match *event {
            Event::Message(message) => {
                if matches!(message.via(), Via::Live | Via::Repair) && self.loading.is_empty() {
                    match Timestamp::now().0.checked_sub(message.send_time().0) {
                        Some(latency_ns) => self.latency_ns.saturating_record(latency_ns),
                        None => self.clocks_differ = true,
                    }
                }
                self.ended &= !(1 << message.channel().0);
                self.board.take(&message);
            }
            Event::Notice(notice) => match notice {
                Notice::Lost { channel, last, .. } => self.board.note_loss(channel, last),
                Notice::Break { channel, next, .. } => self.board.note_loss(channel, next.previous()),
                Notice::Stale { channel } => {
                    (self.stale, self.ended) = (self.stale | 1 << channel.0, self.ended & !(1 << channel.0))
                }
                Notice::Live { channel } => self.stale &= !(1 << channel.0),
                Notice::CaughtUp { channel } => self.loading.retain(|&other| other != channel),
                Notice::End { channel, .. } => self.ended |= 1 << channel.0,
                Notice::Session { .. } => *self = Self::new(Vec::new()),
                Notice::Conflict { .. } => self.had_rival = true,
                _ => {}
            },
        }
    }

    fn end_second(&mut self, length: Duration) -> Second {
        self.board.end_second(length);
        let latency_ns =
            (!self.latency_ns.is_empty()).then(|| [0.5, 0.99, 1.0].map(|it| self.latency_ns.value_at_quantile(it)));
        self.latency_ns.reset();
        Second { length, latency_ns, clocks_differ: std::mem::take(&mut self.clocks_differ), ..Second::default() }
    }
}
