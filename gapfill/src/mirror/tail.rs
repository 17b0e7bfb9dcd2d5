//! Finds the tail of a mirror's log that a new publisher never had, or has other contents for.
//!
//! A server names a hole only from the sequence number that was asked for, so the start of the one that leads to the
//! new era is searched for: back from the end in doubling steps, and then by halves.

use std::ops::Range;
use std::time::Duration;

use tickcast_wire::{Channel, Event, Feed, Notice, Seq, Source};

use crate::client::replay::first_run;
use crate::{Piece, Replay, ReplayError, View};

const TIMEOUT: Duration = Duration::from_secs(1);

/// The first sequence number of the tail, where `server` has nothing until the era that starts at `era_first`.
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
        let replay = Replay::of_server(server).feed(feed).timeout(TIMEOUT);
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
    let cut = search_back(all.clone(), is_in_tail)?;
    if cut == all.start {
        return Ok(None);
    }
    let mut cursor = own.cursor(channel, cut..all.end)?;
    while let Some(piece) = cursor.next_piece()? {
        if matches!(piece, Piece::Frame(_)) {
            return Ok(Some(cut));
        }
    }
    Ok(None)
}

/// Where `server` parts from the mirror, if it has another frame at the end of this range.
pub(super) fn first_superseded(
    own: &View,
    channel: Channel,
    range: Range<Seq>,
    feed: &Feed,
    server: &str,
) -> Result<Option<Seq>, ReplayError> {
    // `None` if either has a hole there.
    let differs = |seq: Seq| {
        let theirs = first_run(server, feed, (own.info().session, channel), seq..seq + 1)?;
        Ok::<_, ReplayError>(match own.cursor(channel, seq..seq + 1)?.next_piece()? {
            Some(Piece::Frame(frame)) if !theirs.is_empty() => Some(frame.as_bytes() != theirs),
            _ => None,
        })
    };
    let range = own.extent(channel).map_or(range.end, |own| own.available.start.max(range.start))..range.end;
    if range.is_empty() || differs(range.end.previous())? != Some(true) {
        return Ok(None);
    }
    search_back(range, |seq| Ok(differs(seq)? != Some(false))).map(Some)
}

/// Where the tail starts, within a range whose end it is.
fn search_back(all: Range<Seq>, is_in_tail: impl Fn(Seq) -> Result<bool, ReplayError>) -> Result<Seq, ReplayError> {
    let (mut cut, mut stride) = (all.end, 1);
    let mut shared = loop {
        let seq = Seq(cut.0.saturating_sub(stride)).max(all.start);
        if seq == cut || !is_in_tail(seq)? {
            break seq;
        }
        cut = seq;
        stride *= 2;
    };
    while shared + 1 < cut {
        let middle = Seq(shared.0.midpoint(cut.0));
        *(if is_in_tail(middle)? { &mut cut } else { &mut shared }) = middle;
    }
    Ok(cut)
}
