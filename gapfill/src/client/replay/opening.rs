//! The snapshot that a replay of one channel opens with.
//!
//! A server's is fetched whole before any of it is given, so that a reader may take its time, and so that an answer that
//! is cut off can be asked for again from its start.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::internal::control::{Reply, Request};
use tickcast_wire::{Channel, Pattern, Seq, Session};

use super::ReplayError;
use super::download::Chunk;
use crate::client::blocking::{BlockingClient, ID, Incoming};
use crate::{Piece, Snapshot};

const RUN_BYTES: usize = 64 << 10;

enum Part {
    Frames(Vec<u8>),
    Hole(Range<Seq>),
}

pub(super) struct Opening {
    /// What is ready. The rest of the `snapshot` follows it.
    parts: VecDeque<Part>,
    snapshot: Option<Snapshot>,
    /// Where the stream follows.
    pub(super) next: Seq,
    /// A book is whole only if it has a `clear`.
    pub(super) needs_clear: bool,
}

impl Opening {
    /// That of a stream which is read from its very start.
    pub(super) fn empty() -> Self {
        Self { parts: VecDeque::new(), snapshot: None, next: Seq::FIRST, needs_clear: false }
    }

    pub(super) fn of(snapshot: Snapshot) -> Self {
        Self {
            next: snapshot.next_seq(),
            needs_clear: snapshot.needs_clear(),
            snapshot: Some(snapshot),
            ..Self::empty()
        }
    }

    /// Asks a server for the snapshot as it was before the sequence number `end`.
    pub(super) fn download(
        mut client: BlockingClient,
        (session, channel): (Session, Channel),
        end: Seq,
        patterns: &[Pattern],
    ) -> Result<Self, ReplayError> {
        let (request, mut opening) = (Request::snapshot(ID, session, channel, patterns.iter(), Some(end)), None);
        loop {
            // Each frame is a sign of progress, so each ends the wait.
            let finished = client.await_answer(&request, |incoming| {
                match (incoming, &mut opening) {
                    (Incoming::Reply(Reply::Books { needs_clear, .. }), _) => {
                        opening = Some(Self { needs_clear, ..Self::empty() });
                    }
                    (Incoming::Data(frame), Some(opening)) => opening.push(Piece::Frame(frame)),
                    (Incoming::Reply(Reply::Missing { range, .. }), Some(opening)) => opening.push(Piece::Hole(range)),
                    (Incoming::Reply(Reply::Done { next, .. }), Some(opening)) => {
                        return Ok(Some(Some(Self { next, ..std::mem::replace(opening, Self::empty()) })));
                    }
                    (Incoming::Data(_) | Incoming::Reply(Reply::Missing { .. } | Reply::Done { .. }), None) => {
                        return Ok(Some(Some(Self::lost_before(channel, end))));
                    }
                    (Incoming::Reply(Reply::Working { .. }), _) => {}
                    (Incoming::Reply(_), _) => return Ok(None),
                }
                Ok(Some(None))
            })?;
            if let Some(opening) = finished {
                return Ok(opening);
            } else if client.is_stopping() {
                return Err(ReplayError::Stopped);
            }
        }
    }

    /// A server of an earlier release answers with the present, and with no books.
    fn lost_before(channel: Channel, end: Seq) -> Self {
        tracing::warn!(
            "the server has no snapshots of the past, so all of channel {channel} before number {end} counts as lost; \
             upgrade it, or replay its directory"
        );
        Self { parts: [Part::Hole(Seq::FIRST..end)].into(), next: end, ..Self::empty() }
    }

    fn push(&mut self, piece: Piece<'_>) {
        match (piece, self.parts.back_mut()) {
            (Piece::Hole(hole), _) => self.parts.push_back(Part::Hole(hole)),
            (Piece::Frame(frame), Some(Part::Frames(run))) if run.len() + frame.length() <= RUN_BYTES => {
                run.extend_from_slice(frame.as_bytes());
            }
            (Piece::Frame(frame), _) => self.parts.push_back(Part::Frames(frame.as_bytes().into())),
        }
    }

    /// If frames come next, they replace what `buffer` held.
    pub(super) fn fetch(&mut self, buffer: &mut Vec<u8>) -> Chunk {
        if let Some(mut snapshot) = self.snapshot.take() {
            while self.parts.len() < 2
                && let Some(piece) = snapshot.next_piece()
            {
                self.push(piece);
            }
            self.snapshot = Some(snapshot);
        }
        match self.parts.pop_front() {
            Some(Part::Frames(run)) => {
                *buffer = run;
                Chunk::Frames(0..buffer.len())
            }
            Some(Part::Hole(hole)) => Chunk::Hole(hole),
            None => Chunk::Done,
        }
    }
}
