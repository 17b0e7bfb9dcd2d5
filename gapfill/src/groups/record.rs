//! What is stored for one group: a few lines of text, under a version and a checksum.
//!
//! An offset means "everything before this that the group wants was handled", which is true only of one session, one
//! set of patterns and one way of dividing messages into slots. So all three are stored with it.

use std::collections::BTreeMap;
use std::fmt::Write;

use tickcast_wire::internal::control::{GroupName, Mode, SLOTS, SlotOffsets};
use tickcast_wire::{Channel, Seq, Session};
use xxhash_rust::xxh3::xxh3_64;

const TITLE: &str = "tickcast offsets ";
/// Version 2 adds `snapshot` lines. A record that has none is written as version 1.
const VERSION: u64 = 2;

/// Every group's record, or why it cannot be read.
pub(crate) type Stored = BTreeMap<GroupName, Result<Record, String>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Patterns {
    pub(crate) digest: u64,
    pub(crate) text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) session: Session,
    pub(crate) mode: Mode,
    /// A bit for each channel that the group follows.
    pub(crate) channels: u64,
    /// `None` after a reset: the next member may bring any.
    pub(crate) patterns: Option<Patterns>,
    pub(crate) offsets: BTreeMap<Channel, SlotOffsets>,
    /// Where the stream follows the snapshot that the group started with, until every slot has got there.
    pub(crate) snapshot_at: BTreeMap<Channel, Seq>,
}

pub(super) fn all_slots_at(offset: Seq) -> SlotOffsets {
    Box::new([offset; SLOTS])
}

fn lowest(offsets: &SlotOffsets) -> Seq {
    offsets.iter().copied().filter(|&offset| offset != Seq(0)).min().unwrap_or(Seq(0))
}

impl Record {
    pub(super) fn new(session: Session) -> Self {
        Self {
            session,
            mode: Mode::default(),
            channels: 0,
            patterns: None,
            offsets: BTreeMap::new(),
            snapshot_at: BTreeMap::new(),
        }
    }

    pub(super) fn followed(&self) -> impl Iterator<Item = Channel> {
        Channel::all(Channel::LIMIT).filter(|channel| self.channels >> channel.0 & 1 == 1)
    }

    pub(super) fn offset(&self, channel: Channel, slot: usize) -> Seq {
        self.offsets.get(&channel).map_or(Seq(0), |offsets| offsets[slot])
    }

    /// The lowest offset among the slots that have one.
    pub(super) fn lowest(&self, channel: Channel) -> Seq {
        self.offsets.get(&channel).map_or(Seq(0), lowest)
    }

    /// Records that every slot of a channel must deliver the last values below `next`, and the stream from there.
    pub(super) fn start_with_snapshot(&mut self, channel: Channel, next: Seq) {
        self.snapshot_at.insert(channel, next);
        self.advance(channel, &all_slots_at(Seq::FIRST));
    }

    /// Moves offsets forward, never back.
    pub(super) fn advance(&mut self, channel: Channel, offsets: &SlotOffsets) {
        let stored = self.offsets.entry(channel).or_insert_with(|| all_slots_at(Seq(0)));
        stored.iter_mut().zip(offsets.iter()).for_each(|(stored, &offset)| *stored = offset.max(*stored));
        let least = lowest(stored);
        self.snapshot_at.retain(|&of, next| of != channel || least < *next);
    }

    /// Key-shared puts messages in other slots than the rest do. Across that change every slot goes back to the
    /// lowest offset, which may repeat messages and cannot skip any.
    pub(super) fn change_mode(&mut self, mode: Mode) {
        if (self.mode == Mode::KeyShared) != (mode == Mode::KeyShared) {
            self.offsets.values_mut().for_each(|offsets| *offsets = all_slots_at(lowest(offsets)));
        }
        self.mode = mode;
    }

    pub(super) fn encode(&self) -> String {
        let Self { session, mode, channels, .. } = self;
        let version = if self.snapshot_at.is_empty() { 1 } else { VERSION };
        let mut text = format!("{TITLE}{version}\nsession {session}\nmode {mode}\nchannels {channels:x}\n");
        if let Some(patterns) = &self.patterns {
            let _ = writeln!(text, "patterns {:016x} {}", patterns.digest, patterns.text);
        }
        for (channel, offsets) in &self.offsets {
            let _ = writeln!(text, "offsets {channel} {}", offsets.map(|offset| offset.to_string()).join(" "));
        }
        for (channel, next) in &self.snapshot_at {
            let _ = writeln!(text, "snapshot {channel} {next}");
        }
        format!("{text}checksum {:016x}\n", xxh3_64(text.as_bytes()))
    }

    /// The error completes a sentence that starts with the file's name.
    pub(super) fn decode(text: &str) -> Result<Self, String> {
        match text.lines().next().and_then(|line| line.strip_prefix(TITLE)?.parse::<u64>().ok()) {
            Some(found) if found > VERSION => {
                Err(format!("has format version {found}, and this program reads version {VERSION}; upgrade tickcast"))
            }
            _ => Self::parse(text)
                .ok_or_else(|| "is damaged; restore it and restart gap-fill, or reset or delete the group".into()),
        }
    }

    pub(super) fn decode_shared(text: &str) -> Result<Self, String> {
        Self::decode(text).map_err(|why| format!("its record in etcd {why}"))
    }

    fn parse(text: &str) -> Option<Self> {
        let (body, checksum) = text.rsplit_once("checksum ")?;
        if checksum != format!("{:016x}\n", xxh3_64(body.as_bytes())) || !body.starts_with(TITLE) {
            return None;
        }
        let mut record = Self::new(Session(0));
        for line in body.lines().skip(1) {
            match line.split_once(' ')? {
                ("session", value) => record.session = value.parse().ok()?,
                ("mode", value) => record.mode = Mode::ALL.into_iter().find(|mode| mode.name() == value)?,
                ("channels", value) => record.channels = u64::from_str_radix(value, 16).ok()?,
                ("patterns", value) => {
                    let (digest, text) = value.split_once(' ')?;
                    record.patterns =
                        Some(Patterns { digest: u64::from_str_radix(digest, 16).ok()?, text: text.into() });
                }
                ("offsets", value) => {
                    let mut words = value.split(' ');
                    let channel = Channel(words.next()?.parse().ok()?);
                    let offsets = words.map(|word| word.parse().ok().map(Seq)).collect::<Option<Vec<_>>>()?;
                    record.offsets.insert(channel, offsets.try_into().ok()?);
                }
                ("snapshot", value) => {
                    let (channel, next) = value.split_once(' ')?;
                    record.snapshot_at.insert(Channel(channel.parse().ok()?), Seq(next.parse().ok()?));
                }
                _ => return None,
            }
        }
        Some(record)
    }
}

#[cfg(test)]
mod tests;
