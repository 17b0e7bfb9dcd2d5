//! The engine: it gives each row to the step that its layout names, whatever kind of file the row was cut from.

use tickcast_wire::SourceStamp;

use super::cells::Cells;
use super::columns::Columns;
use super::crypto::CryptoBooks;
use super::layout::{RowKind, Schema, Step, TOTALS};
use super::own::{self, OwnReader};
use super::row::{Read, Row, is_total};
use super::ticks::{self, Ticks};
use super::topics::Topics;
use super::values::ValueReader;
use super::{databento, plain};
use crate::Scale;
use crate::batch::Batch;
use crate::databento::Records;
use crate::error::Fault;
use crate::fields::{Field, bare};
use crate::parser::{Context, Silence, state_of};

/// The most ignored columns that one file's summary names.
const MAX_NAMED_COLUMNS: usize = 200;

/// Reads one file's rows, and remembers what they have shown about it.
pub(super) struct RowReader {
    pub(super) values: ValueReader,
    ticks: Ticks,
    records: Records,
    own: OwnReader,
    crypto: CryptoBooks,
    topics: Topics,
    context: Context,
    /// For each `--column`, why it has changed nothing so far.
    idle: Vec<Option<&'static str>>,
    /// The ignored columns that the summary has named.
    ignored: Vec<String>,
    seen: Seen,
}

/// What the rows so far have been.
#[derive(Clone, Copy, Default, Hash)]
struct Seen {
    /// A layout whose rows build on each other.
    history: bool,
    depth: bool,
    good_row: bool,
    skipped_row: bool,
    message: bool,
}

impl RowReader {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            values: ValueReader::new(context),
            ticks: Ticks::new(context),
            records: Records::new(context),
            own: OwnReader::new(context),
            crypto: CryptoBooks::new(context),
            topics: Topics::new(context),
            context: context.clone(),
            idle: vec![Some("no row has that column"); context.options.mappings.len()],
            ignored: Vec::new(),
            seen: Seen::default(),
        }
    }

    /// Prepares for rows with these columns.
    pub(super) fn adopt(&mut self, columns: &Columns, out: &mut Batch) -> Result<(), String> {
        let layout = columns.layout;
        self.values.adopt(columns);
        self.topics.adopt(columns, &self.context.file_name);
        self.seen.history |= matches!(layout.step, Step::Databento(_) | Step::Book(_));
        self.seen.depth |= matches!(layout.step, Step::Databento(Schema::Orders | Schema::Levels) | Step::Book(_));
        self.idle.iter_mut().zip(&columns.idle).for_each(|(so_far, &here)| *so_far = so_far.and(here));
        let file_name = self.context.file_name.to_lowercase();
        if let Some((_, what)) = layout.refused_files.iter().find(|(word, _)| file_name.contains(word)) {
            return Err(format!("by its name it is {what}; give a file of quotes or trades instead"));
        }
        // JSON's next object may have other names, so it is judged at its end.
        if let Some(refusal) = columns.conflict.clone().or_else(|| self.idle_mapping().filter(|_| !columns.is_json)) {
            return Err(refusal);
        }
        out.remarks.assume(&format!("the layout is {}", layout.name));
        self.values.check_scales(layout, &mut out.remarks)?;
        if !layout.assumes.is_empty() {
            out.remarks.assume(layout.assumes);
        }
        if layout.is_plain() {
            plain::assumptions(columns).for_each(|assumption| out.remarks.assume(assumption));
            self.name_ignored(columns, out);
        }
        Ok(())
    }

    fn name_ignored(&mut self, columns: &Columns, out: &mut Batch) {
        let start = self.ignored.len();
        for name in columns.ignored().map(|column| columns.name(column)) {
            if self.ignored.len() == MAX_NAMED_COLUMNS {
                out.remarks.assume(&format!("more columns than the {MAX_NAMED_COLUMNS} named are ignored"));
            } else if !self.ignored.contains(&name) {
                self.ignored.push(name);
            }
        }
        if self.ignored.len() == start {
            return;
        }
        out.remarks.assume(&format!("quotes and trades ignore these columns: {}", self.ignored[start..].join(", ")));
        let (size, has_prices) = match columns.has_quotes() {
            true => (Field::BidSize, true),
            false => (Field::Size, columns.has(Field::Price)),
        };
        if has_prices && !columns.has(size) {
            out.remarks.assume(&format!("there are no sizes (if a column has them: --column {}=NAME)", size.name()));
        }
        if columns.has_quotes()
            && !columns.has(Field::Price)
            && columns.names.iter().any(|it| bare(it).starts_with("last"))
        {
            out.remarks.assume("a last price repeats an old trade (if each is a new one: --column price=NAME)");
        }
    }

    /// The refusal of a `--column` that has had no effect. One that leaves a column out may be meant for another file.
    fn idle_mapping(&self) -> Option<String> {
        let mappings = self.context.options.mappings.iter().zip(&self.idle);
        let mut judged = mappings.filter(|(mapping, _)| !(mapping.column.is_empty() && self.context.has_other_files));
        judged.find_map(|(mapping, &cause)| Some(mapping.has_no_effect(cause?)))
    }

    #[inline(always)]
    pub(super) fn read(&mut self, columns: &Columns, cells: Cells<'_>, out: &mut Batch) -> Read<()> {
        let (row, before) = (Row { columns, cells }, out.entries.len());
        match columns.layout.step {
            step if step != Step::Own && is_total(row) => out.count(TOTALS),
            Step::Plain if !row.has(Field::VenueSeq) => {
                self.ticks.read(&mut self.values, &mut self.topics, row, plain::kind(row)?, out)?
            }
            _ => {
                let read = self.read_by_step(row, out);
                out.stamp = SourceStamp::NONE;
                read?
            }
        }
        self.values.numbers.report_noise(&mut out.remarks);
        self.seen.good_row = true;
        self.seen.message |= out.entries.len() > before;
        Ok(())
    }

    #[inline(never)]
    fn read_by_step(&mut self, row: Row<'_>, out: &mut Batch) -> Read<()> {
        let (values, topics) = (&mut self.values, &mut self.topics);
        let kind = match row.layout().step {
            Step::Databento(schema) => return databento::read(schema, &mut self.records, values, topics, row, out),
            Step::Book(rows) => return self.crypto.read(rows, values, topics, row, out),
            Step::Refused(_) => RowKind::Other("rows of a layout that is refused"),
            Step::Own => {
                // A recording of a quiet feed has only notices.
                return self.own.read(values, row, out).inspect(|()| self.seen.message = true);
            }
            step @ (Step::Ticks | Step::Plain) => {
                if row.has(Field::ReceiveTime) || row.has(Field::VenueSeq) {
                    out.stamp = values.stamp(row);
                }
                if step == Step::Plain { plain::kind(row) } else { ticks::kind(row) }?
            }
            Step::ByHand => {
                self.own.see(row);
                out.has_own_lines = true;
                match own::kind_beyond_plain(row) {
                    Some(kind) if kind.has_topic() => {
                        topics.set(row, &mut out.remarks)?;
                        return self.own.read_message(values, row, kind, &topics.topic, out);
                    }
                    Some(kind) => return self.own.read_about_a_source(values, row, kind, out),
                    None => {}
                }
                let kind = plain::kind(row)?;
                if !matches!(kind, RowKind::Other(_)) {
                    // Only beside our `topic` too is a quote's or a trade's `receive_time` surely ours.
                    if row.has(Field::Topic) {
                        out.stamp = own::stamp(values, row, &mut out.remarks)?;
                    }
                    if !row.columns.saw_tick.replace(true) {
                        self.name_ignored(row.columns, out);
                    }
                }
                kind
            }
        };
        self.ticks.read(&mut self.values, &mut self.topics, row, kind, out)
    }

    /// A bad row was skipped, so the book that it may have changed is partial. If that cannot be told, every one is.
    #[cold]
    pub(super) fn skipped(&mut self, row: Option<Row<'_>>, out: &mut Batch) {
        self.seen.skipped_row = true;
        self.values.numbers.noisy = 0;
        self.ticks.forget();
        match row {
            Some(row) if !own::may_be_depth(row) => {}
            Some(row) if self.names_own_book(row, out) => self.own.books.lose(&self.topics.topic, out),
            _ => self.own.books.lose_all(out),
        }
        let (records, crypto, topics) = (&mut self.records, &mut self.crypto, &mut self.topics);
        if let Some(book) = row.and_then(|row| databento::book_of(records, topics, row, out)) {
            records.depth.lose(book, out);
        } else if let Some((row, book)) = row.and_then(|row| Some((row, crypto.book_of(topics, row, out)?))) {
            crypto.skipped(row, book, out);
        } else {
            records.depth.gap(None, out);
            crypto.skipped_of_any_book(out);
        }
    }

    /// Whether a bad row is like our own, and shows its topic, which is then set.
    fn names_own_book(&mut self, row: Row<'_>, out: &mut Batch) -> bool {
        let is_named = [Field::Topic, Field::Symbol].into_iter().any(|field| !row.get(field).is_empty());
        match row.layout().step {
            Step::Own => own::topic_of(row).map(|topic| topic.clone_into(&mut self.topics.topic)).is_ok(),
            step => step == Step::ByHand && is_named && self.topics.set(row, &mut out.remarks).is_ok(),
        }
    }

    pub(super) fn reply_symbol(&self) -> &[u8] {
        &self.topics.reply_symbol
    }

    /// Gives a symbol to the rows from here on that have none, unless it is empty.
    pub(super) fn set_reply_symbol(&mut self, symbol: &[u8]) {
        symbol.clone_into(&mut self.topics.reply_symbol);
    }

    /// Starts again under another header, whose values may be written in another way. Books and quotes go on.
    pub(super) fn restart(&mut self) {
        let earlier = std::mem::replace(&mut self.values, ValueReader::new(&self.context));
        self.values.has_scaled = earlier.has_scaled;
        self.topics = Topics::new(&self.context);
        self.own.restart();
    }

    /// See [`Parser::state`](crate::parser::Parser::state).
    pub(super) fn state(&self) -> Option<u32> {
        let own = self.own.state().filter(|_| !self.seen.history)?;
        let symbols = (self.topics.saw_symbols, &self.topics.reply_symbol);
        Some(state_of((own, self.ticks.state()?, self.values.state(), symbols, self.seen, &self.idle)))
    }

    pub(super) fn awaits_quiet(&self) -> bool {
        self.records.awaits_quiet() || self.crypto.depth.is_in_event()
    }

    pub(super) fn end_events(&mut self, silence: Silence, out: &mut Batch) {
        let before = out.entries.len();
        self.crypto.depth.end_all(out);
        if silence == Silence::End {
            self.values.report_idle_scales(&mut out.remarks);
            self.records.finish(out);
            self.crypto.finish(out);
        } else if self.records.awaits_quiet() {
            self.records.depth.end_all(out);
        }
        self.seen.message |= out.entries.len() > before;
    }

    /// See [`Parser::finish`](crate::parser::Parser::finish).
    pub(super) fn finish(&self) -> Result<(), Fault> {
        let cause = match self.seen {
            Seen { good_row: false, skipped_row: false, .. } => return Ok(()),
            Seen { message: true, .. } => return self.idle_mapping().map_or(Ok(()), |it| Err(Fault::in_file(it))),
            Seen { good_row: false, .. } => {
                "every one is bad; without --skip-bad-rows, the error says how to read the first"
            }
            Seen { depth: true, .. } => {
                "none is a quote or a trade, or gives the top of a whole book; for depth, put its snapshot first, or see \
                 the changes with --book levels"
            }
            _ if self.ticks.passed_over.is_empty() => "none is a quote, a trade or a status",
            _ => &format!("none is a quote, a trade or a status: it has {}", self.ticks.passed_over),
        };
        Err(Fault::in_file(format!("nothing was read from its rows, since {cause}")))
    }

    pub(super) fn cut_short(&mut self, out: &mut Batch) {
        self.records.depth.cut_short(out);
        self.crypto.depth.cut_short(out);
    }

    /// Reads a later row for nothing but what it shows about the file's numbers and dates.
    pub(super) fn learn(&mut self, columns: &Columns, cells: Cells<'_>) {
        let row = Row { columns, cells };
        for field in [Field::Bid, Field::Ask, Field::Price, Field::BidSize, Field::AskSize, Field::Size] {
            let _ = self.values.numbers.read(row.get(field), Some(Scale::ZERO));
        }
        self.values.numbers.noisy = 0;
        for field in [Field::Date, Field::Time] {
            let _ = self.values.clock.day(row.get(field));
        }
    }
}
