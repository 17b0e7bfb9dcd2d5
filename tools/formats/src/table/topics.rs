//! The topic of each row: its own, or else one made of its venue and symbol.

use super::columns::Columns;
use super::row::{Problem, Read, Row};
use crate::fields::Field;
use crate::number::{is_no_value, text_value};
use crate::parser::Context;
use crate::{Summary, TopicTemplate, file_name, topic};

pub(super) struct Topics {
    /// The latest.
    pub(super) topic: Vec<u8>,
    pub(super) given_symbol: Option<String>,
    /// The ticker that the current reply names beside its rows, if any.
    pub(super) reply_symbol: Vec<u8>,
    template: TopicTemplate,
    symbol_in_name: Option<String>,
    reported_symbol: bool,
    /// Some layout of the file has had symbols, so a JSON object without one is damaged.
    pub(super) saw_symbols: bool,
    /// Room for a symbol that is made of a stream's name, and for one with a suffix.
    stream: Vec<u8>,
    symbol: Vec<u8>,
}

impl Topics {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            topic: Vec::new(),
            given_symbol: context.options.symbol.clone(),
            reply_symbol: Vec::new(),
            template: context.options.topic.clone(),
            symbol_in_name: file_name::symbol(&context.file_name),
            reported_symbol: false,
            saw_symbols: false,
            stream: Vec::new(),
            symbol: Vec::new(),
        }
    }

    pub(super) fn adopt(&mut self, columns: &Columns, file_name: &str) {
        self.saw_symbols |= columns.has(Field::Symbol) || columns.has(Field::Topic);
        // A broker's suffix may be in small letters, as in `EURUSDm`.
        let is_symbol = |name: &&str| !name.is_empty() && !name.chars().take(3).any(char::is_lowercase);
        if let Some(symbol) = columns.layout.symbol_in(file_name).filter(is_symbol) {
            self.symbol_in_name = Some(symbol.into());
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, row: Row<'_>, remarks: &mut Summary) -> Read<()> {
        self.set_for(row, row.layout().market, remarks)
    }

    #[inline(always)]
    pub(super) fn set_for(&mut self, row: Row<'_>, market: &str, remarks: &mut Summary) -> Read<()> {
        let given = row.get(Field::Topic);
        if !given.is_empty() || (row.has(Field::Topic) && !row.has(Field::Symbol)) {
            given.clone_into(&mut self.topic);
            return topic::check(given).map_err(|cause| Problem::new(Field::Topic, cause));
        }
        let mut symbol = text_value(row.get(Field::Symbol));
        if symbol.is_empty() && row.has(Field::Stream) {
            self.stream.clear();
            self.stream.extend(written_symbol(row));
            symbol = &self.stream;
        }
        if symbol.is_empty() {
            symbol = &self.reply_symbol;
        }
        if symbol.is_empty() && self.template.needs_symbol() {
            let id = Some(row.get(Field::InstrumentId)).filter(|id| !id.is_empty());
            symbol = match (self.given_symbol.as_ref().map(String::as_bytes).or(id), &self.symbol_in_name) {
                (Some(symbol), _) => symbol,
                _ if self.saw_symbols => return Err(Problem::new(Field::Symbol, "no symbol")),
                (None, Some(symbol)) => {
                    if !std::mem::replace(&mut self.reported_symbol, true) {
                        remarks.assume(&format!("the symbol is {symbol}, from the file's name (--symbol changes it)"));
                    }
                    symbol.as_bytes()
                }
                (None, None) => {
                    let cure = "it has no symbol column, and no name that is plainly a symbol; give one like --symbol IBM, \
                                or --column symbol=NAME";
                    return Err(Problem::ambiguous(Field::Symbol, cure));
                }
            };
        }
        let suffix = row.get(Field::Suffix);
        // R writes a missing suffix as NA, which as a symbol is real.
        if !suffix.is_empty() && !is_no_value(suffix) {
            self.symbol.clear();
            self.symbol.extend(symbol.iter().chain(b".").chain(suffix));
            symbol = &self.symbol;
        }
        let venue = Some(text_value(row.get(Field::Venue)))
            .filter(|venue| !venue.is_empty())
            .unwrap_or(row.layout().venue.as_bytes());
        let market = row.layout().market_of.and_then(|market_of| market_of(symbol)).unwrap_or(market);
        self.template.render(market, venue, symbol, &mut self.topic).map_err(|cause| {
            let venue_is_bad = self.template.render(market, venue, b"A", &mut Vec::new()).is_err();
            Problem::new(if venue_is_bad { Field::Venue } else { Field::Symbol }, cause)
        })
    }
}

/// The row's own symbol, or else that of its stream, which is called like `btcusdt@depth`.
pub(super) fn written_symbol(row: Row<'_>) -> impl Iterator<Item = u8> {
    let symbol = row.get(Field::Symbol);
    let stream = row.get(Field::Stream).iter().take_while(|&&byte| byte != b'@' && symbol.is_empty());
    symbol.iter().copied().chain(stream.map(u8::to_ascii_uppercase))
}
