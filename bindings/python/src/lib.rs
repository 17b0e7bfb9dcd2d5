//! `tickcast._native`, the compiled half of the Python package. `tickcast/__init__.py` has the entry points, and
//! `tickcast/_native.pyi` the types.
#![forbid(unsafe_code)]

mod arrivals;
mod arrow;
mod at_hand;
mod bar;
mod batch;
mod book;
mod decimals;
mod errors;
mod event;
mod files;
mod frame;
mod getters;
mod kinds;
mod live_bars;
mod live_batches;
mod live_feed;
mod message;
mod past;
mod pending;
mod producer;
mod publisher;
mod read_ahead;
mod readiness;
mod replay;
mod replay_bars;
mod replay_batches;
mod replay_books;
mod replay_reader;
mod sender;
mod shared;
mod stored;
mod stream;
mod subscription;
mod texts;
mod values;

use pyo3::prelude::*;

// The events that are held rely on the GIL.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;
    use tickcast_options::log::{self, Level};

    #[pymodule_export]
    use crate::{
        batch::Batch,
        book::{Book, Update, Updates},
        frame::Table,
        kinds::restore_message,
        live_bars::LiveBars,
        live_batches::LiveBatches,
        message::Message,
        producer::{Producer, open_producer},
        publisher::{Publisher, open_publisher},
        replay::{Replay, open_files, open_replay},
        replay_bars::Bars,
        replay_batches::Batches,
        sender::Sender,
        stream::{Events, Ready},
        subscription::{Subscription, open_subscription},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        log::send_to(Level::WARN, |_, text| crate::pending::keep_warning(log::escape_controls(&text)));
        crate::kinds::add_classes(module)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
