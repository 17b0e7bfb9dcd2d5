//! Polygon, now called Massive: its flat files, the rows of its REST replies, which have the same names, and its stream.

use super::conditions::{CTA_QUOTE, POLYGON_CRYPTO_TRADE, POLYGON_TRADE};
use super::markets::{self, CRYPTO, FX};
use crate::fields::Field;
use crate::table::codes::Conditions;
use crate::table::layout::{CellOf, Layout, OTHER_MESSAGE, RowKind, Step};

pub(super) const TICKS: Layout = Layout {
    name: "Polygon's flat files and REST replies",
    identified_by: &["sip_timestamp", "ticker participant_timestamp", "participant_timestamp tape conditions"],
    columns: &[
        (Field::Time, "sip_timestamp participant_timestamp"),
        // Beside it, `size` is rounded to whole shares.
        (Field::Size, "decimal_size size"),
        (Field::VenueSeq, "sequence_number"),
    ],
    market_of: Some(markets::of_polygon),
    conditions: Some(trade),
    quote_conditions: Some(|cell| CTA_QUOTE.of_numbers(cell(Field::Conditions))),
    ..Layout::BASE
};

/// A reply names no ticker, so only what its rows lack shows their market.
pub(super) const CRYPTO_REPLY: Layout = Layout {
    name: "Polygon's crypto",
    identified_by: &["participant_timestamp exchange price size !@symbol !sequence_number"],
    market: CRYPTO,
    conditions: Some(|cell| POLYGON_CRYPTO_TRADE.of_numbers(cell(Field::Conditions))),
    quote_conditions: None,
    ..TICKS
};

pub(super) const FX_REPLY: Layout = Layout {
    name: "Polygon's currencies",
    identified_by: &["participant_timestamp bid_exchange ask_exchange !@symbol !bid_size !ask_size"],
    market: FX,
    ..TICKS
};

pub(super) const FUTURES: Layout = Layout {
    name: "Polygon's futures",
    identified_by: &["ticker timestamp session_end_date price|bid_price|ask_price"],
    columns: &[(Field::VenueSeq, "sequence_number")],
    market: "FUT/US/",
    // Each side has a time of its own, and nothing says whether a blank one has gone.
    blank: None,
    ..Layout::BASE
};

pub(super) const OLD_TRADES: Layout = Layout {
    name: "Polygon's version 2 replies",
    identified_by: &["t y|q x p s !P !ev"],
    columns: &[(Field::Symbol, "T ticker symbol"), (Field::Correction, "e"), (Field::VenueSeq, "q")],
    ..TICKS
};

pub(super) const OLD_QUOTES: Layout = Layout {
    identified_by: &["t p P s S !ev"],
    columns: &[
        (Field::Symbol, "T ticker symbol"),
        (Field::Venue, ""),
        (Field::Bid, "p"),
        (Field::BidSize, "s"),
        (Field::Ask, "P"),
        (Field::AskSize, "S"),
        (Field::VenueSeq, "q"),
    ],
    ..OLD_TRADES
};

pub(super) const REPLY_WITHOUT_ROWS: Layout = Layout {
    identified_by: &["status request_id !@time !results"],
    columns: &[(Field::Kind, "status")],
    kinds: &[
        ("OK", RowKind::Other("replies with no results")),
        ("DELAYED", RowKind::Other("replies with no results")),
        ("*", RowKind::Bad("the request failed, so the reply has no rows; make it again")),
    ],
    ..TICKS
};

pub(super) const STREAM: Layout = Layout {
    name: "Polygon's stream",
    identified_by: &["ev sym|pair|T t|s|e", "ev !@time"],
    columns: &[(Field::Kind, "ev"), (Field::Size, "ds s"), (Field::VenueSeq, "q")],
    kinds: &[
        ("Q", RowKind::Quote),
        ("T", RowKind::Trade),
        ("A", BAR),
        ("AM", BAR),
        ("XA*", BAR),
        ("CA*", BAR),
        ("*", OTHER_MESSAGE),
    ],
    ..TICKS
};

const BAR: RowKind = RowKind::Other("Polygon's aggregates, which are bars, passed over");

pub(super) const CRYPTO_STREAM: Layout = Layout {
    identified_by: &["ev pair p|bp|ap"],
    columns: &[(Field::Kind, "ev"), (Field::ReceiveTime, "r")],
    kinds: &[("XQ", RowKind::Quote), ("XT", RowKind::Trade), ("*", OTHER_MESSAGE)],
    ..CRYPTO_REPLY
};

pub(super) const FX_STREAM: Layout = Layout {
    identified_by: &["ev p a b"],
    columns: &[(Field::Kind, "ev"), (Field::Symbol, "p"), (Field::Venue, ""), (Field::Bid, "b"), (Field::Ask, "a")],
    kinds: &[("C", RowKind::Quote), ("*", OTHER_MESSAGE)],
    ..FX_REPLY
};

pub(super) const AGGREGATES: Layout = Layout {
    name: "Polygon's aggregates",
    identified_by: &["ticker window_start", "queryCount|resultsCount", "o h l c t !ev !S"],
    step: Step::Refused("bars"),
    ..Layout::BASE
};

fn trade(cell: CellOf<'_, '_>) -> Conditions {
    let is_crypto = cell(Field::Symbol).starts_with(b"X:");
    if is_crypto { &POLYGON_CRYPTO_TRADE } else { &POLYGON_TRADE }.of_numbers(cell(Field::Conditions))
}
