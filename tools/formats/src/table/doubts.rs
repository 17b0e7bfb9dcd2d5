//! The columns of a plain table whose names suggest that a row may be no quote or trade. `plain` checks each row by them.

use super::names::{Names, has_stem, is_among};
use crate::InputOptions;
use crate::fields::{Field, bare};

pub(super) const BARS: &str = "high|high_price|high_px|h low|low_price|low_px|l";

/// Names, as a layout's `identified_by`, under which a row is neither a quote nor a trade.
const DEPTH: &str = "level|depth|book_level|book_depth|price_level|level_id|level_index|lvl|depth_level|md_price_level|\
    level_no|level_num|level_number|book_position|book_pos";
/// Names under which a price and a size are no trade, and what they are then.
const NOT_TRADES: [(&str, &str); 11] = [
    (DEPTH, "depth"),
    ("is_snapshot|snapshot|update_id|first_update_id|last_update_id|is_bid|is_ask|book_side|bid_ask", "depth"),
    ("bid_or_ask|num_orders|order_count|orders|number_of_orders|md_entry_type|entry_type|market_maker", "depth"),
    ("rank|queue_position @aggressor", "depth"),
    (
        "filled_qty|filled_size|executed_qty|cum_qty|leaves_qty|remaining|remaining_qty|remaining_size|unfilled",
        "orders",
    ),
    // An execution has these of its order too.
    ("tif|time_in_force|limit_price !@trade_id", "orders"),
    ("order_id|order_ref|order_reference|order_reference_number|order_no|order_number|oid !@trade_id", "orders"),
    (BARS, "bars"),
    ("open|open_price close|close_price|vwap", "bars"),
    ("trade_count|num_trades|number_of_trades|interval|bar_size", "bars"),
    ("stat_type|statistic|imbalance_qty|imbalance_shares|paired_qty|paired_shares|funding_rate", "statistics"),
];

/// Columns that say what became of a row, or whether it counts: these, and those with one of the stems in their name.
const VERDICTS: &str = "action update_action update_type md_update_action operation op change_type event event_type \
    status state trade_status trade_state trading_status quote_status order_status exec_type";
const VERDICT_STEMS: &str =
    "cancel bust broken void delet remov correct amend revers halt indicative exclude suspicious invalid erroneous";
/// A column says what its row is if its name is one of these and then one of the ends, like `quote_type`.
const LABEL_STARTS: &str = "msg message rec record row line tick quote data event update entry price md book feed";
const LABEL_ENDS: &str = "type typ kind code cd class";
/// The names that say so alone.
const LABELS: &str = "msg message rec record typ evt mtype etype";
/// Columns in which it is `false` that denies a row.
const CLAIMS: &str = "valid is_valid firm is_firm tradeable tradable is_tradeable is_tradable is_trade is_filled";

/// What the names of a plain table suggest.
#[derive(Clone, Debug, Default)]
pub(super) struct Doubts {
    /// A column for which no row is taken for a quote, and one for which none is taken for a trade.
    pub(super) of_quotes: Option<(usize, &'static str)>,
    pub(super) of_trades: Option<(usize, &'static str)>,
    /// The columns that must hold something ordinary.
    pub(super) verdicts: Vec<usize>,
    /// The columns that must not hold a word like `false`.
    pub(super) claims: Vec<usize>,
    /// The columns that seem to say what a row is, and so must call a row with a price a trade.
    pub(super) labels: Vec<usize>,
    /// The other columns that are not read, where a word may show that a row is no trade.
    pub(super) others: Vec<usize>,
    pub(super) conditions: Vec<usize>,
    /// The user has said that every row is what its cells show.
    pub(super) are_settled: bool,
}

impl Doubts {
    #[inline]
    pub(super) fn bear_on_quotes(&self) -> bool {
        self.of_quotes.is_some() || !self.verdicts.is_empty() || !self.claims.is_empty()
    }

    pub(super) fn new(names: &[String], unused: &[usize], index: &Names, options: &InputOptions) -> Self {
        if options.declines(Field::Kind) {
            return Self { are_settled: true, ..Self::default() };
        }
        let declined = options.mappings.iter().filter(|mapping| mapping.column.is_empty());
        let declined: Vec<_> = declined.flat_map(|mapping| index.all(mapping.field.usual_names())).collect();
        // Liquidity is added or removed by a trade, and a state beside a country is a place.
        let place = index.find("country").and(index.find("state"));
        let is_harmless = |&column: &usize| has_stem("liquidity", &bare(&names[column])) || Some(column) == place;
        let others: Vec<_> = unused.iter().copied().filter(|it| !declined.contains(it) && !is_harmless(it)).collect();
        let is_unused = |column: &usize| others.binary_search(column).is_ok();
        let suggests = |(names, what): (&str, &'static str)| {
            let column = index.all(names.split(' ').next()?).find(is_unused)?;
            index.fit(names).then_some((column, what))
        };
        let with_stem = |stems| others.iter().copied().filter(move |&column| has_stem(stems, &bare(&names[column])));
        let conditions = index.all(Field::Conditions.usual_names()).filter(is_unused).chain(with_stem("cond"));
        Self {
            of_quotes: suggests(NOT_TRADES[0]),
            of_trades: NOT_TRADES.into_iter().find_map(suggests),
            verdicts: index.all(VERDICTS).filter(is_unused).chain(with_stem(VERDICT_STEMS)).collect(),
            claims: index.all(CLAIMS).filter(is_unused).collect(),
            labels: others.iter().copied().filter(|&column| is_label(&bare(&names[column]))).collect(),
            conditions: conditions.filter(|_| !options.declines(Field::Conditions)).collect(),
            others,
            are_settled: false,
        }
    }
}

fn is_label(name: &str) -> bool {
    let mut ends = LABEL_STARTS.split(' ').filter_map(|start| name.strip_prefix(start));
    is_among(LABELS, name.as_bytes()) || ends.any(|end| is_among(LABEL_ENDS, end.as_bytes()))
}
