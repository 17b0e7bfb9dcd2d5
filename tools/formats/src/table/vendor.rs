//! The layouts that are known by their whole header: Databento's schemas, Tardis's files and Binance's depth. Their
//! columns are looked for only here, so none of these names means anything in another table.

use std::collections::HashMap;

use super::incomplete;
use crate::topic::US_STOCKS;

pub(super) const NO_COLUMN: usize = usize::MAX - 1;
const CRYPTO: &str = "CRYPTO/";

macro_rules! extras {
    ($($extra:ident: $names:literal)*) => {
        /// What a column of a known layout can hold, besides the fields of every table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Extra { $($extra),* }

        const NAMES: [&str; [$($names),*].len()] = [$($names),*];
    };
}

// Case and punctuation do not matter, except in a name of one letter.
extras! {
    ReceiveTime: "ts_recv local_timestamp"
    Sequence: "sequence sequence_number qu_seqnum tr_seqnum last_update_id u"
    Side: "side"
    // Databento's.
    OrderId: "order_id"
    Channel: "channel_id"
    AuctionType: "auction_type"
    Paired: "paired_qty"
    Excess: "total_imbalance_qty"
    ReferencePrice: "ref_price"
    ContinuousPrice: "cont_book_clr_price"
    AuctionOnlyPrice: "auct_interest_clr_price"
    MatchPrice: "ind_match_price"
    StatType: "stat_type"
    StatAction: "update_action"
    Quantity: "quantity"
    DefinitionAction: "security_update_action"
    Class: "instrument_class"
    DisplayFactor: "display_factor"
    TickSize: "min_price_increment"
    RoundLot: "min_lot_size_round_lot"
    Currency: "currency"
    Units: "unit_of_measure_qty"
    Multiplier: "contract_multiplier"
    Expiry: "expiration"
    Strike: "strike_price"
    Error: "err"
    // Tardis's.
    IsSnapshot: "is_snapshot"
    // Binance's.
    UpdateType: "update_type"
    FirstId: "first_update_id U"
    PreviousId: "pu"
    Bids: "b bids"
    Asks: "a asks"
    Stream: "stream"
    StreamSymbol: "s symbol"
    StreamTime: "T E"
}

impl Extra {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize].split(' ').next().unwrap_or_default()
    }
}

/// What the rows of a layout are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// Quotes and trades, or whatever else any table can have.
    Ticks,
    DatabentoOrders,
    DatabentoLevels,
    DatabentoImbalance,
    DatabentoStatistic,
    DatabentoDefinition,
    DatabentoError,
    TardisUpdates,
    TardisLevels,
    BinanceRows,
    BinanceUpdate,
    BinanceSnapshot,
    /// The answer to a request on Binance's stream.
    BinanceReply,
}

/// The columns of one level of one side.
#[derive(Clone, Copy, Debug)]
pub(super) struct LevelColumns {
    pub(super) price: usize,
    pub(super) size: usize,
    pub(super) orders: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Vendor {
    pub(super) shape: Shape,
    /// How the default topic starts, and the venue of rows that name none.
    pub(super) market: &'static str,
    pub(super) venue: &'static str,
    /// Its rows have the source's receive time or sequence number.
    pub(super) is_stamped: bool,
    /// The bids and the asks, the best first, of a layout that has the best few levels in each row.
    pub(super) ladder: [Vec<LevelColumns>; 2],
    /// Why it cannot be read, if it is plainly a known layout and lacks a column.
    pub(super) refusal: Option<String>,
    columns: [usize; NAMES.len()],
}

fn bare(name: &str) -> String {
    let letters: String = name.chars().filter(|c| c.is_alphanumeric()).collect();
    if letters.len() == 1 { letters } else { letters.to_lowercase() }
}

impl Vendor {
    pub(super) fn recognise(names: &[String]) -> Self {
        let by_name: HashMap<_, _> = names.iter().map(|name| bare(name)).zip(0..names.len()).rev().collect();
        let find = |names: &str| names.split(' ').find_map(|name| by_name.get(&bare(name)).copied());
        let has = |names: &str| names.split(' ').all(|name| find(name).is_some());
        let is_tardis = has("exchange symbol timestamp local_timestamp");
        let shape = match () {
            () if has("is_snapshot side price") => Shape::TardisUpdates,
            () if has("asks[0].price asks[0].amount bids[0].price bids[0].amount") => Shape::TardisLevels,
            () if has("update_type side price qty") && find("last_update_id trans_id").is_some() => Shape::BinanceRows,
            () if has("U u b a") => Shape::BinanceUpdate,
            () if has("lastUpdateId bids asks") => Shape::BinanceSnapshot,
            () if has("result id") && names.len() == 2 => Shape::BinanceReply,
            () if has("bid_px_01 ask_px_01") => Shape::DatabentoLevels,
            () if !has("ts_event") => Shape::Ticks,
            () if has("order_id action side price size") && find("bid_px_00 bid_px").is_none() => {
                Shape::DatabentoOrders
            }
            () if has("paired_qty total_imbalance_qty") => Shape::DatabentoImbalance,
            () if has("stat_type") => Shape::DatabentoStatistic,
            () if has("min_price_increment instrument_class") => Shape::DatabentoDefinition,
            () if has("rtype err") => Shape::DatabentoError,
            () => Shape::Ticks,
        };
        let (market, venue) = match shape {
            Shape::BinanceRows | Shape::BinanceUpdate | Shape::BinanceSnapshot => (CRYPTO, "BINANCE"),
            Shape::TardisUpdates | Shape::TardisLevels => (CRYPTO, "ALL"),
            _ => (if is_tardis { CRYPTO } else { US_STOCKS }, "ALL"),
        };
        let level = |side: &str, at: usize| {
            // In JSON, the first level's names have no number.
            let column =
                |what| find(&format!("{side}_{what}_{at:02}")).or(find(&format!("{side}_{what}")).filter(|_| at == 0));
            let tardis = |what| find(&format!("{side}s[{at}].{what}"));
            let (price, size) = column("px").zip(column("sz")).or_else(|| tardis("price").zip(tardis("amount")))?;
            Some(LevelColumns { price, size, orders: column("ct").unwrap_or(NO_COLUMN) })
        };
        let has_ladder = matches!(shape, Shape::DatabentoLevels | Shape::TardisLevels);
        let ladder =
            ["bid", "ask"].map(|side| (0..).take_while(|_| has_ladder).map_while(|at| level(side, at)).collect());
        let columns = NAMES.map(|names| find(names).unwrap_or(NO_COLUMN));
        let refusal = incomplete::refusal(by_name.keys().map(String::as_str), |names| find(names).is_some());
        Self { shape, market, venue, is_stamped: is_tardis || has("sip_timestamp"), ladder, refusal, columns }
    }

    #[inline]
    pub(super) fn column(&self, extra: Extra) -> usize {
        self.columns[extra as usize]
    }

    pub(super) fn is_databento(&self) -> bool {
        use Shape::*;
        matches!(
            self.shape,
            DatabentoOrders
                | DatabentoLevels
                | DatabentoImbalance
                | DatabentoStatistic
                | DatabentoDefinition
                | DatabentoError
        )
    }

    /// Whether it is of Binance's JSON, whose single letters mean other things elsewhere.
    pub(super) fn is_binance_message(&self) -> bool {
        matches!(self.shape, Shape::BinanceUpdate | Shape::BinanceSnapshot)
    }

    /// Whether the column is one that makes the layout what it is.
    pub(super) fn reads(&self, column: usize) -> bool {
        let in_ladder = self.ladder.iter().flatten().take(50).any(|level| [level.price, level.size].contains(&column));
        self.shape != Shape::Ticks && (in_ladder || self.columns.contains(&column))
    }
}
