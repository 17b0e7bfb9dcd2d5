//! The calls that append an imbalance, a statistic or a definition.

use std::ffi::c_char;

use tickcast_bindings::Error;
use tickcast_wire::{Auction, Body, Imbalance, Measure, Right, Statistic, Timestamp};

use crate::boundary::{Handle, text, tickcast_status};
use crate::decimal::tickcast_decimal;
use crate::event::{choice, side_of, tickcast_auction, tickcast_measure, tickcast_right, tickcast_side};
use crate::publish::tickcast_topic_handle;
use crate::publish_stamped::{stamped_by_handle, stamped_by_name, tickcast_stamp};
use crate::publisher::tickcast_publisher;

/// Appends the state of an auction. `side` is that of the excess. Any decimal may be absent.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_imbalance(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    auction: tickcast_auction,
    paired_size: tickcast_decimal,
    excess_size: tickcast_decimal,
    side: tickcast_side,
    reference_price: tickcast_decimal,
    indicative_price: tickcast_decimal,
    auction_only_price: tickcast_decimal,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = imbalance(
            auction,
            [paired_size, excess_size],
            side,
            [reference_price, indicative_price, auction_only_price],
        )?;
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_imbalance`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_imbalance_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    auction: tickcast_auction,
    paired_size: tickcast_decimal,
    excess_size: tickcast_decimal,
    side: tickcast_side,
    reference_price: tickcast_decimal,
    indicative_price: tickcast_decimal,
    auction_only_price: tickcast_decimal,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let body = imbalance(
            auction,
            [paired_size, excess_size],
            side,
            [reference_price, indicative_price, auction_only_price],
        )?;
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}

/// Appends an official figure. With neither a price nor a size, it withdraws the earlier one.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_statistic(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    measure: tickcast_measure,
    price: tickcast_decimal,
    size: tickcast_decimal,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = Statistic::new(choice(measure, Measure::ALL, "MEASURE")?, price.get(), size.get()).into();
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_statistic`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_statistic_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    measure: tickcast_measure,
    price: tickcast_decimal,
    size: tickcast_decimal,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let body = Statistic::new(choice(measure, Measure::ALL, "MEASURE")?, price.get(), size.get()).into();
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}

/// Appends an instrument's terms. What is not known is absent, 0 or "". The currency is a string of up to seven visible
/// ASCII characters.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_definition(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    tick_size: tickcast_decimal,
    lot_size: tickcast_decimal,
    currency: *const c_char,
    multiplier: tickcast_decimal,
    expiry_ns: u64,
    strike: tickcast_decimal,
    right: tickcast_right,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = definition([tick_size, lot_size, multiplier, strike], currency, expiry_ns, right)?;
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_definition`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_definition_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    tick_size: tickcast_decimal,
    lot_size: tickcast_decimal,
    currency: *const c_char,
    multiplier: tickcast_decimal,
    expiry_ns: u64,
    strike: tickcast_decimal,
    right: tickcast_right,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        // SAFETY: the header's rule for pointers.
        let body = unsafe { definition([tick_size, lot_size, multiplier, strike], currency, expiry_ns, right) }?;
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}

fn imbalance(
    auction: tickcast_auction,
    [paired_size, excess_size]: [tickcast_decimal; 2],
    side: tickcast_side,
    [reference, indicative, auction_only]: [tickcast_decimal; 3],
) -> Result<Body<'static>, Error> {
    let imbalance = Imbalance::new(choice(auction, Auction::ALL, "AUCTION")?, paired_size.get())
        .with_excess(side_of(side)?, excess_size.get())
        .with_reference_price(reference.get())
        .with_indicative_price(indicative.get());
    Ok(imbalance.with_auction_only_price(auction_only.get()).into())
}

/// Safety: `currency` is NULL, or a string that ends in NUL.
unsafe fn definition(
    [tick_size, lot_size, multiplier, strike]: [tickcast_decimal; 4],
    currency: *const c_char,
    expiry_ns: u64,
    right: tickcast_right,
) -> Result<Body<'static>, Error> {
    let right = choice(right, &[None, Some(Right::Call), Some(Right::Put)], "RIGHT")?;
    // SAFETY: the caller's promise.
    let terms = tickcast_bindings::definition(unsafe { text(currency, "currency") }?)?
        .with_tick_size(tick_size.get())
        .with_lot_size(lot_size.get())
        .with_multiplier(multiplier.get());
    Ok(terms.with_expiry(Timestamp(expiry_ns)).with_option(right, strike.get()).into())
}
