//! The calls that append a message, to a topic's name or to its handle.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tickcast_bindings::Error;
use tickcast_station::TopicHandle;
use tickcast_wire::{Aggressor, Body, Quote, Tick, Timestamp, Trade, TradeFlags, TradingState};

use crate::boundary::{Handle, bytes, given, text, tickcast_status, utf8};
use crate::decimal::tickcast_decimal;
use crate::event::{choice, tickcast_aggressor, tickcast_flags, tickcast_state};
use crate::publisher::tickcast_publisher;

/// A topic that one publisher has checked and routed. Copy it freely. It lasts as long as that publisher, and any other
/// refuses it, as all do one of zeros.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tickcast_topic_handle {
    pub bits: u64,
}

/// Gets a topic's handle, for the calls that end in `_to`, which need not look the topic up.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_topic(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    handle: Option<&mut MaybeUninit<tickcast_topic_handle>>,
) -> tickcast_status {
    let handle = handle.map(|handle| handle.write(tickcast_topic_handle { bits: 0 }));
    Handle::with(publisher, |publisher| {
        let handle = given(handle, "handle")?;
        // SAFETY: the header's rule for pointers.
        let topic = utf8(unsafe { bytes(topic.cast(), topic_length, "topic") }?, "topic")?;
        handle.bits = publisher.station.topic(topic)?.to_bits();
        Ok(())
    })
}

/// Appends a quote. Like every message, it is sent by the next flush, poll or wait, or when a batch is full.
/// An empty side has an absent price and size 0.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_quote(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    bid: tickcast_decimal,
    bid_size: tickcast_decimal,
    ask: tickcast_decimal,
    ask_size: tickcast_decimal,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        by_name(publisher, topic, topic_length, time_ns, quote(bid, bid_size, ask, ask_size))
    })
}

/// As `tickcast_publish_quote`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_quote_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    bid: tickcast_decimal,
    bid_size: tickcast_decimal,
    ask: tickcast_decimal,
    ask_size: tickcast_decimal,
) -> tickcast_status {
    Handle::with(publisher, |publisher| by_handle(publisher, topic, time_ns, quote(bid, bid_size, ask, ask_size)))
}

/// Appends a trade. Its size may be absent, and its id, aggressor and flags 0.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_trade(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    price: tickcast_decimal,
    size: tickcast_decimal,
    trade_id: u64,
    aggressor: tickcast_aggressor,
    flags: tickcast_flags,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        by_name(publisher, topic, topic_length, time_ns, trade(price, size, trade_id, aggressor, flags)?)
    })
}

/// As `tickcast_publish_trade`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_trade_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    price: tickcast_decimal,
    size: tickcast_decimal,
    trade_id: u64,
    aggressor: tickcast_aggressor,
    flags: tickcast_flags,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        by_handle(publisher, topic, time_ns, trade(price, size, trade_id, aggressor, flags)?)
    })
}

/// Appends a halt or a resumption. The reason is a string of up to four visible ASCII characters.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_status(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    state: tickcast_state,
    reason: *const c_char,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        by_name(publisher, topic, topic_length, time_ns, status(state, reason)?)
    })
}

/// As `tickcast_publish_status`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_status_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    state: tickcast_state,
    reason: *const c_char,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| by_handle(publisher, topic, time_ns, unsafe { status(state, reason) }?))
}

/// Appends up to 1,024 bytes of your own.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_opaque(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    payload: *const c_void,
    payload_length: usize,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        by_name(publisher, topic, topic_length, time_ns, opaque(payload, payload_length)?)
    })
}

/// As `tickcast_publish_opaque`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_opaque_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    payload: *const c_void,
    payload_length: usize,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        // SAFETY: the header's rule for pointers.
        by_handle(publisher, topic, time_ns, unsafe { opaque(payload, payload_length) }?)
    })
}

/// Promises, on every channel, that no later message has an earlier time.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_watermark(
    publisher: Option<&mut tickcast_publisher>,
    time_ns: u64,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        Ok(publisher.station.publish_tick(&Tick::watermark(Timestamp(time_ns))).map(drop)?)
    })
}

/// Safety: `topic` is NULL, or has `length` bytes.
#[inline(always)]
pub(crate) unsafe fn by_name(
    publisher: &mut tickcast_publisher,
    topic: *const c_char,
    length: usize,
    time_ns: u64,
    body: Body<'_>,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    let topic = unsafe { bytes(topic.cast(), length, "topic") }?;
    Ok(publisher.station.publish_utf8(topic, Timestamp(time_ns), body).map(drop)?)
}

#[inline(always)]
fn by_handle(
    publisher: &mut tickcast_publisher,
    topic: tickcast_topic_handle,
    time_ns: u64,
    body: Body<'_>,
) -> Result<(), Error> {
    Ok(publisher.station.publish_to(TopicHandle::from_bits(topic.bits), Timestamp(time_ns), body).map(drop)?)
}

#[inline(always)]
pub(crate) fn quote(
    bid: tickcast_decimal,
    bid_size: tickcast_decimal,
    ask: tickcast_decimal,
    ask_size: tickcast_decimal,
) -> Body<'static> {
    Quote::new().with_bid(bid.get(), bid_size.get()).with_ask(ask.get(), ask_size.get()).into()
}

#[inline(always)]
pub(crate) fn trade(
    price: tickcast_decimal,
    size: tickcast_decimal,
    id: u64,
    aggressor: tickcast_aggressor,
    flags: tickcast_flags,
) -> Result<Body<'static>, Error> {
    let side = choice(aggressor, &[None, Some(Aggressor::Buyer), Some(Aggressor::Seller)], "AGGRESSOR")?;
    let price = price.get().ok_or_else(|| Error::invalid("a trade needs a price"))?;
    Ok(Trade::new(price, size.get()).with_id(id).with_aggressor(side).with_flags(TradeFlags(flags)).into())
}

/// Safety: `reason` is NULL, or a string that ends in NUL.
pub(crate) unsafe fn status(state: tickcast_state, reason: *const c_char) -> Result<Body<'static>, Error> {
    let state = choice(state, TradingState::ALL, "STATE")?;
    // SAFETY: the caller's promise.
    Ok(tickcast_bindings::status(state, unsafe { text(reason, "reason") }?)?.into())
}

/// Safety: `payload` is NULL, or has `length` bytes that last for `'a`.
#[inline(always)]
unsafe fn opaque<'a>(payload: *const c_void, length: usize) -> Result<Body<'a>, Error> {
    // SAFETY: the caller's promise.
    unsafe { bytes(payload.cast(), length, "payload") }.map(Body::Opaque)
}
