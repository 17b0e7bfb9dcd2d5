//! What a column can hold, and the names that mean the same in any table. A name that only one vendor gives a meaning
//! belongs in that vendor's layout.

use std::ops::RangeInclusive;
use std::str::FromStr;

use tickcast_wire::internal::Column;

use crate::OptionError;

macro_rules! fields {
    ($($field:ident: $name:literal $($usual:literal)?)*) => {
        /// What a column can hold.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
        pub(crate) enum Field { $($field),* }

        /// Each field with its name, and its usual names from the best to the worst.
        pub(crate) const FIELDS: [(Field, &str, &str); [$($name),*].len()] =
            [$((Field::$field, $name, concat!($($usual)?))),*];
    };
}

fields! {
    // `time` may hold only the time of day, where the names before it are complete.
    Time: "time" "ts_event timestamp date_time time event_time exchange_time exchange_timestamp time_m time_ns time_us \
        time_ms ts ts_ns ts_us ts_ms timestamp_ns timestamp_us timestamp_ms timestamp_s quote_time trade_time \
        transact_time time_utc utc_time timestamp_utc date_time_utc gmt_time utc time_et local_time time_of_day epoch \
        epoch_s epoch_ms epoch_us epoch_ns unix unix_time unix_timestamp dt t participant_timestamp ts_recv recv_time \
        local_timestamp"
    Date: "date" "date trade_date quote_date trading_day day"
    Topic: "topic" "topic"
    Symbol: "symbol" "symbol ticker sym sym_root ticker_symbol raw_symbol S stock instrument security ric pair contract"
    Suffix: "suffix" "suffix sym_suffix"
    Venue: "venue" "venue exchange ex exch mic x"
    Kind: "kind" "kind type event_type message_type msg_type record_type event action"
    // A name that ends in `_1` is the best level, which is level 0 in a table that has one.
    Bid: "bid" "bid bid_price bid_px bid_px_00 best_bid best_bid_price bid_prc bid_price_1 bid_px_1 bid_1 bp"
    BidSize: "bid_size" "bid_size bid_sz bid_sz_00 bid_siz b_size bid_qty bid_quantity bid_volume bid_vol bid_amount \
        bid_shares best_bid_size best_bid_siz best_bid_qty best_bid_size_shares bid_size_1 bid_sz_1 \
        bid_qty_1 bid_volume_1 bid_vol_1 bs"
    Ask: "ask" "ask ask_price ask_px ask_px_00 offer offer_price offer_px ofr best_ask best_ask_price best_offer \
        best_offer_price ask_prc ask_price_1 ask_px_1 ask_1 ap"
    AskSize: "ask_size" "ask_size ask_sz ask_sz_00 ask_siz a_size offer_size offer_sz ofr_siz ofr_size ask_qty offer_qty \
        ask_quantity ask_volume ask_vol ask_amount ask_shares best_ask_size best_ask_siz best_ask_qty \
        best_ask_size_shares best_offer_size ask_size_1 ask_sz_1 ask_qty_1 ask_volume_1 ask_vol_1 as"
    Price: "price" "price trade_price trade_px px prc p"
    Size: "size" "size trade_size trade_volume trade_qty qty quantity shares last_size last_qty last_sz last_quantity \
        last_traded_quantity last_trade_size ltq sz volume vol amount s"
    TradeId: "trade_id" "trade_id tr_id match_id id i exec_id execution_id fill_id deal_id trade_no trade_number"
    Aggressor: "aggressor" "aggressor aggressor_side taker_side side"
    Conditions: "conditions" "conditions sale_condition tr_scond cond c"
    Correction: "correction" "correction trade_correction_indicator tr_corr corr"
    // It stands in for a symbol. A user can map only the fields above it.
    InstrumentId: "instrument_id" "instrument_id"
    // Those of tickcast's own output: see `OWN`.
    State: "state" Reason: "reason" Channel: "channel" Seq: "seq" Flags: "flags" Code: "code" Payload: "payload"
    First: "first" Last: "last" After: "after" Next: "next" ReceiveTime: "receive_time" VenueSeq: "venue_seq" Via: "via"
    OrderId: "order_id" Side: "side" KeepsPlace: "keeps_place" Orders: "orders" Partial: "partial" Auction: "auction"
    PairedSize: "paired_size" ExcessSize: "excess_size" ReferencePrice: "reference_price"
    IndicativePrice: "indicative_price" AuctionOnlyPrice: "auction_only_price" Measure: "measure" TickSize: "tick_size"
    LotSize: "lot_size" Currency: "currency" Multiplier: "multiplier" Expiry: "expiry" Strike: "strike" Right: "right"
    Session: "session" Source: "source" Until: "until" MarksBooks: "marks_books"
    // The hours by which the row's time is ahead of UTC.
    UtcOffset: "offset from UTC"
    // What follows the microseconds of the row's time.
    Nanoseconds: "nanoseconds"
    // A name like `btcusdt@trade`, which stands in for a symbol.
    Stream: "stream"
    // The trade that a correction replaces.
    OldId: "old id" OldPrice: "old price" OldSize: "old size"
    // Which tape's codes the row has, and those of a quote where they have columns of their own.
    Tape: "tape" QuoteConditions: "quote condition" QuoteCancel: "quote cancellation"
    // Databento's.
    PublisherId: "publisher_id" RecordType: "rtype" UpdateAction: "update_action" MatchPrice: "ind_match_price"
    DisplayFactor: "display_factor" Units: "unit_of_measure_qty" IsTrading: "is_trading" IsQuoting: "is_quoting"
}

/// The fields that tickcast's own lines have under their own names, which other tables use in other senses.
pub(crate) const OWN: RangeInclusive<Field> = Field::State..=Field::MarksBooks;

impl Field {
    /// Where a column of tickcast's own output is read from, if it is read at all.
    #[inline(always)]
    pub(crate) const fn of(column: Column) -> Option<Self> {
        macro_rules! same_name {
            ($($name:ident)*) => {
                match column {
                    $(Column::$name => Some(Self::$name),)*
                    Column::Via | Column::Previous | Column::Session => None,
                }
            };
        }
        same_name! {
            Kind Channel Seq Topic Time Bid BidSize Ask AskSize Price Size TradeId Aggressor Flags State Reason Code
            Payload First Last After Next ReceiveTime VenueSeq OrderId Side KeepsPlace Orders Partial Auction PairedSize
            ExcessSize ReferencePrice IndicativePrice AuctionOnlyPrice Measure TickSize LotSize Currency Multiplier Expiry
            Strike Right Source Until MarksBooks
        }
    }

    pub(crate) fn name(self) -> &'static str {
        FIELDS[self as usize].1
    }

    pub(crate) fn usual_names(self) -> &'static str {
        FIELDS[self as usize].2
    }

    pub(crate) fn is_mappable(self) -> bool {
        self < Self::InstrumentId
    }
}

/// A name without its punctuation, or its case unless it is one letter.
pub(crate) fn bare(name: &str) -> String {
    let letters: String = name.chars().filter(|c| c.is_alphanumeric()).collect();
    if letters.len() == 1 { letters } else { letters.to_lowercase() }
}

/// `Bid` of `Bid (USD)`. R makes that `Bid..USD.`, and `<BID>` `X.BID.`.
pub(crate) fn without_remark(name: &str) -> &str {
    let name = name.strip_prefix("X.").unwrap_or(name);
    let parts = name.split_once(['(', '[']).or_else(|| name.split_once("..").filter(|_| name.ends_with('.')));
    parts.map(|(name, _)| name).filter(|name| !name.trim().is_empty()).unwrap_or(name)
}

/// Says which column holds a field: `bid=BestBuy` by name, `bid=3` by number from 1, or `venue=` for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnMapping {
    pub(crate) field: Field,
    pub(crate) column: String,
}

impl ColumnMapping {
    /// Whether it asks for Databento's publisher as the venue.
    pub(crate) fn is_venue_from_publisher(&self) -> bool {
        self.field == Field::Venue && bare(&self.column) == bare(Field::PublisherId.name())
    }

    /// The refusal of a mapping that changes nothing.
    pub(crate) fn has_no_effect(&self, cause: &str) -> String {
        format!(
            "--column {}={} has no effect, since {cause}; correct it or leave it out",
            self.field.name(),
            self.column
        )
    }
}

impl FromStr for ColumnMapping {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        let fields = || FIELDS.into_iter().filter(|(field, ..)| field.is_mappable());
        let mapping = text.split_once('=').and_then(|(field, column)| {
            let name = bare(without_remark(field));
            let (field, ..) = fields().find(|(.., usual)| usual.split(' ').any(|known| bare(known) == name))?;
            Some(Self { field, column: column.trim().into() })
        });
        mapping.ok_or_else(|| {
            let names = fields().map(|(_, name, _)| name).collect::<Vec<_>>().join(", ");
            OptionError(format!("write FIELD=NAME, like bid=BestBuy, where FIELD is one of {names}"))
        })
    }
}
