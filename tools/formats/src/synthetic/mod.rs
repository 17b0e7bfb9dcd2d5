//! An invented market, for demonstrations and benchmarks. One seed always gives the same events, and no quote is
//! crossed or locked.

mod orders;

use std::time::Duration;

use fastrand::Rng;
use tickcast_wire::{Aggressor, Body, Decimal, Quote, Tick, Timestamp, Topic, Trade, TradeFlags};

use crate::BookDepth;
use orders::{CENT_BILLIONTHS, Orders};

macro_rules! listings {
    ($($venue:ident $symbol:ident $dollars:literal)*) => {
        [$((concat!("EQ/US/", stringify!($venue), "/", stringify!($symbol)), $dollars)),*]
    };
}

/// Topics and opening prices, the busiest first.
const LISTINGS: [(&str, i64); 64] = listings! {
    NASDAQ NVDA 178  NASDAQ AAPL 231  NASDAQ TSLA 342  NYSE BAC 47     NASDAQ MSFT 505  NASDAQ AMZN 224
    NYSE F 12        NASDAQ AMD 161   NYSE JPM 291     NASDAQ META 738 NYSE XOM 112     NASDAQ GOOGL 204
    NYSE IBM 252     NASDAQ INTC 24   NYSE PFE 25      NYSE T 28       NASDAQ AAL 13    NYSE AA 32
    NYSE KO 69       NASDAQ AVGO 297  NYSE C 94        NYSE DIS 117    NASDAQ CSCO 68   NYSE WFC 81
    NYSE GE 272      NASDAQ NFLX 121  NYSE BA 229      NYSE V 346      NASDAQ MU 119    NYSE ORCL 236
    NYSE CVX 157     NASDAQ QCOM 158  NYSE JNJ 176     NYSE UBER 93    NASDAQ PYPL 69   NYSE VZ 44
    NYSE GM 57       NASDAQ SBUX 89   NYSE NKE 76      NYSE MRK 84     NASDAQ ADBE 356  NYSE GS 735
    NYSE MS 147      NASDAQ COST 951  NYSE HD 402      NYSE PG 156     NASDAQ PEP 148   NYSE UNH 305
    NYSE CAT 421     NASDAQ TXN 199   NYSE MCD 312     NYSE AAP 58     NASDAQ CMCSA 34  NYSE ABBV 209
    NYSE ABT 131     NASDAQ AMGN 288  NYSE CRM 248     NYSE LLY 712    NASDAQ GILD 114  NYSE MA 588
    NYSE MMM 155     NASDAQ ABNB 128  NYSE UPS 87      NYSE AXP 322
};

/// The chance, in 256, that the next event is in the same symbol as the last.
const STAY: u8 = 150;
/// The chance, in 256, that an event is a trade.
const TRADE: u8 = 26;

/// An endless stream of quotes and trades in 64 well-known symbols, on `EQ/US/NYSE/` and `EQ/US/NASDAQ/`.
///
/// ```
/// use tickcast_formats::Synthetic;
/// use tickcast_wire::Timestamp;
///
/// let mut market = Synthetic::new(7);
/// assert!(market.next_tick(Timestamp::now()).topic().starts_with("EQ/US/"));
/// ```
#[derive(Clone, Debug)]
pub struct Synthetic {
    rng: Rng,
    stocks: Vec<Stock>,
    /// Indexes of stocks, the nth about 1/n times as often as the first.
    by_activity: Vec<u8>,
    current: usize,
    trades: u64,
    orders: Option<Box<Orders>>,
}

#[derive(Clone, Debug)]
struct Stock {
    topic: Topic<'static>,
    opening_cents: i64,
    bid_cents: i64,
    spread_cents: i64,
    bid_lots: u32,
    ask_lots: u32,
}

impl Synthetic {
    /// The market of this seed.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let stocks = LISTINGS.map(|(topic, dollars)| {
            let (topic, cents) = (Topic::new(topic).expect("listings are topics"), dollars * 100 + rng.i64(0..100));
            Stock { topic, opening_cents: cents, bid_cents: cents, spread_cents: 1, bid_lots: 3, ask_lots: 2 }
        });
        let shares = (0..LISTINGS.len()).flat_map(|index| std::iter::repeat_n(index as u8, 256 / (index + 1)));
        Self { rng, stocks: stocks.into(), by_activity: shares.collect(), current: 0, trades: 0, orders: None }
    }

    /// This market with the levels or the orders behind its quotes too. Its quotes and trades stay the same.
    ///
    /// ```
    /// use tickcast_formats::{BookDepth, Synthetic};
    /// use tickcast_wire::{Body, Timestamp};
    ///
    /// let mut market = Synthetic::new(7).with_book(BookDepth::Orders);
    /// assert!((0..10).any(|_| matches!(market.next_tick(Timestamp::now()).body(), Body::Order(_))));
    /// ```
    #[must_use]
    pub fn with_book(self, book: BookDepth) -> Self {
        Self { orders: (book != BookDepth::Top).then(|| Box::new(Orders::new(!self.rng.get_seed(), book))), ..self }
    }

    /// Every topic that it uses.
    pub fn topics() -> impl Iterator<Item = &'static str> {
        LISTINGS.into_iter().map(|(topic, _)| topic)
    }

    /// The next event, stamped with `time`.
    #[inline]
    pub fn next_tick(&mut self, time: Timestamp) -> Tick<'static> {
        if self.orders.is_some() { self.next_with_depth(time) } else { self.next_quote_or_trade(time) }
    }

    #[inline(never)]
    fn next_with_depth(&mut self, time: Timestamp) -> Tick<'static> {
        loop {
            if let Some(body) = self.orders.as_mut().and_then(|orders| orders.next_body()) {
                return Tick::on(self.stocks[self.current].topic, time, body).expect("depth has no payload");
            }
            let tick = self.next_quote_or_trade(time);
            self.orders.iter_mut().for_each(|orders| orders.follow(&tick));
        }
    }

    #[inline]
    fn next_quote_or_trade(&mut self, time: Timestamp) -> Tick<'static> {
        let [stay, kind, side, step, size, spread, ..] = self.rng.u64(..).to_le_bytes();
        if stay >= STAY {
            self.current = self.by_activity[self.rng.usize(..self.by_activity.len())].into();
        }
        let stock = &mut self.stocks[self.current];
        let body = if kind < TRADE {
            self.trades += 1;
            Body::Trade(stock.trade(side & 1 == 0, size).with_id(self.trades))
        } else {
            stock.walk(step, spread);
            *(if side & 1 == 0 { &mut stock.bid_lots } else { &mut stock.ask_lots }) =
                1 + u32::from(size).pow(2) / 3000;
            Body::Quote(stock.quote())
        };
        Tick::on(stock.topic, time, body).expect("quotes and trades have no payload to be too long")
    }
}

impl Stock {
    /// Moves by a cent now and then, and never beyond a tenth from the open, however long the run.
    #[inline]
    fn walk(&mut self, step: u8, spread: u8) {
        let reach = self.opening_cents / 10;
        let moved = self.bid_cents + i64::from(step < 32) - i64::from(step >= 224);
        self.bid_cents = moved.clamp(self.opening_cents - reach, self.opening_cents + reach);
        if spread < 64 {
            self.spread_cents = 1 + i64::from(spread) * (1 + self.opening_cents / 5000) / 64;
        }
    }

    #[inline]
    fn quote(&self) -> Quote {
        Quote::new()
            .with_bid(price(self.bid_cents), Decimal::from(self.bid_lots * 100))
            .with_ask(price(self.bid_cents + self.spread_cents), Decimal::from(self.ask_lots * 100))
    }

    #[inline]
    fn trade(&self, buy: bool, size: u8) -> Trade {
        let (aggressor, cents, lots) = match buy {
            true => (Aggressor::Buyer, self.bid_cents + self.spread_cents, self.ask_lots),
            false => (Aggressor::Seller, self.bid_cents, self.bid_lots),
        };
        let (shares, flags) = match u32::from(size) {
            odd @ 1..100 => (odd, TradeFlags::ODD_LOT),
            round => (100 * lots.min(1 + round % 4), TradeFlags::default()),
        };
        Trade::new(price(cents), Decimal::from(shares)).with_aggressor(aggressor).with_flags(flags)
    }
}

#[inline]
fn price(cents: i64) -> Decimal {
    Decimal::from_billionths(cents * CENT_BILLIONTHS).unwrap_or_default()
}

/// The gaps between events of a bursty feed: runs of quick events, with lulls between them.
///
/// ```
/// let mut arrivals = tickcast_formats::Arrivals::new(7, 1000.0);
/// let elapsed: std::time::Duration = (0..100_000).map(|_| arrivals.next_gap()).sum();
/// assert!((95.0..105.0).contains(&elapsed.as_secs_f64()));
/// ```
#[derive(Clone, Debug)]
pub struct Arrivals {
    rng: Rng,
    mean_gap_ns: f64,
    /// The fraction of a nanosecond that is owed, which matters at high rates.
    carry_ns: f64,
}

impl Arrivals {
    /// The share of gaps that are lulls, so a burst has eight events on average.
    const LULLS: f64 = 0.125;
    /// The mean gap inside a burst, relative to the mean of all.
    const QUICK: f64 = 0.1;
    const SLOW: f64 = (1.0 - (1.0 - Self::LULLS) * Self::QUICK) / Self::LULLS;

    /// Gaps whose long-run rate is `per_second`, which is kept between one a day and 10^12.
    pub fn new(seed: u64, per_second: f64) -> Self {
        let per_second = if per_second >= 1.0 / 86_400.0 { per_second.min(1e12) } else { 1.0 / 86_400.0 };
        Self { rng: Rng::with_seed(!seed), mean_gap_ns: 1e9 / per_second, carry_ns: 0.0 }
    }

    /// The time from one event to the next.
    #[inline]
    pub fn next_gap(&mut self) -> Duration {
        let scale = if self.rng.f64() < Self::LULLS { Self::SLOW } else { Self::QUICK };
        // Uniform, not exponential, so that the longest lull has a bound: 15 mean gaps.
        let gap_ns = self.carry_ns + 2.0 * self.rng.f64() * scale * self.mean_gap_ns;
        let whole_ns = gap_ns as u64;
        self.carry_ns = gap_ns - whole_ns as f64;
        Duration::from_nanos(whole_ns)
    }
}
