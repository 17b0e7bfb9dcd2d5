//! The stocks of one feed, numbered in the order in which they appear. A partial file has no directory, so any message
//! that has a symbol can introduce one.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;

use crate::TopicTemplate;
use crate::error::quoted;
use crate::market::{Halts, bytes_at};

/// As many as there are locate codes. Nasdaq has about 12,000.
const MAX_STOCKS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Stocks {
    template: TopicTemplate,
    by_symbol: HashMap<[u8; 8], u32, RandomState>,
    /// The symbol and stock that each locate code last stood for, which saves the hashing.
    by_locate: Vec<Option<([u8; 8], u32)>>,
    /// By stock: where its topic is in `topics`, which are kept together for the cache's sake.
    spans: Vec<Range<u32>>,
    topics: Vec<u8>,
    /// By stock.
    pub(super) halts: Vec<Halts>,
}

#[inline]
fn locate(message: &[u8]) -> usize {
    u16::from_be_bytes(bytes_at(message, 1)).into()
}

impl Stocks {
    pub(super) fn new(template: TopicTemplate) -> Self {
        Self { template, ..Self::default() }
    }

    #[inline]
    pub(super) fn topic(&self, stock: u32) -> &[u8] {
        let span = &self.spans[stock as usize];
        &self.topics[span.start as usize..span.end as usize]
    }

    /// The stock of a message's locate code.
    #[inline]
    pub(super) fn located(&self, message: &[u8]) -> Option<u32> {
        self.by_locate.get(locate(message))?.map(|(_, stock)| stock)
    }

    /// The stock whose symbol is at `offset`. If it is new, `added` is called.
    #[inline(always)]
    pub(super) fn named(&mut self, message: &[u8], offset: usize, added: impl FnOnce()) -> Result<u32, String> {
        let (locate, symbol) = (locate(message), bytes_at(message, offset));
        match self.by_locate.get(locate) {
            Some(&Some((known, stock))) if known == symbol => Ok(stock),
            _ => self.introduce(locate, symbol, added),
        }
    }

    #[cold]
    fn introduce(&mut self, locate: usize, symbol: [u8; 8], added: impl FnOnce()) -> Result<u32, String> {
        if !self.by_symbol.contains_key(&symbol) {
            if self.spans.len() == MAX_STOCKS {
                return Err(format!("more than the limit of {MAX_STOCKS} symbols; is the file damaged?"));
            }
            let mut topic = Vec::new();
            (self.template.render(b"NASDAQ", &symbol, &mut topic))
                .map_err(|cause| format!("symbol {}: {cause}", quoted(&symbol)))?;
            self.by_symbol.insert(symbol, self.spans.len() as u32);
            self.spans.push(self.topics.len() as u32..(self.topics.len() + topic.len()) as u32);
            self.topics.extend(topic);
            self.halts.push(Halts::default());
            added();
        }
        self.by_locate.resize(self.by_locate.len().max(locate + 1), None);
        self.by_locate[locate] = Some((symbol, self.by_symbol[&symbol]));
        Ok(self.by_symbol[&symbol])
    }
}
