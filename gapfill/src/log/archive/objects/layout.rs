//! What objects are called, and the one that describes a feed. Names come from outside, so parsing trusts nothing.

use std::fmt::{self, Write};

use tickcast_ring::FeedInfo;
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::log::archive::format::{StreamId, Summary, Times};

pub(crate) const SEGMENT: &str = "segment";
pub(crate) const INDEX: &str = "index";
/// The extension of the empty object that says that the stream has gone on after a segment's end mark.
pub(crate) const CONTINUED: &str = "continued";
const CHECKPOINT: &str = "checkpoint";
pub(crate) const FEED: &str = "feed";
/// The extension of the empty local file that says that a copy has been verified.
pub(crate) const RECEIPT: &str = "offloaded";

/// Identifies a segment and its content. Its objects' names say all of this, so that a listing is a catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) first: Seq,
    pub(crate) next: Seq,
    pub(crate) summary: Summary,
    pub(crate) ended: bool,
    pub(crate) hash: u128,
}

impl Label {
    pub(crate) fn parse(name: &str, extension: &str) -> Option<Self> {
        let stem = name.strip_suffix(extension)?.strip_suffix('.')?;
        let [first, next, bytes, least, greatest, ended, hash] = stem.split('-').collect::<Vec<_>>().try_into().ok()?;
        let times = Times { least: Timestamp(least.parse().ok()?), greatest: Timestamp(greatest.parse().ok()?) };
        let label = Self {
            first: Seq(first.parse().ok()?),
            next: Seq(next.parse().ok()?),
            summary: Summary { bytes: bytes.parse().ok()?, times },
            ended: ended == "end",
            hash: u128::from_str_radix(hash, 16).ok()?,
        };
        let is_possible = Seq::FIRST <= label.first && label.first <= label.next && label.next < Seq::MAX;
        (is_possible && label.to_string() == stem).then_some(label)
    }

    pub(crate) fn object(&self, stream: StreamId, extension: &str) -> String {
        format!("{}/{self}.{extension}", channel_folder(stream))
    }

    pub(crate) fn receipt(&self) -> String {
        format!("{self}.{RECEIPT}")
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, next, summary: Summary { bytes, times }, ended, hash } = self;
        let ended = if *ended { "end" } else { "more" };
        write!(f, "{:020}-{:020}-{bytes}-{}-{}-{ended}-{hash:032x}", first.0, next.0, times.least.0, times.greatest.0)
    }
}

pub(crate) fn checkpoint_object(stream: StreamId, next: Seq, hash: u128) -> String {
    format!("{}/{:020}-{hash:032x}.{CHECKPOINT}", channel_folder(stream), next.0)
}

/// The sequence number in the name of a checkpoint's object.
pub(crate) fn parse_checkpoint(name: &str) -> Option<Seq> {
    let (next, _) = name.strip_suffix(CHECKPOINT)?.strip_suffix('.')?.split_once('-')?;
    next.parse().ok().map(Seq).filter(|next| (Seq::FIRST..Seq::MAX).contains(next))
}

pub(crate) fn channel_folder(stream: StreamId) -> String {
    format!("{}/{}", stream.session, stream.channel)
}

/// What a reader with no directory needs beside the segments.
pub(crate) struct Description {
    pub(crate) info: FeedInfo,
    /// Each channel's earliest sequence number. What is below had expired before offloading began.
    pub(crate) earliest: Vec<Seq>,
}

impl Description {
    pub(crate) fn encode(&self) -> String {
        let mut text = format!("routing {}\nhistory {}\n", self.info.routing_digest, self.info.history);
        for (earliest, groups) in self.earliest.iter().zip(&self.info.multicast) {
            let groups: String = groups.iter().map(|group| format!(" {group}")).collect();
            let _ = writeln!(text, "channel {earliest}{groups}");
        }
        text
    }

    pub(crate) fn decode(session: Session, text: &str) -> Option<Self> {
        let values = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '));
        let (mut earliest, mut multicast) = (Vec::new(), Vec::new());
        for mut words in values("channel").map(|line| line.split(' ')) {
            earliest.push(words.next()?.parse().ok().map(Seq).filter(|seq| (Seq::FIRST..Seq::MAX).contains(seq))?);
            multicast.push(words.map(|group| group.parse().ok()).collect::<Option<_>>()?);
        }
        let (routing_digest, history) =
            (values("routing").next()?.parse().ok()?, values("history").next()?.parse().ok()?);
        let info = FeedInfo::new(session, routing_digest, history, multicast);
        (1..=Channel::LIMIT).contains(&earliest.len()).then_some(Self { info, earliest })
    }
}

#[cfg(test)]
mod tests;
