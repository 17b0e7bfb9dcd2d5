//! A replay's last reading, which makes the windows. It passes over the events that were set aside, and puts each back
//! before the watermark reaches it, so no event is late.

use tickcast_wire::{Channel, Message, Notice, OwnedMessage};

use super::cancels::Cancels;
use super::error::Fault;
use super::in_order::InOrder;
use super::sorter::Sorted;
use super::survey::Extent;
use crate::clock::Clock;
use crate::missing_spans::MissingSpans;
use crate::record::Emit;
use crate::sample::Sample;
use crate::{Options, Record};

pub(super) struct LastReading {
    pub(super) in_order: InOrder,
    options: Options,
    /// It is given what the survey's was, and so finds the same events out of order.
    clock: Clock,
    aside: Sorted,
    /// A message that waits for those that were set aside from before it.
    held: Option<OwnedMessage>,
    /// For each channel's number, what is yet to be read.
    unread: Box<[Extent; 256]>,
    pub(super) reordered: u64,
}

impl LastReading {
    pub(super) fn new(options: &Options, channels: Vec<(Channel, Extent, MissingSpans)>, aside: Sorted) -> Self {
        let mut unread = Box::new([Extent::default(); 256]);
        channels.iter().for_each(|&(channel, extent, _)| unread[channel.index()] = extent);
        let in_order = InOrder::new(options, channels.into_iter().map(|(channel, _, spans)| (channel, spans)));
        let clock = Clock::new(options.lateness);
        Self { in_order, options: options.clone(), clock, aside, held: None, unread, reordered: 0 }
    }

    pub(super) fn has_read_all(&self) -> bool {
        self.unread.iter().all(|extent| extent.messages == 0)
    }

    /// Whether [`Self::put_back`] must come before the next event.
    #[inline(always)]
    pub(super) fn is_behind(&self) -> bool {
        self.aside.next_time() <= self.clock.newest
    }

    #[inline(always)]
    pub(super) fn take_message(
        &mut self,
        message: &Message<'_>,
        cancels: &Cancels,
        emit: &mut Emit<'_>,
    ) -> Result<(), Fault> {
        let unread = &mut self.unread[message.channel().index()];
        if unread.messages <= 1 {
            match unread.messages {
                // It was published after the survey.
                0 => return Ok(()),
                _ if unread.last != Some(message.seq()) => return Err(Fault::Changed),
                _ => {}
            }
        }
        unread.messages -= 1;
        let Some(sample) = Sample::of(message, self.options.leave_out) else {
            self.in_order.push_other(message, emit).map_err(Fault::Limit)?;
            return Ok(());
        };
        self.clock.observe(message.time().0);
        if self.options.shape.is_late(message.time().0, self.clock.watermark) {
            return Ok(());
        } else if self.is_behind() {
            self.held = Some(message.into());
            return Ok(());
        }
        match self.in_order.defer(message, cancels.judge(message, sample), self.clock.watermark) {
            Some((index, event)) => self.in_order.analyzer.add_pending(index, event, emit).map_err(Fault::Limit),
            None => self.in_order.push(message, cancels, false, self.clock.watermark, emit).map_err(Fault::Limit),
        }
    }

    pub(super) fn take_notice(&mut self, notice: &Notice, emit: &mut Emit<'_>) -> Result<(), Fault> {
        if let Some(unread) = notice.channel().map(|channel| &mut self.unread[channel.index()]) {
            match notice {
                Notice::End { .. } if !unread.ended => return Ok(()),
                _ if !notice.is_loss() => {}
                _ if unread.losses > 0 => unread.losses -= 1,
                _ if unread.messages > 0 => return Err(Fault::Changed),
                _ => return Ok(()),
            }
        }
        self.in_order.note(notice, emit).map_err(Fault::Limit)?;
        emit(Record::Notice(*notice));
        Ok(())
    }

    /// Gives the analysis the next event that was set aside and, after the last that is due, the one that waited.
    pub(super) fn put_back(&mut self, cancels: &Cancels, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let mut push = |message: &Message<'_>, is_moved, watermark| {
            self.in_order.push(message, cancels, is_moved, watermark, emit).map_err(Fault::Limit)
        };
        let watermark = self.aside.next_time().saturating_sub(self.clock.lateness_ns);
        self.reordered += 1;
        self.aside.pop(|message| push(message, true, watermark)).map_err(Fault::Spill)?.transpose()?;
        match self.held.take_if(|_| self.aside.next_time() > self.clock.newest) {
            Some(held) => push(&held.as_message(), false, self.clock.watermark),
            None => Ok(()),
        }
    }
}
