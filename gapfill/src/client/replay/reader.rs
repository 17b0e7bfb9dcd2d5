//! Turns each channel's frames and holes into the messages and notices that were asked for, and merges the channels.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::internal::{Filter, Frame, FrameHeader};
use tickcast_wire::{Body, Channel, Coverage, Event, Kinds, Message, Notice, Seq, Timestamp, Via};

use super::ReplayError;
use super::download::Chunk;
use super::history::{FrameSource, TimeSpan};
use super::opening::Opening;
use crate::client::blocking::WaitLimit;
use crate::client::nearest::Unmatched;

pub(super) const ALL_TIME: TimeSpan = Timestamp(0)..=Timestamp(u64::MAX);

pub(super) type OnProgress = Box<dyn FnMut(u64, Option<u64>) + Send>;

/// What all of a replay's readers share.
pub(super) struct Selection {
    /// `None` passes every topic.
    pub(super) filter: Option<Filter>,
    pub(super) unmatched: Unmatched,
    pub(super) kinds: Kinds,
    pub(super) times: TimeSpan,
    pub(super) limit: WaitLimit,
    pub(super) on_progress: Option<OnProgress>,
    pub(super) done: u64,
    pub(super) total: Option<u64>,
}

impl Selection {
    /// What tells of a source has the time of the event before it, so only a gap that is surely outside is left out.
    #[inline]
    fn is_in_time(&self, message: &Message<'_>) -> bool {
        if !message.is_about_a_source() {
            return self.times.contains(&message.time());
        }
        let Body::SourceGap(gap) = message.body() else { return true };
        let (least, greatest) = message.times();
        least <= *self.times.end() && (gap.until().is_none() || greatest >= *self.times.start())
    }
}

/// Merges channels by event time.
pub(super) struct Merge {
    /// Those that are not yet over, in the order of their channels.
    pub(super) readers: Vec<ChannelReader>,
    pub(super) selection: Selection,
}

impl Merge {
    #[inline(always)]
    pub(super) fn next_event(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        // Not `Event::from`, whose rare case would send every message through memory.
        if matches!(&self.readers[..], [only] if only.has_plain_message()) {
            return Ok(self.readers[0].take().map(Event::Message));
        }
        self.next_of_several()
    }

    /// Gives a notice if any channel has one, or else the earliest of the channels' next messages.
    fn next_of_several(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        let (mut place, mut earliest) = (0, None);
        while let Some(reader) = self.readers.get_mut(place) {
            match reader.head(&mut self.selection) {
                Ok(Head::Message(time)) => {
                    if earliest.is_none_or(|(earliest, _)| time < earliest) {
                        earliest = Some((time, place));
                    }
                    place += 1;
                }
                Ok(Head::Notice(notice)) => return Ok(Some(Event::Notice(notice))),
                Ok(Head::Over) => drop(self.readers.remove(place)),
                Err(ReplayError::Stopped) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(earliest.and_then(|(_, place)| self.readers[place].take()).map(Event::from))
    }
}

enum Head {
    /// [`ChannelReader::take`] gives it.
    Message(Timestamp),
    /// It is given only once.
    Notice(Notice),
    Over,
}

/// The frame that is being read.
struct FrameCursor {
    via: Via,
    send_time: Timestamp,
    /// Where its next message is, and the sequence numbers from it on that are in the range.
    at: usize,
    unread: Range<Seq>,
}

impl FrameCursor {
    /// What lies at the cursor. It is a message of the frame only if some are unread.
    #[inline(always)]
    fn peek<'a>(&self, buffer: &'a [u8], channel: Channel) -> Option<Message<'a>> {
        Message::parse(buffer.get(self.at..)?, channel, self.unread.start, self.send_time, self.via)
    }

    #[inline(always)]
    fn pass(&mut self, message: &Message<'_>) {
        self.at += message.stride();
        self.unread.start = message.seq() + 1;
    }
}

pub(super) struct ChannelReader {
    frames: FrameSource,
    pub(super) channel: Channel,
    pub(super) range: Range<Seq>,
    /// Comes before the frames. While it lasts, the cursor's `via` is `Snapshot`.
    opening: Option<Opening>,
    /// Comes after everything else.
    end_notice: Option<Notice>,
    notices: VecDeque<Notice>,
    buffer: Vec<u8>,
    /// The frames in it that are yet to be begun.
    run: Range<usize>,
    cursor: FrameCursor,
    /// The time of the next message, once it is known to be wanted.
    wanted: Option<Timestamp>,
    /// Every message of the frame below this sequence number is wanted, without looking at it.
    all_wanted_until: Seq,
}

impl ChannelReader {
    pub(super) fn new(
        frames: FrameSource,
        channel: Channel,
        range: Range<Seq>,
        opening: Option<Opening>,
        end_notice: Option<Notice>,
    ) -> Self {
        let via = if opening.is_some() { Via::Snapshot } else { Via::Replay };
        Self {
            frames,
            channel,
            opening,
            end_notice,
            range,
            notices: VecDeque::new(),
            buffer: Vec::new(),
            run: 0..0,
            cursor: FrameCursor { via, send_time: Timestamp(0), at: 0, unread: Seq(0)..Seq(0) },
            wanted: None,
            all_wanted_until: Seq(0),
        }
    }

    /// Ask before anything is read.
    pub(super) fn coverage(&self, selection: &Selection) -> Coverage {
        match &self.opening {
            Some(opening) if opening.needs_clear => Coverage::Cleared,
            Some(_) => Coverage::Whole,
            // A start at a time leaves out any earlier event, wherever that lies.
            None if self.range.start == Seq::FIRST && selection.times.start() == ALL_TIME.start() => Coverage::Whole,
            None => Coverage::Late,
        }
    }

    #[inline]
    fn head(&mut self, selection: &mut Selection) -> Result<Head, ReplayError> {
        loop {
            if let Some(time) = self.wanted {
                return Ok(Head::Message(time));
            }
            let Some(message) = self.cursor.peek(&self.buffer, self.channel).filter(|_| !self.cursor.unread.is_empty())
            else {
                match self.refill(selection)? {
                    Some(head) => return Ok(head),
                    None => continue,
                }
            };
            let is_snapshot = self.cursor.via == Via::Snapshot;
            if (is_snapshot || message.seq() >= self.range.start && selection.is_in_time(&message))
                && selection.filter.as_mut().is_none_or(|filter| filter.matches(message.topic_bytes()))
                && (selection.kinds == Kinds::ALL || selection.kinds.passes(&message.body()))
            {
                selection.unmatched.note(message.topic_bytes());
                // Every channel's snapshot comes before any stream.
                self.wanted = Some(if is_snapshot { Timestamp(0) } else { message.time() });
            } else {
                self.cursor.pass(&message);
            }
        }
    }

    /// Whether the next message is known to be wanted, and is given as no notice.
    #[inline(always)]
    fn has_plain_message(&self) -> bool {
        self.cursor.unread.start < self.all_wanted_until
            && self.cursor.peek(&self.buffer, self.channel).is_some_and(|message| !message.is_about_a_source())
    }

    /// The message of the last [`Head::Message`], or the next if that is below `all_wanted_until`.
    #[inline(always)]
    fn take(&mut self) -> Option<Message<'_>> {
        let message = self.cursor.peek(&self.buffer, self.channel)?;
        self.cursor.pass(&message);
        self.wanted = None;
        Some(message)
    }

    /// Returns `None` if there may be messages now.
    #[inline]
    fn refill(&mut self, selection: &mut Selection) -> Result<Option<Head>, ReplayError> {
        let Ok(frame) = Frame::already_checked(&self.buffer[self.run.clone()]) else { return self.fetch(selection) };
        self.cursor.at = self.run.start + frame.lead_bytes() + FrameHeader::BYTES;
        self.cursor.send_time = frame.send_time();
        self.run.start += frame.length();
        if self.cursor.via == Via::Snapshot {
            self.cursor.unread = frame.first()..frame.end();
            return Ok(None);
        }
        self.cursor.unread = frame.first()..frame.end().min(self.range.end);
        let is_unfiltered = selection.filter.is_none() && selection.kinds == Kinds::ALL;
        if is_unfiltered && selection.times == ALL_TIME && frame.first() >= self.range.start {
            self.all_wanted_until = self.cursor.unread.end;
        }
        selection.done += self.cursor.unread.end - frame.start().max(self.range.start);
        if let Some(on_progress) = &mut selection.on_progress {
            on_progress(selection.done, selection.total);
        }
        Ok(None)
    }

    fn fetch(&mut self, selection: &mut Selection) -> Result<Option<Head>, ReplayError> {
        if let Some(notice) = self.notices.pop_front() {
            return Ok(Some(Head::Notice(notice)));
        } else if (selection.limit.is_stopping)() {
            return Err(ReplayError::Stopped);
        }
        self.run = 0..0;
        if let Some(opening) = &mut self.opening {
            match opening.fetch(&mut self.buffer) {
                Chunk::Frames(run) => self.run = run,
                Chunk::Hole(hole) => self.notices.extend(Notice::for_hole(self.channel, hole)),
                Chunk::Done => {
                    self.opening = None;
                    self.cursor.via = Via::Replay;
                    self.notices.push_back(Notice::CaughtUp { channel: self.channel });
                }
            }
            return Ok(None);
        }
        match self.frames.fetch(&mut self.buffer, &selection.limit)? {
            Chunk::Frames(run) => self.run = run,
            Chunk::Done => return Ok(Some(self.end_notice.take().map_or(Head::Over, Head::Notice))),
            Chunk::Hole(hole) => {
                // Clipped only now, since it is a hole's far end that tells a break from a loss.
                for mut notice in Notice::for_hole(self.channel, hole) {
                    if let Notice::Lost { first, last, .. } = &mut notice {
                        if *first >= self.range.end {
                            break;
                        }
                        *last = self.range.end.previous().min(*last);
                        selection.done += *last + 1 - *first;
                    }
                    self.notices.push_back(notice);
                }
            }
        }
        Ok(None)
    }
}
