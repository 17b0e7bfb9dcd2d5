//! `tickcast demo`: a whole feed in one process, over real loopback multicast, with losses made on purpose.
//!
//! The summary is a real check: the publisher hashes what each subscriber should get, and each hashes what it got.

mod screen;
mod subscriber;

use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tickcast_formats::{Arrivals, Synthetic};
use tickcast_host::monotonic_ns;
use tickcast_station::{Linger, Station};
use tickcast_wire::internal::Filter;
use tickcast_wire::{ChannelSpec, Feed, Pattern, Timestamp};

use crate::exit::{Outcome, cut_short};
use crate::signals::stopping;
use screen::Screen;
use subscriber::{DemoSubscriber, StreamHash};

const PATTERNS: [&str; 2] = ["EQ/US/NYSE/", "EQ/US/*/A*"];
const EVENTS_PER_SECOND: f64 = 10_000.0;
const DRAW_EVERY: Duration = Duration::from_millis(100);

/// Runs a publisher, gap-fill and two subscribers on this host, loses datagrams on purpose, and checks the result
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickcast demo --seconds 30")]
pub(crate) struct Args {
    /// How long to publish
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let feed = private_feed()?;
        let patterns = PATTERNS.iter().map(|text| text.parse()).collect::<Result<Vec<Pattern>, _>>()?;
        let subscribers =
            patterns.iter().map(|pattern| DemoSubscriber::start(&feed, pattern)).collect::<Result<Vec<_>, _>>()?;
        let station = Station::builder(feed.clone()).ring_bytes(8 << 20).open()?;

        let mut screen = Screen::new(&feed, self.seconds)?;
        let publisher = thread::spawn(move || publish(station, &patterns, Duration::from_secs(self.seconds)));
        let began = Instant::now();
        while !publisher.is_finished() {
            thread::sleep(DRAW_EVERY);
            screen.draw(began.elapsed(), &subscribers)?;
        }
        let (published, expected, is_done) = publisher.join().ok().context("the publisher panicked")??;
        let received = subscribers.into_iter().map(DemoSubscriber::finish).collect::<Result<Vec<_>, _>>()?;
        screen::summarise(published, &expected, &received)?;
        let exact = received.iter().zip(&expected).all(|(received, expected)| received.stream == *expected);
        ensure!(exact, "a subscriber did not get exactly what was sent");
        is_done.then_some(Outcome::Done).ok_or_else(cut_short)
    }
}

/// A group and a port of its own, so that the demo cannot mix with a real feed or with another demo.
fn private_feed() -> anyhow::Result<Feed> {
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    let free = free.context("cannot use the loopback interface; is it up?")?;
    let mut feed = Feed::default();
    feed.channels = vec![ChannelSpec::new([(Ipv4Addr::new(239, 255, 76, 1), free.port()).into()], &[])];
    feed.gapfill = vec![free.to_string()];
    Ok(feed)
}

/// Returns how many events were published, what each pattern should have brought, and whether the time was up.
fn publish(
    mut station: Station,
    patterns: &[Pattern],
    duration: Duration,
) -> anyhow::Result<(u64, Vec<StreamHash>, bool)> {
    let seed = tickcast_host::random();
    let (mut market, mut arrivals) = (Synthetic::new(seed), Arrivals::new(seed, EVENTS_PER_SECOND));
    let mut filters: Vec<Filter> = patterns.iter().map(|pattern| [pattern.clone()].into_iter().collect()).collect();
    let mut expected = vec![StreamHash::default(); patterns.len()];
    let mut due_ns = monotonic_ns();
    let end_ns = due_ns + duration.as_nanos() as u64;
    while due_ns < end_ns && !stopping() {
        station.wait_until(due_ns)?;
        let tick = market.next_tick(Timestamp::now());
        let seq = station.publish_tick(&tick)?;
        for (filter, stream) in filters.iter_mut().zip(&mut expected) {
            if filter.matches(tick.topic().as_bytes()) {
                stream.add(seq, &tick);
            }
        }
        due_ns += arrivals.next_gap().as_nanos() as u64;
    }
    let published = station.publisher().stats().published;
    station.end();
    station.linger(Linger::UntilSettled, |_| stopping())?;
    station.close()?;
    Ok((published, expected, due_ns >= end_ns))
}
