//! Lets old values leave memory, and finds those again that the log still has.

use std::ops::Range;

use tickcast_wire::{Message, Seq};

use super::{LastValues, values_in};
use crate::log::store::ChannelLog;
use crate::{Cursor, Piece, StoreError};

/// How far back a snapshot reads for values that have expired. It reports what lies before as a hole.
const MOST_RECALLED_NUMBERS: u64 = 50_000_000;

impl LastValues {
    #[cold]
    pub(super) fn expire(&mut self, floor: Seq) {
        if floor > self.floor {
            self.table = self.table.select(|value| value.seq() >= floor);
            self.floor = floor;
        }
    }

    /// Forgets the holes that retention has removed, with the values that they may have superseded.
    ///
    /// One that was made by retention, before its frames were folded, is reported until retention moves on.
    pub(super) fn follow_retention(&mut self, retained_from: Seq) {
        if std::mem::replace(&mut self.retained_from, retained_from) != retained_from {
            let is_removed = |hole: &&Range<Seq>| **hole != (Seq::FIRST..retained_from) && hole.end <= retained_from;
            let removed = self.holes.iter().take_while(is_removed).count();
            let last = self.holes.drain(..removed).next_back();
            last.into_iter().for_each(|hole| self.expire(hole.end));
        }
    }

    /// The values that start with `prefix`, if some that expired may still be retained.
    pub(crate) fn select_if_incomplete(&self, prefix: &str) -> Option<Self> {
        (self.floor > self.retained_from.max(Seq::FIRST)).then(|| Self {
            table: self.table.select(|value| value.topic_bytes().starts_with(prefix.as_bytes())),
            holes: self.holes.clone(),
            ..*self
        })
    }

    /// Completes a selection from the log.
    pub(crate) fn recall(&mut self, log: &ChannelLog, prefix: &str) -> Result<(), StoreError> {
        let retained_from = self.retained_from.max(Seq::FIRST);
        let start = Seq(self.floor.0.saturating_sub(MOST_RECALLED_NUMBERS)).max(retained_from);
        if start > retained_from {
            self.add_hole(retained_from..start);
        }
        let mut cursor = Cursor::new(log.clone(), start..self.floor);
        while let Some(piece) = cursor.next_piece()? {
            match piece {
                Piece::Hole(hole) => self.add_hole(hole.start..hole.end.min(self.floor)),
                Piece::Frame(frame) => values_in(&frame)
                    .filter(|value| value.topic_bytes().starts_with(prefix.as_bytes()))
                    .try_for_each(|value| self.table.put(&value, self.limit))
                    .map_err(|_| StoreError::TooManyTopics { channel: log.stream.channel })?,
            }
        }
        Ok(())
    }

    /// Shows `visit` a message of each topic that the log or a snapshot has.
    pub(crate) fn visit_every_topic(
        mut self,
        log: &ChannelLog,
        mut visit: impl FnMut(&Message<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.catch_up(log, || true)?;
        self.table.values().try_for_each(|value| visit(&value))?;
        let mut cursor = Cursor::new(log.clone(), log.extent().available.start..self.floor);
        while let Some(piece) = cursor.next_piece()? {
            if let Piece::Frame(frame) = piece {
                values_in(&frame).try_for_each(|value| visit(&value))?;
            }
        }
        Ok(())
    }
}
