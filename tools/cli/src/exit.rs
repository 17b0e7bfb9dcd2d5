//! Exit statuses: 0 done, 1 failed, 2 wrong usage, 3 finished but with a loss reported.

use std::io;

use tickcast_gapfill::{MirrorError, ServerError};
pub(crate) use tickcast_options::Usage;

use crate::signals::stopping;

/// How a command finished, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done = 0,
    /// It failed, and its output has said why.
    Failed = 1,
    WrongUsage = 2,
    /// A `lost` or a `break` was reported.
    Incomplete = 3,
}

impl Outcome {
    pub(crate) fn incomplete_if(loss: bool) -> Self {
        if loss { Self::Incomplete } else { Self::Done }
    }
}

/// The error of a finite job that a signal has stopped.
pub(crate) fn cut_short() -> anyhow::Error {
    anyhow::anyhow!("stopped by a signal before the end")
}

/// After a signal, a blocked write fails as if its reader had gone. For a finite job that must not count as success.
pub(crate) fn unless_cut_short<T>(result: anyhow::Result<T>) -> anyhow::Result<T> {
    result.map_err(|error| if stopping() && is_closed_output(&error) { cut_short() } else { error })
}

/// Whether the reader of stdout has gone, as `head` does when it has enough.
pub(crate) fn is_closed_output(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn is_hole_in_archive(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ServerError::NotWhole))
        || matches!(error.downcast_ref(), Some(MirrorError::Server(ServerError::NotWhole)))
        || matches!(error.downcast_ref(), Some(tickcast_station::Error::Server(ServerError::NotWhole)))
}

pub(crate) fn report_error(error: anyhow::Error) -> Outcome {
    if is_closed_output(&error) {
        return Outcome::Done;
    }
    crate::log::say(format_args!("error: {error:#}"));
    match () {
        () if error.is::<Usage>() => Outcome::WrongUsage,
        () if is_hole_in_archive(&error) => Outcome::Incomplete,
        () => Outcome::Failed,
    }
}
