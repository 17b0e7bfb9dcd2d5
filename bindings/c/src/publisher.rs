//! A publisher with its gap-fill and archive, on the caller's thread.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use tickcast_bindings::{Error, open_station};
use tickcast_station::{Linger, Station};
use tickcast_wire::{Aggressor, Body, Quote, Tick, Timestamp, Trade, TradeFlags, TradingState};

use crate::boundary::{Handle, TICKCAST_OK, bytes, guard, text, tickcast_status, utf8};
use crate::decimal::tickcast_decimal;
use crate::event::{self, tickcast_aggressor, tickcast_flags, tickcast_state};
use crate::options::tickcast_options;

/// A publisher, with the gap-fill server that repairs its subscribers' losses.
pub struct tickcast_publisher {
    station: Station,
    linger: Linger,
    has_panicked: bool,
}

impl Handle for tickcast_publisher {
    const NAME: &str = "publisher";

    fn has_panicked(&mut self) -> &mut bool {
        &mut self.has_panicked
    }
}

impl tickcast_publisher {
    #[inline(always)]
    fn publish(&mut self, tick: &Tick<'_>) -> Result<(), Error> {
        Ok(self.station.publish_tick(tick).map(drop)?)
    }
}

/// Safety: `topic` is NULL, or has `length` bytes that last for `'a`.
#[inline(always)]
unsafe fn tick<'a>(topic: *const c_char, length: usize, time_ns: u64, body: Body<'a>) -> Result<Tick<'a>, Error> {
    // SAFETY: the caller's promise.
    let topic = utf8(unsafe { bytes(topic.cast(), length, "topic") }?, "topic")?;
    Ok(Tick::new(topic, Timestamp(time_ns), body)?)
}

/// Opens a publisher. Call `tickcast_poll` or `tickcast_wait` whenever it is idle: heartbeats come from your thread, so
/// that subscribers are told if it hangs.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publisher_open(
    options: Option<&tickcast_options>,
    publisher: Option<&mut MaybeUninit<*mut tickcast_publisher>>,
) -> tickcast_status {
    Handle::open(publisher, || {
        let (station, linger) = open_station(tickcast_options::or_default(options))?;
        Ok(tickcast_publisher { station, linger, has_panicked: false })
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
    Handle::with(publisher, |publisher| {
        let quote = Quote::new().with_bid(bid.get(), bid_size.get()).with_ask(ask.get(), ask_size.get());
        // SAFETY: the header's rule for pointers.
        publisher.publish(&unsafe { tick(topic, topic_length, time_ns, quote.into()) }?)
    })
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
    Handle::with(publisher, |publisher| {
        let side = match aggressor {
            event::TICKCAST_AGGRESSOR_NONE => None,
            event::TICKCAST_AGGRESSOR_BUY => Some(Aggressor::Buyer),
            event::TICKCAST_AGGRESSOR_SELL => Some(Aggressor::Seller),
            _ => return Err(Error::invalid(format_args!("{aggressor} is not a TICKCAST_AGGRESSOR value"))),
        };
        let price = price.get().ok_or_else(|| Error::invalid("a trade needs a price"))?;
        let trade = Trade::new(price, size.get()).with_id(trade_id).with_aggressor(side).with_flags(TradeFlags(flags));
        // SAFETY: the header's rule for pointers.
        publisher.publish(&unsafe { tick(topic, topic_length, time_ns, trade.into()) }?)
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
    Handle::with(publisher, |publisher| {
        let known = TradingState::ALL.get(state as usize).copied();
        let state = known.ok_or_else(|| Error::invalid(format_args!("{state} is not a TICKCAST_STATE value")))?;
        // SAFETY: the header's rule for pointers.
        let status = tickcast_bindings::status(state, unsafe { text(reason, "reason") }?)?;
        // SAFETY: likewise.
        publisher.publish(&unsafe { tick(topic, topic_length, time_ns, status.into()) }?)
    })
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
        let body = Body::Opaque(bytes(payload.cast(), payload_length, "payload")?);
        publisher.publish(&tick(topic, topic_length, time_ns, body)?)
    })
}

/// Promises, on every channel, that no later message has an earlier time.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_watermark(
    publisher: Option<&mut tickcast_publisher>,
    time_ns: u64,
) -> tickcast_status {
    Handle::with(publisher, |publisher| publisher.publish(&Tick::watermark(Timestamp(time_ns))))
}

/// Logs and sends all that has been published.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_flush(publisher: Option<&mut tickcast_publisher>) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        publisher.station.flush();
        Ok(())
    })
}

/// Flushes, and sends a heartbeat or a repair that is due. `pause_ns`, unless NULL, gets how soon to call it again.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_poll(
    publisher: Option<&mut tickcast_publisher>,
    pause_ns: Option<&mut MaybeUninit<u64>>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let pause = publisher.station.poll()?;
        if let Some(pause_ns) = pause_ns {
            pause_ns.write(pause.as_nanos() as u64);
        }
        Ok(())
    })
}

/// Flushes, and keeps up heartbeats and repairs for a while. With the option core it spins, and otherwise it sleeps.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_wait(publisher: Option<&mut tickcast_publisher>, duration_ns: u64) -> tickcast_status {
    Handle::with(publisher, |publisher| Ok(publisher.station.wait(Duration::from_nanos(duration_ns))?))
}

/// As `tickcast_wait`, until a time on CLOCK_MONOTONIC.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_wait_until(publisher: Option<&mut tickcast_publisher>, deadline_ns: u64) -> tickcast_status {
    Handle::with(publisher, |publisher| Ok(publisher.station.wait_until(deadline_ns).map(drop)?))
}

/// Marks the end of the stream, stays to repair the last losses, and closes. The publisher is freed whatever the result.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publisher_finish(mut publisher: Option<Box<tickcast_publisher>>) -> tickcast_status {
    let ended = Handle::with(publisher.as_deref_mut(), |publisher| {
        publisher.station.end();
        Ok(publisher.station.linger(publisher.linger, |_| false)?)
    });
    match tickcast_publisher_close(publisher) {
        TICKCAST_OK => ended,
        failure => failure,
    }
}

/// Flushes, closes at once and frees, with no end mark: subscribers see the feed go stale. It fails if the archive is not
/// whole. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publisher_close(publisher: Option<Box<tickcast_publisher>>) -> tickcast_status {
    guard(|| Ok(publisher.map_or(Ok(()), |publisher| publisher.station.close())?))
}
