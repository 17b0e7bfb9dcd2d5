//! The directory's `state` file: a few lines of text, under a version and a checksum.

use std::fmt::Write;
use std::fs::Metadata;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tickcast_wire::{Channel, Feed, Seq, Session};
use xxhash_rust::xxh3::xxh3_64;

use crate::copies::{self, Stamp, unix_ns};
use crate::{RingError, RingReader, file};

const TITLE: &str = "tickcast state ";
const VERSION: u64 = 1;

/// What a server needs to know of the feed, beside its frames.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedInfo {
    /// Its session.
    pub session: Session,
    /// Its [`Feed::routing_digest`](tickcast_wire::Feed::routing_digest).
    pub routing_digest: u64,
    /// It is history sent again.
    pub history: bool,
    /// Each channel's groups. Its length is the number of channels.
    pub multicast: Vec<Vec<SocketAddr>>,
}

impl FeedInfo {
    /// A feed with these fields.
    pub fn new(session: Session, routing_digest: u64, history: bool, multicast: Vec<Vec<SocketAddr>>) -> Self {
        Self { session, routing_digest, history, multicast }
    }

    pub(crate) fn of(feed: &Feed, session: Session, history: bool) -> Self {
        let multicast = feed.channels.iter().map(|channel| channel.multicast.clone()).collect();
        Self { session, routing_digest: feed.routing_digest(), history, multicast }
    }
}

/// Where one channel's archive ended at a clean stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveEnd {
    /// The sequence number in the end mark.
    pub next: Seq,
    /// The last segment, relative to the directory.
    pub file: PathBuf,
    /// That file's length. If it is shorter, or more frames follow, the next publisher starts a new era.
    pub bytes: u64,
}

/// Who last wrote a directory's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A publisher that has the session to itself.
    Publisher,
    /// A publisher that was given its era by an election.
    Leader,
    /// Its rings do not outlive its process.
    Mirror,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Publisher => "publisher",
            Self::Leader => "leader",
            Self::Mirror => "mirror",
        }
    }
}

/// What a directory durably knows of its publisher.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct State {
    /// The feed, as its latest publisher had it.
    pub info: FeedInfo,
    /// No sequence number of a later era has been used.
    pub era: u64,
    /// Each channel's end, if the publisher stopped cleanly and all is archived. `None` is the "running" marker.
    pub stopped: Option<Vec<ArchiveEnd>>,
    /// Tells each channel's current ring from an older or a half-started one of the same name.
    pub(crate) ring_ids: Vec<u64>,
    pub(crate) role: Role,
    /// Where the latest publisher started, on each channel.
    pub(crate) run_firsts: Vec<Seq>,
    /// When the session began, by the wall clock.
    pub(crate) born_ns: u64,
    /// It has been copied or restored, and no publisher has started on it since.
    pub is_copy: bool,
}

impl State {
    pub(crate) fn new(info: FeedInfo, era: u64, role: Role) -> Self {
        let born_ns = unix_ns(SystemTime::now());
        Self { info, era, stopped: None, ring_ids: Vec::new(), role, run_firsts: Vec::new(), born_ns, is_copy: false }
    }

    /// Whether this is the channel's current ring.
    pub fn names(&self, channel: Channel, ring: &RingReader) -> bool {
        self.ring_ids.get(channel.index()) == Some(&ring.id())
    }

    /// The files of the rings that it names. Another directory's ring may have the name by now.
    pub(crate) fn ring_files(&self) -> Vec<PathBuf> {
        let paths = Channel::all(self.ring_ids.len()).map(|channel| file::path_of(self.info.session, channel));
        paths
            .zip(&self.ring_ids)
            .filter(|(path, id)| file::peek(path).is_ok_and(|ring| ring.id == **id))
            .map(|(path, _)| path)
            .collect()
    }

    pub(crate) fn remove_rings(&self) {
        self.ring_files().iter().for_each(|path| drop(std::fs::remove_file(path)));
    }

    /// Where the latest publisher started, unless it stopped cleanly. An end mark at that sequence number is an earlier
    /// run's.
    pub fn unfinished_run(&self, channel: Channel) -> Option<Seq> {
        self.run_firsts.get(channel.index()).copied().filter(|_| self.stopped.is_none())
    }

    /// The text for this file.
    pub(crate) fn encode(&self, file: &Metadata) -> String {
        let Self { info: FeedInfo { session, routing_digest, history, multicast }, era, .. } = self;
        let mut text = format!("{TITLE}{VERSION}\nsession {session}\nrouting {routing_digest}\nhistory {history}\n");
        let stamp = if self.is_copy { Stamp::default() } else { Stamp::of(file) };
        let _ = writeln!(text, "era {era}\nborn {}\nfile {} {}", self.born_ns, stamp.inode, stamp.born_ns);
        for (id, groups) in self.ring_ids.iter().zip(multicast) {
            let _ =
                writeln!(text, "channel {id}{}", groups.iter().map(|group| format!(" {group}")).collect::<String>());
        }
        let _ = writeln!(text, "role {}", self.role.name());
        for first in &self.run_firsts {
            let _ = writeln!(text, "run {first}");
        }
        for ArchiveEnd { next, file, bytes } in self.stopped.iter().flatten() {
            let _ = writeln!(text, "stopped {next} {bytes} {}", file.display());
        }
        format!("{text}checksum {:016x}\n", xxh3_64(text.as_bytes()))
    }

    pub(crate) fn decode(text: &str, path: &Path, file: &Metadata) -> Result<Self, RingError> {
        match text.lines().next().and_then(|line| line.strip_prefix(TITLE)?.parse().ok()) {
            Some(found) if found > VERSION => Err(RingError::Newer { path: path.into(), found }),
            _ => Self::parse(text, file).ok_or_else(|| RingError::Damaged { path: path.into() }),
        }
    }

    fn parse(text: &str, file: &Metadata) -> Option<Self> {
        let (body, checksum) = text.rsplit_once("checksum ")?;
        if u64::from_str_radix(checksum.trim_end(), 16).ok()? != xxh3_64(body.as_bytes()) {
            return None;
        }
        let values = |key: &'static str| body.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '));
        let (mut ring_ids, mut multicast, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for mut words in values("channel").map(|line| line.split(' ')) {
            ring_ids.push(words.next()?.parse().ok()?);
            multicast.push(words.map(|group| group.parse().ok()).collect::<Option<_>>()?);
        }
        for mut words in values("stopped").map(|line| line.splitn(3, ' ')) {
            let (next, bytes) = (Seq(words.next()?.parse().ok()?), words.next()?.parse().ok()?);
            ends.push(ArchiveEnd { next, bytes, file: words.next()?.into() });
        }
        let info = FeedInfo {
            session: values("session").next()?.parse().ok()?,
            routing_digest: values("routing").next()?.parse().ok()?,
            history: values("history").next()?.parse().ok()?,
            multicast,
        };
        let (era, stopped) = (values("era").next()?.parse().ok()?, (ends.len() == ring_ids.len()).then_some(ends));
        let role = values("role").next().unwrap_or("publisher");
        let role = [Role::Publisher, Role::Leader, Role::Mirror].into_iter().find(|known| known.name() == role)?;
        let run_firsts = values("run").map(|first| first.parse().ok().map(Seq)).collect::<Option<_>>()?;
        let stamp = match values("file").next().and_then(|line| line.split_once(' ')) {
            Some((inode, born_ns)) => Some(Stamp { inode: inode.parse().ok()?, born_ns: born_ns.parse().ok()? }),
            None => None,
        };
        let born_ns = values("born").next().map_or(file.modified().ok().map(unix_ns), |time| time.parse().ok())?;
        let is_copy = copies::is_copy(stamp, file);
        let state = Self { info, era, stopped, ring_ids, role, run_firsts, born_ns, is_copy };
        (1..=Channel::LIMIT).contains(&state.ring_ids.len()).then_some(state)
    }
}
