//! The options of a replay.

use std::time::Duration;

use tickcast_gapfill::{Point, ReplayBuilder};
use tickcast_wire::{Channel, Kinds, Pattern};

use crate::spec::{Spec, all_of};
use crate::table::options;
use crate::{position, units};

options! {
    /// Which part of a feed's past to read.
    ReplayArgs under None;

    /// The topics to read. Commands take them as positional arguments
    pattern: Vec<Pattern> = Spec::text("PATTERN").bindings_only();
    /// Only these kinds of message, like quote,trade; notices and watermarks always pass [default: all]
    kinds: Vec<Kinds> = Spec::text("KINDS");
    /// Keep order books, from a snapshot as of the start
    books: bool = Spec::switch().bindings_only();
    /// The first sequence number, or the earliest event time, like 2026-07-13T14:30:00Z [default: the earliest that
    /// is kept]
    from: Option<Option<Point>> = Spec::position("SEQ|TIME").named("start"), position::replay_start;
    /// The last sequence number, or the latest event time; a date is its whole day [default: the end]
    to: Option<Point> = Spec::position("SEQ|TIME").named("end"), position::end;
    /// Open with the last values and the books as they were at the start, and then caught_up
    snapshot: bool = Spec::switch();
    /// Read only this channel; may be repeated [default: all]
    channel: Vec<Channel> =
        Spec { splits_at_commas: true, names: Some(["channel", "channels"]), ..Spec::text("N") }, channel;
    /// How long a server may make no progress
    timeout: Option<Duration> = Spec::duration("DURATION").bindings_only(), units::duration;
}

fn channel(text: &str) -> Result<Channel, &'static str> {
    text.parse().map(Channel).map_err(|_| "give 0 to 63")
}

impl ReplayArgs {
    /// Passes on all of these options.
    pub fn configure(&self, mut builder: ReplayBuilder) -> ReplayBuilder {
        builder = self.from.flatten().into_iter().fold(builder, |builder, point| builder.from(point));
        builder = self.to.into_iter().fold(builder, ReplayBuilder::to);
        builder = self.timeout.into_iter().fold(builder, ReplayBuilder::timeout);
        builder = builder.snapshot(self.snapshot || self.books);
        builder.patterns(self.pattern.iter().cloned()).kinds(all_of(&self.kinds)).channels(self.channel.iter().copied())
    }
}
