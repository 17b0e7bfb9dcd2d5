//! Refinitiv's Tick History, now LSEG's. Of its reports, only time and sales has quotes and trades.

use super::conditions::CTA_TRADE;
use super::markets::{self, OTHER};
use crate::Blank;
use crate::fields::Field;
use crate::number::{is_no_value, whole};
use crate::table::codes::Conditions;
use crate::table::layout::{CellOf, Layout, RowKind, Step};
use crate::topic::US_STOCKS;

const OTHER_ROW: RowKind = RowKind::Other("Refinitiv's rows that are no quote, trade or correction, passed over");

pub(super) const TIME_AND_SALES: Layout = Layout {
    name: "Refinitiv's time and sales",
    identified_by: &["ric date_time domain|gmt_offset|type"],
    columns: &[
        // Its `Date` is the trading day, on some rows.
        (Field::Date, ""),
        (Field::Conditions, "qualifiers"),
        (Field::VenueSeq, "seq_no"),
        (Field::TradeId, "unique_trade_identification"),
        (Field::OldId, "original_unique_trade_identification"),
        (Field::OldPrice, "original_price"),
        (Field::OldSize, "original_volume"),
    ],
    market: OTHER,
    market_of: Some(markets::of_ric),
    blank: Some(Blank::Unchanged),
    kinds: &[
        ("Quote", RowKind::Quote),
        ("Trade", RowKind::Trade),
        ("OTC Quote", RowKind::Quote),
        ("Correction", RowKind::Correction),
        ("", RowKind::ByContent),
        ("Auction", RowKind::Other("Refinitiv's indicative auction prices, passed over")),
        ("Intraday*", RowKind::Bad("a bar, not a quote or a trade; ask for the time and sales report")),
        ("End Of Day", RowKind::Bad("a bar, not a quote or a trade; ask for the time and sales report")),
        ("*", OTHER_ROW),
    ],
    conditions: Some(trade),
    quote_conditions: Some(|cell| {
        let sides = [Field::Bid, Field::BidSize, Field::Ask, Field::AskSize];
        Conditions::NOTICE.only_if(sides.into_iter().all(|field| is_no_value(cell(field))))
    }),
    assumes: "quotes and trades are regular whatever their qualifiers, but for odd lots and US stocks' sale conditions",
    ..Layout::BASE
};

/// Its first version has the date apart, and marks both with `[G]` for UTC or `[L]` for local.
pub(super) const IN_UTC: Layout = Layout {
    identified_by: &["ric Date[G] Time[G]"],
    columns: &[(Field::Date, "Date[G]"), (Field::Time, "Time[G]"), (Field::Conditions, "qualifiers")],
    ..TIME_AND_SALES
};

pub(super) const IN_LOCAL_TIME: Layout = Layout {
    identified_by: &["ric Date[L] Time[L]"],
    columns: &[
        (Field::Date, "Date[L]"),
        (Field::Time, "Time[L]"),
        (Field::UtcOffset, "gmt_offset"),
        (Field::Conditions, "qualifiers"),
    ],
    ..TIME_AND_SALES
};

pub(super) const SUMMARIES: Layout = Layout {
    name: "Refinitiv's summaries",
    identified_by: &["ric domain|gmt_offset open|high|last|close_bid|close_ask !@price !@bid !@ask"],
    step: Step::Refused("bars"),
    ..Layout::BASE
};

pub(super) const RAW: Layout = Layout {
    name: "Refinitiv's raw and depth reports",
    identified_by: &["ric fid_name|L1-BidPrice|L1-AskPrice"],
    step: Step::Refused("fields and levels in a form that is not read"),
    ..Layout::BASE
};

/// Qualifiers are like `@F I[GV4_TEXT];ODD[IRGCOND]`. What most of them mean differs by exchange.
fn trade(cell: CellOf<'_, '_>) -> Conditions {
    let is_us_stock = || markets::of_ric(cell(Field::Symbol)) == Some(US_STOCKS);
    let of_qualifier = |qualifier: &[u8]| {
        let (value, name) = qualifier.split_at(qualifier.iter().position(|&byte| byte == b'[').unwrap_or(0));
        match (value.trim_ascii(), name.trim_ascii()) {
            (b"ODD" | b"ODT", b"[IRGCOND]") => Conditions::ODD_LOT,
            (letters, b"[LSTSALCOND]" | b"[GV3_TEXT]" | b"[GV4_TEXT]") if is_us_stock() => {
                CTA_TRADE.of_letters(letters)
            }
            (letters, b"[IRGSALCOND]") if is_us_stock() && whole(letters).is_none() => CTA_TRADE.of_letters(letters),
            _ => Conditions::REGULAR,
        }
    };
    // A correction may give nothing but another volume.
    let [size, old_size] = [Field::Size, Field::OldSize].map(|field| whole(cell(field)).filter(|&size| size > 0));
    let is_resized = !is_no_value(cell(Field::OldPrice)) && size.zip(old_size).is_some_and(|(new, old)| new != old);
    let unpriced = Conditions::NOTICE.only_if(is_no_value(cell(Field::Price)) && !is_resized);
    cell(Field::Conditions).split(|&byte| byte == b';').map(of_qualifier).fold(unpriced, Conditions::and)
}
