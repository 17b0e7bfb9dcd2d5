//! The calls that append an order, a level or a clear.

use std::ffi::c_char;

use tickcast_bindings::{level, order};
use tickcast_wire::Clear;

use crate::boundary::{Handle, tickcast_status};
use crate::decimal::tickcast_decimal;
use crate::event::{side_of, tickcast_side};
use crate::publish::tickcast_topic_handle;
use crate::publish_stamped::{stamped_by_handle, stamped_by_name, tickcast_stamp};
use crate::publisher::tickcast_publisher;

/// Appends an order as it now rests. Size 0 removes it, and then it needs no side or price. Set `last` on the final
/// order, level or clear that a venue's event gives for the topic: until then no reader sees the change.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_order(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    order_id: u64,
    side: tickcast_side,
    price: tickcast_decimal,
    size: tickcast_decimal,
    keeps_place: bool,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = order(order_id, side_of(side)?, price.get(), size.get())?
            .with_keeps_place(keeps_place)
            .with_last(last)
            .into();
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_order`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_order_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    order_id: u64,
    side: tickcast_side,
    price: tickcast_decimal,
    size: tickcast_decimal,
    keeps_place: bool,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let body = order(order_id, side_of(side)?, price.get(), size.get())?
            .with_keeps_place(keeps_place)
            .with_last(last)
            .into();
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}

/// Appends all that now rests at a price. Size 0 removes the level, and `orders` is 0 if it is not known.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_level(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    side: tickcast_side,
    price: tickcast_decimal,
    size: tickcast_decimal,
    orders: u64,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = level(side_of(side)?, price.get(), size.get())?.with_orders(orders).with_last(last).into();
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_level`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_level_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    side: tickcast_side,
    price: tickcast_decimal,
    size: tickcast_decimal,
    orders: u64,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let body = level(side_of(side)?, price.get(), size.get())?.with_orders(orders).with_last(last).into();
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}

/// Empties a book. With `partial`, what follows is only a part of it, and it is invalid until a clear without.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_publish_clear(
    publisher: Option<&mut tickcast_publisher>,
    topic: *const c_char,
    topic_length: usize,
    time_ns: u64,
    partial: bool,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    // SAFETY: the header's rule for pointers.
    Handle::with(publisher, |publisher| unsafe {
        let body = Clear::new().with_partial(partial).with_last(last).into();
        stamped_by_name(publisher, topic, topic_length, time_ns, body, stamp)
    })
}

/// As `tickcast_publish_clear`, to a topic's handle.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_publish_clear_to(
    publisher: Option<&mut tickcast_publisher>,
    topic: tickcast_topic_handle,
    time_ns: u64,
    partial: bool,
    last: bool,
    stamp: Option<&tickcast_stamp>,
) -> tickcast_status {
    Handle::with(publisher, |publisher| {
        let body = Clear::new().with_partial(partial).with_last(last).into();
        stamped_by_handle(publisher, topic, time_ns, body, stamp)
    })
}
