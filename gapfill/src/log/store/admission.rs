//! What must be learned from a directory's history before a publisher or a mirror goes on in it.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tickcast_ring::{Directory, State};
use tickcast_wire::{Channel, Feed, Message};

use super::{ArchiveOptions, ChannelLog, StoreError};
use crate::log::archive::Shelf;
use crate::log::snapshot::LastValues;

/// How long a copy's start waits for the object store.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

impl ArchiveOptions {
    /// Readies a directory for a publisher of this feed. It takes up a routing that moves no history, and tells a copy
    /// which eras its object store has seen.
    #[doc(hidden)]
    pub fn admit(&self, directory: &Directory, feed: &Feed) -> Result<(), StoreError> {
        directory.reroute(feed, || self.check_routing(directory, feed))?;
        if let Some((state, offload)) = directory.state()?.filter(|state| state.is_copy).zip(self.object_store.as_ref())
        {
            let (link, info, (sender, answer)) = (offload.link(), state.info.clone(), mpsc::channel());
            super::archiver::spawn("archive-eras", move || drop(sender.send(link.latest_era(&info))))?;
            match answer.recv_timeout(LISTING_TIMEOUT) {
                Ok(Ok(era)) if era > state.era => Directory::mark_era_used(state.info.session, era),
                Ok(Ok(_)) => {}
                _ => tracing::warn!("{} cannot be listed, so this copy's era is chosen without it", offload.location()),
            }
        }
        Ok(())
    }

    /// Refuses a feed that would look on another channel for a topic which the directory has.
    pub(crate) fn check_routing(&self, directory: &Directory, feed: &Feed) -> Result<(), StoreError> {
        let differs = |state: &State| state.info.routing_digest != feed.routing_digest() && feed.channels.len() > 1;
        let Some(state) = directory.state()?.filter(differs) else { return Ok(()) };
        for channel in Channel::all(feed.channels.len()) {
            let (ring, mut files) =
                (directory.ring(&state, channel)?, Shelf::files_in(directory, state.info.session, channel));
            files.remote = self.remote();
            let log = ChannelLog { stream: files.stream, ring, shelf: Some(Arc::new(Shelf::open(files, false)?)) };
            let check = |message: &Message<'_>| match feed.route(message.topic()).filter(|to| *to != channel) {
                None => Ok(()),
                Some(to) => {
                    let (path, topic) = (directory.path().into(), message.topic().into());
                    Err(StoreError::Rerouted { path, topic, from: channel, to })
                }
            };
            LastValues::up_to(self.snapshot_values).visit_every_topic(&log, check)?;
        }
        Ok(())
    }
}
