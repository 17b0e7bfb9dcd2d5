//! Fetches frames from a server just as they were published, for a mirror to keep or to compare with its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tickcast_trust::Tls;
use tickcast_wire::{Channel, Feed, Seq, Session};

use super::ReplayError;
use super::client::{Client, Download, Patience};
use super::origin::Fetched;

const TIMEOUT: Duration = Duration::from_secs(1);
/// No more is fetched once it has this much.
const RUN_BYTES: usize = 32 << 20;

/// The first consecutive frames that `server` has of a range; none if it lacks it all.
pub(crate) fn first_run(
    server: &str,
    feed: &Feed,
    (session, channel): (Session, Channel),
    range: Range<Seq>,
) -> Result<Vec<u8>, ReplayError> {
    let client = Client::new(server, Tls::load(feed)?, Patience { timeout: TIMEOUT, is_stopping: Arc::new(|| false) });
    let (mut download, mut buffer, mut run) = (Download::new(&client, session, channel, range), Vec::new(), Vec::new());
    while run.len() < RUN_BYTES {
        match download.fetch(&mut buffer)? {
            Fetched::Frames(frames) => run.extend_from_slice(&buffer[frames]),
            Fetched::Hole(_) if run.is_empty() => {}
            Fetched::Hole(_) | Fetched::Done => break,
        }
    }
    Ok(run)
}
