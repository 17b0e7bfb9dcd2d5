//! A method for each kind of message, which a publisher and a producer share.

use std::sync::Arc;

use pyo3::prelude::*;
use tickcast_wire::internal::Column;
use tickcast_wire::{
    Aggressor, Auction, Body, Clear, Decimal, Imbalance, Measure, Quote, Right, SourceStamp, Statistic, Tick,
    Timestamp, Trade, TradeFlags, TradingState,
};

use crate::errors::raise;
use crate::values::{
    Argument, Object, book_side, decimal, flag_bits, id, index_of, optional_decimal, optional_id, optional_time,
};

/// Where a message goes.
pub(crate) trait Destination: Send + Sync {
    /// Gives the number that it got there.
    fn send(&self, py: Python<'_>, tick: &Tick<'_>, flush: bool) -> PyResult<u64>;
}

/// The methods of `Publisher` and `Producer` that send a message. Each returns a publisher's sequence number for it, or a
/// producer's position.
#[pyclass(frozen, subclass, module = "tickcast")]
pub(crate) struct Sender(pub(crate) Arc<dyn Destination>);

impl Sender {
    fn publish(&self, py: Python<'_>, topic: &str, when: When<'_>, body: Body<'_>, flush: bool) -> PyResult<u64> {
        let (time, receive_time, venue_seq) = when;
        let time = optional_time(time)?.unwrap_or_else(Timestamp::now);
        let stamp = SourceStamp::new(optional_time(receive_time)?, optional_id(venue_seq, "venue_seq")?);
        self.0.send(py, &Tick::new(topic, time, body).map_err(raise)?.with_source_stamp(stamp), flush)
    }
}

/// The arguments `time`, `receive_time` and `venue_seq`.
type When<'py> = (Argument<'py>, Argument<'py>, Argument<'py>);

/// A side with no price is empty, and so has size 0 unless one is given.
fn side(price: Argument<'_>, size: Argument<'_>, names: [&str; 2]) -> PyResult<(Option<Decimal>, Option<Decimal>)> {
    let (price, size) = (optional_decimal(price, names[0])?, optional_decimal(size, names[1])?);
    Ok((price, size.or(price.is_none().then_some(Decimal::ZERO))))
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
impl Sender {
    /// Publishes the best bid and ask. A side with no price is empty.
    #[pyo3(signature = (
        topic, *, bid=None, bid_size=None, ask=None, ask_size=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn quote(
        &self,
        py: Python<'_>,
        topic: &str,
        bid: Argument<'_>,
        bid_size: Argument<'_>,
        ask: Argument<'_>,
        ask_size: Argument<'_>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let (bid, ask) = (side(bid, bid_size, ["bid", "bid_size"])?, side(ask, ask_size, ["ask", "ask_size"])?);
        self.publish(
            py,
            topic,
            (time, receive_time, venue_seq),
            Quote::new().with_bid(bid.0, bid.1).with_ask(ask.0, ask.1).into(),
            flush,
        )
    }

    /// Publishes a trade.
    #[pyo3(signature = (
        topic, *, price, size=None, trade_id=None, aggressor=None, flags=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn trade(
        &self,
        py: Python<'_>,
        topic: &str,
        price: &Object<'_>,
        size: Argument<'_>,
        trade_id: Option<u64>,
        aggressor: Option<&str>,
        flags: Argument<'_>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let side = |word| index_of("aggressor", word, &["buy", "sell"]);
        let flags = flags.as_ref().map_or(Ok(0), flag_bits)?;
        let trade = Trade::new(decimal(price, "price")?, optional_decimal(size, "size")?)
            .with_id(trade_id.unwrap_or(0))
            .with_aggressor(aggressor.map(side).transpose()?.map(|at| [Aggressor::Buyer, Aggressor::Seller][at]))
            .with_flags(TradeFlags(flags));
        self.publish(py, topic, (time, receive_time, venue_seq), trade.into(), flush)
    }

    /// Takes back the topic's earlier trade with this id or, with none, with this price and size.
    #[pyo3(signature = (
        topic, *, trade_id=None, price=None, size=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn cancel(
        &self,
        py: Python<'_>,
        topic: &str,
        trade_id: Argument<'_>,
        price: Argument<'_>,
        size: Argument<'_>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let (id, price) = (optional_id(trade_id, "trade_id")?.unwrap_or(0), optional_decimal(price, "price")?);
        let cancel = tickcast_bindings::cancel(id, price, optional_decimal(size, "size")?).map_err(raise)?;
        self.publish(py, topic, (time, receive_time, venue_seq), cancel.into(), flush)
    }

    /// Publishes a halt or a resumption.
    #[pyo3(signature = (topic, state, *, reason="", time=None, receive_time=None, venue_seq=None, flush=true))]
    fn status(
        &self,
        py: Python<'_>,
        topic: &str,
        state: &str,
        reason: &str,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let state = TradingState::ALL[index_of("state", state, Column::State.names())?];
        let status = tickcast_bindings::status(state, reason).map_err(raise)?;
        self.publish(py, topic, (time, receive_time, venue_seq), status.into(), flush)
    }

    /// Publishes an order as it now rests. Size 0 removes it.
    #[pyo3(signature = (
        topic, *, order_id, size, side=None, price=None, keeps_place=false, last=true,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn order(
        &self,
        py: Python<'_>,
        topic: &str,
        order_id: &Object<'_>,
        size: &Object<'_>,
        side: Option<&str>,
        price: Argument<'_>,
        keeps_place: bool,
        last: bool,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let (side, price) = (side.map(book_side).transpose()?, optional_decimal(price, "price")?);
        let order = tickcast_bindings::order(id(order_id, "order_id")?, side, price, Some(decimal(size, "size")?));
        let order = order.map_err(raise)?.with_keeps_place(keeps_place).with_last(last);
        self.publish(py, topic, (time, receive_time, venue_seq), order.into(), flush)
    }

    /// Publishes all that now rests at a price. Size 0 removes the level.
    #[pyo3(signature = (
        topic, *, side, price, size, orders=None, last=true,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn level(
        &self,
        py: Python<'_>,
        topic: &str,
        side: &str,
        price: &Object<'_>,
        size: &Object<'_>,
        orders: Argument<'_>,
        last: bool,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let (price, size) = (decimal(price, "price")?, decimal(size, "size")?);
        let level = tickcast_bindings::level(Some(book_side(side)?), Some(price), Some(size)).map_err(raise)?;
        let level = level.with_orders(optional_id(orders, "orders")?).with_last(last);
        self.publish(py, topic, (time, receive_time, venue_seq), level.into(), flush)
    }

    /// Empties a book. With `partial`, what follows is only a part of it.
    #[pyo3(signature = (
        topic, *, partial=false, last=true,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn clear(
        &self,
        py: Python<'_>,
        topic: &str,
        partial: bool,
        last: bool,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let clear = Clear::new().with_partial(partial).with_last(last);
        self.publish(py, topic, (time, receive_time, venue_seq), clear.into(), flush)
    }

    /// Publishes the state of an auction. `side` is that of the excess.
    #[pyo3(signature = (
        topic, auction, *, paired_size=None, excess_size=None, side=None, reference_price=None, indicative_price=None,
        auction_only_price=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn imbalance(
        &self,
        py: Python<'_>,
        topic: &str,
        auction: &str,
        paired_size: Argument<'_>,
        excess_size: Argument<'_>,
        side: Option<&str>,
        reference_price: Argument<'_>,
        indicative_price: Argument<'_>,
        auction_only_price: Argument<'_>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let auction = Auction::ALL[index_of("auction", auction, Column::Auction.names())?];
        let imbalance = Imbalance::new(auction, optional_decimal(paired_size, "paired_size")?)
            .with_excess(side.map(book_side).transpose()?, optional_decimal(excess_size, "excess_size")?)
            .with_reference_price(optional_decimal(reference_price, "reference_price")?)
            .with_indicative_price(optional_decimal(indicative_price, "indicative_price")?)
            .with_auction_only_price(optional_decimal(auction_only_price, "auction_only_price")?);
        self.publish(py, topic, (time, receive_time, venue_seq), imbalance.into(), flush)
    }

    /// Publishes an official figure.
    #[pyo3(signature = (
        topic, measure, *, price=None, size=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn statistic(
        &self,
        py: Python<'_>,
        topic: &str,
        measure: &str,
        price: Argument<'_>,
        size: Argument<'_>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let measure = Measure::ALL[index_of("measure", measure, Column::Measure.names())?];
        let statistic = Statistic::new(measure, optional_decimal(price, "price")?, optional_decimal(size, "size")?);
        self.publish(py, topic, (time, receive_time, venue_seq), statistic.into(), flush)
    }

    /// Publishes an instrument's terms.
    #[pyo3(signature = (
        topic, *, tick_size=None, lot_size=None, currency="", multiplier=None, expiry=None, strike=None, right=None,
        time=None, receive_time=None, venue_seq=None, flush=true
    ))]
    fn definition(
        &self,
        py: Python<'_>,
        topic: &str,
        tick_size: Argument<'_>,
        lot_size: Argument<'_>,
        currency: &str,
        multiplier: Argument<'_>,
        expiry: Argument<'_>,
        strike: Argument<'_>,
        right: Option<&str>,
        time: Argument<'_>,
        receive_time: Argument<'_>,
        venue_seq: Argument<'_>,
        flush: bool,
    ) -> PyResult<u64> {
        let right = right.map(|word| index_of("right", word, &["call", "put"])).transpose()?;
        let definition = tickcast_bindings::definition(currency)
            .map_err(raise)?
            .with_tick_size(optional_decimal(tick_size, "tick_size")?)
            .with_lot_size(optional_decimal(lot_size, "lot_size")?)
            .with_multiplier(optional_decimal(multiplier, "multiplier")?)
            .with_expiry(optional_time(expiry)?)
            .with_option(right.map(|at| [Right::Call, Right::Put][at]), optional_decimal(strike, "strike")?);
        self.publish(py, topic, (time, receive_time, venue_seq), definition.into(), flush)
    }

    /// Publishes up to 1,024 bytes of your own.
    #[pyo3(signature = (topic, payload, *, time=None, flush=true))]
    fn opaque(&self, py: Python<'_>, topic: &str, payload: &[u8], time: Argument<'_>, flush: bool) -> PyResult<u64> {
        self.publish(py, topic, (time, None, None), Body::Opaque(payload), flush)
    }
}
