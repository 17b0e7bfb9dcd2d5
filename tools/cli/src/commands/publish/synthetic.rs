//! The synthetic market as a source. It has no position, and ends only if it is of one day.

use tickcast_formats::{Arrivals, BookDepth, Date, Synthetic, parse_time};
use tickcast_station::{Station, Timestamp, monotonic_ns};
use tickcast_wire::Body;

use crate::exit::Usage;
use crate::pump::{EVENTS_PER_TURN, EventSource, Polled, Pump};

/// Enough for the busiest symbols to trade in every bar of five minutes, in a day that takes a moment to publish.
const DAY_QUOTES_PER_SECOND: f64 = 2.0;

/// With a rate, each event is stamped with a random time of arrival, to be published at the events' own pace. Without
/// one, it is stamped with the present.
pub(super) struct SyntheticSource {
    market: Synthetic,
    arrivals: Option<Arrivals>,
    /// The start, on the wall clock and on the monotonic one.
    origin: (Timestamp, u64),
    /// The next event's time, from the start.
    offset_ns: u64,
}

impl SyntheticSource {
    pub(super) fn new(seed: u64, book: BookDepth, rate: Option<f64>) -> Self {
        let (market, arrivals) = (Synthetic::new(seed).with_book(book), rate.map(|rate| Arrivals::new(seed, rate)));
        Self { market, arrivals, origin: (Timestamp::now(), monotonic_ns()), offset_ns: 0 }
    }
}

impl EventSource for SyntheticSource {
    fn start(&mut self, _: &mut Station) -> anyhow::Result<()> {
        self.origin = (Timestamp::now(), monotonic_ns());
        Ok(())
    }

    fn poll(&mut self, pump: &mut Pump<'_>) -> anyhow::Result<Polled> {
        let (origin, origin_ns) = self.origin;
        for _ in 0..EVENTS_PER_TURN {
            if !pump.publish_paced(&self.market.next_tick(Timestamp(origin.0 + self.offset_ns)))? {
                break;
            }
            self.offset_ns = match &mut self.arrivals {
                Some(arrivals) => self.offset_ns + arrivals.next_gap().as_nanos() as u64,
                None => pump.now_ns.saturating_sub(origin_ns),
            };
        }
        Ok(Polled::Busy)
    }
}

/// New York's regular hours. Time moves only after a quote, so that the day has the same quotes and trades with any depth,
/// and never ends in the middle of a book's event.
pub(super) struct SyntheticDay {
    market: Synthetic,
    arrivals: Arrivals,
    now: Timestamp,
    close: Timestamp,
}

impl SyntheticDay {
    pub(super) fn new(seed: u64, book: BookDepth, date: Date) -> Result<Self, Usage> {
        let at = |clock| {
            parse_time(&format!("{date} {clock} America/New_York")).map_err(|why| Usage(format!("--date: {why}")))
        };
        let (market, arrivals) = (Synthetic::new(seed).with_book(book), Arrivals::new(seed, DAY_QUOTES_PER_SECOND));
        Ok(Self { market, arrivals, now: at("09:30")?, close: at("16:00")? })
    }
}

impl EventSource for SyntheticDay {
    fn poll(&mut self, pump: &mut Pump<'_>) -> anyhow::Result<Polled> {
        for _ in 0..EVENTS_PER_TURN {
            if self.now >= self.close {
                return Ok(Polled::End);
            }
            let tick = self.market.next_tick(self.now);
            if !pump.publish_paced(&tick)? {
                break;
            }
            if matches!(tick.body(), Body::Quote(_)) {
                self.now.0 += self.arrivals.next_gap().as_nanos() as u64;
            }
        }
        Ok(Polled::Busy)
    }
}
