//! A header bound to its layout: which column holds which field. It is decided once, from the names and the options, so
//! that no row needs a name looked up.

use std::cell::Cell;

use super::doubts::{BARS, Doubts};
use super::layout::{BookRows, Layout, Schema, Step};
use super::layouts::{KNOWN, PLAIN};
use super::names::{Names, is_unnamed};
use super::rivals::{self, Rival};
use crate::InputOptions;
use crate::error::quoted;
use crate::fields::{ColumnMapping, FIELDS, Field, OWN, bare, without_remark};

const NO_COLUMN: usize = usize::MAX - 1;

/// Ends the refusal of rows that have no time.
pub(super) const STAMP_ADVICE: &str = ", or give live rows the time of their arrival with --stamp-arrival";

#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub(super) layout: &'static Layout,
    pub(super) names: Vec<String>,
    by_field: [usize; FIELDS.len()],
    /// For the bids and the asks, the price, size and count of orders of each level, the best first.
    pub(super) ladder: [Vec<[usize; 3]>; 2],
    pub(super) doubts: Doubts,
    pub(super) rivals: Vec<Rival>,
    pub(super) is_json: bool,
    /// A row of a hand-written layout has been a quote or a trade, which ignores the columns of other kinds.
    pub(super) saw_tick: Cell<bool>,
    /// Why the names cannot be used, whatever the rows hold.
    pub(super) conflict: Option<String>,
    /// What the names lack as a table's header, and the cure.
    pub(super) lack: Option<String>,
    /// For each `--column`, why it changes nothing here.
    pub(super) idle: Vec<Option<&'static str>>,
}

impl Columns {
    /// With the layout that the names identify.
    pub(super) fn new(names: Vec<String>, options: &InputOptions) -> Self {
        let index = Names::new(&names);
        let layout = KNOWN.iter().find(|layout| layout.identified_by.iter().any(|pattern| index.fit(pattern)));
        Self::of(layout.unwrap_or(&PLAIN), names, options)
    }

    pub(super) fn of(layout: &'static Layout, names: Vec<String>, options: &InputOptions) -> Self {
        let index = Names::new(&names);
        let mut columns = Self {
            layout,
            names,
            by_field: [NO_COLUMN; FIELDS.len()],
            ladder: Default::default(),
            doubts: Doubts::default(),
            rivals: Vec::new(),
            is_json: false,
            saw_tick: Cell::new(false),
            conflict: None,
            lack: None,
            idle: Vec::new(),
        };
        columns.bind(&index, &options.mappings);
        if index.find("time_m") != Some(columns.column(Field::Time)) {
            columns.by_field[Field::Nanoseconds as usize] = NO_COLUMN;
        }
        if options.timezone.is_some() {
            columns.by_field[Field::UtcOffset as usize] = NO_COLUMN;
        } else if layout.columns.iter().any(|&(field, _)| field == Field::UtcOffset) && !columns.has(Field::UtcOffset) {
            columns.conflict = Some("its times are local, and no column has their offset; give --timezone".into());
        }
        columns.idle = options.mappings.iter().map(|mapping| columns.why_idle(mapping, &index, options)).collect();
        if layout.is_plain() {
            let unused: Vec<_> = columns.unused().collect();
            columns.doubts = Doubts::new(&columns.names, &unused, &index, options);
            let column_of = |field| columns.has(field).then(|| columns.column(field));
            columns.rivals = rivals::find(layout, (&columns.names, &index), column_of, &unused, options);
        }
        let needed = layout.needs.split_ascii_whitespace().find(|name| index.find(name).is_none());
        if let Step::Refused(rows) = layout.step {
            let cure = "give a file of quotes or trades instead";
            (columns.conflict, columns.lack) =
                (Some(format!("it is {}, whose rows are {rows}; {cure}", layout.name)), None);
        } else if let Some(names) = needed.map(String::from).or_else(|| columns.bind_ladder(&index)) {
            let (layout, name) = (layout.name, names.split('|').next().unwrap_or_default());
            let cure = "export it with that column, under that name";
            columns.conflict = Some(format!("it looks like {layout}, but has no column \"{name}\"; {cure}"));
        } else if columns.lack.is_none() {
            columns.lack = columns.missing_column(&index, options);
        }
        columns
    }

    /// The user's word comes first, then the layout's, and then the usual names of the columns that are left.
    fn bind(&mut self, index: &Names, mappings: &[ColumnMapping]) {
        for ColumnMapping { field, column: name } in mappings.iter().filter(|mapping| !mapping.column.is_empty()) {
            let found = (self.names.iter().position(|known| known.trim() == name))
                .or_else(|| index.find(&bare(name)))
                .or_else(|| name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < self.names.len()));
            match found {
                Some(column) => self.by_field[*field as usize] = column,
                None => self.lack = Some(format!("no column {}, which --column names", quoted(name.as_bytes()))),
            }
        }
        let is_free = |field: Field| mappings.iter().all(|mapping| mapping.field != field);
        let listed = self.layout.columns;
        self.bind_all(index, listed.iter().copied().filter(|&(field, _)| is_free(field)));
        let is_ours = |field| matches!(self.layout.step, Step::Own | Step::ByHand) && OWN.contains(&field);
        let usual = FIELDS.map(|(field, name, usual)| (field, if is_ours(field) { name } else { usual }));
        let is_open = |field| is_free(field) && listed.iter().all(|&(other, _)| other != field);
        self.bind_all(index, usual.into_iter().filter(|&(field, _)| is_open(field)));

        // A date column may hold whole times. pandas and R put times in a first column that has no name, or `index`.
        if !self.has(Field::Time) && is_open(Field::Time) {
            let first = self.names.first().filter(|name| is_unnamed(name));
            let date = std::mem::replace(&mut self.by_field[Field::Date as usize], NO_COLUMN);
            self.by_field[Field::Time as usize] = if date == NO_COLUMN && first.is_some() { 0 } else { date };
        }
        // Beside a quote, the last price repeats an old trade.
        if self.layout.is_plain() && !self.has_quotes() && !self.has(Field::Price) && is_open(Field::Price) {
            self.bind_all(index, [(Field::Price, "last_price last_px last_trade_price last")].into_iter());
        }
    }

    fn bind_all(&mut self, index: &Names, fields: impl Iterator<Item = (Field, &'static str)>) {
        let taken = self.by_field;
        for (field, names) in fields {
            let is_left =
                |column: &usize| !field.is_mappable() || !taken[..Field::InstrumentId as usize].contains(column);
            let Some(column) = index.all(names).find(is_left) else { continue };
            self.by_field[field as usize] = column;
            let name = bare(without_remark(&self.names[column]));
            if field <= Field::Size && self.names[column + 1..].iter().any(|other| bare(without_remark(other)) == name)
            {
                let cure = format!("choose one by its number, like --column {}={}", field.name(), column + 1);
                self.conflict = Some(format!("two columns are called {}; {cure}", self.name(column)));
            }
        }
    }

    /// Each side needs a price and a size at every level, down to the deepest that it names. Returns one that is missing.
    fn bind_ladder(&mut self, index: &Names) -> Option<String> {
        let names_of = self.layout.ladder?;
        for (side, levels) in ["bid", "ask"].into_iter().zip(&mut self.ladder) {
            let is_named = |level| names_of(side, level)[..2].iter().any(|name| index.find(name).is_some());
            for level in (0..).take_while(|&level| level == 0 || (level..level + 10).any(is_named)) {
                let names = names_of(side, level);
                let columns = names.each_ref().map(|name| index.find(name).unwrap_or(NO_COLUMN));
                if let Some(missing) = columns[..2].iter().position(|&column| column == NO_COLUMN) {
                    return Some(names[missing].clone());
                }
                levels.push(columns);
            }
        }
        None
    }

    fn why_idle(&self, mapping: &ColumnMapping, index: &Names, options: &InputOptions) -> Option<&'static str> {
        let (field, layout) = (mapping.field, self.layout);
        if options.mappings.iter().any(|other| other.field == field && other != mapping) {
            return Some("another --column gives the same field");
        } else if mapping.column.is_empty() {
            let listed = layout.columns.iter().filter(|&&(other, _)| other == field).map(|&(_, names)| names);
            let is_there = listed.chain([field.usual_names()]).any(|names| index.find(names).is_some());
            let doubts_it = layout.is_plain() && self.unused().next().is_some();
            // These also settle a doubt: about what the rows are or are of, or about a side that is alone.
            let settles = matches!(field, Field::Kind | Field::Bid | Field::Ask | Field::Price | Field::Time)
                || (matches!(field, Field::Suffix | Field::Conditions) && doubts_it);
            return (!is_there && !settles).then_some("there is no such column to leave out");
        }
        let makes_ticks = layout.is_plain() || layout.step == Step::Ticks;
        let is_read = match field {
            _ if !self.has(field) => return Some("no row has that column"),
            Field::Symbol | Field::Suffix | Field::Venue if self.has(Field::Topic) && !self.is_json => {
                return Some("the topic column wins, unless you add --column topic=");
            }
            Field::Symbol | Field::Suffix | Field::Venue if makes_ticks => {
                let is_used =
                    if field == Field::Venue { options.topic.needs_venue() } else { options.topic.needs_symbol() };
                return (!is_used).then_some("--topic has no place for it");
            }
            Field::Time | Field::Date | Field::Topic | Field::Symbol | Field::Suffix | Field::Venue | Field::Kind => {
                true
            }
            _ if matches!(layout.step, Step::Book(BookRows::TardisUpdates | BookRows::BinanceRows)) => {
                matches!(field, Field::Price | Field::Size)
            }
            _ if matches!(layout.step, Step::Book(_)) => false,
            Field::Bid | Field::Ask => makes_ticks || matches!(layout.step, Step::Own | Step::Databento(Schema::Ticks)),
            Field::BidSize => self.has(Field::Bid) && layout.ladder.is_none(),
            Field::AskSize => self.has(Field::Ask) && layout.ladder.is_none(),
            Field::Conditions => {
                (self.has(Field::Price) && layout.conditions.is_some()) || layout.quote_conditions.is_some()
            }
            Field::Correction => self.has(Field::Price) && makes_ticks,
            _ => self.has(Field::Price),
        };
        (!is_read).then_some("rows of this layout, with these columns, do not have that field")
    }

    fn missing_column(&self, index: &Names, options: &InputOptions) -> Option<String> {
        let missing = |field: Field| format!("no {0} column; say which it is with --column {0}=NAME", field.name());
        // One side alone is far more often a name that is not known than a file of bids.
        let lone_side = |side, other| self.has(side) && !self.has(other) && !options.declines(other);
        let has_other_kinds = FIELDS.iter().any(|&(field, ..)| field >= Field::OrderId && self.has(field));
        match self.layout.step {
            _ if !self.has(Field::Time) && !options.stamps_arrival => Some(missing(Field::Time) + STAMP_ADVICE),
            Step::Book(_) => None,
            Step::Databento(schema) if schema != Schema::Ticks => None,
            _ if lone_side(Field::Bid, Field::Ask) => Some(missing(Field::Ask)),
            _ if lone_side(Field::Ask, Field::Bid) => Some(missing(Field::Bid)),
            _ if self.has_quotes() || self.has(Field::Price) => None,
            Step::Own | Step::ByHand if has_other_kinds => None,
            // A recorded file has only the columns of its own kind.
            Step::Own if index.fit("session") => None,
            _ if index.fit(BARS) => Some(
                "the columns of bars, which are neither quotes nor trades; to read one price of each as a trade, add \
                 --column price=NAME --column kind="
                    .into(),
            ),
            _ => Some("no bid, ask or price column; say which they are, like --column price=NAME".into()),
        }
    }

    #[inline]
    pub(super) fn column(&self, field: Field) -> usize {
        self.by_field[field as usize]
    }

    #[inline]
    pub(super) fn has(&self, field: Field) -> bool {
        self.column(field) != NO_COLUMN
    }

    #[inline]
    pub(super) fn has_quotes(&self) -> bool {
        self.has(Field::Bid) || self.has(Field::Ask)
    }

    /// A column as a message names it.
    pub(super) fn name(&self, column: usize) -> String {
        let name = &self.names[column];
        if name.is_empty() { (column + 1).to_string() } else { quoted(name.as_bytes()) }
    }

    /// The columns that have a name, and that a quote or a trade takes nothing from.
    pub(super) fn unused(&self) -> impl Iterator<Item = usize> {
        let is_read = |field| match field {
            Field::Size | Field::TradeId | Field::Aggressor | Field::Correction => self.has(Field::Price),
            Field::InstrumentId => !self.has(Field::Symbol),
            _ if self.layout.step != Step::ByHand => true,
            Field::Flags | Field::Channel | Field::Seq => true,
            Field::ReceiveTime | Field::VenueSeq => self.has(Field::Topic),
            _ => field.is_mappable(),
        };
        let read = FIELDS.map(|(field, ..)| if is_read(field) { self.column(field) } else { NO_COLUMN });
        (0..self.names.len()).filter(move |column| !read.contains(column) && !matches!(&*self.names[*column], "" | "-"))
    }

    /// Those of them that no row so far can have read.
    pub(super) fn ignored(&self) -> impl Iterator<Item = usize> {
        let has_only_other_kinds = self.layout.step == Step::ByHand && !self.saw_tick.get();
        self.unused().filter(move |column| !(has_only_other_kinds && self.by_field.contains(column)))
    }

    /// How many columns have a known name.
    pub(super) fn known(&self) -> usize {
        if matches!(self.layout.step, Step::Refused(_)) {
            return self.names.len();
        }
        let is_known = |(column, name): &(usize, &String)| self.by_field.contains(column) && !name.is_empty();
        self.names.iter().enumerate().filter(is_known).count() + 2 * self.ladder.iter().flatten().count()
    }
}
