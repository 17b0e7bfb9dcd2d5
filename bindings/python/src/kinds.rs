//! A class for each kind of message. A constructor's keywords are its kind's fields in wire's table, and the build fails
//! if that table has a kind with no class here.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickcast_wire::internal::{Column, FlagSet, FrameBuilder, FrameHeader, Kind, Value, ValueType};
use tickcast_wire::{self as wire, Body, Channel, Seq, Session, SourceStamp, Tick, Timestamp};

use crate::errors::{invalid, raise};
use crate::message::{Message, attribute};
use crate::stored::{Stored, VIAS};
use crate::values::{self, Argument, index_of, optional_decimal, optional_id, optional_time};

macro_rules! classes {
    ($($(#[$doc:meta])* $kind:ident as $class:ident $((topic = $topic:tt))? needs [$($needed:ident),*] $({ $($methods:tt)* })?)*) => {
        $(
            $(#[$doc])*
            #[pyclass(frozen, extends = Message, module = "tickcast")]
            struct $class;

            #[pymethods]
            impl $class {
                #[new]
                #[pyo3(signature = (topic $(= $topic)?, **fields))]
                fn new(py: Python<'_>, topic: &str, fields: Option<&Bound<'_, PyDict>>) -> PyResult<PyClassInitializer<Self>> {
                    let unread = fields.map_or_else(|| Ok(PyDict::new(py)), |fields| fields.copy())?;
                    let keywords = Keywords { class: stringify!($class), needed: &[$(Column::$needed),*], unread };
                    Ok(PyClassInitializer::from(Message(keywords.message(Kind::$kind, topic)?.into())).add_subclass(Self))
                }

                $($($methods)*)?
            }
        )*

        pub(crate) fn add_classes(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_class::<$class>()?;)*
            Ok(())
        }

        /// A message as an instance of its kind's class.
        #[inline(always)]
        pub(crate) fn message_object(py: Python<'_>, message: Stored) -> PyResult<Py<PyAny>> {
            let kind = message.kind();
            let base = PyClassInitializer::from(Message(message.into()));
            match kind {
                $(Kind::$kind => Py::new(py, base.add_subclass($class)).map(Py::into_any),)*
                // A reader is given these as notices.
                Kind::SourceGap | Kind::SourceStale | Kind::SourceLive => Py::new(py, base).map(Py::into_any),
            }
        }
    };
}

classes! {
    /// The best bid and ask. A side with no price is empty.
    Quote as Quote needs []
    /// A trade. A later Cancel may take it back.
    Trade as Trade needs [Price] {
        /// Whether its price counts for an open, a high, a low, a close or a last price.
        #[getter]
        fn sets_price(this: &Bound<'_, Self>) -> bool {
            matches!(this.as_super().get().0.load().as_message().body(), Body::Trade(trade) if trade.sets_price())
        }

        /// Whether its size counts as volume.
        #[getter]
        fn adds_volume(this: &Bound<'_, Self>) -> bool {
            matches!(this.as_super().get().0.load().as_message().body(), Body::Trade(trade) if trade.adds_volume())
        }
    }
    /// Takes back an earlier trade of its topic: by its id or, with none, by its price and size.
    Cancel as Cancel needs []
    /// A halt or a resumption.
    Status as Status needs [State]
    /// A change to one order of a book. Size 0 removes it.
    Order as OrderMessage needs [OrderId, Size]
    /// A change to one price of a book. Size 0 removes it.
    Level as LevelMessage needs [Side, Price, Size]
    /// Empties a book.
    Clear as Clear needs []
    /// The state of an auction.
    Imbalance as Imbalance needs [Auction]
    /// An official price or total.
    Statistic as Statistic needs [Measure]
    /// An instrument's terms.
    Definition as Definition needs []
    /// The publisher's promise that no later message on this channel has an earlier time. Its topic is empty.
    Watermark as Watermark (topic = "") needs []
    /// The publisher's own bytes.
    Opaque as Opaque needs [Payload]
    /// A kind that this version does not know.
    Unknown as Unknown needs [Code, Payload]
}

/// A constructor's keyword arguments.
struct Keywords<'py> {
    class: &'static str,
    needed: &'static [Column],
    unread: Bound<'py, PyDict>,
}

impl<'py> Keywords<'py> {
    fn take_named(&self, name: &str) -> PyResult<Argument<'py>> {
        Ok(Some(self.unread.call_method1("pop", (name, self.unread.py().None()))?).filter(|value| !value.is_none()))
    }

    fn take(&self, column: Column) -> PyResult<Argument<'py>> {
        match self.take_named(&attribute(column))? {
            None if self.needed.contains(&column) => Err(PyTypeError::new_err(format!(
                "{}() needs the keyword argument '{}'",
                self.class,
                attribute(column)
            ))),
            value => Ok(value),
        }
    }

    /// A field as its body holds it.
    fn value(&self, column: Column) -> PyResult<Option<Value<'static>>> {
        let (name, names) = (&attribute(column), column.names());
        let (value, value_type) = (self.take(column)?, column.body_type());
        let Some(value) = value else {
            return Ok(match value_type {
                ValueType::Decimal(_) => Some(Value::Decimal(None)),
                _ => (column == Column::Last).then_some(Value::Bool(true)),
            });
        };
        if matches!(value_type, ValueType::Text | ValueType::Count) {
            // A body may have too little room for it. Among the unread, it is checked against the message.
            self.unread.set_item(name, &value)?;
        }
        Ok(Some(match value_type {
            ValueType::Decimal(_) => Value::Decimal(optional_decimal(Some(value), name)?),
            ValueType::Count | ValueType::Id | ValueType::Key => Value::Count(values::id(&value, name)?),
            ValueType::Bool => Value::Bool(value.extract()?),
            ValueType::Time => Value::Time(values::time(&value)?),
            ValueType::Choice { .. } => Value::Count(index_of(name, value.extract()?, names)? as u64),
            ValueType::Flags { .. } => Value::Flags(FlagSet { bits: values::flag_bits(&value)?, names }),
            ValueType::Text | ValueType::Bytes => Value::Count(Value::Text(value.extract()?).to_bits()),
        }))
    }

    fn message(&self, kind: Kind, topic: &str) -> PyResult<Stored> {
        let payload = if self.needed.contains(&Column::Payload) { self.take(Column::Payload)? } else { None };
        let payload: &[u8] = payload.as_ref().map_or(Ok(&[][..]), |payload| payload.extract())?;
        let body = kind.build(|column| self.value(column))?.with_payload(payload);
        let time = optional_time(self.take(Column::Time)?)?.unwrap_or(Timestamp(0));
        let mut tick = Tick::new(topic, time, body).map_err(raise)?;
        if !kind.fields().is_empty() {
            let venue_seq = optional_id(self.take(Column::VenueSeq)?, "venue_seq")?;
            tick = tick.with_source_stamp(SourceStamp::new(optional_time(self.take(Column::ReceiveTime)?)?, venue_seq));
        }
        let channel = optional_id(self.take(Column::Channel)?, "channel")?.unwrap_or(0);
        let channel = channel.try_into().map_err(|_| invalid(format_args!("channel is {channel}; give 0 to 63")))?;
        let seq = optional_id(self.take(Column::Seq)?, "seq")?.unwrap_or(0);
        let send_time = optional_time(self.take_named("send_time_ns")?)?.map_or(0, |time| time.0);
        let via = self.take(Column::Via)?.map_or(Ok("live".to_owned()), |via| via.extract())?;
        let mut frame = vec![0; FrameHeader::BYTES + tick.encoded_len()];
        assert!(FrameBuilder::new(Session(0), Channel(0), Seq::FIRST).push(&mut frame, &tick, 0), "it has room");
        let message = parse(&frame[FrameHeader::BYTES..], channel, seq, send_time, &via)?;
        self.check(kind, &message).map(|()| message)
    }

    /// What is left must be true of the message, as the `kind` from `to_dict` is.
    fn check(&self, kind: Kind, message: &Stored) -> PyResult<()> {
        let (class, made) = (self.class, message.kind());
        if made != kind {
            return Err(invalid(format_args!("these fields make a {}, and no {class}", made.name())));
        }
        let object = message_object(self.unread.py(), message.clone())?.into_bound(self.unread.py());
        for (name, given) in &self.unread {
            let name: &str = name.extract()?;
            match object.getattr(name).ok().filter(|held| !held.is_none()) {
                None => return Err(PyTypeError::new_err(format!("{class}() has no keyword argument '{name}'"))),
                Some(held) if held.eq(&given)? => {}
                Some(held) => return Err(invalid(format_args!("{name} cannot be {given:?}; it would be {held:?}"))),
            }
        }
        Ok(())
    }
}

fn parse(bytes: &[u8], channel: u8, seq: u64, send_time: u64, via: &str) -> PyResult<Stored> {
    let via = VIAS[index_of("via", via, Column::Via.names())?];
    let message = wire::Message::parse(bytes, Channel(channel), Seq(seq), Timestamp(send_time), via);
    message.as_ref().map(Stored::of).ok_or_else(|| invalid("these bytes are not a message"))
}

/// What a pickle calls. Stored ones name it, so it must keep its name and its arguments.
#[pyfunction]
pub(crate) fn restore_message(
    py: Python<'_>,
    bytes: &[u8],
    channel: u8,
    seq: u64,
    send_time: u64,
    via: &str,
) -> PyResult<Py<PyAny>> {
    message_object(py, parse(bytes, channel, seq, send_time, via)?)
}
