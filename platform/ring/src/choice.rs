//! Which of this host's rings a subscriber reads for a channel: the publisher's, or else a mirror's.
//!
//! A mirror's is read only while the mirror keeps up with a publisher that it hears, so that what it fetches of the past
//! is never taken for live. A ring that falls silent is left for one that has not. Whatever a move skips is a gap.

use std::time::{Duration, Instant};

use tickcast_wire::{Channel, Session};

use crate::{RingError, RingReader, file};

/// Two heartbeats are overdue.
const SILENT_AFTER: Duration = Duration::from_millis(500);
/// A mirror that is less far behind than this has heard the publisher since another ring fell silent.
const LONGEST_LAG_TO_MOVE: Duration = Duration::from_millis(400);
/// The time after which a subscriber calls a channel stale.
const LONGEST_LAG: Duration = Duration::from_secs(1);
/// How often a reader of a mirror's ring looks for the publisher's, which is a hop shorter.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Chooses one channel's ring, again and again.
pub struct RingChoice {
    session: Session,
    channel: Channel,
    /// The id and the activity of the ring being read, and since when that has not changed.
    seen: (u64, u64),
    seen_since: Duration,
    /// The same of the publisher's ring when it was left. It is worth another try only once it has changed.
    left: Option<(u64, u64)>,
    looked_at: Duration,
}

/// Why no ring can be read.
#[derive(Debug, thiserror::Error)]
pub enum NoRing {
    /// Neither a publisher nor a mirror has one here.
    #[error("neither its publisher nor a mirror has a ring in {}", file::folder().display())]
    Absent,
    /// Only mirrors have, and none is live.
    #[error("the mirror on this host is stopped, is still fetching the past, or hears no multicast from a publisher")]
    MirrorBehind,
    /// The publisher's is there, but nothing writes to it, and no mirror's is live.
    #[error("the publisher's ring on this host is silent, so it was left by one that has stopped")]
    Silent,
    /// One is there, but out of reach.
    #[error(transparent)]
    Unreadable(RingError),
}

impl NoRing {
    /// What to do about it.
    pub fn cure(&self) -> &'static str {
        match self {
            Self::Absent => {
                "run `tickcast gapfill --mirror` on this host, or use another transport. A publisher or mirror that is \
                 here already must share its /dev/shm or TICKCAST_RING_DIR"
            }
            Self::Silent => "run `tickcast gapfill --mirror` on this host, or use another transport",
            Self::MirrorBehind => {
                "start the mirror, or let it catch up. `tickcast doctor` with its options checks multicast"
            }
            Self::Unreadable(_) => "run as the user of the publisher or mirror, or in the group of its ring",
        }
    }
}

impl RingChoice {
    /// A choice that has yet to be made.
    pub fn new(session: Session, channel: Channel) -> Self {
        Self { session, channel, seen: (0, 0), seen_since: Duration::ZERO, left: None, looked_at: Duration::ZERO }
    }

    /// Whether a ring is still one to read.
    pub fn is_usable(ring: &RingReader) -> bool {
        !ring.is_copy() || ring.mirror_lag() < LONGEST_LAG
    }

    /// A ring for a subscriber that has none.
    pub fn first(&self) -> Result<RingReader, NoRing> {
        self.publishers().or_else(|why| match (self.mirrors(LONGEST_LAG), why) {
            (Err(NoRing::Absent), why) => Err(why),
            (found, _) => found,
        })
    }

    /// A ring to read in place of `current`. Call it several times a second, with a monotonic time.
    pub fn better_than(&mut self, current: &RingReader, now: Duration) -> Option<RingReader> {
        let seen = (current.id(), current.activity());
        if std::mem::replace(&mut self.seen, seen) != seen {
            self.seen_since = now;
        }
        let is_silent = now.saturating_sub(self.seen_since) >= SILENT_AFTER;
        if current.is_copy() && (is_silent || now >= self.looked_at + LOOK_EVERY) {
            self.looked_at = now;
            if let Ok(ring) = self.publishers() {
                return Some(ring);
            }
        }
        let other = is_silent.then(|| self.mirrors(LONGEST_LAG_TO_MOVE).ok())??;
        if !current.is_copy() {
            self.left = Some(seen);
        }
        (other.id() != current.id()).then_some(other)
    }

    /// The rings that a subscriber would settle on. It waits until each has moved, or has been silent for long enough.
    pub fn settle(mut choices: Vec<Self>) -> Result<Vec<RingReader>, NoRing> {
        let rings = choices.iter().map(Self::first).collect::<Result<Vec<_>, _>>()?;
        choices.iter_mut().zip(&rings).for_each(|(choice, ring)| choice.seen = (ring.id(), ring.activity()));
        let is_silent = |choice: &Self, ring: &RingReader| choice.seen.1 == ring.activity();
        let began = Instant::now();
        while began.elapsed() < SILENT_AFTER && choices.iter().zip(&rings).any(|(choice, ring)| is_silent(choice, ring))
        {
            std::thread::sleep(SILENT_AFTER / 50);
        }
        let settled = |(mut choice, ring): (Self, RingReader)| match is_silent(&choice, &ring) {
            false => Ok(ring),
            true if ring.is_copy() => choice.better_than(&ring, SILENT_AFTER).ok_or(NoRing::MirrorBehind),
            true => choice.better_than(&ring, SILENT_AFTER).ok_or(NoRing::Silent),
        };
        choices.into_iter().zip(rings).map(settled).collect()
    }

    fn publishers(&self) -> Result<RingReader, NoRing> {
        let path = file::path_of(self.session, self.channel);
        let header = file::peek(&path)?;
        if self.left == Some((header.id, header.activity)) { Err(NoRing::Absent) } else { Ok(RingReader::at(&path)?) }
    }

    /// That of the mirror which is least behind.
    fn mirrors(&self, longest_lag: Duration) -> Result<RingReader, NoRing> {
        let (mut live, mut why) = (Vec::new(), NoRing::Absent);
        for path in file::mirrors_of(self.session, self.channel) {
            match file::peek(&path).map(|header| header.mirror_lag) {
                Ok(lag) if lag < longest_lag => live.push((lag, path)),
                Ok(_) => why = NoRing::MirrorBehind,
                Err(error) => why = error.into(),
            }
        }
        Ok(RingReader::at(&live.into_iter().min().ok_or(why)?.1)?)
    }
}

impl From<RingError> for NoRing {
    fn from(error: RingError) -> Self {
        if error.is_missing_or_damaged() { Self::Absent } else { Self::Unreadable(error) }
    }
}
