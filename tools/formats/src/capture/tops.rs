//! IEX TOPS 1.6: quotes, trades and halts, each whole in one little-endian message.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_wire::{Body, Decimal, Timestamp, Trade, TradeFlags};

use crate::batch::Batch;
use crate::error::{Fault, quoted};
use crate::market::{self, Halts, MAX_SYMBOLS, bytes_at};
use crate::{InputOptions, TopicTemplate};

const SALE_CONDITIONS: [(u8, TradeFlags); 4] = [
    (0x80, TradeFlags::SWEEP),
    (0x40, TradeFlags::EXTENDED_HOURS),
    (0x20, TradeFlags::ODD_LOT),
    (0x08, TradeFlags::CROSS),
];

#[derive(Default)]
pub(super) struct Tops {
    template: TopicTemplate,
    skip_bad: bool,
    halts: HashMap<[u8; 8], Halts, RandomState>,
    topic: Vec<u8>,
}

impl Tops {
    pub(super) fn new(options: &InputOptions) -> Self {
        Self { template: options.topic.clone(), skip_bad: options.skip_bad_rows, ..Self::default() }
    }

    pub(super) fn read(&mut self, message: &[u8], out: &mut Batch) -> Result<(), Fault> {
        self.apply(message, out).or_else(|problem| out.bad_row(self.skip_bad, problem))
    }

    fn apply(&mut self, message: &[u8], out: &mut Batch) -> Result<(), String> {
        let length = match message.first() {
            Some(b'Q') => 42,
            Some(b'T' | b'B') => 38,
            Some(b'H') => 22,
            Some(b'O') => 18,
            // System events, the directory, auctions and other messages that are not a quote, trade or halt.
            None | Some(b'S' | b'D' | b'P' | b'I' | b'A' | b'X') => return Ok(()),
            Some(_) => {
                out.count("TOPS messages of an unknown type");
                return Ok(());
            }
        };
        if message.len() < length {
            let (kind, found) = (char::from(message[0]), message.len());
            return Err(format!("in TOPS 1.6 a message {kind} has {length} bytes, and this one {found}"));
        }
        let time = i64::from_le_bytes(bytes_at(message, 2)).try_into().map_err(|_| "its time is before 1970")?;
        let symbol: [u8; 8] = bytes_at(message, 10);
        (self.template.render(b"IEX", symbol.trim_ascii_end(), &mut self.topic))
            .map_err(|cause| format!("symbol {}: {cause}", quoted(&symbol)))?;
        if let Some(body) = self.body(message, symbol)? {
            out.push(&self.topic, Timestamp(time), body);
        }
        Ok(())
    }

    fn body(&mut self, message: &[u8], symbol: [u8; 8]) -> Result<Option<Body<'static>>, String> {
        let size = |offset| Some(Decimal::from(u32::from_le_bytes(bytes_at(message, offset))));
        let price = |offset| {
            Decimal::new(i64::from_le_bytes(bytes_at(message, offset)), 4)
                .map_err(|error| format!("its price is {error}"))
        };
        Ok(match message[0] {
            b'Q' => {
                let (bid, ask) = (market::side(Some(price(22)?), size(18)), market::side(Some(price(30)?), size(38)));
                Some(market::quote(bid, ask).into())
            }
            kind @ (b'T' | b'B') => {
                let broken = if kind == b'B' { TradeFlags::BROKEN } else { TradeFlags::default() };
                let conditions = SALE_CONDITIONS.iter().filter(|(bit, _)| message[1] & bit != 0);
                let trade = Trade::new(price(22)?, size(18)).with_id(u64::from_le_bytes(bytes_at(message, 30)));
                Some(trade.with_flags(conditions.fold(broken, |flags, &(_, flag)| flags | flag)).into())
            }
            _ if self.halts.len() > MAX_SYMBOLS => return Err(format!("more than the limit of {MAX_SYMBOLS} symbols")),
            b'H' => Some(self.halts.entry(symbol).or_default().set_regulatory(message[1], &message[18..22]).into()),
            _ => self.halts.entry(symbol).or_default().set_operational(message[1] == b'O').map(Body::from),
        })
    }
}
