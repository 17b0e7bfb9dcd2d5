//! A group member's output. An offset is committed only once the reader has taken every line before it.
//!
//! Lines go out in rounds, and a round waits until the reader has taken it. A round holds what the reader gets through
//! in a tenth of a second, so a slow reader has little waiting, and commits and hand-overs stay prompt. While the
//! reader makes progress, the member keeps its lease; once it has stopped, the lease runs out and another member takes
//! over.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tickcast_formats::{Format, Output};
use tickcast_wire::Event;

use crate::options::subscription::Opened;
use crate::signals::stopping;
use crate::stdout::{self, Stdout};

const ROUND_TIME: Duration = Duration::from_millis(100);
const MAX_ROUND_EVENTS: u32 = 256;
/// A reader counts as active for this long after it has taken something.
const ACTIVE_GRACE: Duration = Duration::from_millis(250);
/// After a signal, the reader has this long to take the last round.
const SIGNAL_GRACE: Duration = Duration::from_millis(600);
const WARN_AFTER: Duration = Duration::from_secs(10);
/// Nothing tells a writer that a pipe is empty, so it polls: the first interval at first, rising to the second.
const POLL_INTERVALS: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(5)];

/// When a blocked write first found that a signal had come.
static SIGNAL_NOTICED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) struct MemberOutput {
    lines: Output<Vec<u8>>,
    stdout: Stdout,
    /// How many events the round has, and may have.
    events: u32,
    limit: u32,
}

impl MemberOutput {
    pub(super) fn new(format: Format, stdout: Stdout) -> Self {
        Self { lines: Output::new(format, Vec::new()), stdout, events: 0, limit: 1 }
    }

    pub(super) fn print(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.events += 1;
        self.lines.write(event)
    }

    /// Called after each event, and when there is none.
    pub(super) fn proceed(&mut self, subscription: &mut Opened, is_idle: bool) -> anyhow::Result<()> {
        if self.events >= self.limit || subscription.commit_is_due() {
            self.end_round(subscription)?;
            if subscription.commit_is_due() {
                subscription.as_dyn().commit();
            }
        } else if is_idle {
            self.send(subscription, false)?;
        }
        Ok(())
    }

    /// Waits until the reader has taken everything, and sizes the next round by how long that took.
    pub(super) fn end_round(&mut self, subscription: &mut Opened) -> anyhow::Result<()> {
        let began = Instant::now();
        self.send(subscription, true)?;
        let waited = began.elapsed();
        if waited > ROUND_TIME {
            self.limit = ((f64::from(self.events) * ROUND_TIME.div_duration_f64(waited)) as u32).max(1);
        } else if self.events == self.limit && waited < ROUND_TIME / 2 {
            self.limit = (self.limit * 2).min(MAX_ROUND_EVENTS);
        }
        self.events = 0;
        Ok(())
    }

    /// Writes what is waiting and, with `until_taken`, waits for the reader too.
    fn send(&mut self, subscription: &mut Opened, until_taken: bool) -> anyhow::Result<()> {
        self.lines.flush()?;
        let waiting = self.lines.sink_mut();
        let mut wait = None;
        while !waiting.is_empty() {
            if self.stdout.is_writable()? {
                let written = self.stdout.write(waiting)?;
                waiting.drain(..written);
                wait = None;
            } else {
                wait.get_or_insert_with(BlockedWrite::new).pause(&self.stdout, subscription)?;
            }
        }
        if !until_taken {
            return Ok(());
        }
        // Others may write to the same pipe, so it need never be empty.
        let mut unread = self.stdout.unread_bytes()?;
        let mut ours = unread;
        while ours > 0 {
            wait.get_or_insert_with(BlockedWrite::new).pause(&self.stdout, subscription)?;
            let before = std::mem::replace(&mut unread, self.stdout.unread_bytes()?);
            ours = ours.saturating_sub(before.saturating_sub(unread)).min(unread);
            wait.take_if(|_| unread < before);
        }
        // A reader that has gone may not have dealt with the last that it took.
        Ok(self.stdout.check_reader()?)
    }
}

/// The time since the reader last took anything.
struct BlockedWrite {
    since: Instant,
    has_warned: bool,
}

impl BlockedWrite {
    fn new() -> Self {
        stdout::set_blocked(true);
        Self { since: Instant::now(), has_warned: false }
    }

    fn pause(&mut self, stdout: &Stdout, subscription: &mut Opened) -> anyhow::Result<()> {
        let waited = self.since.elapsed();
        stdout.check_reader()?;
        if stopping() && SIGNAL_NOTICED.elapsed() >= SIGNAL_GRACE || stdout.has_given_up() {
            return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
        } else if (POLL_INTERVALS[1]..ACTIVE_GRACE).contains(&waited) {
            subscription.as_dyn().keep_lease()?;
        } else if waited >= WARN_AFTER && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("nothing has read the output for {WARN_AFTER:?}; a group goes on only once it is read");
        }
        std::thread::sleep((waited / 2).clamp(POLL_INTERVALS[0], POLL_INTERVALS[1]));
        Ok(())
    }
}

impl Drop for BlockedWrite {
    fn drop(&mut self) {
        stdout::set_blocked(false);
    }
}
