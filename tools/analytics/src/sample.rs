//! What an analysis needs of a message, and what a cancel that finds no trade may mean.
//!
//! A path that every message takes must not lend its sample to a function that is not inlined. The sample would then be
//! written to memory field by field and copied whole, which stalls the processor. Slower paths make their own.

use tickcast_wire::internal::{Fit, Kind};
use tickcast_wire::{Body, Cancel, Decimal, Message, Trade, TradeFlags, Via};

use crate::shape::TIME_LIMIT_NS;

/// A quote is partial if one side is empty, or both are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sample {
    Quote { bid: Decimal, ask: Decimal },
    PartialQuote,
    Trade(TradeSample),
    Cancel { is_unmatched: bool },
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))] // So that the trade's words lie where a quote's do.
pub(crate) struct TradeSample {
    /// It has a price.
    pub(crate) body: Trade,
    /// The options leave it out. It is known only so that its cancel takes no other trade.
    pub(crate) is_left_out: bool,
    /// A cancel has taken it back.
    pub(crate) is_cancelled: bool,
    /// A cancel that found no trade may have been meant for it.
    pub(crate) is_doubtful: bool,
    /// It is either trade of a correction that [may be misplaced](Self::may_be_misplaced).
    pub(crate) is_misplaced: bool,
    /// A replay moved it forward, so in sequence it follows the trades of its time that were not moved.
    pub(crate) is_moved: bool,
}

/// Whether its time tells of the stream. A snapshot has only each topic's last value, and a window made of that would be
/// wrong.
#[inline(always)]
pub(crate) fn is_timed(message: &Message<'_>) -> bool {
    message.via() != Via::Snapshot && message.time().0 < TIME_LIMIT_NS
}

/// The body, if it is a cancel that counts.
pub(crate) fn cancel_of(message: &Message<'_>) -> Option<Cancel> {
    let body = message.body();
    match (body, Kind::of(&body)) {
        (Body::Cancel(cancel), _) => is_timed(message).then_some(cancel),
        // No `_` for the kind: a new one may belong in windows.
        (_, Kind::Quote | Kind::Trade | Kind::Cancel | Kind::Status | Kind::Watermark | Kind::Opaque)
        | (_, Kind::Unknown | Kind::SourceGap | Kind::SourceStale | Kind::SourceLive)
        | (_, Kind::Order | Kind::Level | Kind::Clear | Kind::Imbalance | Kind::Statistic | Kind::Definition) => None,
    }
}

impl Sample {
    /// `None` if the message is in no window.
    #[inline(always)]
    pub(crate) fn of(message: &Message<'_>, leave_out: TradeFlags) -> Option<Self> {
        if !is_timed(message) {
            None
        } else if let Some(quote) = message.as_quote() {
            Some(quote.bid().zip(quote.ask()).map_or(Self::PartialQuote, |(bid, ask)| Self::Quote { bid, ask }))
        } else if let Some(&body) = message.as_trade() {
            let is_left_out = body.flags().0 & leave_out.0 != 0;
            let trade = TradeSample {
                body,
                is_left_out,
                is_cancelled: false,
                is_doubtful: false,
                is_misplaced: false,
                is_moved: false,
            };
            body.price().map(|_| Self::Trade(trade))
        } else {
            cancel_of(message).map(|_| Self::Cancel { is_unmatched: false })
        }
    }

    #[inline(always)]
    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self, Self::Trade(TradeSample { is_left_out: true, .. }))
    }
}

impl TradeSample {
    #[inline(always)]
    pub(crate) fn price(&self) -> Decimal {
        self.body.price().unwrap_or_default()
    }

    /// Whether it is in its windows' count of trades and their volume.
    #[inline(always)]
    pub(crate) fn stands(&self) -> bool {
        !self.is_cancelled && !self.is_left_out && self.body.adds_volume()
    }

    /// Whether it may be the right trade of a correction whose source did not know when the first one was. It then adds
    /// its volume at the wrong time, and the window of the cancelled trade lacks it.
    pub(crate) fn may_be_misplaced(&self) -> bool {
        !self.body.sets_price() && self.body.adds_volume() && !self.is_left_out
    }

    /// `None` if the cancel does not name it, or another has taken it.
    pub(crate) fn fit(&self, cancel: &Cancel) -> Option<Fit> {
        Fit::of(cancel, &self.body).filter(|_| !self.is_cancelled)
    }

    /// Whether a cancel that came before it in sequence, and found no trade, takes it. The trade must be the earlier in
    /// time, since the right trade of a correction follows its cancel too.
    pub(crate) fn is_awaited(&self, time: u64, cancel: &Cancel, cancel_time: u64) -> bool {
        time < cancel_time && self.fit(cancel).is_some_and(|fit| fit.agrees)
    }

    /// Whether a cancel that found no trade may have been meant for this earlier one, which its source named another way.
    pub(crate) fn may_be_meant(&self, cancel: &Cancel) -> bool {
        likenesses(&self.body).any(|price| price == cancel.price())
    }
}

/// The prices of the cancels that may be meant for a trade: its own and, if no id tells it from others, none.
pub(crate) fn likenesses(trade: &Trade) -> impl Iterator<Item = Option<Decimal>> + use<> {
    std::iter::once(trade.price()).chain((trade.id() == 0).then_some(None))
}
