//! Finds out what a feed carries from gap-fill's snapshot, which has every topic, however quiet.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use tickcast_gapfill::Inspector;
use tickcast_ring::host::gapfill_addresses;
use tickcast_subscriber::{Error, Start, Subscriber, Transport};
use tickcast_wire::{Body, Channel, Event, Feed, Message, Notice, Pattern};

use crate::signals::stopping;

/// How long a snapshot may make no progress.
const PATIENCE: Duration = Duration::from_secs(10);
/// Time for one lost packet while connecting.
const FIRST_ANSWER: Duration = Duration::from_millis(1500);

/// Whether a topic that was not found is known not to exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coverage {
    Whole,
    /// The server has lost some of the feed, or the snapshot was not read to its end.
    #[default]
    Partial,
}

/// The channels that a subscriber to these patterns follows, in order.
pub(crate) fn channels(feed: &Feed, patterns: &[Pattern]) -> Vec<Channel> {
    let is_wanted = |channel: &Channel| patterns.iter().any(|it| feed.channels_for(it).any(|of| of == *channel));
    Channel::all(feed.channels.len()).filter(|channel| patterns.is_empty() || is_wanted(channel)).collect()
}

/// Whether any of the feed's servers answers promptly, and has had a publisher.
pub(crate) fn has_server(feed: &Feed) -> anyhow::Result<bool> {
    let (found, finding) = mpsc::channel();
    for address in gapfill_addresses(feed)? {
        let (found, feed) = (found.clone(), feed.clone());
        thread::spawn(move || {
            if matches!(Inspector::connect(&feed, address).and_then(|mut it| it.feed()), Ok(Some(_))) {
                let _ = found.send(());
            }
        });
    }
    drop(found);
    Ok(finding.recv_timeout(FIRST_ANSWER).is_ok())
}

/// Gives `take` the last message of each matching topic and kind, for as long as it returns `true`.
pub(crate) fn snapshot(
    feed: &Feed,
    patterns: &[Pattern],
    mut take: impl FnMut(&Message<'_>) -> bool,
) -> Result<Coverage, Error> {
    let (mut waiting, mut coverage, mut heard) = (channels(feed, patterns), Coverage::Whole, Instant::now());
    if waiting.is_empty() {
        return Ok(coverage);
    }
    let builder = Subscriber::builder(feed.clone()).patterns(patterns.iter().cloned()).accept_history(true);
    let mut subscriber = builder.transport(Transport::Tcp).start(Start::Snapshot).open()?;
    while !waiting.is_empty() {
        match subscriber.next_timeout(Duration::from_millis(50))? {
            Some(Event::Message(message)) if message.body() != Body::Watermark => {
                if !take(&message) {
                    return Ok(Coverage::Partial);
                }
                heard = Instant::now();
            }
            Some(Event::Notice(Notice::CaughtUp { channel })) => waiting.retain(|&other| other != channel),
            Some(Event::Notice(notice)) if notice.is_loss() => coverage = Coverage::Partial,
            None if heard.elapsed() > PATIENCE => return Err(Error::NoServer { needed_for: "a list of topics" }),
            _ => {}
        }
        if stopping() {
            return Ok(Coverage::Partial);
        }
    }
    Ok(coverage)
}
