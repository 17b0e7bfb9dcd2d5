//! A replay's first reading. It sets aside the events that are out of order, notes the cancels, and finds where in time
//! each loss may lie.

use tickcast_wire::{Body, Channel, Event, Message, Notice, Seq};

use super::cancels::Cancels;
use super::error::Fault;
use super::sorter::Sorter;
use crate::clock::Clock;
use crate::losses::Losses;
use crate::missing_spans::MissingSpans;
use crate::sample::{Sample, is_timed};
use crate::{Edge, Options};

/// More losses than this on a channel are not told apart.
const MAX_SPANS: usize = 1 << 16;

pub(super) struct Survey {
    options: Options,
    /// One for all channels, since a replay merges them by time.
    clock: Clock,
    /// For each channel's number.
    channels: Vec<Option<Box<ChannelSurvey>>>,
    pub(super) sorter: Sorter,
}

struct ChannelSurvey {
    extent: Extent,
    clock: Clock,
    losses: Losses,
    /// The time of the last message that was read after the replay's end.
    later: Option<u64>,
}

/// What a reading gives of one channel. A later one may give more, if the publisher is running, but never less.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    pub(super) messages: u64,
    pub(super) last: Option<Seq>,
    pub(super) losses: u64,
    pub(super) ended: bool,
}

impl Survey {
    pub(super) fn new(options: &Options) -> Self {
        let mut survey = Self {
            options: options.clone(),
            clock: Clock::new(options.lateness),
            channels: (0..256).map(|_| None).collect(),
            sorter: Sorter::new(options.spill_folder.clone(), options.sort_bytes),
        };
        options.channels.iter().for_each(|&channel| _ = survey.channel(channel));
        survey
    }

    #[inline(always)]
    fn channel(&mut self, channel: Channel) -> &mut ChannelSurvey {
        self.channels[channel.index()].get_or_insert_with(|| ChannelSurvey::new(&self.options))
    }

    #[inline(always)]
    pub(super) fn take_message(&mut self, message: &Message<'_>, cancels: &mut Cancels) -> Result<(), Fault> {
        let (time, sample) = (message.time().0, Sample::of(message, self.options.leave_out));
        let channel = self.channel(message.channel());
        channel.extent.messages += 1;
        channel.extent.last = Some(message.seq());
        if sample.is_none() || !channel.losses.is_settled() {
            channel.take_unusual(message, sample.is_some());
        } else {
            channel.clock.observe(time);
        }
        let Some(sample) = sample else { return Ok(()) };
        if matches!(sample, Sample::Cancel { .. }) {
            cancels.note(message)?;
        }
        self.clock.observe(time);
        if self.options.shape.is_late(time, self.clock.watermark) {
            self.sorter.push(message).map_err(Fault::Spill)?;
        }
        Ok(())
    }

    pub(super) fn take_notice(&mut self, notice: &Notice) -> Result<(), Fault> {
        if let Notice::Session { .. } = notice {
            return Err(Fault::Sessions);
        }
        if let Some(channel) = notice.channel().map(|channel| self.channel(channel)) {
            channel.extent.losses += u64::from(notice.is_loss());
            channel.losses.take_notice(notice, &channel.clock);
        }
        Ok(())
    }

    /// Takes an event from after the replay's end. Only cancels count, and losses that may hide some.
    pub(super) fn take_later(&mut self, event: &Event<'_>, cancels: &mut Cancels) -> Result<(), Fault> {
        match event {
            Event::Message(message) if is_timed(message) => {
                self.channel(message.channel()).later = Some(message.time().0);
                return cancels.note(message);
            }
            Event::Notice(notice) if notice.is_loss() => {
                if let Some(ChannelSurvey { clock, losses, later, .. }) = notice.channel().map(|it| self.channel(it)) {
                    losses.may_hide_cancels(later.unwrap_or(clock.newest).saturating_sub(clock.lateness_ns));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Each channel, with the spans in which it may lack events.
    pub(super) fn finish(&mut self, end: Edge, cancels: &Cancels) -> Vec<(Channel, Extent, MissingSpans)> {
        let channels =
            Channel::all(256).zip(&mut self.channels).filter_map(|(channel, it)| Some((channel, it.take()?)));
        let each = channels.map(|(channel, mut survey)| {
            let extent = Extent { ended: survey.losses.ended, ..survey.extent };
            survey.losses.note_cancel(cancels.longest_delays_ns.get(&channel).copied().unwrap_or(0));
            if end == Edge::Cut {
                survey.losses.finish(end, &survey.clock);
            }
            if survey.clock.greatest_lag_ns > 0 {
                // What is missing may be as far out of order as what is not. In a file that is sorted by symbol, that
                // is all day.
                let disorder_ns = survey.clock.greatest_lag_ns + survey.clock.lateness_ns;
                survey.losses.missing.widen(disorder_ns.saturating_mul(2));
            }
            if end != Edge::Cut {
                survey.losses.finish(end, &survey.clock);
            }
            (channel, extent, survey.losses.missing)
        });
        each.collect()
    }
}

impl ChannelSurvey {
    #[cold]
    fn new(options: &Options) -> Box<Self> {
        let (clock, losses) = (Clock::new(options.lateness), Losses::new(options.start, MAX_SPANS));
        Box::new(Self { extent: Extent::default(), clock, losses, later: None })
    }

    #[inline(never)]
    fn take_unusual(&mut self, message: &Message<'_>, is_sample: bool) {
        let time = message.time().0;
        if !is_timed(message) {
            return;
        }
        self.losses.ended = false;
        self.losses.join(message.seq() == Seq::FIRST);
        if is_sample {
            let step = self.clock.observe(time);
            self.losses.observe(time, step, &self.clock);
        } else if message.body() == Body::Watermark {
            let confirmed = self.clock.observe_watermark(time);
            self.losses.confirm(confirmed, &self.clock);
        }
    }
}
