//! Performs the fetches that the core asks for. All of it may wait for the disk.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{Refusal, Reply};
use tickcast_wire::{Channel, Seq};

use super::snapshots::{Snapshots, next_piece};
use super::task::{Fetch, Fetched, Outcome, Query};
use crate::log::{Alarm, LogState, lock};
use crate::request::Refused;
use crate::{Cursor, Piece, StoreError, View};

/// A cursor holds a file and a ring open, so few are kept, and not for long.
const MAX_PARKED: usize = 16;
pub(super) const MAX_PARKED_AGE: Duration = Duration::from_secs(1);

/// A cursor that a replay will probably want again, which saves it a seek for each piece.
struct ParkedCursor {
    view: Weak<View>,
    channel: Channel,
    cursor: Cursor,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Fetcher {
    parked: Mutex<Vec<ParkedCursor>>,
    pub(super) snapshots: Snapshots,
    outage: Mutex<Alarm>,
}

impl Fetcher {
    pub(super) fn perform(&self, view: Option<&Arc<View>>, fetch: Fetch) -> Outcome {
        let Fetch { id, session, channel, .. } = fetch;
        let found = match (view.filter(|view| view.info().session == session), &fetch.query) {
            (_, Query::Status) => Ok(Fetched::Reply(Reply::Status { id, feed: LogState::of(view).status() })),
            (None, _) => {
                let why = format!("this server no longer has session {session}");
                return Outcome::Fetched(fetch, Err((Refusal::WrongSession, why)));
            }
            (Some(view), Query::Read { range, bytes, .. }) => self.read(view, channel, range.clone(), *bytes),
            (Some(view), Query::Snapshot(query)) => self.snapshots.start(view, (id, channel), query),
            (Some(_), Query::SnapshotPiece { rest, bytes }) => {
                Ok(next_piece(rest.clone(), (id, channel), Vec::with_capacity(bytes + Frame::MAX_BYTES), *bytes))
            }
            (Some(view), &Query::Locate { from, to }) => {
                view.locate(channel, from, to).map(|range| Fetched::Reply(Reply::Located { id, channel, range }))
            }
        };
        Outcome::Fetched(fetch, found.map_err(|error| self.refusal_for(error)))
    }

    fn refusal_for(&self, error: StoreError) -> Refused {
        let refusal = match error {
            _ if error.is_outage() => {
                lock(&self.outage).raise(Instant::now(), format_args!("{error}; clients are told to ask again"));
                Refusal::Busy
            }
            StoreError::Busy => Refusal::Busy,
            StoreError::TooManyTopics { .. } => Refusal::Unsupported,
            _ => Refusal::Storage,
        };
        (refusal, error.to_string())
    }

    fn read(&self, view: &Arc<View>, channel: Channel, range: Range<Seq>, limit: usize) -> Result<Fetched, StoreError> {
        let fits = |it: &ParkedCursor| {
            it.view.as_ptr() == Arc::as_ptr(view) && (it.channel, it.cursor.next_seq()) == (channel, range.start)
        };
        let parked = lock(&self.parked).extract_if(.., |parked| fits(parked)).next().map(|parked| parked.cursor);
        let mut cursor = parked.map_or_else(|| view.cursor(channel, range.start..Seq::MAX), Ok)?;
        let (mut bytes, mut next) = (Vec::with_capacity(limit + Frame::MAX_BYTES), range.start);
        while next < range.end && bytes.len() < limit {
            match cursor.next_piece()? {
                Some(Piece::Frame(frame)) => {
                    bytes.extend_from_slice(frame.as_bytes());
                    next = frame.end();
                }
                Some(Piece::Hole(hole)) if bytes.is_empty() => return Ok(Fetched::Hole { end: hole.end }),
                // A hole is left for the next read. So is all that was published after the cursor was made.
                _ => return Ok(Fetched::Frames { bytes, next }),
            }
        }
        let mut parked = lock(&self.parked);
        parked.push(ParkedCursor { view: Arc::downgrade(view), channel, cursor, since: Instant::now() });
        if parked.len() > MAX_PARKED {
            parked.remove(0);
        }
        Ok(Fetched::Frames { bytes, next })
    }

    pub(super) fn drop_old_cursors(&self) {
        lock(&self.parked).retain(|it| it.since.elapsed() < MAX_PARKED_AGE);
    }
}
