//! Where `subscribe` writes events, and when it flushes them.

use std::io;

use tickcast_formats::{Format, Output};
use tickcast_subscriber::Subscription;
use tickcast_wire::Event;

use crate::stdout::Stdout;

/// A write to a slow reader's pipe is kept short, since meanwhile a publisher hears nothing of this subscriber's
/// progress.
const PIPE_FLUSH_EVENTS: u32 = 20;

pub(super) trait Printer {
    fn print(&mut self, event: &Event<'_>) -> io::Result<()>;
    /// Called after each event, and when there is none.
    fn proceed(&mut self, subscription: &mut impl Subscription, is_idle: bool) -> anyhow::Result<()>;
    fn finish(self, subscription: &mut impl Subscription) -> anyhow::Result<()>;
}

/// The output of a subscriber that is in no group.
pub(super) struct PlainOutput {
    output: Output<Stdout>,
    unflushed: u32,
}

impl PlainOutput {
    pub(super) fn new(format: Format, stdout: Stdout) -> Self {
        Self { output: Output::new(format, stdout), unflushed: 0 }
    }
}

impl Printer for PlainOutput {
    #[inline]
    fn print(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.unflushed += 1;
        self.output.write(event)
    }

    #[inline]
    fn proceed(&mut self, _: &mut impl Subscription, is_idle: bool) -> anyhow::Result<()> {
        if is_idle || self.unflushed >= PIPE_FLUSH_EVENTS && self.output.sink_mut().can_block() {
            self.unflushed = 0;
            self.output.flush()?;
        }
        Ok(())
    }

    fn finish(self, _: &mut impl Subscription) -> anyhow::Result<()> {
        Ok(self.output.finish().map(drop)?)
    }
}
