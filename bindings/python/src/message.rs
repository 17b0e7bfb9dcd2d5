//! What every message has in Python. It holds the wire's bytes, and a field's value is made only when it is read.
#![expect(unsafe_op_in_unsafe_fn, reason = "in what PyO3 generates for `__getattribute__`")]

use std::hash::{Hash, Hasher};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use tickcast_formats::{symbol_of, venue_of};
use tickcast_wire::internal::{Column, Describe, Value, ValueType};
use tickcast_wire::{Body, Event, Timestamp, Trade};

use crate::decimals::{to_decimal, word_to_decimal};
use crate::getters::{self, Getter, Getters};
use crate::stored::{Held, decimal_words};
use crate::texts::to_text;
use crate::values::Object;

#[inline(always)]
fn to_python<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Object<'py>> {
    match value {
        Value::Decimal(Some(number)) => to_decimal(py, number),
        Value::Choice { name: text, .. } | Value::Text(text) => Ok(to_text(py, text.as_bytes())),
        Value::Flags(flags) => Ok(PyTuple::new(py, Vec::from_iter(flags.iter()))?.into_any()),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Count(count) | Value::Time(Timestamp(count)) => count.into_bound_py_any(py),
        Value::Bool(is_set) => is_set.into_bound_py_any(py),
        Value::Decimal(None) | Value::Null => Ok(py.None().into_bound(py)),
        Value::Session(session) => session.to_string().into_bound_py_any(py),
    }
}

/// A column's name as an attribute or a keyword.
pub(crate) fn attribute(column: Column) -> String {
    format!("{}{}", column.name(), if column.value_type() == ValueType::Time { "_ns" } else { "" })
}

/// The fields that an event has, by their attributes' names.
pub(crate) fn fields<'py>(py: Python<'py>, event: &Event<'_>) -> PyResult<Bound<'py, PyDict>> {
    let (fields, mut values) = (PyDict::new(py), Vec::new());
    event.describe(&mut |column: Column, value: Value<'_>| {
        values.extend((value != Value::Decimal(None)).then(|| (column, to_python(py, value))));
    });
    values.into_iter().try_for_each(|(column, value)| fields.set_item(attribute(column), value?))?;
    Ok(fields)
}

#[inline(always)]
fn field<'py>(py: Python<'py>, part: &impl Describe, wanted: Column) -> PyResult<Option<Object<'py>>> {
    let mut found = None;
    part.describe(
        #[inline(always)]
        |column, value| {
            if column == wanted {
                found = Some(to_python(py, value));
            }
        },
    );
    found.transpose()
}

/// An event with its sequence number, and the base of each kind's class. A field that its kind lacks is None.
#[pyclass(frozen, subclass, eq, hash, module = "tickcast")]
pub(crate) struct Message(pub(crate) Held);

/// By what Python can see. The bytes also say where the topic's previous message was.
impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        let both = [self, other].map(|it| it.0.load());
        let [one, other] = both.each_ref().map(|it| it.as_message()).map(|it| {
            (it.channel(), it.seq(), it.topic(), it.time(), it.body(), it.source_stamp(), it.send_time(), it.via())
        });
        one == other
    }
}

impl Hash for Message {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let stored = self.0.load();
        let message = stored.as_message();
        (message.seq().0, message.time().0, message.topic(), message.body().encoded()).hash(state);
    }
}

/// Keeps the slow way to a field, and its need for stack, out of the quick one.
#[inline(never)]
fn decode<T>(slowly: impl FnOnce() -> T) -> T {
    slowly()
}

/// An attribute that only a trade's class has.
fn of_trade<'py>(this: &Bound<'py, Message>, name: &str, rule: fn(&Trade) -> bool) -> PyResult<Object<'py>> {
    match this.get().0.load().as_message().body() {
        Body::Trade(trade) => rule(&trade).into_bound_py_any(this.py()),
        _ => getters::search(this, &name.into_bound_py_any(this.py())?),
    }
}

macro_rules! message_methods {
    ($($name:ident: $column:ident of $part:ident),* ; $($rest:tt)*) => {
        #[pymethods]
        impl Message {
            $(
                #[getter]
                #[inline(always)]
                fn $name<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
                    if let Some((number, word)) = self.0.decimal(const { &decimal_words(Some(Column::$column)) }) {
                        return word_to_decimal(py, number, word).map(Some);
                    }
                    decode(|| field(py, &self.0.load().as_message().$part(), Column::$column))
                }
            )*
            $($rest)*
        }

        /// A quicker way to what the descriptors give. `isinstance` asks for `__class__` whenever it answers no.
        const GETTERS: &[(&str, Getter<Message>)] = &[
            $((stringify!($name), |it| it.get().$name(it.py())?.into_bound_py_any(it.py())),)*
            ("kind", |it| Ok(it.get().kind(it.py()))),
            ("channel", |it| it.get().channel().into_bound_py_any(it.py())),
            ("seq", |it| it.get().seq().into_bound_py_any(it.py())),
            ("topic", |it| Ok(it.get().topic(it.py()))),
            ("symbol", |it| Ok(it.get().symbol(it.py()))),
            ("venue", |it| it.get().venue(it.py()).into_bound_py_any(it.py())),
            ("time_ns", |it| it.get().time_ns().into_bound_py_any(it.py())),
            ("send_time_ns", |it| it.get().send_time_ns().into_bound_py_any(it.py())),
            ("via", |it| Ok(it.get().via(it.py()))),
            ("flags", |it| it.get().flags(it.py())),
            ("sets_price", |it| of_trade(it, "sets_price", Trade::sets_price)),
            ("adds_volume", |it| of_trade(it, "adds_volume", Trade::adds_volume)),
            ("__class__", |it| Ok(it.get_type().into_any())),
        ];

        /// Fails the build if a column has no getter, unless only notices have it.
        const _: fn(Column) = |column| match column {
            $(Column::$column)|* => {}
            Column::Kind | Column::Channel | Column::Seq | Column::Topic | Column::Time | Column::Via | Column::Flags => {}
            Column::First | Column::After | Column::Next | Column::Previous | Column::Session => {}
            Column::Source | Column::Until | Column::MarksBooks => {}
        };
    };
}

message_methods! {
    bid: Bid of body, bid_size: BidSize of body, ask: Ask of body, ask_size: AskSize of body, price: Price of body,
    size: Size of body, trade_id: TradeId of body, aggressor: Aggressor of body, state: State of body,
    reason: Reason of body, code: Code of body, payload: Payload of body, order_id: OrderId of body, side: Side of body,
    keeps_place: KeepsPlace of body, last: Last of body, orders: Orders of body, partial: Partial of body,
    auction: Auction of body, paired_size: PairedSize of body, excess_size: ExcessSize of body,
    reference_price: ReferencePrice of body, indicative_price: IndicativePrice of body,
    auction_only_price: AuctionOnlyPrice of body, measure: Measure of body, tick_size: TickSize of body,
    lot_size: LotSize of body, currency: Currency of body, multiplier: Multiplier of body, expiry_ns: Expiry of body,
    strike: Strike of body, right: Right of body, receive_time_ns: ReceiveTime of source_stamp,
    venue_seq: VenueSeq of source_stamp;

    fn __getattribute__<'py>(this: &Bound<'py, Self>, name: &Object<'py>) -> PyResult<Object<'py>> {
        static BY_NAME: PyOnceLock<Getters<Message>> = PyOnceLock::new();
        let getter = BY_NAME.get_or_init(this.py(), || Getters::new(this.py(), GETTERS)).find(name);
        getter.map_or_else(|| getters::search(this, name), |getter| getter(this))
    }

    /// PyO3 calls this after any AttributeError, and would by default put the bare name in place of its words.
    fn __getattr__<'py>(this: &Bound<'py, Self>, name: &Object<'py>) -> PyResult<Object<'py>> {
        getters::search(this, name)
    }

    #[getter]
    fn kind<'py>(&self, py: Python<'py>) -> Object<'py> {
        to_text(py, self.0.kind().name().as_bytes())
    }

    #[getter]
    fn channel(&self) -> u8 {
        self.0.load().as_message().channel().0
    }

    #[getter]
    fn seq(&self) -> u64 {
        self.0.load().as_message().seq().0
    }

    #[getter]
    #[inline(always)]
    fn topic<'py>(&self, py: Python<'py>) -> Object<'py> {
        match self.0.short_topic() {
            Some(topic) => topic.to_python(py),
            None => decode(|| to_text(py, self.0.load().as_message().topic_bytes())),
        }
    }

    /// Its topic's last level.
    #[getter]
    fn symbol<'py>(&self, py: Python<'py>) -> Object<'py> {
        to_text(py, symbol_of(self.0.load().as_message().topic()).as_bytes())
    }

    /// The level before that, if its topic has three or more.
    #[getter]
    fn venue<'py>(&self, py: Python<'py>) -> Option<Object<'py>> {
        venue_of(self.0.load().as_message().topic()).map(|venue| to_text(py, venue.as_bytes()))
    }

    #[getter]
    fn time_ns(&self) -> u64 {
        self.0.time().0
    }

    #[getter]
    fn send_time_ns(&self) -> u64 {
        self.0.load().as_message().send_time().0
    }

    #[getter]
    fn via<'py>(&self, py: Python<'py>) -> Object<'py> {
        to_text(py, Column::Via.names()[self.0.load().as_message().via() as usize].as_bytes())
    }

    #[getter]
    fn flags<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(field(py, &self.0.load().as_message().body(), Column::Flags)?.unwrap_or_else(|| PyTuple::empty(py).into_any()))
    }

    /// The fields that it has, by name.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        fields(py, &Event::Message(self.0.load().as_message()))
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let fields = this.get().to_dict(this.py())?;
        fields.del_item("kind")?;
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        Ok(format!("{}({})", this.get_type().name()?, fields.join(", ")))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
        let stored = self.0.load();
        let it = stored.as_message();
        let parts = (PyBytes::new(py, it.as_bytes()), it.channel().0, it.seq().0, it.send_time().0, self.via(py));
        Ok((py.import("tickcast._native")?.getattr("restore_message")?, parts.into_bound_py_any(py)?))
    }
}
