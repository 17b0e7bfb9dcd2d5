//! How a layout is described. A description is only data: `columns` binds it to a header, and `row_reader` runs it.

use tickcast_wire::{Aggressor, TradingState};

use super::codes::{self, Codes, Conditions, Correction};
use crate::Blank;
use crate::fields::Field;
use crate::topic::US_STOCKS;

/// One way of writing market data as a table or as JSON objects. Write what differs from [`Layout::BASE`].
#[derive(Debug)]
pub(super) struct Layout {
    /// As the summary and the manual give it.
    pub(super) name: &'static str,
    /// A header that fits any one of these has this layout. It must have every name, where `a|b` is either, `@time` is
    /// any usual name of that field, `!a` is one that it must lack, and a last `!*` says that it has no others.
    pub(super) identified_by: &'static [&'static str],
    /// The columns without which such a header is refused.
    pub(super) needs: &'static str,
    /// How its files are named, where `*` is anything, and the first is the symbol.
    pub(super) file_name: &'static str,
    /// The columns of such a file if it has no header, for each width that it may have. `-` may hold anything.
    pub(super) headerless: &'static [&'static str],
    /// A word in the name of a file that has the same header but other rows, and what that file is.
    pub(super) refused_files: &'static [(&'static str, &'static str)],
    /// The names of a field, the best first, or none. Any other field has its usual names.
    pub(super) columns: &'static [(Field, &'static str)],
    /// The names of a level's price, size and count of orders, if each row has the best few levels.
    pub(super) ladder: Option<fn(side: &str, level: usize) -> [String; 3]>,
    /// How the default topic starts.
    pub(super) market: &'static str,
    /// Another start, for a symbol that shows its market.
    pub(super) market_of: Option<MarketOf>,
    /// The venue of rows that name none.
    pub(super) venue: &'static str,
    pub(super) times: Times,
    /// Prices are whole numbers, of which this many digits are a fraction.
    pub(super) price_places: u32,
    /// What a quote's blank cell means, if that is known.
    pub(super) blank: Option<Blank>,
    /// A row is the market's whole state, less what did not change. So a trade's blank price or size is that of the trade
    /// before it, and its bid and ask hold for later quotes.
    pub(super) rows_are_states: bool,
    /// A trade may be corrected later, by a row with other names.
    pub(super) has_corrections_apart: bool,
    /// Of [`Field::Kind`]. Any other code makes a bad row.
    pub(super) kinds: Codes<RowKind>,
    /// Of [`Field::Aggressor`]. Any other code names no side.
    pub(super) sides: Codes<Aggressor>,
    /// Of [`Field::State`], where `None` is a notice that changes no state. Any other code is an unknown state.
    pub(super) states: Codes<Option<TradingState>>,
    /// Of [`Field::Correction`], without its leading zeros. Any other code stops the run.
    pub(super) corrections: Codes<Correction>,
    /// Looks a trade's conditions up, in the table that its row calls for.
    pub(super) conditions: Option<fn(CellOf<'_, '_>) -> Conditions>,
    pub(super) quote_conditions: Option<fn(CellOf<'_, '_>) -> Conditions>,
    /// What the summary says is taken for granted.
    pub(super) assumes: &'static str,
    pub(super) step: Step,
}

type MarketOf = fn(symbol: &[u8]) -> Option<&'static str>;

/// A row's cell for a field, which is empty if it has no such column.
pub(super) type CellOf<'a, 'row> = &'a dyn Fn(Field) -> &'row [u8];

pub(super) const TOTALS: &str = "totals, passed over";
pub(super) const TRAILERS: &str = "comments, totals and trailers, passed over";
pub(super) const OTHER_MESSAGE: RowKind = RowKind::Other("messages that are no quote, trade or status, passed over");

/// The kinds of a table that follows no vendor.
pub(super) const PLAIN_KINDS: Codes<RowKind> = &[
    ("", RowKind::ByContent),
    ("quote", RowKind::Quote),
    ("trade", RowKind::Trade),
    ("q", RowKind::Quote),
    ("t", RowKind::Trade),
    ("quotes", RowKind::Quote),
    ("bbo", RowKind::Quote),
    ("nbbo", RowKind::Quote),
    ("trades", RowKind::Trade),
    ("last", RowKind::Trade),
    ("print", RowKind::Trade),
    ("fill", RowKind::Trade),
    ("execution", RowKind::Trade),
    ("heartbeat", OTHER_MESSAGE),
    ("status", OTHER_MESSAGE),
    ("total*", RowKind::Other(TOTALS)),
];

/// What times that name no zone are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Times {
    Utc,
    /// The same, but a zone that the user gives moves a count since 1970 too.
    LocalCounts,
    /// A bare number is the digits of a clock.
    NewYork,
    /// A bare number is seconds after midnight.
    NewYorkSeconds,
}

/// What a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowKind {
    Quote,
    Trade,
    /// A trade, with the quote that stood at its time.
    Both,
    /// Whichever of those three its filled cells show.
    ByContent,
    Cancel,
    /// It cancels the trade in its old fields, and gives the right one if it has a price.
    Correction,
    Status,
    /// It is counted under these words, and passed over.
    Other(&'static str),
    /// It is a bad row, for this reason.
    Bad(&'static str),
}

/// The code that makes messages of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// `ticks`: quotes, trades and statuses, as the description says.
    Ticks,
    /// The same, unless `plain` finds that the row may mean something else.
    Plain,
    /// The same, or any other kind of tickcast's own.
    ByHand,
    /// `own`: every value is literal, and every kind of row is known.
    Own,
    /// `databento`.
    Databento(Schema),
    /// `crypto`.
    Book(BookRows),
    /// None: the rows are these, and the file is refused.
    Refused(&'static str),
}

/// Which of Databento's records the rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schema {
    Ticks,
    Orders,
    Levels,
    Imbalance,
    Statistic,
    Definition,
    Status,
    Error,
}

/// How rows change a book of price levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BookRows {
    TardisUpdates,
    TardisLevels,
    BinanceRows,
    BinanceUpdate,
    BinanceSnapshot,
}

impl Layout {
    pub(super) const BASE: Self = Self {
        name: "",
        identified_by: &[],
        needs: "",
        file_name: "",
        headerless: &[],
        refused_files: &[],
        columns: &[],
        ladder: None,
        market: US_STOCKS,
        market_of: None,
        venue: "ALL",
        times: Times::Utc,
        price_places: 0,
        blank: Some(Blank::Empty),
        rows_are_states: false,
        has_corrections_apart: false,
        kinds: &[("", RowKind::ByContent), ("quote", RowKind::Quote), ("trade", RowKind::Trade)],
        sides: &[
            ("bu*", Aggressor::Buyer),
            ("se*", Aggressor::Seller),
            ("b", Aggressor::Buyer),
            ("s", Aggressor::Seller),
        ],
        states: &[],
        corrections: codes::TAPE_CORRECTIONS,
        conditions: None,
        quote_conditions: None,
        assumes: "",
        step: Step::Ticks,
    };

    pub(super) fn is_plain(&self) -> bool {
        matches!(self.step, Step::Plain | Step::ByHand)
    }

    /// What stands in the symbol's place, if the file is named as this layout's are.
    pub(super) fn symbol_in<'a>(&self, file_name: &'a str) -> Option<&'a str> {
        let (name, pattern) = (file_name.to_ascii_lowercase(), self.file_name.to_ascii_lowercase());
        let mut parts = pattern.split('*');
        let start = parts.next().filter(|start| name.starts_with(start))?.len();
        let (mut at, mut end) = (start, None);
        for part in parts {
            at += name[at..].find(part)?;
            end.get_or_insert(at);
            at += part.len();
        }
        Some(&file_name[start..end?])
    }
}
