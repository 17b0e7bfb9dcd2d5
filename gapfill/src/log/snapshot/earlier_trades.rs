//! The trades that came before each topic's latest trade or cancel, so that a snapshot can give the last that stands.
//!
//! A topic costs nothing here until its second trade. The channel's room is bounded, but for one trade of each topic.

use foldhash::HashMap;
use tickcast_wire::internal::{Fit, Frame, FrameBuilder};
use tickcast_wire::{Body, Cancel, Channel, Message, Seq, Session, SourceStamp, Tick, Timestamp, Trade, Via};

use super::recent_trades::RecentTrades;

/// Past this many in a channel, no topic is given more room than it has.
const MAX_TRADES: usize = 1 << 20;

/// What a trade's message has beside its body and its topic.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    seq: Seq,
    send_time: Timestamp,
    time: Timestamp,
    stamp: SourceStamp,
    back: u32,
}

pub(super) type EarlierTrade = (Trade, Envelope);
const _: () = assert!(size_of::<EarlierTrade>() == 80);

/// The message, if it is a trade.
#[inline]
pub(super) fn pack(message: &Message<'_>) -> Option<EarlierTrade> {
    let Body::Trade(trade) = message.body() else { return None };
    let (seq, send_time, time) = (message.seq(), message.send_time(), message.time());
    Some((trade, Envelope { seq, send_time, time, stamp: message.source_stamp(), back: message.back() }))
}

/// Shows `visit` the message that was packed.
pub(super) fn unpack(&(trade, envelope): &EarlierTrade, topic: &str, visit: impl FnOnce(&Message<'_>)) {
    let Ok(tick) = Tick::new(topic, envelope.time, trade) else { return };
    let (mut builder, mut bytes) = (FrameBuilder::new(Session(1), Channel(0), envelope.seq), [0; 384]);
    if builder.push(&mut bytes, &tick.with_source_stamp(envelope.stamp), envelope.back) {
        let length = builder.seal(&mut bytes, envelope.send_time);
        let frame = Frame::already_checked(&bytes[..length]);
        frame.ok().and_then(|frame| frame.messages(Via::Snapshot).next()).inspect(visit);
    }
}

/// Each topic is known by the place of its latest trade or cancel.
pub(super) struct EarlierTrades {
    topics: HashMap<u32, RecentTrades<Envelope>>,
    room: usize,
    pub(super) max_room: usize,
}

impl Default for EarlierTrades {
    fn default() -> Self {
        Self { topics: HashMap::default(), room: 0, max_room: MAX_TRADES }
    }
}

impl EarlierTrades {
    /// About what they take in a checkpoint.
    pub(super) fn bytes(&self) -> usize {
        self.room * size_of::<EarlierTrade>()
    }

    pub(super) fn of(&self, place: u32) -> Option<&RecentTrades<Envelope>> {
        self.topics.get(&place)
    }

    /// A topic's latest message, which may have been a trade, has given way to another, which may be a cancel.
    #[inline]
    pub(super) fn follow(&mut self, place: u32, mut replaced: Option<EarlierTrade>, cancel: Option<Cancel>) {
        if let Some(cancel) = &cancel {
            let fit = replaced.and_then(|(trade, _)| Fit::of(cancel, &trade));
            match self.topics.get_mut(&place) {
                Some(trades) if trades.best_fit(cancel).map(|(best, _)| best) > fit => trades.cancel(cancel),
                _ => replaced = replaced.filter(|_| fit.is_none()),
            }
        }
        if let Some((trade, envelope)) = replaced {
            let trades = self.topics.entry(place).or_default();
            let before = trades.room();
            trades.push(trade, envelope, self.room < self.max_room);
            self.room += trades.room() - before;
        }
    }

    /// See [`RecentTrades::is_outdated`].
    pub(super) fn is_outdated(&mut self, place: u32, time: Timestamp) -> bool {
        self.topics.get_mut(&place).is_some_and(|trades| trades.is_outdated(time, |envelope| envelope.time))
    }

    pub(super) fn moved(&mut self, from: u32, to: u32) {
        if let Some(trades) = self.topics.remove(&from) {
            self.topics.insert(to, trades);
        }
    }

    pub(super) fn forget_before(&mut self, place: u32, seq: Seq) {
        if let Some(trades) = self.topics.get_mut(&place) {
            trades.forget_while(|envelope| envelope.seq < seq);
        }
    }
}
