//! Fetches a range of frames from a server. An answer that skips a sequence number without saying so is an error.

use std::ops::Range;
use std::time::Duration;

use tickcast_trust::Tls;
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Reply, Request};
use tickcast_wire::{Channel, Feed, Seq, Session};

use super::ReplayError;
use crate::client::blocking::{AttemptError, BlockingClient, ID, Incoming, WaitLimit};

const TIMEOUT: Duration = Duration::from_secs(1);
/// No more is fetched once it has this much.
const RUN_BYTES: usize = 32 << 20;

pub(super) enum Chunk {
    /// Consecutive data frames or excerpts, at this place in the buffer.
    Frames(Range<usize>),
    Hole(Range<Seq>),
    Done,
}

/// A range of one channel, on a connection of its own so that each channel is read at its own pace.
pub(super) struct Download {
    pub(super) client: BlockingClient,
    pub(super) session: Session,
    pub(super) channel: Channel,
    /// What is yet to come.
    pub(super) range: Range<Seq>,
}

impl Download {
    #[inline]
    pub(super) fn fetch(&mut self, out: &mut Vec<u8>) -> Result<Chunk, ReplayError> {
        let Self { session, channel, range: Range { start: next, end }, .. } = *self;
        if next >= end {
            return Ok(Chunk::Done);
        }
        let request = Request::Range { id: ID, session, channel, range: next..end, hears_multicast: false };
        let (mut fetched, mut reached) = self.client.await_answer(&request, |incoming| match incoming {
            Incoming::Data(frame)
                if (frame.session(), frame.channel()) == (session, channel)
                    && (frame.start()..frame.end()).contains(&next) =>
            {
                Ok(Some((Chunk::Frames(0..frame.length()), frame.end())))
            }
            Incoming::Reply(Reply::Missing { range, .. }) if range.contains(&next) => {
                Ok(Some((Chunk::Hole(next..range.end), range.end)))
            }
            Incoming::Data(_) | Incoming::Reply(Reply::Missing { .. } | Reply::Done { .. }) => Err(
                AttemptError::Transient(format!("its answer does not account for number {next} of channel {channel}")),
            ),
            Incoming::Reply(_) => Ok(None),
        })?;
        if let Chunk::Frames(frames) = &mut fetched {
            let is_filtering = self.client.is_filtering();
            let further = self.client.inbox.take_run(out, |frame| {
                let place = (frame.session(), frame.channel(), frame.start());
                let is_data = frame.kind() == FrameKind::Data || is_filtering && frame.kind() == FrameKind::Excerpt;
                let follows = reached < end && is_data && place == (session, channel, reached);
                reached = if follows { frame.end() } else { reached };
                follows
            });
            *frames = further.start - frames.len()..further.end;
        }
        self.range.start = reached;
        Ok(fetched)
    }
}

/// The first consecutive frames that `server` has of a range, just as they were published; none if it lacks it all.
/// A mirror keeps them, or compares them with its own.
pub(crate) fn first_run(
    server: &str,
    feed: &Feed,
    (session, channel): (Session, Channel),
    range: Range<Seq>,
) -> Result<Vec<u8>, ReplayError> {
    let limit = WaitLimit { timeout: TIMEOUT, ..WaitLimit::default() };
    let client = BlockingClient::reconnecting(server, Tls::load(feed)?, limit).another();
    let (mut download, mut buffer, mut run) = (Download { client, session, channel, range }, Vec::new(), Vec::new());
    while run.len() < RUN_BYTES {
        match download.fetch(&mut buffer)? {
            Chunk::Frames(frames) => run.extend_from_slice(&buffer[frames]),
            Chunk::Hole(_) if run.is_empty() => {}
            Chunk::Hole(_) | Chunk::Done => break,
        }
    }
    Ok(run)
}
