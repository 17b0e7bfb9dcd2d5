//! Tardis's files, which have the same columns for every exchange.

use super::markets::CRYPTO;
use crate::fields::Field;
use crate::table::layout::{BookRows, Layout, OTHER_MESSAGE, RowKind, Step};

pub(super) const TICKS: Layout = Layout {
    name: "Tardis's trades and quotes",
    identified_by: &["exchange symbol timestamp local_timestamp !size|qty|quantity|bid_size"],
    columns: &[(Field::ReceiveTime, "local_timestamp")],
    market: CRYPTO,
    refused_files: &[("liquidations", "Tardis's liquidations, whose trades its trades file has too")],
    // Only its JSON has a `type`.
    kinds: &[
        ("", RowKind::ByContent),
        ("trade", RowKind::Trade),
        ("book_ticker", RowKind::Quote),
        ("liquidation", RowKind::Other("Tardis's liquidations, passed over")),
        ("trade_bar", RowKind::Other("Tardis's bars, passed over")),
        ("derivative_ticker", OTHER_MESSAGE),
        ("option_summary", OTHER_MESSAGE),
        ("book_*", OTHER_MESSAGE),
    ],
    ..Layout::BASE
};

pub(super) const UPDATES: Layout = Layout {
    name: "Tardis's incremental_book_L2",
    identified_by: &["is_snapshot side price", "is_snapshot local_timestamp side|price"],
    needs: "side price",
    columns: &[(Field::ReceiveTime, "local_timestamp"), (Field::Kind, "is_snapshot"), (Field::Side, "side")],
    step: Step::Book(BookRows::TardisUpdates),
    ..TICKS
};

pub(super) const LEVELS: Layout = Layout {
    name: "Tardis's book_snapshot",
    identified_by: &["asks[0].price|bids[0].price asks[0].amount|bids[0].amount"],
    ladder: Some(|side, level| ["price", "amount", "count"].map(|what| format!("{side}s[{level}].{what}"))),
    step: Step::Book(BookRows::TardisLevels),
    ..TICKS
};

/// Its `type` is call or put, and its last price repeats an old trade.
pub(super) const OPTIONS_CHAIN: Layout = Layout {
    name: "Tardis's options_chain",
    identified_by: &["exchange symbol local_timestamp strike_price bid_price ask_price"],
    columns: &[(Field::ReceiveTime, "local_timestamp"), (Field::Kind, "")],
    ..TICKS
};

pub(super) const DERIVATIVE_TICKER: Layout = Layout {
    name: "Tardis's derivative_ticker",
    identified_by: &["exchange symbol local_timestamp funding_rate|mark_price|open_interest !type"],
    step: Step::Refused("funding rates and marks"),
    ..Layout::BASE
};
