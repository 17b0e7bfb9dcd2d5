//! One channel's latest trades, so that a cancel can find its own and a window's prices can be worked out again.
//!
//! They are in one ring, in the order of their sequence numbers, and each links to its topic's previous one.

use std::collections::VecDeque;

use tickcast_wire::Cancel;
use tickcast_wire::internal::Fit;

use crate::sample::TradeSample;
use crate::topics::TopicId;

/// The most cancels that wait for a trade that is later in sequence.
const MAX_WAITING: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct KeptTrades {
    ring: VecDeque<KeptTrade>,
    limit: usize,
    /// Trades are numbered from 1, and those up to this number are forgotten.
    forgotten: u64,
    topics: Vec<TopicTrades>,
    /// The latest `forgotten_until` of all topics. It stands for that of a topic that was itself forgotten.
    forgotten_until: u64,
    /// Each with its topic and its time.
    waiting: VecDeque<(TopicId, u64, Cancel)>,
    /// No cancel has waited for a trade of this time or later.
    waiting_until: u64,
    /// A cancel that no longer waits may have been for a trade before this time.
    unsure_until: u64,
}

#[derive(Clone, Copy, Debug)]
struct KeptTrade {
    time: u64,
    trade: TradeSample,
    topic: TopicId,
    /// How many trades back its topic's previous one is, if that was kept.
    back: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct TopicTrades {
    latest: u64,
    /// Every forgotten trade was before this time.
    forgotten_until: u64,
    /// How many kept trades are voided, and have not had their cancel.
    voided: u32,
    waiting: u32,
}

impl KeptTrades {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit: limit.clamp(1, u32::MAX as usize - 1), ..Self::default() }
    }

    pub(crate) fn insert_topic(&mut self, topic: TopicId, may_be_forgotten: bool) {
        self.topics.resize(self.topics.len().max(topic as usize + 1), TopicTrades::default());
        let forgotten_until = if may_be_forgotten { self.forgotten_until } else { 0 };
        self.topics[topic as usize] = TopicTrades { forgotten_until, ..TopicTrades::default() };
    }

    pub(crate) fn holds(&self, topic: TopicId) -> bool {
        let state = &self.topics[topic as usize];
        state.latest > self.forgotten || state.waiting > 0
    }

    pub(crate) fn forgotten_until(&self, topic: TopicId) -> u64 {
        self.topics[topic as usize].forgotten_until
    }

    /// Keeps a trade, and marks it if its cancel has or may have come before it.
    #[inline]
    pub(crate) fn push(&mut self, topic: TopicId, time: u64, trade: &mut TradeSample) {
        if time < self.waiting_until && self.topics[topic as usize].waiting > 0 {
            self.meet_waiting(topic, time, trade);
        }
        trade.is_doubtful |= time < self.unsure_until;
        if self.ring.len() == self.limit
            && let Some(old) = self.ring.pop_front()
        {
            let state = &mut self.topics[old.topic as usize];
            state.voided -= u32::from(awaits_cancel(&old.trade));
            state.forgotten_until = state.forgotten_until.max(old.time + 1);
            self.forgotten_until = self.forgotten_until.max(old.time + 1);
            self.forgotten += 1;
        }
        let (state, number) = (&mut self.topics[topic as usize], self.forgotten + self.ring.len() as u64 + 1);
        let back = (number - std::mem::replace(&mut state.latest, number)).min(u32::MAX.into()) as u32;
        state.voided += u32::from(awaits_cancel(trade));
        self.ring.push_back(KeptTrade { time, trade: *trade, topic, back });
    }

    #[cold]
    fn meet_waiting(&mut self, topic: TopicId, time: u64, trade: &mut TradeSample) {
        let at = self.waiting.iter().position(|(of, at, cancel)| *of == topic && trade.is_awaited(time, cancel, *at));
        trade.is_cancelled = at.and_then(|at| self.waiting.remove(at)).is_some();
        trade.is_doubtful =
            self.waiting.iter().any(|(of, at, cancel)| *of == topic && time < *at && trade.may_be_meant(cancel));
        self.topics[topic as usize].waiting -= u32::from(trade.is_cancelled);
    }

    /// Marks the trade that a cancel takes, and returns it as it was, with its time. If there is none, the cancel waits.
    pub(crate) fn cancel(&mut self, topic: TopicId, time: u64, cancel: Cancel) -> Option<(u64, TradeSample)> {
        let ideal = Fit { agrees: true, is_voided: self.topics[topic as usize].voided > 0 };
        let mut best = None;
        for at in self.places(topic) {
            let fit = self.ring[at].trade.fit(&cancel);
            if fit > best.map(|(fit, _)| fit) {
                best = fit.map(|fit| (fit, at));
            }
            if fit == Some(ideal) {
                break;
            }
        }
        // One that only shares the id will not do while the right one may be among the forgotten.
        let Some((_, at)) = best.filter(|(fit, _)| fit.agrees || self.forgotten_until(topic) == 0) else {
            self.wait(topic, time, cancel);
            return None;
        };
        let KeptTrade { time, trade, .. } = self.ring[at];
        self.topics[topic as usize].voided -= u32::from(awaits_cancel(&trade));
        self.ring[at].trade.is_cancelled = true;
        Some((time, trade))
    }

    /// Marks the trades that a cancel which found none may have been meant for, and returns the times of those that were
    /// not yet marked.
    pub(crate) fn doubt(&mut self, topic: TopicId, cancel: &Cancel) -> Vec<u64> {
        let is_meant = |&at: &usize| {
            let trade = &self.ring[at].trade;
            trade.stands() && !trade.is_doubtful && trade.may_be_meant(cancel)
        };
        let meant: Vec<_> = self.places(topic).filter(is_meant).collect();
        meant.iter().for_each(|&at| self.ring[at].trade.is_doubtful = true);
        meant.iter().map(|&at| self.ring[at].time).collect()
    }

    fn wait(&mut self, topic: TopicId, time: u64, cancel: Cancel) {
        if self.waiting.len() == MAX_WAITING
            && let Some((topic, time, _)) = self.waiting.pop_front()
        {
            self.topics[topic as usize].waiting -= 1;
            self.unsure_until = self.unsure_until.max(time);
        }
        self.topics[topic as usize].waiting += 1;
        self.waiting_until = self.waiting_until.max(time);
        self.waiting.push_back((topic, time, cancel));
    }

    /// A topic's trades that stand, with their times, the last in sequence first.
    pub(crate) fn standing(&self, topic: TopicId) -> impl Iterator<Item = (u64, TradeSample)> {
        self.places(topic).map(|at| (self.ring[at].time, self.ring[at].trade)).filter(|(_, trade)| trade.stands())
    }

    fn places(&self, topic: TopicId) -> impl Iterator<Item = usize> {
        let latest = self.topics[topic as usize].latest.checked_sub(self.forgotten + 1);
        std::iter::successors(latest.map(|at| at as usize), |&at| at.checked_sub(self.ring[at].back as usize))
    }
}

#[inline]
fn awaits_cancel(trade: &TradeSample) -> bool {
    !trade.body.adds_volume() && !trade.is_cancelled
}
