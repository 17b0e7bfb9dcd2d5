//! Bars of a feed's past or of files, which are read anew, more than once. Each bar is final, and they come in order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tickcast_analytics::{AnalysisError, Edge, Options, ReplayAnalyzer};
use tickcast_bindings::{Error, ErrorKind};
use tickcast_gapfill::Point;
use tickcast_wire::{Channel, Kinds, Seq, Timestamp};

use crate::bar::{self, Bar};
use crate::errors::{invalid, raise};
use crate::files::Part;
use crate::frame::{Library, Table};
use crate::past::{Origin, Reader, StopCheck};
use crate::pending::handle_pending;
use crate::read_ahead::ReadAhead;
use crate::shared::refuse_after_fork;
use crate::stream::{Deadline, Item, coroutines};
use crate::values::Object;

/// How far past the end cancels are looked for, as by default in the command.
const LOOK_AHEAD_NS: u64 = 24 * 3600 * 1_000_000_000;

/// Finds what is known of the events before the first and after the last, which decides whether their bars are whole.
fn analysis(
    origin: Origin,
    mut options: Options,
    stop: Arc<StopCheck>,
) -> Result<ReplayAnalyzer<'static, ReadAhead>, Error> {
    let (mut part, is_of_files) = (origin.part(), matches!(origin, Origin::Files(..)));
    match &origin {
        Origin::Files(paths, ..) if !paths.iter().all(|path| path.is_file()) => {
            return Err(Error::invalid("bars read their source more than once, which a pipe cannot be; name a file"));
        }
        Origin::Files(..) => {}
        Origin::Log(.., own) if !own.channel.is_empty() => options.channels = own.channel.clone(),
        Origin::Log(..) => {
            if let Reader::Log(replay) = origin.open(part, &stop)?.reader {
                options.channels = Channel::all(replay.info().multicast.len()).collect();
            }
        }
    }
    let can_start = |start: Point| match (!is_of_files)
        .then(|| origin.open(Part { start: Some(start), end: None, ..part }, &stop))
    {
        Some(Err(error)) if error.kind == ErrorKind::Unavailable => Ok(false),
        other => other.transpose().map(|_| true),
    };
    let after = |time: Timestamp, ns| Point::Time(Timestamp(time.0.saturating_add(ns)));
    options.start = match part.start {
        Some(Point::Time(time)) => Edge::At(time),
        None | Some(Point::Seq(Seq::FIRST)) if can_start(Seq::FIRST.into())? => Edge::Whole,
        _ => Edge::Cut,
    };
    let end = match part.end {
        Some(Point::Time(time)) if can_start(after(time, 1))? => Edge::At(time),
        Some(Point::Time(_)) => {
            // The stream stops short of that time, so whether it has ended decides.
            part.end = None;
            Edge::Cut
        }
        None if is_of_files => Edge::Whole,
        _ => Edge::Cut,
    };
    let open = Arc::new(move |part, logs| ReadAhead::start(origin.open(part, &stop)?, stop.clone(), logs));
    let (open_later, mut is_first) = (open.clone(), true);
    let analysis = ReplayAnalyzer::new(options, move || open(part, std::mem::take(&mut is_first))).end(end);
    Ok(match end {
        Edge::At(last) if part.kinds | Kinds::TRADE == part.kinds => {
            let later =
                Part { start: Some(after(last, 1)), end: Some(after(last, LOOK_AHEAD_NS)), kinds: Kinds::TRADE };
            analysis.cancels_from(move || open_later(later, false))
        }
        _ => analysis,
    })
}

struct Progress {
    /// `None` after its end. One that has failed stays so, or the bars that it gave would pass for all.
    analysis: Result<Option<ReplayAnalyzer<'static, ReadAhead>>, Error>,
    ready: VecDeque<Bar>,
}

impl Progress {
    /// Returns whether there was anything left to do.
    fn step(&mut self) -> Result<bool, Error> {
        let Some(analysis) = self.analysis.as_mut().map_err(|error| error.clone())? else { return Ok(false) };
        match analysis.step(|record| self.ready.extend(Bar::of(record))) {
            Ok(true) => {}
            Ok(false) => {
                if let Ok(Some(analysis)) = std::mem::replace(&mut self.analysis, Ok(None)) {
                    analysis.finish(|record| self.ready.extend(Bar::of(record)));
                }
            }
            Err(AnalysisError::Source(error)) => self.analysis = Err(error),
            Err(error) => self.analysis = Err(Error::failed(error)),
        }
        Ok(true)
    }
}

/// An iterator of bars, or a frame of them. `Replay.bars` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Bars {
    progress: Mutex<Progress>,
    stop: Arc<StopCheck>,
    process: u32,
}

impl Bars {
    pub(crate) fn open(py: Python<'_>, origin: Origin, options: Options) -> PyResult<Self> {
        let stop = StopCheck::new();
        let analysis = py.detach(|| analysis(origin, options, stop.clone())).map_err(|error| stop.explain(error))?;
        let progress = Mutex::new(Progress { analysis: Ok(Some(analysis)), ready: VecDeque::new() });
        Ok(Self { progress, stop, process: std::process::id() })
    }

    /// Analyzes until `wanted` bars are ready, there are no more or the deadline has passed, and gives them to `take`.
    fn with_ready<R>(
        &self,
        py: Python<'_>,
        wanted: usize,
        deadline: Deadline,
        take: impl FnOnce(&mut Progress) -> R,
    ) -> PyResult<R> {
        // Never waits for the lock, whose holder may want the GIL.
        let mut progress = self.progress.try_lock().map_err(|_| invalid("another thread is reading the bars"))?;
        let progress = &mut *progress;
        if progress.ready.len() < wanted {
            refuse_after_fork(self.process).map_err(raise)?;
            let analyze = || {
                while progress.ready.len() < wanted
                    && !self.stop.is_stopping()
                    && progress.step()?
                    && !deadline.left().is_zero()
                {}
                self.stop.check()
            };
            py.detach(analyze).map_err(|error| self.stop.explain(error))?;
            handle_pending(py)?;
        }
        Ok(take(progress))
    }

    fn table(&self, py: Python<'_>, exact: bool) -> PyResult<Table> {
        if self.progress.try_lock().is_ok_and(|it| it.ready.is_empty() && matches!(it.analysis, Ok(None))) {
            return Err(invalid("the bars have been read to their end; call bars() again"));
        }
        bar::table(
            &Vec::from(self.with_ready(py, usize::MAX, Deadline::Never, |it| std::mem::take(&mut it.ready))?),
            exact,
        )
    }
}

#[pymethods]
impl Bars {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        // Making a Bar runs Python, which may raise an interrupt; so it is taken off only afterwards.
        let next = |Progress { ready, .. }: &mut Progress| {
            ready.front().map(|bar| bar.object(py)).transpose().inspect(|_| drop(ready.pop_front()))
        };
        self.with_ready(py, 1, Deadline::Never, next)?
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__(this: Py<Self>, py: Python<'_>) -> PyResult<Object<'_>> {
        coroutines(py)?.call_method1("next_bar", (this,))
    }

    /// For `async for`: analyzes for about this long at most, and returns whether `__next__` has its answer.
    fn _prepare(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let has_answer = |it: &mut Progress| !it.ready.is_empty() || !matches!(it.analysis, Ok(Some(_)));
        self.with_ready(py, 1, Deadline::after(Some(seconds))?, has_answer)
    }

    /// The rest as a frame that is indexed by their starts. Prices and volumes are floats, or with `exact` decimals.
    #[pyo3(signature = (*, exact=false))]
    fn to_pandas<'py>(&self, py: Python<'py>, exact: bool) -> PyResult<Object<'py>> {
        Library::Pandas.frame(py, || self.table(py, exact))
    }

    /// As `to_pandas`, with the start as the first column.
    #[pyo3(signature = (*, exact=false))]
    fn to_polars<'py>(&self, py: Python<'py>, exact: bool) -> PyResult<Object<'py>> {
        Library::Polars.frame(py, || self.table(py, exact))
    }
}
