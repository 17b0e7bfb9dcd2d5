//! The analysis as a replay drives it: no event is late, the losses and cancels are known beforehand, and one watermark
//! closes every channel's windows. Each channel's own clock serves only its alerts.

use tickcast_wire::{Body, Channel, Message, Notice};

use super::cancels::Cancels;
use crate::channel::{ChannelAnalysis, PendingEvent};
use crate::missing_spans::MissingSpans;
use crate::record::Emit;
use crate::sample::{Sample, is_timed};
use crate::shape::NEVER;
use crate::{Analyzer, LimitError, Options, Stats};

pub(super) struct InOrder {
    pub(super) analyzer: Analyzer,
    /// Nothing closes before the watermark reaches this.
    next_close: u64,
}

impl InOrder {
    /// Every event will be of one of these channels.
    pub(super) fn new(options: &Options, channels: impl Iterator<Item = (Channel, MissingSpans)>) -> Self {
        let mut analyzer = Analyzer::empty(options.clone(), 0);
        for (channel, missing) in channels {
            analyzer.follow(channel, Some(missing));
        }
        Self { analyzer, next_close: 0 }
    }

    /// The channel's index and the event, if it can be added later. Neither it nor any to come is late for `watermark`.
    #[inline(always)]
    pub(super) fn defer(
        &mut self,
        message: &Message<'_>,
        sample: Sample,
        watermark: u64,
    ) -> Option<(usize, PendingEvent)> {
        let index = self.analyzer.index_of(message.channel());
        let analysis = Some(&mut self.analyzer.channels[index]).filter(|_| watermark < self.next_close)?;
        Some((index, analysis.defer(message, sample)?))
    }

    /// Takes any event. Neither it nor any to come is late for `watermark`.
    #[inline(never)]
    pub(super) fn push(
        &mut self,
        message: &Message<'_>,
        cancels: &Cancels,
        is_moved: bool,
        watermark: u64,
        emit: &mut Emit<'_>,
    ) -> Result<(), LimitError> {
        let Some(sample) = Sample::of(message, self.analyzer.options.leave_out) else { return Ok(()) };
        let mut sample = cancels.judge(message, sample);
        if let Sample::Trade(trade) = &mut sample {
            trade.is_moved = is_moved;
        }
        if let Some((index, event)) = self.defer(message, sample, watermark) {
            return self.analyzer.add_pending(index, event, emit);
        }
        let index = self.analyzer.index_of(message.channel());
        let within_limit = self.analyzer.process_pending(emit);
        let step = self.analyzer.channels[index].observe(message, emit);
        if watermark >= self.next_close {
            self.analyzer.channels.iter_mut().for_each(|analysis| analysis.raise_watermark(watermark));
            self.analyzer.close_together(watermark, emit);
            self.next_close = self.analyzer.channels.iter().map(ChannelAnalysis::next_close).min().unwrap_or(NEVER);
        }
        self.analyzer.stats.count(&sample);
        let analysis = &mut self.analyzer.channels[index];
        let topic = analysis.id_of(message.topic_bytes());
        let grew = analysis.add(topic, &mut sample, message.into(), step.is_far_ahead, emit);
        analysis.update_defer_limit(NEVER);
        within_limit.and(if grew { self.analyzer.check_limit() } else { Ok(()) })
    }

    /// Takes a message that is in no window.
    pub(super) fn push_other(&mut self, message: &Message<'_>, emit: &mut Emit<'_>) -> Result<(), LimitError> {
        if message.body() != Body::Watermark || !is_timed(message) {
            self.analyzer.stats.ignored += 1;
            return Ok(());
        }
        let (within_limit, index) = (self.analyzer.process_pending(emit), self.analyzer.index_of(message.channel()));
        self.analyzer.channels[index].observe_watermark(message, emit);
        self.analyzer.channels[index].update_defer_limit(NEVER);
        within_limit
    }

    pub(super) fn note(&mut self, notice: &Notice, emit: &mut Emit<'_>) -> Result<(), LimitError> {
        let within_limit = self.analyzer.process_pending(emit);
        if let Some(index) =
            notice.channel().filter(|_| notice.is_loss()).map(|channel| self.analyzer.index_of(channel))
        {
            self.analyzer.channels[index].note_loss();
        }
        within_limit
    }

    /// Unless the replay `is_whole`, any open window may lack events.
    pub(super) fn finish(mut self, is_whole: bool, emit: &mut Emit<'_>) -> Stats {
        // Nothing more will be held, so the limit no longer matters.
        let _ = self.analyzer.process_pending(emit);
        if !is_whole {
            self.analyzer.channels.iter_mut().for_each(|analysis| analysis.losses.missing.from = 0);
        }
        self.analyzer.close_all(emit);
        self.analyzer.stats()
    }
}
