//! Messages and notices as Python sees them. Their fields are the output formats', and a value is made only when read.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use tickcast_bindings::describe;
use tickcast_formats::cells::{self, Cell, Column};
use tickcast_wire::{Channel, Event, Notice, Seq, Timestamp, Via};

use crate::exceptions::LossError;
use crate::replay::Replay;
use crate::subscription::Subscription;
use crate::values::to_decimal;

/// An event that outlives the buffer that it came in.
pub(crate) enum Kept {
    Message(Message),
    Notice(Notice),
}

impl Kept {
    pub(crate) fn of(event: Event<'_>) -> Self {
        match event {
            Event::Notice(notice) => Self::Notice(notice),
            Event::Message(it) => Self::Message(Message {
                bytes: it.as_bytes().into(),
                channel: it.channel(),
                seq: it.seq(),
                send_time: it.send_time(),
                via: it.via(),
            }),
        }
    }

    pub(crate) fn view(&self) -> Event<'_> {
        match self {
            Self::Message(message) => Event::Message(message.view()),
            Self::Notice(notice) => Event::Notice(*notice),
        }
    }

    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self {
            Self::Message(message) => message.into_py_any(py),
            Self::Notice(notice) => notice_object(py, &notice).map(Bound::unbind),
        }
    }
}

/// Takes events from `next` until one is a message. A loss is raised, and a notice that calls for care is logged.
pub(crate) fn next_message(
    py: Python<'_>,
    mut next: impl FnMut() -> PyResult<Option<Kept>>,
) -> PyResult<Option<Message>> {
    loop {
        match next()? {
            None => return Ok(None),
            Some(Kept::Message(message)) => return Ok(Some(message)),
            Some(Kept::Notice(notice)) if notice.is_loss() => return Err(loss(py, &notice)),
            Some(Kept::Notice(Notice::End { .. } | Notice::CaughtUp { .. })) => {}
            Some(Kept::Notice(notice)) => crate::keep_warning(describe(&notice)),
        }
    }
}

pub(crate) fn event_object(py: Python<'_>, event: Option<Kept>) -> PyResult<Option<Py<PyAny>>> {
    event.map(|event| event.into_python(py)).transpose()
}

pub(crate) fn loss(py: Python<'_>, notice: &Notice) -> PyErr {
    notice_object(py, notice)
        .map_or_else(|error| error, |object| LossError::new_err((describe(notice), object.unbind())))
}

fn notice_object<'py>(py: Python<'py>, notice: &Notice) -> PyResult<Bound<'py, PyAny>> {
    py.import("tickcast._types")?.getattr("Notice")?.call((), Some(&fields(py, &Event::Notice(*notice))?))
}

fn value<'py>(py: Python<'py>, column: Column, cell: Cell<'_>) -> PyResult<Bound<'py, PyAny>> {
    match cell {
        Cell::Text(words) if column == Column::Flags => {
            Ok(PyTuple::new(py, words.split(' ').collect::<Vec<_>>())?.into_any())
        }
        Cell::Text(text) => text.into_bound_py_any(py),
        Cell::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Cell::Count(count) | Cell::Time(Timestamp(count)) => count.into_bound_py_any(py),
        Cell::Decimal(number) => to_decimal(py, number),
    }
}

fn fields<'py>(py: Python<'py>, event: &Event<'_>) -> PyResult<Bound<'py, PyDict>> {
    let (fields, mut values) = (PyDict::new(py), Vec::new());
    cells::describe(event, |column, cell| values.push((column, value(py, column, cell))));
    for (column, value) in values {
        fields.set_item(if column == Column::Time { "time_ns" } else { column.name() }, value?)?;
    }
    Ok(fields)
}

/// A numbered event. A field that its kind lacks is None.
#[pyclass(frozen, eq, module = "tickcast")]
#[derive(PartialEq)]
pub(crate) struct Message {
    bytes: Box<[u8]>,
    channel: Channel,
    seq: Seq,
    send_time: Timestamp,
    via: Via,
}

impl Message {
    fn view(&self) -> tickcast_wire::Message<'_> {
        tickcast_wire::Message::parse(&self.bytes, self.channel, self.seq, self.send_time, self.via)
            .expect("these bytes were a message")
    }

    fn field<'py>(&self, py: Python<'py>, wanted: Column) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut found = None;
        cells::describe(&Event::Message(self.view()), |column, cell| {
            if column == wanted {
                found = Some(value(py, column, cell));
            }
        });
        found.transpose()
    }
}

macro_rules! message_methods {
    ($($name:ident: $column:ident $(or $default:expr)?),* ; $($rest:tt)*) => {
        #[pymethods]
        impl Message {
            $(
                #[getter]
                fn $name<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
                    let found = self.field(py, Column::$column)?;
                    $(let found = Some(found.map_or_else(|| $default.into_bound_py_any(py), Ok)?);)?
                    Ok(found)
                }
            )*
            $($rest)*
        }
    };
}

message_methods! {
    kind: Kind, channel: Channel, seq: Seq, time_ns: Time, bid: Bid, bid_size: BidSize, ask: Ask, ask_size: AskSize,
    price: Price, size: Size, trade_id: TradeId, aggressor: Aggressor, state: State, reason: Reason, code: Code,
    payload: Payload,
    topic: Topic or "",
    via: Via or "live",
    flags: Flags or ();

    #[getter]
    fn send_time_ns(&self) -> u64 {
        self.send_time.0
    }

    /// The fields that it has, by name.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        fields(py, &Event::Message(self.view()))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let fields = self.to_dict(py)?.iter().map(|(name, value)| format!("{name}={value:?}"));
        Ok(format!("Message({})", fields.collect::<Vec<_>>().join(", ")))
    }
}

pub(crate) enum Origin {
    Live(Py<Subscription>),
    Past(Py<Replay>),
}

/// An iterator over messages and notices, in their one order.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct Events(pub(crate) Origin);

#[pymethods]
impl Events {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        match &self.0 {
            Origin::Live(subscription) => subscription.get().next_event(py, None),
            Origin::Past(replay) => event_object(py, replay.get().0.next(py)?),
        }
    }
}
