//! Finds the trade that each of a replay's cancels takes, before any window is made.
//!
//! One reading notes what the cancels name. The next keeps only trades that are so named, and so needs memory for the
//! cancels and not for the trades.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use tickcast_wire::{Cancel, Channel, Decimal, Message, Seq};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::error::Fault;
use crate::sample::{Sample, TradeSample, cancel_of, likenesses};

/// The most cancels in a replay.
const MAX_CANCELS: u64 = 1_000_000;
/// How many more trades are kept under a name than it has cancels, for those that fit badly or go by another name.
const SPARE_TRADES: usize = 64;

/// An id, or with none a price and a size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Id(u64),
    Terms(Option<Decimal>, Option<Decimal>),
}

type Place = (Channel, Seq);

#[derive(Default)]
pub(super) struct Cancels {
    pub(super) count: u64,
    /// Most trades are ruled out by this, with no need to hash their topics.
    names: HashSet<Name>,
    candidates: HashMap<(u128, Name), Candidates>,
    cancelled: HashSet<Place>,
    /// The cancels that found no trade, each with its topic's hash, its price and its time.
    unmatched: HashMap<Place, (u128, Option<Decimal>, u64)>,
    /// The last sequence number and the latest time of those, by price and then by topic.
    doubts: HashMap<Option<Decimal>, HashMap<u128, (Seq, u64)>>,
    /// Each channel's latest cancel that took a trade: its topic's hash, its number and its time, and that trade's number.
    latest: HashMap<Channel, ((u128, Seq, u64), Seq)>,
    /// Both trades of each correction that may be misplaced.
    misplaced: HashSet<Place>,
    /// The longest time from a trade that is not voided to its cancel.
    pub(super) longest_delays_ns: HashMap<Channel, u64>,
}

#[derive(Default)]
struct Candidates {
    cancels_to_come: usize,
    /// The latest trades that are not voided, and those that are, with their times.
    trades: [VecDeque<(Seq, u64, TradeSample)>; 2],
    /// Cancels that found no trade, with their times.
    waiting: VecDeque<(Seq, u64, Cancel)>,
}

impl Name {
    fn of(cancel: &Cancel) -> Self {
        if cancel.id() == 0 { Self::Terms(cancel.price(), cancel.size()) } else { Self::Id(cancel.id()) }
    }

    fn within_topic(self, message: &Message<'_>) -> (u128, Self) {
        (hash_of_topic(message), self)
    }
}

fn hash_of_topic(message: &Message<'_>) -> u128 {
    xxh3_128_with_seed(message.topic_bytes(), message.channel().0.into())
}

impl Cancels {
    /// Takes a message in the first reading, if it is a cancel.
    pub(super) fn note(&mut self, message: &Message<'_>) -> Result<(), Fault> {
        let Some(cancel) = &cancel_of(message) else { return Ok(()) };
        self.names.insert(Name::of(cancel));
        self.candidates.entry(Name::of(cancel).within_topic(message)).or_default().cancels_to_come += 1;
        self.count += 1;
        if self.count <= MAX_CANCELS { Ok(()) } else { Err(Fault::Cancels) }
    }

    /// Takes a message in the second reading.
    #[inline]
    pub(super) fn pair(&mut self, message: &Message<'_>, sample: &Sample) {
        match sample {
            Sample::Trade(trade) => self.add_trade(message, trade),
            Sample::Cancel { .. } => cancel_of(message).iter().for_each(|cancel| self.add_cancel(message, cancel)),
            Sample::Quote { .. } | Sample::PartialQuote => {}
        }
    }

    fn add_trade(&mut self, message: &Message<'_>, trade: &TradeSample) {
        let (channel, seq, time) = (message.channel(), message.seq(), message.time().0);
        if trade.may_be_misplaced()
            && let Some(&((topic, cancel_seq, cancel_time), taken)) = self.latest.get(&channel)
            && (cancel_seq + 1, cancel_time) == (seq, time)
            && topic == hash_of_topic(message)
        {
            self.misplaced.extend([(channel, taken), (channel, seq)]);
        }
        let names = [Name::Id(trade.body.id()), Name::Terms(trade.body.price(), trade.body.size())];
        let keys = names.map(|name| self.names.contains(&name).then(|| name.within_topic(message)));
        let awaited = keys.iter().flatten().filter_map(|key| {
            let mut earliest = self.candidates.get(key)?.waiting.iter().take(SPARE_TRADES).zip(0..);
            earliest.find(|((_, at, cancel), _)| trade.is_awaited(time, cancel, *at)).map(|(it, at)| (it.0, key, at))
        });
        if let Some((cancel_seq, key, at)) = awaited.min_by_key(|it| it.0) {
            self.candidates.entry(*key).or_default().waiting.remove(at);
            self.unmatched.remove(&(channel, cancel_seq));
            self.cancelled.insert((channel, seq));
            return;
        }
        for key in keys.iter().flatten() {
            if let Some(named) = self.candidates.get_mut(key).filter(|named| named.cancels_to_come > 0) {
                let trades = &mut named.trades[usize::from(!trade.body.adds_volume())];
                if trades.len() >= named.cancels_to_come + SPARE_TRADES {
                    trades.pop_front();
                }
                trades.push_back((seq, time, *trade));
            }
        }
    }

    fn add_cancel(&mut self, message: &Message<'_>, cancel: &Cancel) {
        let Some(named) = self.candidates.get_mut(&Name::of(cancel).within_topic(message)) else { return };
        let (channel, mut best) = (message.channel(), None);
        for (list, trades) in named.trades.iter().enumerate() {
            let untaken = trades.iter().enumerate().rev().filter(|(_, it)| !self.cancelled.contains(&(channel, it.0)));
            for (at, (.., trade)) in untaken {
                let fit = trade.fit(cancel);
                best = best.max(fit.map(|fit| (fit, at, list)));
                if fit.is_some_and(|fit| fit.agrees) {
                    break;
                }
            }
        }
        if let Some((seq, time, trade)) = best.and_then(|(_, at, list)| named.trades[list].remove(at)) {
            self.cancelled.insert((channel, seq));
            if time != message.time().0 && trade.stands() {
                self.latest.insert(channel, ((hash_of_topic(message), message.seq(), message.time().0), seq));
            }
            if trade.body.adds_volume() {
                let longest = self.longest_delays_ns.entry(channel).or_default();
                *longest = message.time().0.saturating_sub(time).max(*longest);
            }
        } else {
            self.unmatched.insert((channel, message.seq()), (hash_of_topic(message), cancel.price(), message.time().0));
            named.waiting.push_back((message.seq(), message.time().0, *cancel));
        }
        named.cancels_to_come = named.cancels_to_come.saturating_sub(1);
        if named.cancels_to_come == 0 {
            named.trades = Default::default();
        }
    }

    /// Frees what only the second reading needs, and notes what the cancels that are left put in doubt.
    pub(super) fn finish_pairing(&mut self) {
        self.names = HashSet::default();
        self.candidates = HashMap::default();
        for (&(_, seq), &(topic, price, time)) in &self.unmatched {
            let until = self.doubts.entry(price).or_default().entry(topic).or_insert((seq, time));
            *until = (seq.max(until.0), time.max(until.1));
        }
    }

    /// The message's sample, with what became of it.
    #[inline(always)]
    pub(super) fn judge(&self, message: &Message<'_>, sample: Sample) -> Sample {
        let place = (message.channel(), message.seq());
        match sample {
            Sample::Trade(trade) if self.count > 0 => Sample::Trade(TradeSample {
                is_cancelled: self.cancelled.contains(&place),
                is_doubtful: !self.doubts.is_empty() && self.is_doubtful(message),
                is_misplaced: !self.misplaced.is_empty() && self.misplaced.contains(&place),
                ..trade
            }),
            Sample::Cancel { .. } => Sample::Cancel { is_unmatched: self.unmatched.contains_key(&place) },
            other => other,
        }
    }

    fn is_doubtful(&self, message: &Message<'_>) -> bool {
        let prices = message.as_trade().into_iter().flat_map(likenesses);
        let mut untils = prices.filter_map(|price| self.doubts.get(&price)?.get(&hash_of_topic(message)));
        untils.any(|&(seq, time)| message.seq() < seq || message.time().0 < time)
    }
}
