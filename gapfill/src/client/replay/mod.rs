//! Reads the past as a [`Source`], from a directory or a gap-fill server, so that a backtest is the live code.
//!
//! Each channel comes in the order of its numbers, with a notice for every hole. Channels are merged by event time.

mod builder;
mod client;
mod error;
mod frames;
mod lane;
mod origin;
mod verify;

use std::path::PathBuf;

pub use builder::{Point, ReplayBuilder};
pub use error::ReplayError;
pub(crate) use frames::first_run;
use lane::{Head, Lane, Selection};
use origin::Place;
pub(crate) use origin::view_of;
use tickcast_ring::FeedInfo;
use tickcast_wire::{Channel, Event, Source};
pub use verify::{ChannelReport, Damage, DamageKind, Verification};

/// The events that had been published when it was opened.
///
/// ```no_run
/// use tickcast_gapfill::Replay;
/// use tickcast_wire::{Event, Pattern, Seq, Source};
///
/// let mut replay = Replay::of_directory("state").patterns([Pattern::new("EQ/US/")?]).from(Seq(1000)).open()?;
/// while let Some(event) = replay.next_event()? {
///     match event {
///         Event::Message(message) => println!("{} {:?}", message.topic(), message.body()),
///         Event::Notice(notice) => assert!(!notice.is_loss(), "the backtest would miss events"),
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Replay {
    info: FeedInfo,
    /// Those that are not yet over, in the order of their channels.
    lanes: Vec<Lane>,
    selection: Selection,
}

impl Replay {
    /// Reads a publisher's directory: its archive, and what is still only in its rings. It writes nothing there and
    /// takes no lock, so the publisher and the archiver may be running.
    pub fn of_directory(path: impl Into<PathBuf>) -> ReplayBuilder {
        ReplayBuilder::new(Place::Directory(path.into()))
    }

    /// Reads from the gap-fill server at `HOST:PORT`, with a connection for each channel.
    pub fn of_server(address: impl Into<String>) -> ReplayBuilder {
        ReplayBuilder::new(Place::Server(address.into()))
    }

    /// Either, as a person would name it: a server if it has the form `HOST:PORT` and no file has that name.
    pub fn of(name: impl Into<PathBuf>) -> ReplayBuilder {
        let path = name.into();
        let has_port = |text: &&str| text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        match path.to_str().filter(|text| has_port(text) && !text.contains('/') && !path.exists()) {
            Some(address) => Self::of_server(address),
            None => Self::of_directory(path),
        }
    }

    /// The feed that it reads.
    pub fn info(&self) -> &FeedInfo {
        &self.info
    }

    /// The channels that it has yet to read to their ends.
    pub fn channels(&self) -> impl ExactSizeIterator<Item = Channel> {
        self.lanes.iter().map(|lane| lane.channel)
    }

    /// Gives a notice if any channel has one, or else the earliest of the channels' next messages.
    fn merge(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        let (mut place, mut earliest) = (0, None);
        while let Some(lane) = self.lanes.get_mut(place) {
            match lane.head(&mut self.selection) {
                Ok(Head::Message(time)) => {
                    if earliest.is_none_or(|(earliest, _)| time < earliest) {
                        earliest = Some((time, place));
                    }
                    place += 1;
                }
                Ok(Head::Notice(notice)) => return Ok(Some(Event::Notice(notice))),
                Ok(Head::Over) => drop(self.lanes.remove(place)),
                Err(ReplayError::Stopped) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(earliest.and_then(|(_, place)| self.lanes[place].take()).map(Event::Message))
    }
}

impl Source for Replay {
    type Error = ReplayError;

    #[inline]
    fn next_event(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        if matches!(&self.lanes[..], [only] if only.is_next_wanted()) {
            return Ok(self.lanes[0].take().map(Event::Message));
        }
        self.merge()
    }
}
