//! NYSE's TAQ: its daily files, WRDS's exports of them, and what people cut from either.

use super::conditions::{CTA_QUOTE, CTA_TRADE, UTP_QUOTE, UTP_TRADE};
use crate::fields::Field;
use crate::number::{is_no_value, whole};
use crate::table::codes::Conditions;
use crate::table::layout::{CellOf, Layout, PLAIN_KINDS, Step, Times};

const SEQUENCE: (Field, &str) = (Field::VenueSeq, "sequence sequence_number qu_seqnum tr_seqnum");
/// WRDS's database keeps only microseconds in a time.
const NANOSECONDS: (Field, &str) = (Field::Nanoseconds, "time_m_nano");

pub(super) const DAILY: Layout = Layout {
    name: "NYSE Daily TAQ",
    identified_by: &["sale_condition|quote_condition|trade_correction_indicator"],
    columns: &[
        SEQUENCE,
        NANOSECONDS,
        (Field::Tape, "source_of_trade source_of_quote tr_source qu_source"),
        (Field::QuoteConditions, "quote_condition qu_cond"),
        (Field::QuoteCancel, "quote_cancel_correction qu_cancel"),
        (Field::State, "security_status_indicator secstat_ind"),
        (Field::Code, "mode"),
    ],
    times: Times::NewYork,
    kinds: PLAIN_KINDS,
    conditions: Some(trade),
    quote_conditions: Some(quote),
    ..Layout::BASE
};

pub(super) const WRDS: Layout = Layout {
    name: "TAQ from WRDS",
    identified_by: &["time_m|sym_root|qu_cond|tr_scond|tr_corr|bid_siz|ofr_siz|g127"],
    ..DAILY
};

/// Other tables have these names too, so it is read with a plain one's care.
pub(super) const EXTRACT: Layout = Layout {
    name: "an extract of TAQ",
    identified_by: &["exchange offer_price|trade_volume", "ex cond corr"],
    blank: None,
    step: Step::Plain,
    quote_conditions: None,
    ..DAILY
};

/// Its first columns, and their condition, are those of the one exchange's quote that changed the national best.
pub(super) const NBBO: Layout = Layout {
    name: "TAQ's NBBO file",
    identified_by: &[
        "best_bid_price best_offer_price quote_condition|national_bbo_ind|best_bid_exchange|offer_price",
        "best_bid best_ask time_m|sym_root",
    ],
    columns: &[
        SEQUENCE,
        NANOSECONDS,
        (Field::Venue, ""),
        (Field::Bid, "best_bid_price best_bid"),
        (Field::BidSize, "best_bid_size best_bid_siz best_bid_size_shares"),
        (Field::Ask, "best_offer_price best_ask"),
        (Field::AskSize, "best_offer_size best_ask_siz best_ask_size_shares"),
    ],
    quote_conditions: None,
    assumes: "the file has each change of the national best; NYSE's may leave out a quote that is itself the best on \
              both sides, which WRDS's complete_nbbo adds",
    ..DAILY
};

fn is_utp(cell: CellOf<'_, '_>) -> bool {
    cell(Field::Tape) == b"N"
}

fn trade(cell: CellOf<'_, '_>) -> Conditions {
    if is_utp(cell) { &UTP_TRADE } else { &CTA_TRADE }.of_letters(cell(Field::Conditions))
}

fn quote(cell: CellOf<'_, '_>) -> Conditions {
    let conditions = match cell(Field::QuoteConditions) {
        b"R" => Conditions::REGULAR,
        letter if !is_no_value(letter) => if is_utp(cell) { &UTP_QUOTE } else { &CTA_QUOTE }.of_letters(letter),
        // In place of a condition, a row may have a status, and its prices are then bands or indications.
        _ => match cell(Field::State) {
            status if matches!(whole(status), Some(0 | 9)) => Conditions::NOTICE,
            status if !is_no_value(status) => Conditions::NOT_FIRM,
            // Monthly TAQ's modes for closing, non-firm and halted quotes.
            _ => Conditions::NOT_FIRM
                .only_if(matches!(whole(cell(Field::Code)), Some(3 | 4 | 7..=9 | 11 | 13..=15 | 19 | 20 | 27 | 28))),
        },
    };
    // It cancels a quote, or corrects an indication.
    conditions | Conditions::NOT_FIRM.only_if(matches!(cell(Field::QuoteCancel), b"B" | b"C"))
}
