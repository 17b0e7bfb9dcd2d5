//! The fields of each kind of event, named once for JSON Lines, CSV and Parquet, and for reading them back.

use tickcast_wire::{
    Aggressor, Body, Channel, Decimal, Message, Notice, Seq, Session, Timestamp, TradeFlags, TradingState, Via,
};

/// A message, from a feed or from a file.
pub(super) struct Numbered<'a> {
    pub(super) channel: Channel,
    pub(super) seq: Seq,
    pub(super) topic: &'a str,
    pub(super) time: Timestamp,
    pub(super) body: Body<'a>,
    pub(super) via: Via,
}

/// The columns, in order. A record gives its fields in this order too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Column {
    Kind,
    Channel,
    Seq,
    Topic,
    Time,
    Bid,
    BidSize,
    Ask,
    AskSize,
    Price,
    Size,
    TradeId,
    Aggressor,
    Flags,
    State,
    Reason,
    Code,
    Payload,
    Via,
    First,
    Last,
    After,
    Next,
    Previous,
    Session,
}

#[rustfmt::skip]
pub(super) const COLUMN_NAMES: [&str; Column::Session as usize + 1] = [
    "kind", "channel", "seq", "topic", "time", "bid", "bid_size", "ask", "ask_size", "price", "size", "trade_id",
    "aggressor", "flags", "state", "reason", "code", "payload", "via", "first", "last", "after", "next", "previous",
    "session",
];

/// Each trading state's name.
pub const STATES: [(&str, TradingState); 5] = [
    ("unknown", TradingState::Unknown),
    ("trading", TradingState::Trading),
    ("halted", TradingState::Halted),
    ("paused", TradingState::Paused),
    ("quotes_only", TradingState::QuotesOnly),
];

/// By bit. A later bit is written like `bit7`.
pub const FLAG_NAMES: [&str; 5] = ["broken", "odd_lot", "extended_hours", "sweep", "cross"];

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// One of this crate's own words, which needs no escaping.
    Word(&'static str),
    Text(&'a str),
    Count(u64),
    Number(Option<Decimal>),
    Time(Timestamp),
    Flags(TradeFlags),
    Bytes(&'a [u8]),
    Session(Session),
}

/// Takes the fields of one record.
pub(super) trait Fields {
    fn field(&mut self, column: Column, value: Value<'_>);
}

pub(super) trait Record {
    fn describe(&self, to: &mut impl Fields);
}

impl<'a> Numbered<'a> {
    #[inline]
    pub(super) fn of(message: &Message<'a>) -> Self {
        let (channel, seq, topic, time) = (message.channel(), message.seq(), message.topic(), message.time());
        Self { channel, seq, topic, time, body: message.body(), via: message.via() }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.body {
            Body::Quote(_) => "quote",
            Body::Trade(_) => "trade",
            Body::Status(_) => "status",
            Body::Watermark => "watermark",
            Body::Opaque(_) => "opaque",
            _ => "unknown",
        }
    }

    pub(super) fn via(&self) -> Option<&'static str> {
        match self.via {
            Via::Live => None,
            Via::Repair => Some("repair"),
            Via::Snapshot => Some("snapshot"),
            _ => Some("replay"),
        }
    }
}

impl Record for Numbered<'_> {
    #[inline]
    fn describe(&self, to: &mut impl Fields) {
        to.field(Column::Kind, Value::Word(self.kind()));
        to.field(Column::Channel, Value::Count(self.channel.0.into()));
        to.field(Column::Seq, Value::Count(self.seq.0));
        if !matches!(self.body, Body::Watermark) {
            to.field(Column::Topic, Value::Text(self.topic));
        }
        to.field(Column::Time, Value::Time(self.time));
        match self.body {
            Body::Quote(quote) => {
                to.field(Column::Bid, Value::Number(quote.bid()));
                to.field(Column::BidSize, Value::Number(quote.bid_size()));
                to.field(Column::Ask, Value::Number(quote.ask()));
                to.field(Column::AskSize, Value::Number(quote.ask_size()));
            }
            Body::Trade(trade) => {
                to.field(Column::Price, Value::Number(trade.price()));
                to.field(Column::Size, Value::Number(trade.size()));
                if trade.id() != 0 {
                    to.field(Column::TradeId, Value::Count(trade.id()));
                }
                if let Some(side) = trade.aggressor() {
                    to.field(Column::Aggressor, Value::Word(aggressor_name(side)));
                }
                if trade.flags().0 != 0 {
                    to.field(Column::Flags, Value::Flags(trade.flags()));
                }
            }
            Body::Status(status) => {
                to.field(Column::State, Value::Word(state_name(status.state())));
                to.field(Column::Reason, Value::Text(status.reason()));
            }
            Body::Watermark => {}
            Body::Opaque(bytes) => to.field(Column::Payload, Value::Bytes(bytes)),
            other => {
                to.field(Column::Code, Value::Count(other.encoded().0.into()));
                to.field(Column::Payload, Value::Bytes(other.encoded().1));
            }
        }
        if let Some(via) = self.via() {
            to.field(Column::Via, Value::Word(via));
        }
    }
}

impl Record for Notice {
    fn describe(&self, to: &mut impl Fields) {
        to.field(Column::Kind, Value::Word(notice_kind(self)));
        if let Some(channel) = self.channel() {
            to.field(Column::Channel, Value::Count(channel.0.into()));
        }
        match *self {
            Self::Lost { first, last, .. } => {
                to.field(Column::First, Value::Count(first.0));
                to.field(Column::Last, Value::Count(last.0));
            }
            Self::Break { after, next, .. } => {
                to.field(Column::After, Value::Count(after.0));
                to.field(Column::Next, Value::Count(next.0));
            }
            Self::End { next, .. } => to.field(Column::Next, Value::Count(next.0)),
            Self::Session { previous, current } => {
                to.field(Column::Previous, Value::Session(previous));
                to.field(Column::Session, Value::Session(current));
            }
            Self::Conflict { session, .. } => to.field(Column::Session, Value::Session(session)),
            _ => {}
        }
    }
}

pub(super) fn notice_kind(notice: &Notice) -> &'static str {
    match notice {
        Notice::Lost { .. } => "lost",
        Notice::Break { .. } => "break",
        Notice::Stale { .. } => "stale",
        Notice::Live { .. } => "live",
        Notice::CaughtUp { .. } => "caught_up",
        Notice::End { .. } => "end",
        Notice::Session { .. } => "session",
        Notice::Conflict { .. } => "conflict",
        _ => "notice",
    }
}

pub(super) fn aggressor_name(side: Aggressor) -> &'static str {
    if side == Aggressor::Buyer { "buy" } else { "sell" }
}

pub(super) fn state_name(state: TradingState) -> &'static str {
    STATES.iter().find(|&&(_, known)| known == state).map_or("unknown", |&(name, _)| name)
}

impl Value<'_> {
    /// Appends the value as text, with nothing quoted or escaped.
    #[inline(always)]
    pub(super) fn push_to(self, out: &mut Vec<u8>) {
        match self {
            Value::Word(text) | Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Count(count) => out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes()),
            Self::Number(Some(number)) => out.extend_from_slice(&number.to_ascii()),
            Self::Number(None) => {}
            Self::Time(time) => out.extend_from_slice(&time.to_ascii()),
            Self::Flags(flags) => push_flags(out, flags, b" "),
            Self::Bytes(bytes) => {
                let start = out.len();
                out.resize(start + data_encoding::BASE64.encode_len(bytes.len()), 0);
                data_encoding::BASE64.encode_mut(bytes, &mut out[start..]);
            }
            Self::Session(session) => out.extend_from_slice(session.to_string().as_bytes()),
        }
    }
}

pub(super) fn push_flags(out: &mut Vec<u8>, flags: TradeFlags, between: &[u8]) {
    for (index, bit) in (0..32).filter(|bit| flags.0 >> bit & 1 == 1).enumerate() {
        out.extend_from_slice(if index > 0 { between } else { b"" });
        out.extend_from_slice(FLAG_NAMES.get(bit).unwrap_or(&"bit").as_bytes());
        if bit >= FLAG_NAMES.len() {
            out.extend_from_slice(itoa::Buffer::new().format(bit).as_bytes());
        }
    }
}
