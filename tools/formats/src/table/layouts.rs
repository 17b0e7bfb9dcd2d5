//! The layouts that are read, and those that are refused by name. To add one, write its value in its vendor's module and
//! put it in [`KNOWN`]. A test then says how to bring the manual's list up to date.

mod alpaca;
mod binance;
mod conditions;
mod databento;
mod lobster;
mod markets;
mod metatrader;
mod polygon;
mod refinitiv;
mod taq;
mod tardis;
#[cfg(test)]
mod tests;

use super::layout::{Layout, PLAIN_KINDS, Step};
use crate::fields::Field;

/// The first that a header fits is its layout, so one that is a special case of another comes before it.
pub(super) const KNOWN: &[Layout] = &[
    OWN,
    tardis::UPDATES,
    tardis::LEVELS,
    binance::DEPTH,
    binance::DEPTH_UPDATE,
    binance::DEPTH_SNAPSHOT,
    binance::AGG_TRADES,
    binance::TRADES,
    binance::BOOK_TICKER,
    binance::STREAM_TRADE,
    binance::STREAM_BOOK_TICKER,
    binance::STREAM_OTHER,
    binance::REPLY,
    binance::KLINES,
    binance::BOOK_DEPTH,
    binance::LIQUIDATIONS,
    databento::LEVELS,
    databento::ORDERS,
    databento::IMBALANCES,
    databento::STATISTICS,
    databento::DEFINITIONS,
    databento::STATUSES,
    databento::ERRORS,
    databento::TICKS,
    refinitiv::RAW,
    refinitiv::SUMMARIES,
    refinitiv::TIME_AND_SALES,
    refinitiv::IN_UTC,
    refinitiv::IN_LOCAL_TIME,
    taq::NBBO,
    taq::WRDS,
    taq::DAILY,
    taq::EXTRACT,
    polygon::AGGREGATES,
    polygon::TICKS,
    polygon::FUTURES,
    polygon::CRYPTO_REPLY,
    polygon::FX_REPLY,
    polygon::OLD_TRADES,
    polygon::OLD_QUOTES,
    polygon::REPLY_WITHOUT_ROWS,
    polygon::CRYPTO_STREAM,
    polygon::FX_STREAM,
    polygon::STREAM,
    alpaca::CORRECTION,
    alpaca::STREAM,
    alpaca::HISTORY,
    tardis::OPTIONS_CHAIN,
    tardis::DERIVATIVE_TICKER,
    tardis::TICKS,
    metatrader::EXPORT,
    metatrader::FROM_PYTHON,
    metatrader::BARS,
    lobster::MESSAGES,
    lobster::BOOK,
    BY_HAND,
];

/// Any other table.
pub(super) const PLAIN: Layout = Layout {
    name: "a plain table",
    // Conditions are the tapes' letters only if `--column` names them.
    columns: &[(Field::Conditions, "")],
    conditions: Some(|cell| conditions::CTA_TRADE.of_letters(cell(Field::Conditions))),
    market_of: Some(markets::of_pair),
    blank: None,
    kinds: PLAIN_KINDS,
    step: Step::Plain,
    ..Layout::BASE
};

/// Lines that people write after the pattern of our own, with no channel or sequence number.
const BY_HAND: Layout =
    Layout { name: "plain lines with tickcast's kinds", identified_by: &["kind"], step: Step::ByHand, ..PLAIN };

const OWN: Layout = Layout {
    name: "tickcast's own lines",
    // A notice has no time, and a watermark no topic.
    identified_by: &[
        "kind channel|previous seq !@symbol",
        "kind channel|previous !@time !@symbol",
        "kind channel seq topic send_time",
    ],
    step: Step::Own,
    ..Layout::BASE
};
