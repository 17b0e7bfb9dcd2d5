//! Finds values again that have expired from memory, and that the log still has.

use tickcast_wire::{Message, Seq};

use super::{LastValues, values_in};
use crate::StoreError;
use crate::log::channel::{ChannelLog, Cursor, Piece};

/// How far back a snapshot reads for values that have expired. It reports what lies before as a hole.
const MAX_REREAD_MESSAGES: u64 = 50_000_000;

/// Completes a selection from the log.
pub(crate) fn complete_from_log(values: &mut LastValues, log: &ChannelLog, prefix: &str) -> Result<(), StoreError> {
    let retained_from = values.retained_from.max(Seq::FIRST);
    let start = Seq(values.floor.0.saturating_sub(MAX_REREAD_MESSAGES)).max(retained_from);
    if start > retained_from {
        values.add_hole(retained_from..start);
    }
    let mut cursor = Cursor::new(log.clone(), start..values.floor);
    while let Some(piece) = cursor.next_piece()? {
        match piece {
            Piece::Hole(hole) => values.add_hole(hole.start..hole.end.min(values.floor)),
            Piece::Frame(frame) => values_in(&frame)
                .filter(|value| value.topic_bytes().starts_with(prefix.as_bytes()))
                .try_for_each(|value| values.table.put(&value, values.limit))
                .map_err(|_| StoreError::TooManyTopics { channel: log.stream.channel })?,
        }
    }
    Ok(())
}

/// Shows `visit` a message of each topic that the log or a snapshot has.
pub(crate) fn visit_every_topic(
    mut values: LastValues,
    log: &ChannelLog,
    mut visit: impl FnMut(&Message<'_>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    values.catch_up(log, || true)?;
    values.table.values().try_for_each(|value| visit(&value))?;
    let mut cursor = Cursor::new(log.clone(), log.extent().available.start..values.floor);
    while let Some(piece) = cursor.next_piece()? {
        if let Piece::Frame(frame) = piece {
            values_in(&frame).try_for_each(|value| visit(&value))?;
        }
    }
    Ok(())
}
