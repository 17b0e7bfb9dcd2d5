//! A window of the analytics as Python sees it: a `Bar`, or a row of a frame.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, LargeStringArray, TimestampNanosecondArray,
};
use arrow_schema::DataType;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use tickcast_analytics::{Amount, Options, Record, Span};
use tickcast_formats::symbol_of;
use tickcast_wire::{Decimal, Timestamp, TradeFlags};

use crate::decimals::to_decimal;
use crate::errors::invalid;
use crate::frame::Table;
use crate::texts::to_text;
use crate::values::{self, Object, decimal_type};

const AMOUNTS: [&str; 8] = ["open", "high", "low", "close", "volume", "vwap", "mid", "spread"];
const COUNTS: [&str; 2] = ["trades", "quotes"];

/// From the arguments of `bars`.
pub(crate) fn options(window: &Object<'_>, odd_lots: bool, extended_hours: bool) -> PyResult<Options> {
    let text = match window.extract::<String>() {
        Ok(text) if text.contains(':') => text,
        Ok(length) => format!("tumbling:{length}"),
        Err(_) => {
            let length = window.extract().or_else(|_| values::timeout(Some(window.extract()?)))?;
            format!("tumbling:{}ns", length.as_nanos())
        }
    };
    let shape = tickcast_options::window(&text).map_err(|why| invalid(format_args!("window {window:?}: {why}")))?;
    let mut options = Options::new(shape);
    options.alerts = None;
    for (is_wanted, flag) in [(odd_lots, TradeFlags::ODD_LOT), (extended_hours, TradeFlags::EXTENDED_HOURS)] {
        options.leave_out = if is_wanted { options.leave_out } else { options.leave_out | flag };
    }
    Ok(options)
}

pub(crate) struct Bar {
    topic: Box<str>,
    span: Span,
    amounts: [Option<Amount>; AMOUNTS.len()],
    counts: [u64; COUNTS.len()],
}

impl Bar {
    /// Doubt about bars that can no longer be revised is a bar with no figures.
    pub(crate) fn of(record: Record<'_>) -> Option<Self> {
        match record {
            Record::Window(window) => {
                let it = window.totals;
                let [open, high, low, close, vwap, mid] =
                    [it.open(), it.high(), it.low(), it.close(), it.vwap(), it.mid()].map(|it| it.map(Amount::from));
                let amounts = [open, high, low, close, Some(it.volume()), vwap, mid, it.spread()];
                Some(Self {
                    topic: window.topic.into(),
                    span: window.span,
                    amounts,
                    counts: [it.trades(), it.quotes()],
                })
            }
            Record::Suspect(suspect) => {
                let amounts = AMOUNTS.map(|name| (name == "volume").then(Amount::default));
                Some(Self {
                    topic: suspect.topic.unwrap_or_default().into(),
                    span: suspect.span,
                    amounts,
                    counts: [0; _],
                })
            }
            _ => None,
        }
    }

    pub(crate) fn object(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let fields = PyDict::new(py);
        fields.set_item("topic", to_text(py, self.topic.as_bytes()))?;
        let times = [("start_ns", self.span.start.0), ("end_ns", self.span.end.0)];
        for (name, number) in COUNTS.into_iter().zip(self.counts).chain(times) {
            fields.set_item(name, number)?;
        }
        let exactly = |amount: Amount| match amount.to_decimal() {
            Some(narrow) => to_decimal(py, narrow),
            None => decimal_type(py)?.call1((amount.to_string(),)),
        };
        for (name, amount) in AMOUNTS.into_iter().zip(self.amounts) {
            fields.set_item(name, amount.map(exactly).transpose()?)?;
        }
        fields.set_item("incomplete", self.span.incomplete)?;
        fields.set_item("revised", self.span.revised)?;
        TYPE.import(py, "tickcast._types", "Bar")?.call((), Some(&fields)).map(Bound::unbind)
    }
}

pub(crate) fn table(bars: &[Bar], exact: bool) -> PyResult<Table> {
    let times = |of: fn(&Bar) -> Timestamp| -> ArrayRef {
        let times = bars.iter().map(|bar| i64::try_from(of(bar).0).ok());
        Arc::new(TimestampNanosecondArray::from_iter(times).with_timezone("UTC"))
    };
    let texts = |of: fn(&str) -> &str| -> ArrayRef {
        Arc::new(LargeStringArray::from_iter_values(bars.iter().map(|bar| of(&bar.topic))))
    };
    let amounts = |at: usize| -> ArrayRef {
        let amounts = bars.iter().map(|bar| bar.amounts[at]);
        if exact {
            let billionths = Decimal128Array::from_iter(amounts.map(|it| it.map(Amount::billionths)));
            return Arc::new(billionths.with_data_type(DataType::Decimal128(38, 9)));
        }
        let nearest = |it: Amount| it.to_decimal().map_or_else(|| it.billionths() as f64 / 1e9, Decimal::to_f64);
        Arc::new(Float64Array::from_iter(amounts.map(|it| it.map(nearest))))
    };
    let counts = |at: usize| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(bars.iter().map(|bar| bar.counts[at].cast_signed())))
    };
    let mut columns = vec![
        ("start", times(|bar| bar.span.start)),
        ("end", times(|bar| bar.span.end)),
        ("topic", texts(|topic| topic)),
        ("symbol", texts(symbol_of)),
    ];
    columns.extend(AMOUNTS.into_iter().zip((0..).map(amounts)));
    columns.extend(COUNTS.into_iter().zip((0..).map(counts)));
    columns.push(("incomplete", Arc::new(BooleanArray::from_iter(bars.iter().map(|bar| Some(bar.span.incomplete))))));
    let (names, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    Table::new(names.into_iter(), vec![arrays])
}
