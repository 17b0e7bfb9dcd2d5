//! Compares each of a channel's topics with its own recent behaviour, in the order of the channel's messages.
//!
//! Rates are counted by the second of the channel's newest event time, which never steps back.

use prefetch_index::prefetch_index;
use tickcast_wire::{Channel, Decimal, Message, Seq, Timestamp};

use crate::record::Emit;
use crate::sample::Sample;
use crate::topics::{TopicId, Topics};
use crate::{Alert, Amount, Record, Rule, Thresholds};

const SECOND_NS: u64 = 1_000_000_000;
/// Rates are kept in billionths of a message a second.
const RATE_UNIT: u64 = 1_000_000_000;
/// A new value has a weight of 1/32 in the moving mean.
const MEAN_LENGTH: u8 = 32;
/// How many moves or seconds a mean needs before it raises alerts.
const WARM_UP: u8 = 10;
const FORGET_AFTER_SECONDS: u64 = 600;

/// The message that raises an alert.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cause {
    channel: Channel,
    seq: Seq,
    pub(crate) time: Timestamp,
}

impl From<&Message<'_>> for Cause {
    #[inline]
    fn from(message: &Message<'_>) -> Self {
        Self { channel: message.channel(), seq: message.seq(), time: message.time() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Alerts {
    thresholds: Thresholds,
    histories: Vec<TopicHistory>,
    /// The topics whose rate is high enough to fall. They are checked every second, even if they are silent.
    busy: Vec<TopicId>,
    second: u64,
    /// For how many more of the channel's seconds a low count proves nothing.
    lossy_seconds: u8,
    /// The history that an event far ahead starts, if it turns out to be the first after a jump.
    ahead: Option<(TopicId, TopicHistory)>,
}

#[derive(Clone, Debug, Default)]
#[repr(C, align(64))] // In this order, a quote touches one cache line.
struct TopicHistory {
    /// The second that `messages` is of.
    second: u64,
    messages: u32,
    /// The count of messages that is a rise; 0 for none.
    rise_at: u32,
    mid: PriceHistory,
    spread: u64,
    crossed: bool,
    busy: bool,
    fallen: bool,
    rate: MovingMean,
    trade: PriceHistory,
}

/// A plain mean of the first values, and an exponential one from then on.
#[derive(Clone, Copy, Debug, Default)]
struct MovingMean {
    mean: u64,
    values: u8,
}

#[derive(Clone, Copy, Debug, Default)]
struct PriceHistory {
    last: Option<Decimal>,
    moves: MovingMean,
}

impl MovingMean {
    #[inline(always)]
    fn add(&mut self, value: u64) {
        let blend = |weight: u8| self.mean - self.mean / u64::from(weight) + value / u64::from(weight);
        // A separate branch, so that the common case divides by a constant.
        if self.values == MEAN_LENGTH {
            self.mean = blend(MEAN_LENGTH);
        } else {
            self.mean = blend(self.values + 1);
            self.values += 1;
        }
    }

    /// `factor` times the mean, once it has warmed up.
    #[inline(always)]
    fn times(self, factor: u32) -> Option<u64> {
        (self.values >= WARM_UP).then(|| self.mean.saturating_mul(factor.into()))
    }
}

impl PriceHistory {
    /// Returns the previous price if the move from it is unusual, and more than `noise`.
    #[inline(always)]
    fn move_to(&mut self, price: Decimal, noise: u64, thresholds: &Thresholds) -> Option<Decimal> {
        let last = self.last.replace(price)?;
        let size = price.billionths().abs_diff(last.billionths());
        let least = u128::from(last.billionths().unsigned_abs()) * u128::from(thresholds.least_move_basis_points);
        let large = (u128::from(size) * 10_000 >= least) & (size > noise);
        let unusual = large && self.moves.times(thresholds.factor).is_some_and(|limit| size > limit);
        self.moves.add(size);
        unusual.then_some(last)
    }
}

impl TopicHistory {
    /// Counts the seconds before `second` into the usual rate.
    fn move_to(&mut self, second: u64, thresholds: &Thresholds) {
        if second - self.second > FORGET_AFTER_SECONDS {
            *self = Self { second, busy: self.busy, ..Self::default() };
        }
        for _ in self.second..second {
            self.rate.add(u64::from(std::mem::take(&mut self.messages)) * RATE_UNIT);
        }
        let rise = |limit: u64| u32::try_from(limit / RATE_UNIT + 1).unwrap_or(u32::MAX).max(thresholds.least_rate);
        self.second = second;
        self.rise_at = self.rate.times(thresholds.factor).map_or(0, rise);
    }

    fn is_busy(&self, thresholds: &Thresholds) -> bool {
        self.rate.times(1).is_some_and(|usual| usual >= u64::from(thresholds.least_rate.max(1)) * RATE_UNIT)
    }
}

#[cold]
fn raise(rule: Rule, topic: &str, by: Cause, [value, reference]: [Amount; 2], emit: &mut Emit<'_>) {
    emit(Record::Alert(Alert { rule, topic, channel: by.channel, seq: by.seq, time: by.time, value, reference }));
}

fn rates(messages: u32, usual: MovingMean) -> [Amount; 2] {
    [Decimal::from(messages).into(), Amount(usual.mean.into())]
}

impl Alerts {
    pub(crate) fn new(thresholds: Thresholds) -> Self {
        Self { thresholds, histories: Vec::new(), busy: Vec::new(), second: 0, lossy_seconds: 0, ahead: None }
    }

    /// Starts a topic with no history.
    pub(crate) fn insert_topic(&mut self, topic: TopicId) {
        self.histories.resize(self.histories.len().max(topic as usize + 1), TopicHistory::default());
        self.histories[topic as usize] = TopicHistory { second: self.second, ..TopicHistory::default() };
    }

    /// What is lost may reach into the second of the next message.
    pub(crate) fn note_loss(&mut self) {
        self.lossy_seconds = 2;
    }

    pub(crate) fn remembers(&self, topic: TopicId) -> bool {
        let history = &self.histories[topic as usize];
        history.busy
            || self.second - history.second <= FORGET_AFTER_SECONDS
            || self.ahead.as_ref().is_some_and(|ahead| ahead.0 == topic)
    }

    #[inline]
    pub(crate) fn next_second_ns(&self) -> u64 {
        (self.second + 1) * SECOND_NS
    }

    /// `by` has moved the channel's time to `time`, in a later second.
    pub(crate) fn advance(&mut self, time: u64, by: Cause, topics: &Topics, emit: &mut Emit<'_>) {
        let (second, lossy) = (time / SECOND_NS, self.lossy_seconds > 0);
        self.lossy_seconds -= u8::from(lossy);
        let skipped = second > std::mem::replace(&mut self.second, second) + 1;
        self.busy.retain(|&topic| {
            let history = &mut self.histories[topic as usize];
            let messages = if skipped { 0 } else { history.messages };
            let low =
                (u64::from(messages) * RATE_UNIT).saturating_mul(self.thresholds.factor.into()) < history.rate.mean;
            if !lossy && !std::mem::replace(&mut history.fallen, low) && low {
                raise(Rule::RateFall, topics.name(topic), by, rates(messages, history.rate), emit);
            }
            history.move_to(second, &self.thresholds);
            history.busy = history.is_busy(&self.thresholds);
            history.fallen &= history.busy;
            history.busy
        });
    }

    /// Takes an event that is so far ahead that no history applies to it.
    pub(crate) fn add_ahead(
        &mut self,
        topic: TopicId,
        sample: &Sample,
        by: Cause,
        topics: &Topics,
        emit: &mut Emit<'_>,
    ) {
        let fresh = TopicHistory { second: self.second, ..TopicHistory::default() };
        let usual = std::mem::replace(&mut self.histories[topic as usize], fresh);
        self.add(topic, sample, by, topics, emit);
        self.ahead = Some((topic, std::mem::replace(&mut self.histories[topic as usize], usual)));
    }

    /// The event that was ahead is in the current second.
    pub(crate) fn confirm_ahead(&mut self) {
        if let Some((topic, started)) = self.ahead.take() {
            let history = &mut self.histories[topic as usize];
            *history = TopicHistory { second: self.second, busy: history.busy, ..started };
        }
    }

    pub(crate) fn drop_ahead(&mut self) {
        self.ahead = None;
    }

    /// Prefetches what [`Self::add`] will read. The second line is for a trade, or the first event of a second.
    #[inline(always)]
    pub(crate) fn prefetch(&self, topic: TopicId) {
        prefetch_index(&self.histories, topic as usize);
        if let Some(history) = self.histories.get(topic as usize) {
            prefetch_index(std::slice::from_ref(&history.trade), 0);
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, topic: TopicId, sample: &Sample, by: Cause, topics: &Topics, emit: &mut Emit<'_>) {
        let (history, thresholds) = (&mut self.histories[topic as usize], &self.thresholds);
        if history.second != self.second {
            history.move_to(self.second, thresholds);
            history.busy = history.is_busy(thresholds);
            self.busy.extend(history.busy.then_some(topic));
        }
        history.messages = history.messages.saturating_add(1);
        if history.messages == history.rise_at {
            raise(Rule::RateRise, topics.name(topic), by, rates(history.messages, history.rate), emit);
        }
        match *sample {
            Sample::Quote { bid, ask } if bid > ask => {
                if !std::mem::replace(&mut history.crossed, true) {
                    raise(Rule::Crossed, topics.name(topic), by, [bid.into(), ask.into()], emit);
                }
            }
            Sample::Quote { bid, ask } => {
                history.crossed = false;
                let spread = ask.billionths().abs_diff(bid.billionths());
                let mid = Decimal::from_billionths(bid.billionths() + (spread / 2) as i64).unwrap_or(bid);
                // A thin book's mid jumps whenever one side is pulled, which says nothing about the price.
                let noise = std::mem::replace(&mut history.spread, spread).max(spread);
                if let Some(last) = history.mid.move_to(mid, noise, thresholds) {
                    raise(Rule::MidPrice, topics.name(topic), by, [mid.into(), last.into()], emit);
                }
            }
            Sample::PartialQuote => history.crossed = false,
            // One that is cancelled later counts, as it does live.
            Sample::Trade(ref trade) if trade.body.sets_price() => {
                if let Some(last) = history.trade.move_to(trade.price(), 0, thresholds) {
                    raise(Rule::TradePrice, topics.name(topic), by, [trade.price().into(), last.into()], emit);
                }
            }
            Sample::Trade(_) | Sample::Cancel { .. } => {}
        }
    }
}
