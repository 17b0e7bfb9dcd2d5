//! Alpaca: its stream, and the rows of its history as they come or as its Python client saves them.

use super::conditions::{CTA_QUOTE, CTA_TRADE, OPRA_QUOTE, OPRA_TRADE, UTP_QUOTE, UTP_TRADE};
use super::markets::{self, US_OPTIONS};
use crate::fields::Field;
use crate::table::codes::{self, Conditions, Correction, Table};
use crate::table::layout::{CellOf, Layout, OTHER_MESSAGE, RowKind};

const BAR: RowKind = RowKind::Other("Alpaca's bars, passed over");

pub(super) const STREAM: Layout = Layout {
    name: "Alpaca's stream",
    identified_by: &["T S|t|msg|trades|quotes|bars"],
    columns: &[
        (Field::Kind, "T"),
        (Field::State, "sc"),
        (Field::Reason, "rc"),
        (Field::Tape, "z"),
        (Field::Aggressor, "tks"),
    ],
    market_of: Some(markets::of_alpaca),
    has_corrections_apart: true,
    kinds: &[
        ("q", RowKind::Quote),
        ("t", RowKind::Trade),
        ("x", RowKind::Cancel),
        ("s", RowKind::Status),
        ("b", BAR),
        ("d", BAR),
        ("u", BAR),
        ("c", RowKind::Bad("a correction needs its oi and its ci")),
        ("error", RowKind::Bad("the stream reports an error")),
        ("*", OTHER_MESSAGE),
    ],
    states: codes::TAPE_STATES,
    conditions: Some(|cell| by_tape(cell, [&CTA_TRADE, &UTP_TRADE, &OPRA_TRADE])),
    quote_conditions: Some(|cell| by_tape(cell, [&CTA_QUOTE, &UTP_QUOTE, &OPRA_QUOTE])),
    ..Layout::BASE
};

pub(super) const CORRECTION: Layout = Layout {
    identified_by: &["T S oi ci"],
    columns: &[
        (Field::Kind, "T"),
        (Field::Tape, "z"),
        (Field::OldId, "oi"),
        (Field::OldPrice, "op"),
        (Field::OldSize, "os"),
        (Field::TradeId, "ci"),
        (Field::Price, "cp"),
        (Field::Size, "cs"),
        (Field::Conditions, "cc"),
    ],
    kinds: &[
        ("c", RowKind::Correction),
        ("*", RowKind::Bad("no correction, though it has the columns of one; give the stream's JSON as it came")),
    ],
    ..STREAM
};

pub(super) const HISTORY: Layout = Layout {
    name: "Alpaca's history",
    identified_by: &["t c z p|bp|ap", "t p s tks", "timestamp conditions tape exchange|bid_exchange"],
    columns: &[(Field::Tape, "z tape"), (Field::Aggressor, "tks"), (Field::Correction, "u update")],
    has_corrections_apart: false,
    kinds: Layout::BASE.kinds,
    corrections: &[
        ("", Correction::Stands),
        ("corrected", Correction::Stands),
        ("canceled", Correction::Voided),
        ("incorrect", Correction::Voided),
    ],
    ..STREAM
};

fn by_tape(cell: CellOf<'_, '_>, [cta, utp, opra]: [&Table; 3]) -> Conditions {
    let table = match cell(Field::Tape) {
        b"C" | b"O" => utp,
        b"" if markets::of_alpaca(cell(Field::Symbol)) == Some(US_OPTIONS) => opra,
        _ => cta,
    };
    table.of_letters(cell(Field::Conditions))
}
