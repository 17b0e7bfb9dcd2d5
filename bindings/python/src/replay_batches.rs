//! A replay as Arrow batches, or as one frame. The rows before a loss or an error come first, and never pass for all.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tickcast_bindings::{Error, describe};
use tickcast_formats::internal::ColumnBatch;
use tickcast_wire::internal::Kind;
use tickcast_wire::{Event, Notice};

use crate::arrow::{self, Capsule, SCHEMA};
use crate::batch::Batch;
use crate::errors::raise;
use crate::event;
use crate::frame::{FrameBuilder, Table};
use crate::pending::{WAIT_SLICE, handle_pending};
use crate::read_ahead::ReadAhead;
use crate::replay_reader::SharedReplay;
use crate::stream::{Deadline, Item, Source, await_next};
use crate::values::Object;

enum Next {
    Rows,
    Loss(Notice),
    /// Or, with a deadline, nothing by then.
    End,
}

/// An iterator of Arrow batches, and itself an Arrow stream. `Replay.batches` makes one.
#[pyclass(frozen, module = "tickcast")]
#[derive(Clone)]
pub(crate) struct Batches {
    pub(crate) replay: Arc<SharedReplay>,
    pub(crate) rows: usize,
    pub(crate) notices: bool,
}

impl Batches {
    fn gather(
        &self,
        reader: &mut ReadAhead,
        rows: &mut ColumnBatch,
        watermarks: bool,
        deadline: Deadline,
    ) -> Result<Next, Error> {
        // A failure stays, so the next call meets it.
        while rows.rows() < self.rows && reader.is_ready(deadline) && reader.fetch().unwrap_or(false) {
            match &reader.chunk.first() {
                Some(Event::Notice(notice)) if !self.notices && notice.is_loss() => {
                    if rows.rows() > 0 {
                        break;
                    }
                    let notice = *notice;
                    reader.chunk.pop();
                    return Ok(Next::Loss(notice));
                }
                Some(Event::Message(message)) if !watermarks && message.kind_code() == Kind::Watermark as u8 => {}
                Some(event) if self.notices || matches!(event, Event::Message(_)) => arrow::push(rows, event),
                _ => {}
            }
            reader.chunk.pop();
        }
        arrow::check_times(rows).map_err(|error| reader.fail(error))?;
        if rows.rows() == 0 { reader.check().map(|()| Next::End) } else { Ok(Next::Rows) }
    }

    /// One that must not wait gives nothing if nothing is at hand, and ends its batch early if the source is slow.
    fn next(&self, py: Python<'_>, deadline: Deadline) -> Item {
        handle_pending(py)?;
        if !self.replay.is_ready(py, deadline)? {
            return Ok(None);
        }
        let deadline = if let Deadline::Now = deadline { Deadline::At(Instant::now() + WAIT_SLICE) } else { deadline };
        let mut rows = ColumnBatch::default();
        match self.replay.detached(py, |reader| self.gather(reader, &mut rows, true, deadline))? {
            Next::Rows => Ok(Some(Py::new(py, Batch(rows))?.into_any())),
            Next::Loss(notice) => Err(event::loss(py, &notice)),
            Next::End => Ok(None),
        }
    }

    /// All the rest. After a loss the replay stays failed, or a second call would give what follows as if it were all.
    pub(crate) fn table(&self, py: Python<'_>, exact: bool) -> PyResult<Table> {
        let words =
            |notice: &Notice| format!("{}; to have losses as rows, read it again with notices=True", describe(notice));
        let (mut frame, mut rows) = (FrameBuilder::new(exact), ColumnBatch::default());
        let loss = self.replay.detached(py, |reader| {
            reader.check_has_more()?;
            loop {
                match self.gather(reader, &mut rows, false, Deadline::Never)? {
                    Next::Rows => frame.append(&rows),
                    Next::End => return Ok(None),
                    Next::Loss(notice) => {
                        reader.fail(Error::failed(words(&notice)));
                        return Ok(Some(notice));
                    }
                }
                rows.clear();
            }
        })?;
        loss.map_or_else(|| frame.finish(), |notice| Err(event::loss_in_words(py, &notice, words(&notice))))
    }

    /// For a consumer, which can take only text for an error, and throws away what it has read when it gets one.
    fn for_stream(&self, has_begun: &mut bool) -> Option<Result<RecordBatch, ArrowError>> {
        let mut rows = ColumnBatch::default();
        // A consumer may ask for several streams, and may stop early. A second that read on would pass for the whole.
        let mut gather = |reader: &mut ReadAhead| {
            if !*has_begun && self.replay.is_streamed.swap(true, Relaxed) {
                return Err(Error::invalid("another Arrow reader has taken rows from the replay; open another"));
            }
            *has_begun = true;
            self.gather(reader, &mut rows, true, Deadline::Never)
        };
        let has_rows = self.replay.reading(|reader| match gather(reader)? {
            Next::Rows => Ok(true),
            Next::End => Ok(false),
            Next::Loss(notice) => {
                let cure = "to have losses as rows, read replay(...).batches(notices=True)";
                Err(reader.fail(Error::failed(format!("{}; {cure}", describe(&notice)))))
            }
        });
        if let Some(raised) = self.replay.interruption() {
            // The consumer raises an error of its own, which `except Exception` would swallow; so Ctrl-C comes again.
            Python::try_attach(|py| {
                if raised.is_instance_of::<PyKeyboardInterrupt>(py) {
                    let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
                }
            });
        }
        match has_rows {
            Ok(has_rows) => has_rows.then(|| arrow::record_batch(&rows)),
            Err(error) => Some(Err(ArrowError::ExternalError(error.message.replace('\0', "").into()))),
        }
    }
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        self.next(py, Deadline::Never)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let batches = self.clone();
        await_next(py, &(self.replay.clone() as Source), move |py, _, deadline| batches.next(py, deadline))
    }

    #[pyo3(signature = (requested_schema=None))]
    pub(crate) fn __arrow_c_stream__(&self, py: Python<'_>, requested_schema: Option<Py<PyAny>>) -> PyResult<Capsule> {
        self.replay.with(|reader| reader.check_has_more()).map_err(raise)?;
        let (batches, mut has_begun) = (self.clone(), false);
        let batches = std::iter::from_fn(move || batches.for_stream(&mut has_begun));
        arrow::stream(py, SCHEMA.clone(), batches, requested_schema)
    }
}
