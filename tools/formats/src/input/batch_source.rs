//! Where one file's batches come from: a regular file is parsed on the caller's thread, and anything that can block
//! is parsed on a thread of its own.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{mem, thread};

use super::decoder::Decoder;
use crate::batch::Batch;
use crate::error::Fault;

/// How far a thread may read ahead. These batches are reused, so nothing is allocated after the start.
const BATCHES_AHEAD: usize = 4;

pub(super) enum BatchSource {
    Direct(Decoder),
    Threaded { full: Receiver<Batch>, empty: Sender<Batch> },
}

impl BatchSource {
    /// Calls `open` on a new thread, since even opening a named pipe blocks. The thread ends with its input, or at
    /// its first read after this is dropped.
    pub(super) fn threaded(open: impl FnOnce() -> Result<Decoder, Fault> + Send + 'static) -> Result<Self, Fault> {
        let ((filled, full), (empty, returned)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().name("input".into()).spawn(move || {
            let mut decoder = match open() {
                Ok(decoder) => decoder,
                Err(fault) => {
                    let mut batch = Batch::default();
                    batch.end = Some(Err(fault));
                    return drop(filled.send(batch));
                }
            };
            for mut batch in (0..BATCHES_AHEAD).map(|_| Batch::default()).chain(returned) {
                decoder.fill(&mut batch);
                let last = batch.end.is_some();
                if filled.send(batch).is_err() || last {
                    return;
                }
            }
        })?;
        Ok(Self::Threaded { full, empty })
    }

    /// Replaces `batch` with the next one, unless `timeout` passes first.
    pub(super) fn refill(&mut self, batch: &mut Batch, timeout: Duration) -> bool {
        match self {
            Self::Direct(decoder) => decoder.fill(batch),
            Self::Threaded { full, empty } => match full.recv_timeout(timeout) {
                Ok(next) => drop(empty.send(mem::replace(batch, next))),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {
                    batch.clear();
                    batch.end = Some(Err(Fault::in_file("the thread that reads it has failed")));
                }
            },
        }
        true
    }
}
