//! A reader that sleeps until one of its rings changes. `waker.rs` has the other side, and the argument.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{Ordering::Acquire, fence};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tickcast_wire::Channel;

use crate::layout::Field;
use crate::{RingReader, locks};

/// A lease is renewed when half of this is left.
const LEASE_ROUNDS: u64 = 6;
/// For a ring whose writer does not wake: it has yet to see the lease, or there could be none.
const SHORT_SLEEP: Duration = Duration::from_millis(1);
/// A ring without even a heartbeat for this long has no writer, and is not worth short sleeps.
const ABANDONED_AFTER_NS: u64 = 1_000_000_000;
/// A ring stays watched for this long after it was last waited for, since it often is again.
const KEEP_FOR_NS: u64 = 200_000_000;

/// A descriptor that becomes readable when a ring changes, and the leases that ask their writers for that.
pub struct Sleeper {
    /// `None` if the host refused one.
    inotify: Option<OwnedFd>,
    /// By channel.
    rings: Vec<Option<WatchedRing>>,
    has_warned: bool,
}

struct WatchedRing {
    id: u64,
    /// `None` if the ring cannot be watched.
    lease: Option<Lease>,
    wanted_ns: u64,
    activity: u64,
    active_ns: u64,
}

struct Lease {
    /// An opening of its own, which the lock belongs to.
    file: File,
    watch: i32,
    end_round: u64,
}

impl Sleeper {
    /// No sleep is longer.
    pub const LONGEST_SLEEP: Duration = Duration::from_millis(25);

    /// `register` adds the descriptor to the caller's poller. If there can be none, it warns, and every sleep is short.
    pub fn new(register: impl FnOnce(BorrowedFd<'_>) -> io::Result<()>) -> Self {
        let mut sleeper = Self { inotify: None, rings: Vec::new(), has_warned: false };
        let opened = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(io::Error::from);
        match opened.and_then(|inotify| register(inotify.as_fd()).map(|()| inotify)) {
            Ok(inotify) => sleeper.inotify = Some(inotify),
            Err(cause) => warn_once(&mut sleeper.has_warned, &cause),
        }
        sleeper
    }

    /// Call it before each sleep, and **then look at the rings once more**. If they have no news, sleep until the
    /// descriptor is readable, for at most the time that this returns.
    pub fn prepare<'a>(&mut self, rings: impl Iterator<Item = (Channel, &'a RingReader)>, now_ns: u64) -> Duration {
        self.empty_descriptor();
        let mut longest = Self::LONGEST_SLEEP;
        for (channel, reader) in rings {
            if !self.watch(channel, reader, now_ns).may_sleep_long(reader, now_ns) {
                longest = SHORT_SLEEP;
            }
        }
        for index in 0..self.rings.len() {
            let unwanted = self.rings[index].take_if(|ring| now_ns.saturating_sub(ring.wanted_ns) > KEEP_FOR_NS);
            self.unwatch(unwanted);
        }
        longest
    }

    fn empty_descriptor(&self) {
        let (Some(inotify), false) = (&self.inotify, self.rings.is_empty()) else { return };
        let mut events = [0; 2048];
        while rustix::io::read(inotify, &mut events) == Ok(events.len()) {}
    }

    fn watch(&mut self, channel: Channel, reader: &RingReader, now_ns: u64) -> &mut WatchedRing {
        self.rings.resize_with(self.rings.len().max(channel.index() + 1), || None);
        let replaced = self.rings[channel.index()].take_if(|ring| ring.id != reader.id());
        self.unwatch(replaced);
        self.rings[channel.index()].get_or_insert_with(|| {
            let opened = self.inotify.as_ref().zip(reader.memory().mapping.file()).map(Lease::open);
            let lease = opened.and_then(|it| it.inspect_err(|cause| warn_once(&mut self.has_warned, cause)).ok());
            WatchedRing { id: reader.id(), lease, wanted_ns: now_ns, activity: reader.activity(), active_ns: now_ns }
        })
    }

    fn unwatch(&self, ring: Option<WatchedRing>) {
        if let Some((inotify, lease)) = self.inotify.as_ref().zip(ring.and_then(|ring| ring.lease)) {
            let _ = inotify::remove_watch(inotify, lease.watch);
        }
    }
}

impl WatchedRing {
    fn may_sleep_long(&mut self, reader: &RingReader, now_ns: u64) -> bool {
        self.wanted_ns = now_ns;
        let activity = reader.activity();
        if std::mem::replace(&mut self.activity, activity) != activity {
            self.active_ns = now_ns;
        }
        let memory = reader.memory();
        self.lease.iter_mut().for_each(|lease| lease.renew(memory.round()));
        let will_be_woken = self.lease.is_some() && memory.get(Field::Waking) != 0;
        fence(Acquire);
        will_be_woken || now_ns.saturating_sub(self.active_ns) > ABANDONED_AFTER_NS
    }
}

impl Lease {
    fn open((inotify, mapped): (&OwnedFd, &File)) -> io::Result<Self> {
        // The ring's name may be gone, or another ring's by now.
        let path = format!("/proc/self/fd/{}", mapped.as_raw_fd());
        let file = File::open(&path)?;
        Ok(Self { file, watch: inotify::add_watch(inotify, &path, WatchFlags::MODIFY)?, end_round: 0 })
    }

    /// Each lock takes in the one before, so the kernel keeps only one. With none, the writer just does not wake.
    fn renew(&mut self, round: u64) {
        if round + LEASE_ROUNDS / 2 >= self.end_round {
            self.end_round = round + LEASE_ROUNDS;
            let _ = locks::share(&self.file, 0..self.end_round);
        }
    }
}

fn warn_once(has_warned: &mut bool, cause: &io::Error) {
    if !std::mem::replace(has_warned, true) {
        tracing::warn!(
            "cannot be woken by a ring, so it is looked at every millisecond: {cause}; raise fs.inotify.max_user_instances, \
             fs.inotify.max_user_watches or the limit on open files, and have /proc mounted"
        );
    }
}
