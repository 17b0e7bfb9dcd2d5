//! The topic and the symbol of each instrument of a DBN file. They are kept for as long as they hold, since working them
//! out for each record would take longer than all the rest.

use std::collections::HashMap;

use dbn::TsSymbolMap;
use foldhash::fast::RandomState;
use tickcast_wire::Timestamp;

use super::fields;
use super::records::QuoteSlot;
use crate::InputOptions;
use crate::output::{symbol_of, venue_of};

/// Past this many instruments, their names are worked out anew.
const MAX_NAMES: usize = 1 << 16;
const DAY_NS: u64 = 86_400_000_000_000;

/// What a record says of its instrument.
#[derive(Clone, Copy)]
pub(super) struct Mention<'a> {
    pub(super) instrument: u32,
    pub(super) publisher: u16,
    pub(super) time: Timestamp,
    pub(super) is_definition: bool,
    /// A definition's own, for a file that maps none.
    pub(super) raw_symbol: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct Names {
    /// The day and the publisher for which they hold.
    scope: Option<(u32, u16)>,
    /// The topic, and then the symbol.
    text: Vec<u8>,
    topic_bytes: u32,
    /// The topic's, once it has had a quote.
    pub(super) quote_slot: Option<QuoteSlot>,
}

impl Names {
    #[inline(always)]
    pub(super) fn topic_and_symbol(&self) -> (&[u8], &[u8]) {
        self.text.split_at(self.topic_bytes as usize)
    }
}

/// What names are worked out from.
#[derive(Default)]
pub(super) struct Naming {
    pub(super) options: InputOptions,
    pub(super) venue_is_publisher: bool,
    pub(super) symbols: TsSymbolMap,
    /// The metadata maps symbols by whole days, but a record may map one from any instant.
    pub(super) has_mapping_records: bool,
    /// Of a file that tickcast wrote: each instrument's topic, from id 1.
    pub(super) own_topics: Vec<String>,
}

#[derive(Default)]
pub(super) struct Instruments(HashMap<u32, Names, RandomState>);

impl Instruments {
    #[inline(always)]
    pub(super) fn names(&mut self, naming: &Naming, mention: Mention<'_>) -> Result<&mut Names, String> {
        let scope = ((mention.time.0 / DAY_NS) as u32, mention.publisher);
        let lasts = !naming.has_mapping_records && !mention.is_definition;
        if self.0.len() == MAX_NAMES {
            self.0.clear();
        }
        let names = self.0.entry(mention.instrument).or_default();
        if !lasts || names.scope != Some(scope) {
            names.scope = None;
            naming.work_out(mention, names)?;
            names.scope = lasts.then_some(scope);
        }
        Ok(names)
    }
}

impl Naming {
    #[inline(never)]
    fn work_out(&self, mention: Mention<'_>, names: &mut Names) -> Result<(), String> {
        let (mut id, mut publisher) = (itoa::Buffer::new(), itoa::Buffer::new());
        let symbol = self.symbols.get_for_ts(mention.time.0, mention.instrument).map(String::as_str);
        let symbol = symbol.or(mention.raw_symbol);
        let own_symbol = symbol.unwrap_or_else(|| id.format(mention.instrument));
        let symbol = symbol.or(self.options.symbol.as_deref()).unwrap_or(own_symbol);
        let venue = if self.venue_is_publisher { publisher.format(mention.publisher) } else { "ALL" };
        let market = fields::market(Some(mention.publisher.into()));
        names.quote_slot = None;
        match self.own_topics.get((mention.instrument as usize).wrapping_sub(1)) {
            Some(topic) if self.options.topic.is_default() => topic.as_bytes().clone_into(&mut names.text),
            own => {
                let (venue, symbol) = own.map_or((venue, symbol), |it| (venue_of(it).unwrap_or(venue), symbol_of(it)));
                (self.options.topic.render(market, venue.as_bytes(), symbol.as_bytes(), &mut names.text))
                    .map_err(|cause| format!("symbol {symbol:?}: {cause}"))?;
            }
        }
        names.topic_bytes = names.text.len() as u32;
        names.text.extend_from_slice(own_symbol.as_bytes());
        Ok(())
    }
}
