//! One of the demo's subscribers, on its own thread, behind a bad network.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use hdrhistogram::Histogram;
use tickcast_subscriber::{Start, Stats, Subscriber};
use tickcast_wire::{Body, Event, Feed, Message, Pattern, Quote, Seq, Tick, Timestamp, Via};

use crate::lock::lock;

const SHOW_EVERY: Duration = Duration::from_millis(50);

/// How many events there were, and a hash of all of them in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct StreamHash {
    pub(super) count: u64,
    hash: u64,
}

impl StreamHash {
    pub(super) fn add(&mut self, seq: Seq, tick: &Tick<'_>) {
        let mut hasher = DefaultHasher::new();
        (self.hash, seq, tick.topic(), tick.time(), tick.body().encoded()).hash(&mut hasher);
        *self = Self { count: self.count + 1, hash: hasher.finish() };
    }
}

/// What a subscriber has received so far.
#[derive(Clone)]
pub(super) struct Reception {
    pub(super) pattern: Pattern,
    pub(super) stream: StreamHash,
    pub(super) stats: Stats,
    pub(super) dropped_datagrams: u64,
    /// Each topic's count of quotes, and its latest.
    pub(super) quotes: HashMap<String, (u64, Quote)>,
    /// From the send to the application, in nanoseconds: of live messages, and of those that were repaired.
    pub(super) live_ns: Histogram<u64>,
    pub(super) repaired_ns: Histogram<u64>,
}

impl Reception {
    fn take(&mut self, message: &Message<'_>) -> anyhow::Result<()> {
        let latency_ns = Timestamp::now().0.saturating_sub(message.send_time().0);
        if message.via() == Via::Live { &mut self.live_ns } else { &mut self.repaired_ns }
            .saturating_record(latency_ns);
        self.stream.add(message.seq(), &message.to_tick()?);
        match (message.body(), self.quotes.get_mut(message.topic())) {
            (Body::Quote(quote), Some(known)) => *known = (known.0 + 1, quote),
            (Body::Quote(quote), None) => self.quotes.extend([(message.topic().into(), (1, quote))]),
            _ => {}
        }
        Ok(())
    }
}

pub(super) struct DemoSubscriber {
    shown: Arc<Mutex<Reception>>,
    publisher_gone: Arc<AtomicBool>,
    thread: JoinHandle<anyhow::Result<Reception>>,
}

impl DemoSubscriber {
    pub(super) fn start(feed: &Feed, pattern: &Pattern) -> anyhow::Result<Self> {
        let dropped = Arc::new(AtomicU64::new(0));
        let builder = Subscriber::builder(feed.clone()).pattern(pattern.clone()).start(Start::Earliest).until_end(true);
        let mut subscriber =
            builder.socket_buffer_bytes(200 << 10).lose_datagrams(bad_network(dropped.clone())).open()?;
        let histogram = Histogram::new_with_max(60_000_000_000, 2)?;
        let mut received = Reception {
            pattern: pattern.clone(),
            stream: StreamHash::default(),
            stats: Stats::default(),
            dropped_datagrams: 0,
            quotes: HashMap::new(),
            live_ns: histogram.clone(),
            repaired_ns: histogram,
        };
        let (shown, publisher_gone) = (Arc::new(Mutex::new(received.clone())), Arc::new(AtomicBool::new(false)));
        let (showing, gone) = (shown.clone(), publisher_gone.clone());
        let thread = thread::spawn(move || {
            let (mut shown_at, mut over) = (Instant::now(), false);
            while !over {
                match subscriber.next_timeout(SHOW_EVERY)? {
                    Some(Event::Message(message)) => received.take(&message)?,
                    Some(Event::Notice(_)) => {}
                    None => over = subscriber.is_finished() || gone.load(Relaxed),
                }
                if over || shown_at.elapsed() >= SHOW_EVERY {
                    received.stats = subscriber.stats();
                    received.dropped_datagrams = dropped.load(Relaxed);
                    shown_at = Instant::now();
                    lock(&showing).clone_from(&received);
                }
            }
            Ok(received)
        });
        Ok(Self { shown, publisher_gone, thread })
    }

    pub(super) fn received(&self) -> Reception {
        lock(&self.shown).clone()
    }

    /// Call it once the publisher has finished.
    pub(super) fn finish(self) -> anyhow::Result<Reception> {
        self.publisher_gone.store(true, Relaxed);
        self.thread.join().ok().context("a subscriber panicked")?
    }
}

/// Loses single datagrams, which the echo repairs, and now and then a burst, which needs gap-fill.
fn bad_network(dropped: Arc<AtomicU64>) -> impl FnMut() -> bool + Send {
    let (mut rng, mut burst) = (fastrand::Rng::new(), 0u32);
    move || {
        burst = match rng.u32(..1000) {
            _ if burst > 1 => burst - 1,
            0..2 => rng.u32(3..10),
            2..12 => 1,
            _ => 0,
        };
        dropped.fetch_add((burst > 0).into(), Relaxed);
        burst > 0
    }
}
