//! What a row of a plain table is. Its kind column settles that, or else its filled cells do, but only if nothing in it
//! suggests another meaning. Whatever does stops the run, with the option that settles it.

use super::codes::meaning;
use super::columns::Columns;
use super::layout::{PLAIN_KINDS, RowKind, Step};
use super::names::is_among;
use super::rivals;
use super::row::{Cell, Problem, Read, Row};
use crate::fields::{Field, bare};
use crate::number::{is_no_value, is_zero};

/// What a column like `status` holds in an ordinary row.
const ORDINARY: &str = "0 0.0 00 false f n no ok normal regular valid good active open live firm trading tradeable \
    tradable filled fill executed done complete completed confirmed matched settled closed success final trade trades t \
    booked cleared allocated reported quote quotes q tick buy sell b s bot sld bought sold";
/// Those of them that an order has while it rests. Beside a side, they are no trade's.
const RESTING: &str = "active open live";
const DENIALS: &str = "0 0.0 false f n no";
/// The words of a kind column that say something else about a row, and so leave open what it is, and those that do so
/// only beside one of them.
const NO_KINDS: &str = "buy sell short bot sld bought sold stock stk equity etf option opt future fut spot crypto \
    regular market limit";
const QUALIFIERS: &str = "to open close cover long common preferred";

const CURE: &str = "remove such rows; or if a column says which are quotes or trades, give --column kind=NAME; or if \
                    all of them are, add --column kind=";

#[inline(always)]
pub(super) fn kind(row: Row<'_>) -> Read<RowKind> {
    if !row.columns.rivals.is_empty() {
        check_rivals(row)?;
    }
    let text = row.get(Field::Kind);
    if !text.is_empty() {
        match meaning(row.layout().kinds, text) {
            Some(kind) => return Ok(kind),
            None => check_unknown_kind(row, text)?,
        }
    }
    let kind = match row.kind_by_content() {
        RowKind::Both => without_filler(row),
        kind => kind,
    };
    if kind != RowKind::Quote || row.columns.doubts.bear_on_quotes() {
        check_doubts(row, kind)?;
    }
    Ok(kind)
}

/// What is taken for granted of names that vendors use in several senses.
pub(super) fn assumptions(columns: &Columns) -> impl Iterator<Item = &'static str> {
    let is_called = |field, names| {
        columns.names.get(columns.column(field)).is_some_and(|name| is_among(names, bare(name).as_bytes()))
    };
    let has_trades = columns.has(Field::Price) && columns.layout.step == Step::Plain;
    [
        (
            is_called(Field::Time, "date tradedate quotedate tradingday day"),
            "a date with no time of day is its midnight",
        ),
        (
            has_trades && is_called(Field::Aggressor, "side"),
            "a trade's side is the taker's, not the maker's (--column aggressor= leaves it out)",
        ),
        (
            is_called(Field::Price, "last lastprice lastpx") && is_called(Field::Size, "volume vol"),
            "each volume is its own trade's, not the day's so far (--column size= leaves it out)",
        ),
    ]
    .into_iter()
    .filter_map(|(holds, assumption)| holds.then_some(assumption))
}

fn check_rivals(row: Row<'_>) -> Read<()> {
    for &(column, claim) in &row.columns.rivals {
        let text = Some(row.cells.get(column)).filter(|text| !is_no_value(text));
        if let Some(doubt) = text.and_then(|text| rivals::doubt(&|field| row.get(field), text, claim)) {
            return Err(Problem::ambiguous(Cell::Column(column), doubt));
        }
    }
    Ok(())
}

/// Arrays of numbers have no blanks, so the half of a row that did not happen is all zeros.
fn without_filler(row: Row<'_>) -> RowKind {
    let is_filler = |field| is_zero(row.get(field)) || is_no_value(row.get(field));
    if [Field::Price, Field::Size].into_iter().all(is_filler) {
        RowKind::Quote
    } else if [Field::Bid, Field::Ask, Field::BidSize, Field::AskSize].into_iter().all(is_filler) {
        RowKind::Trade
    } else {
        RowKind::Both
    }
}

fn check_doubts(row: Row<'_>, kind: RowKind) -> Read<()> {
    let (doubts, is_quote) = (&row.columns.doubts, kind == RowKind::Quote);
    let is_on_a_book = kind == RowKind::Trade && is_side_of_a_book(row.get(Field::Aggressor));
    let stop = |column, doubt: &str| {
        let more = if is_on_a_book { " --column aggressor=" } else { "" };
        Err(Problem::ambiguous(Cell::Column(column), format_args!("{doubt}; {CURE}{more}")))
    };
    let by_name = if is_quote { doubts.of_quotes } else { doubts.of_trades };
    if let Some((column, what)) = by_name.filter(|&(column, _)| !is_no_value(row.cells.get(column))) {
        return stop(column, &format!("such a column suggests {what}"));
    }
    let is_sided = kind == RowKind::Trade && row.has(Field::Aggressor);
    let is_odd = |&&column: &&usize| {
        let text = row.cells.get(column);
        !is_no_value(text) && (!is_among(ORDINARY, text) || (is_sided && is_among(RESTING, text)))
    };
    let is_denied = |&&column: &&usize| is_among(DENIALS, row.cells.get(column));
    let is_telling = |&&column: &&usize| {
        let text = row.cells.get(column);
        !is_quote && (denies_a_tick(text) || (kind == RowKind::Trade && text.eq_ignore_ascii_case(b"quote")))
    };
    let judged = doubts.verdicts.iter().find(is_odd).or_else(|| doubts.claims.iter().find(is_denied));
    if let Some(&column) = judged.or_else(|| doubts.others.iter().find(is_telling)) {
        return stop(column, "the row may not be a quote or a trade that stands");
    }
    if let Some(&column) = doubts.labels.iter().find(|&&it| !is_quote && !allows_a_trade(row.cells.get(it))) {
        return stop(column, "such a column may say that the row is no trade");
    }
    if is_on_a_book {
        let cure = "the rows look like orders, not trades; if they are trades, add --column aggressor=";
        return Err(Problem::ambiguous(Field::Aggressor, cure));
    }
    if is_sided && !row.has(Field::TradeId) && row.get(Field::Kind).eq_ignore_ascii_case(b"limit") {
        return stop(row.columns.column(Field::Kind), "with no trade id, that suggests an order");
    }
    if kind == RowKind::Trade && is_zero(row.get(Field::Size)) && !doubts.are_settled {
        if is_zero(row.get(Field::Price)) {
            return stop(row.columns.column(Field::Price), "with a size of 0, that suggests that nothing traded");
        } else if is_sided {
            return stop(row.columns.column(Field::Size), "beside a side, that suggests a level that is removed");
        }
    }
    let is_official = |letters: &[u8]| {
        letters.len() <= 4 && row.layout().conditions.is_some_and(|look_up| look_up(&|_| letters).statistic().is_some())
    };
    if let Some(&column) = doubts.conditions.iter().find(|&&column| !is_quote && is_official(row.cells.get(column))) {
        let cure = "on the US tapes that is an official price, and no trade; if these are the tapes' letters, give \
                    --column conditions=NAME; if not, add --column conditions=";
        return Err(Problem::ambiguous(Cell::Column(column), cure));
    }
    Ok(())
}

/// Of a column that seems to say what its row is. There, a code like `B` or `1` is as likely a bid as anything.
fn allows_a_trade(label: &[u8]) -> bool {
    meaning(PLAIN_KINDS, label) == Some(RowKind::Trade)
        || is_no_value(label)
        || is_no_kind(label)
        || is_among("ok normal tick match alllast", label)
}

/// Like `BUY`, `Sell Short` or `Common Stock`.
fn is_no_kind(text: &[u8]) -> bool {
    let words = || text.split(|byte| b" _".contains(byte));
    words().any(|word| is_among(NO_KINDS, word))
        && words().all(|word| is_among(NO_KINDS, word) || is_among(QUALIFIERS, word))
}

/// A lone `b` may be a buyer.
fn is_side_of_a_book(text: &[u8]) -> bool {
    matches!(lower_case(text, &mut [0; 12]), b"a" | b"bid" | b"ask" | b"offer" | b"bids" | b"asks")
}

/// Like `BEST_BID` or `askSize`, as a table has them that gives one value a row.
fn is_part_of_a_quote(text: &[u8]) -> bool {
    let room = &mut [0; 14];
    let word = lower_case(text, room);
    let word = word.strip_prefix(b"best").unwrap_or(word);
    let word = [&b"price"[..], b"size"].into_iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word);
    let is_mark = |byte: &u8| b"_- ".contains(byte);
    let mut parts = word.split(is_mark).filter(|part| !part.is_empty());
    matches!(parts.next(), Some(b"bid" | b"ask" | b"offer" | b"bids" | b"asks")) && parts.next().is_none()
}

/// Whether a word says that its row is depth, a bar, a statistic or a cancellation, in whatever column it stands.
fn denies_a_tick(text: &[u8]) -> bool {
    const STARTS: [&str; 8] = ["cancel", "delete", "remove", "correct", "modif", "depth", "candle", "ohlc"];
    text.len() >= 3 && text[0].is_ascii_alphabetic() && {
        let room = &mut [0; 12];
        let word = lower_case(text, room);
        (matches!(text[0] | 0x20, b'a' | b'b' | b'o') && is_part_of_a_quote(text))
            || matches!(word, b"add" | b"insert" | b"bust" | b"busted" | b"broken" | b"void" | b"voided" | b"bar")
            || matches!(word, b"cxl" | b"rejected" | b"settle" | b"settlement")
            || STARTS.iter().any(|start| word.starts_with(start.as_bytes()))
    }
}

/// Nothing, if it is longer than the room.
#[inline]
fn lower_case<'a>(text: &[u8], room: &'a mut [u8]) -> &'a [u8] {
    let Some(room) = room.get_mut(..text.len()) else { return &[] };
    room.iter_mut().zip(text).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    room
}

/// A column called `type` often says something else, which matters only where it could deny a quote or a trade.
fn check_unknown_kind(row: Row<'_>, text: &[u8]) -> Read<()> {
    let has_only_quotes = row.columns.has_quotes() && !row.has(Field::Price);
    let is_harmless = match has_only_quotes {
        true => is_part_of_a_quote(text) || !denies_a_tick(text),
        false => is_no_value(text) || is_no_kind(text),
    };
    if is_harmless { Ok(()) } else { Err(Problem::new(Field::Kind, advice_on_kind(row, text))) }
}

/// Ignoring the column makes a trade of every row with a price, so it is no cure for a row that may be something else.
#[cold]
fn advice_on_kind(row: Row<'_>, text: &[u8]) -> String {
    const KINDS: &str = "order level clear imbalance statistic definition cancel";
    let singular = text.strip_suffix(b"s").or(text.strip_suffix(b"S")).unwrap_or(text);
    // An order's id alone shows nothing, since executions have one too.
    let is_removal = row.has(Field::OrderId) && row.get(Field::Size) == b"0";
    let (is_on_a_book, is_by_hand) = (is_side_of_a_book(row.get(Field::Aggressor)), row.layout().step == Step::ByHand);
    match KINDS.split(' ').find(|kind| is_among(kind, singular) && !(is_by_hand && kind.as_bytes() == text)) {
        Some(kind) if is_by_hand => format!("not a kind of message; write \"{kind}\""),
        Some(kind) => {
            format!("neither quote nor trade; for tickcast's own kind, write \"{kind}\" in a column called kind")
        }
        None if is_by_hand && (is_removal || is_on_a_book) => {
            format!("not a kind of message; write quote or trade or {}", KINDS.replace(' ', " or "))
        }
        None if is_part_of_a_quote(text) => {
            "one side of a book, and no trade; remove such rows, or give quotes columns called bid and ask".into()
        }
        None if text.get(..5).is_some_and(|start| is_among("trade quote", start)) => {
            "a variety that only its vendor defines; write quote or trade in the rows that are, and remove the rest"
                .into()
        }
        None => {
            let more = if is_on_a_book { " --column aggressor=" } else { "" };
            format!("neither quote nor trade; if every row is one, ignore the column with --column kind={more}")
        }
    }
}
