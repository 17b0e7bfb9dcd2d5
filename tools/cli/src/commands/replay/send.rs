//! Sends a replay to a multicast group, as a new session that is marked as history.

use std::time::Duration;

use tickcast_station::{Error, Linger, Options, Station};
use tickcast_wire::{Body, Event, Feed, Notice, Tick, Timestamp};

use super::Sink;
use crate::log::say;
use crate::signals::stopping;

pub(super) struct Sender {
    station: Station,
    watermarks: Watermarks,
    /// It has no pace of its own, and so keeps that of its subscribers.
    holds_back: bool,
}

/// A watermark speaks for one channel of the source, and is sent on all. So only what holds on every one is sent.
struct Watermarks {
    /// Each channel's latest, by its number.
    latest: Vec<Option<Timestamp>>,
    channels: usize,
    sent: Option<Timestamp>,
}

impl Watermarks {
    fn advance(&mut self, channel: usize, time: Timestamp) -> Option<Timestamp> {
        self.latest.resize(self.latest.len().max(channel + 1), None);
        self.latest[channel] = Some(time);
        let heard = self.latest.iter().flatten();
        let least = heard.clone().min().copied().filter(|_| heard.count() == self.channels);
        (least > self.sent).then(|| self.sent = least).and(least)
    }
}

impl Sender {
    /// `channels` is how many the replay reads.
    pub(super) fn open(feed: Feed, ring_bytes: Option<u64>, channels: usize, holds_back: bool) -> Result<Self, Error> {
        let mut options = Options::default();
        (options.history, options.ring_bytes) = (true, ring_bytes);
        let station = match Station::open(feed.clone(), &options) {
            // Most likely by the live feed's own server.
            Err(Error::Listen { address, cause }) if feed.gapfill.is_empty() => {
                tracing::warn!(
                    "losses cannot be repaired, since gap-fill cannot listen on {address}: {cause}; give the replay \
                     and its subscribers another port with --gapfill"
                );
                options.gapfill = false;
                Station::open(feed, &options)?
            }
            opened => opened?,
        };
        crate::metrics::watch_station(&station);
        let gapfill = station.gapfill_address().map(|address| format!("; gap-fill at {address}")).unwrap_or_default();
        let session = station.publisher().info().session;
        say(format_args!("sending history as session {session}{gapfill}; subscribe with --accept-history"));
        Ok(Self { station, watermarks: Watermarks { latest: Vec::new(), channels, sent: None }, holds_back })
    }

    #[inline]
    fn publish(&mut self, tick: &Tick<'_>) -> Result<(), Error> {
        if self.holds_back {
            self.station.hold_back(tick, stopping)?;
        }
        self.station.publish_tick(tick).map(drop)
    }

    /// A replay that failed or was cut short gets no end mark, so subscribers see it go stale.
    pub(super) fn finish(mut self, is_complete: bool, linger: Linger) -> Result<(), Error> {
        if is_complete {
            self.station.end();
        }
        let linger = if is_complete { linger } else { Linger::For(Duration::from_secs(1)) };
        self.station.linger(linger, |_| stopping())?;
        self.station.close()
    }
}

impl Sink for Sender {
    #[inline]
    fn write(&mut self, event: &Event<'_>) -> anyhow::Result<()> {
        match event {
            Event::Message(message) if message.body() == Body::Watermark => {
                if let Some(time) = self.watermarks.advance(message.channel().index(), message.time()) {
                    self.publish(&Tick::watermark(time))?;
                }
            }
            Event::Message(message) => self.publish(&message.to_tick()?)?,
            Event::Notice(Notice::Lost { channel, first, last }) => {
                tracing::warn!("the source has lost {first} to {last} of channel {channel}; subscribers are not told");
            }
            Event::Notice(Notice::Break { channel, after, .. }) => {
                tracing::warn!("the source has a break after {after} of channel {channel}; subscribers are not told");
            }
            Event::Notice(_) => {}
        }
        Ok(())
    }

    fn wait(&mut self, duration: Duration) -> anyhow::Result<()> {
        Ok(self.station.wait(duration)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watermark_is_sent_once_every_channel_has_passed_it() {
        let mut watermarks = Watermarks { latest: Vec::new(), channels: 2, sent: None };
        let sent = [(0, 5), (0, 9), (2, 5), (2, 9), (2, 12)].map(|(at, time)| watermarks.advance(at, Timestamp(time)));
        assert_eq!(sent.map(|time| time.map(|time| time.0)), [None, None, Some(5), Some(9), None]);
    }
}
