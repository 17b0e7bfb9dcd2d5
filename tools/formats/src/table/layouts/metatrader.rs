//! MetaTrader 5's ticks. The bits of their flags say what changed: 2 the bid, 4 the ask, 8 the last price and 16 its
//! volume. A purchase has 32, and a sale 64.

use super::markets::{self, OTHER};
use crate::Blank;
use crate::fields::Field;
use crate::number::{is_zero, whole};
use crate::table::codes::Conditions;
use crate::table::layout::{CellOf, Layout, RowKind, Step, Times};

pub(super) const EXPORT: Layout = Layout {
    name: "MetaTrader 5's ticks",
    identified_by: &["<BID> <ASK>", "date time bid ask last volume flags"],
    file_name: "*_20*_20*",
    columns: &[(Field::Kind, "flags"), (Field::Price, "last")],
    market: OTHER,
    market_of: Some(markets::of_metatrader),
    blank: Some(Blank::Unchanged),
    rows_are_states: true,
    kinds: &[
        ("&10", RowKind::Both),
        ("&12", RowKind::Both),
        ("&18", RowKind::Both),
        ("&20", RowKind::Both),
        ("&8", RowKind::Trade),
        ("&16", RowKind::Trade),
        ("&0", RowKind::Quote),
        ("", RowKind::ByContent),
    ],
    conditions: Some(trade),
    quote_conditions: Some(|cell| {
        Conditions::NOTICE.only_if(cell(Field::Bid).is_empty() && cell(Field::Ask).is_empty())
    }),
    assumes: "the broker's clock is UTC, unless --timezone gives its zone",
    ..Layout::BASE
};

/// What `copy_ticks_range` returns. Each row repeats the values that did not change.
pub(super) const FROM_PYTHON: Layout = Layout {
    name: "MetaTrader 5's ticks from Python",
    identified_by: &["time_msc bid ask flags"],
    columns: &[
        (Field::Time, "time_msc"),
        (Field::Kind, "flags"),
        (Field::Price, "last"),
        (Field::Size, "volume_real volume"),
    ],
    times: Times::LocalCounts,
    ..EXPORT
};

pub(super) const BARS: Layout = Layout {
    name: "MetaTrader 5's rates",
    identified_by: &["<HIGH> <LOW>", "high low tickvol|tick_volume spread"],
    step: Step::Refused("bars"),
    ..Layout::BASE
};

fn trade(cell: CellOf<'_, '_>) -> Conditions {
    let (flags, last) = (whole(cell(Field::Kind)).unwrap_or(0), cell(Field::Price));
    // Where nothing trades, as in currencies, the last price is 0.
    Conditions::NOTICE.only_if(is_zero(last))
        | Conditions::BUYER.only_if(flags & 32 != 0)
        | Conditions::SELLER.only_if(flags & 64 != 0)
}
