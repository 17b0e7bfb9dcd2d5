//! Finds a table's header and separator under whatever titles come first. It looks at one line at a time, so a slow
//! pipe is never waited for.

use std::ops::Range;

use super::codes::meaning;
use super::columns::Columns;
use super::layout::Layout;
use super::layouts::KNOWN;
use super::split::{Split, Splitter};
use crate::InputOptions;
use crate::error::{Fault, Place, quoted};
use crate::fields::Field;
use crate::number::whole;
use crate::parser::Context;

/// The most lines above a header.
const MAX_TITLE_LINES: u64 = 1000;
/// The longest header that has line breaks in its names.
const MAX_WRAPPED_BYTES: usize = 64 << 10;
/// The most columns.
const MAX_COLUMNS: usize = 16_384;
const USUAL_SEPARATORS: &[u8] = b",;\t|";
/// The space is last, since names hold spaces.
const OTHER_SEPARATORS: &[u8] = b":^~!#*@&/\\\x01\x1f ";

pub(super) struct Header {
    pub(super) separator: u8,
    pub(super) columns: Columns,
    /// The names are not the line's, which is data.
    pub(super) is_first_row: bool,
}

/// The line's cells with each separator that it holds, the usual ones first.
fn splits(line: &[u8]) -> impl Iterator<Item = (u8, Vec<String>)> {
    let separators = USUAL_SEPARATORS.iter().chain(OTHER_SEPARATORS).filter(|separator| line.contains(separator));
    separators.filter_map(|&separator| match Splitter::new(separator).split(line, true) {
        Split::Whole { cells, .. } if cells.len() <= MAX_COLUMNS => Some((separator, cells.to_names())),
        _ => None,
    })
}

fn candidates(line: &[u8], options: &InputOptions) -> impl Iterator<Item = Header> {
    let headers = splits(line).map(|(separator, names)| Header {
        separator,
        columns: Columns::new(names, options),
        is_first_row: false,
    });
    // A title may have the words "time" and "price" among others.
    headers.filter(|header| {
        USUAL_SEPARATORS.contains(&header.separator) || 2 * header.columns.known() > header.columns.names.len()
    })
}

/// The line as a header, if it is one.
pub(super) fn recognise(line: &[u8], options: &InputOptions) -> Option<Header> {
    // A name like `52 Week High` is no number.
    let has_a_word = |name: &str| name.split(|c: char| !c.is_alphabetic()).any(|word| word.len() > 3);
    candidates(line, options).find(|Header { columns, .. }| {
        let short_names: Vec<_> =
            columns.names.iter().map(|name| if has_a_word(name) { String::new() } else { name.clone() }).collect();
        columns.lack.is_none() && columns.known() >= 2 && !is_data(&short_names)
    })
}

/// Whether the cells hold a time and a number at least, as no title or header does.
fn is_data(cells: &[String]) -> bool {
    cells.iter().filter(|cell| is_numeric(cell)).count() >= (cells.len() / 4).max(2)
}

fn is_numeric(cell: &str) -> bool {
    cell.trim_start_matches(['-', '.', '$']).starts_with(|c: char| c.is_ascii_digit())
}

/// The search for the first header.
#[derive(Default)]
pub(super) struct Search {
    pub(super) lines: u64,
    /// How many of the last lines look like data.
    pub(super) data_lines: u64,
    /// The line that was most like a header: its known names, and what it lacks.
    closest: Option<(usize, Fault)>,
    first: Option<Fault>,
    last_like_data: Option<(Place, Vec<u8>)>,
    /// The lines since a quote was opened, and how many they are.
    unclosed: (Vec<u8>, u64),
}

impl Search {
    /// Gives the header if this line is one or, where an option or the file's name gives the columns, the first row.
    pub(super) fn offer(&mut self, line: &[u8], at: Place, context: &Context) -> Result<Option<Header>, Fault> {
        let options = &context.options;
        if line.iter().filter(|&&byte| byte < b'\t' && byte != 1).count() > 2 {
            return Err(Fault::in_file(
                "it is neither text nor DBN, ITCH 5.0, pcap or pcapng; if it is UTF-16, save it with a byte order mark, \
                 or as UTF-8",
            ));
        }
        self.lines += 1;
        if splits(line).any(|(_, cells)| only_numbers_columns(&cells)) && self.lines <= MAX_TITLE_LINES {
            return Ok(None);
        }
        let looks_like_data = splits(line).any(|(separator, cells)| !b":/".contains(&separator) && is_data(&cells));
        if !options.header.is_empty() {
            let wide_enough = |(_, cells): &(u8, Vec<String>)| cells.len() >= options.header.len();
            if let Some((separator, cells)) = splits(line).find(wide_enough).filter(|(_, cells)| is_data(cells)) {
                return named_by_option(separator, cells.len(), options).map(Some);
            }
        } else if let Some(header) = self.wrapped(line, options).or_else(|| recognise(line, options)) {
            return Ok(Some(header));
        } else if let Some(header) = named_by_file(line, context) {
            return self.check_is_first(&header).map(|()| Some(header));
        } else if !looks_like_data {
            self.remember_closest(line, at, options);
        }
        if looks_like_data {
            self.last_like_data = Some((at, line.into()));
        }
        if looks_like_data && self.first.is_none() {
            let cure = match options.header.len() {
                0 => "no header comes before it; name the columns, like --columns time,symbol,bid,ask".into(),
                count => format!("it has fewer cells than the {count} that --columns names"),
            };
            self.first = Some(Fault::at(at, format!("{}: {cure}", quoted(line))));
        }
        // Details above a table can look like data too, but not for long.
        self.data_lines = if looks_like_data { self.data_lines + 1 } else { 0 };
        if self.data_lines >= 20 || self.lines > MAX_TITLE_LINES { Err(self.failure()) } else { Ok(None) }
    }

    /// With no header, a first row that is damaged would pass for a title.
    fn check_is_first(&self, header: &Header) -> Result<(), Fault> {
        let is_as_wide = |line: &[u8]| {
            splits(line)
                .any(|(separator, cells)| (separator, cells.len()) == (header.separator, header.columns.names.len()))
        };
        let Some((place, line)) = self.last_like_data.as_ref().filter(|(_, line)| is_as_wide(line)) else {
            return Ok(());
        };
        let (line, layout) = (quoted(line), header.columns.layout.name);
        Err(Fault::at(*place, format!("{line}: not a row of {layout}, as the next one is; correct it or remove it")))
    }

    /// The header that this line ends, if a spreadsheet has kept line breaks in its quoted names.
    fn wrapped(&mut self, line: &[u8], options: &InputOptions) -> Option<Header> {
        let (text, count) = &mut self.unclosed;
        let (was_open, is_odd) = (*count > 0, memchr::memchr_iter(b'"', line).count() % 2 == 1);
        if (was_open || is_odd) && text.len() < MAX_WRAPPED_BYTES {
            text.extend(was_open.then_some(&b' ').into_iter().chain(line));
            *count += 1;
        }
        let (text, count) = (was_open && is_odd).then(|| std::mem::take(&mut self.unclosed))?;
        recognise(&text, options).inspect(|_| self.lines -= count - 1)
    }

    fn remember_closest(&mut self, line: &[u8], place: Place, options: &InputOptions) {
        for Header { columns, .. } in candidates(line, options) {
            if self.closest.as_ref().is_none_or(|&(known, _)| columns.known() >= known.max(1))
                && columns.names.len() > 1
            {
                let names: Vec<_> = columns.names.iter().take(30).map(|name| quoted(name.as_bytes())).collect();
                let lack = columns.lack.clone().unwrap_or_else(|| "too few known names; map them with --column".into());
                let problem = format!("the header has {lack}. Its columns are {}", names.join(", "));
                self.closest = Some((columns.known(), Fault::at(place, problem)));
            }
        }
    }

    pub(super) fn failure(&mut self) -> Fault {
        let unknown = "it is no table with a header like time,symbol,bid,ask, nor JSON, DBN, ITCH 5.0, pcap or pcapng";
        (self.closest.take().map(|(_, fault)| fault)).or(self.first.take()).unwrap_or_else(|| Fault::in_file(unknown))
    }
}

/// The columns of a known layout that has no header, if the line has its shape. Numbers alone could be
/// anything, so without a side in words the file must have its name too.
fn named_by_file(line: &[u8], context: &Context) -> Option<Header> {
    let layouts = || KNOWN.iter().filter(|layout| !layout.file_name.is_empty());
    let is_named = |layout: &&Layout| layout.symbol_in(&context.file_name).is_some();
    splits(line).find_map(|(separator, cells)| {
        let (end, blanks) = (cells.len(), cells.iter().rev().take_while(|cell| cell.is_empty()).count());
        // pandas numbers the rows from 0. With that cell, one layout is as wide as another, so only a name tells which.
        let numbered = layouts()
            .filter(|layout| cells.first().is_some_and(|it| it == "0") && is_named(layout))
            .map(|layout| (layout, 1));
        let columns = numbered.chain(layouts().map(|layout| (layout, 0))).find_map(|(layout, start)| {
            [end, end - blanks].into_iter().find_map(|end| with_shape(layout, &cells, start..end, context))
        })?;
        Some(Header { separator, columns, is_first_row: true })
    })
}

/// The columns of a row whose cells in `span` are those of the layout.
fn with_shape(layout: &'static Layout, cells: &[String], span: Range<usize>, context: &Context) -> Option<Columns> {
    let is_side = |cell: &String| !is_numeric(cell) && meaning(layout.sides, cell.as_bytes()).is_some();
    let is_named = layout.symbol_in(&context.file_name).is_some();
    let mut names = vec!["-".to_owned(); span.start];
    match layout.headerless.iter().find(|names| names.split(' ').count() == span.len()) {
        Some(known) => names.extend(known.split(' ').map(String::from)),
        // It is refused at any width.
        None if is_named && layout.headerless.is_empty() && layout.identified_by.is_empty() => names = cells.to_vec(),
        None => return None,
    }
    names.resize(cells.len(), "-".into());
    let columns = Columns::of(layout, names, &context.options);
    let fits = |(column, cell): (usize, &String)| match column == columns.column(Field::Aggressor) {
        true => meaning(layout.sides, cell.as_bytes()).is_some(),
        // With a row's number before them, the cells of one layout can be as many as another's.
        false if columns.names[column].ends_with("_trade_id") => whole(cell.as_bytes()).is_some(),
        false => is_numeric(cell) || columns.names[column] == "-",
    };
    let is_known = is_named || cells.get(columns.column(Field::Aggressor)).is_some_and(is_side);
    (is_known && cells.iter().enumerate().all(fits)).then_some(columns)
}

/// Whether the cells are `0,1,2` and so on, as pandas calls the columns of a file that had no header.
fn only_numbers_columns(cells: &[String]) -> bool {
    let names = cells.iter().skip_while(|cell| cell.is_empty());
    cells.len() >= 6
        && cells.last().is_some_and(|last| !last.is_empty())
        && (0usize..).zip(names).all(|(at, name)| name.parse() == Ok(at))
}

/// Columns beyond those named are left alone.
fn named_by_option(separator: u8, width: usize, options: &InputOptions) -> Result<Header, Fault> {
    let mut names = options.header.clone();
    names.resize(width, String::new());
    let columns = Columns::new(names, options);
    match &columns.lack {
        Some(lack) => Err(Fault::in_file(format!("--columns gives {lack}"))),
        None => Ok(Header { separator, columns, is_first_row: true }),
    }
}
