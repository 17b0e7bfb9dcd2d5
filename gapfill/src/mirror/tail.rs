//! Finds the tail of a mirror's log that a new publisher never had.
//!
//! A server names a hole only from the number that was asked for, so the start of the one that leads to the new era
//! is searched for: back from the end in doubling steps, and then by halves.

use std::time::Duration;

use tickcast_wire::{Channel, Event, Feed, Notice, Seq, Source};

use crate::{Piece, Replay, ReplayError, View};

const PATIENCE: Duration = Duration::from_secs(1);

/// The first number of the tail, where `server` has nothing until the era that starts at `era_first`.
///
/// `None` if there is no tail. Also if it would be the whole log: a publisher that began with no history at all must
/// not empty every mirror.
pub(super) fn start_of(
    own: &View,
    channel: Channel,
    era_first: Seq,
    feed: &Feed,
    server: &str,
) -> Result<Option<Seq>, ReplayError> {
    let is_in_tail = |seq| {
        let replay = Replay::of_server(server).feed(feed).timeout(PATIENCE);
        match replay.channels([channel]).from(seq).to(seq).open() {
            Err(ReplayError::Expired { .. }) => Ok(false),
            Err(error) => Err(error),
            Ok(replay) if replay.info().session != own.info().session => {
                Err(ReplayError::Server { address: server.into(), why: "it has another session now".into() })
            }
            Ok(mut replay) => {
                Ok(matches!(replay.next_event()?, Some(Event::Notice(Notice::Break { next, .. })) if next >= era_first))
            }
        }
    };
    let Some(all) = own.extent(channel).map(|extent| extent.available) else { return Ok(None) };
    let (mut cut, mut stride) = (all.end, 1);
    let mut shared = loop {
        let seq = Seq(cut.0.saturating_sub(stride)).max(all.start);
        if seq == cut {
            return Ok(None);
        } else if !is_in_tail(seq)? {
            break seq;
        }
        (cut, stride) = (seq, stride * 2);
    };
    while shared + 1 < cut {
        let middle = Seq(shared.0.midpoint(cut.0));
        *(if is_in_tail(middle)? { &mut cut } else { &mut shared }) = middle;
    }
    let mut cursor = own.cursor(channel, cut..all.end)?;
    while let Some(piece) = cursor.next_piece()? {
        if matches!(piece, Piece::Frame(_)) {
            return Ok(Some(cut));
        }
    }
    Ok(None)
}
