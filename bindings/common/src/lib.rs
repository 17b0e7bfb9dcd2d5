//! What the C and Python bindings share, so that the two cannot drift apart: opening from options, checks of
//! what is published, and the kinds of error. This crate is internal to them: any of it may change in any release.
#![forbid(unsafe_code)]

mod bodies;
mod error;

use std::path::Path;

use tickcast_gapfill::{Replay, ReplayBuilder};
use tickcast_options::{
    ArchiveArgs, FeedArgs, LimitArgs, NamedOptions, PublisherArgs, ReplayArgs, Role, SubscriberArgs,
};
use tickcast_station::{Linger, Station};
use tickcast_subscriber::Subscriber;

pub use bodies::{definition, level, order, status};
pub use error::{Error, ErrorKind, describe};

/// Opens a subscriber, and says whether it is a group's member that commits by itself.
pub fn open_subscriber(options: &NamedOptions) -> Result<(Subscriber, bool), Error> {
    options.check(Role::Subscriber)?;
    let own: SubscriberArgs = options.read()?;
    let subscriber = own.builder(options.read::<FeedArgs>()?.feed()?)?.open()?;
    Ok((subscriber, own.group.is_some() && !own.manual_commit))
}

/// Opens a station, and says how long it is to stay after its last message.
pub fn open_station(options: &NamedOptions) -> Result<(Station, Linger), Error> {
    options.check(Role::Publisher)?;
    let own: PublisherArgs = options.read()?;
    let builder = Station::builder(options.read::<FeedArgs>()?.feed()?)
        .archive(options.read::<ArchiveArgs>()?.options())
        .limits(options.read::<LimitArgs>()?.limits());
    Ok((own.configure(builder).open()?, own.linger.unwrap_or_default()))
}

/// Prepares a replay of a directory or of `HOST:PORT`.
pub fn prepare_replay(source: &Path, options: &NamedOptions) -> Result<ReplayBuilder, Error> {
    options.check(Role::Replay)?;
    let feed = options.read::<FeedArgs>()?.feed()?;
    Ok(options.read::<ReplayArgs>()?.configure(Replay::of(source).feed(&feed)))
}
