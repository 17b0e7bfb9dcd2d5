//! What is in order and waits for the application, and the cursor that lends it out.
//!
//! A live frame stays where it was received; only a repaired or held one is copied here. Filtering happens as events
//! are taken, so a change of patterns or of a member's slots applies from the very next one.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::internal::{Filter, Frame, FrameHeader};
use tickcast_wire::{Channel, Event, Message, Notice, Seq, Timestamp, Via};

use super::share::Share;
use crate::Stats;

/// Past this many copied bytes, held frames wait for the application.
const ENOUGH_BYTES: usize = 256 << 10;
/// Past this many, frames that arrive in order do too.
const LIMIT_BYTES: usize = 2 << 20;

/// A checked frame, and how it came.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    pub(super) frame: Frame<'a>,
    pub(super) via: Via,
    /// Where it lies in the receive buffer, if it does.
    pub(super) received_at: Option<usize>,
}

/// Consecutive messages.
#[derive(Clone)]
struct Span {
    in_receive_buffer: bool,
    /// The offset and the number of the first message that has not been taken.
    at: usize,
    numbers: Range<Seq>,
    channel: Channel,
    send_time: Timestamp,
    via: Via,
    /// Everything before it on its channel has been dealt with.
    in_order: bool,
    /// It began as a whole frame, whose header lies before it.
    is_frame: bool,
}

enum Item {
    Span(Span),
    Notice(Notice),
    /// Where a channel starts, for a member's offsets. It is queued so that it cannot overtake a snapshot.
    Position(Channel, Seq),
}

pub(super) struct Ready {
    items: VecDeque<Item>,
    copies: Vec<u8>,
    /// The span being taken, and where the message that is lent out starts.
    span: Span,
    lent_at: usize,
    lent_notice: Option<Notice>,
    pub(super) lends_from_receive_buffer: bool,
    /// Each span is taken whole and unfiltered, with the header before it.
    pub(super) lends_frames: bool,
    pub(super) filter: Filter,
    pub(super) share: Option<Share>,
    /// A bit for each channel that skips messages until the first whose time is not before `start_time`.
    pub(super) awaiting_time: u64,
    pub(super) start_time: Timestamp,
    /// The first topic that no pattern matched, for a hint.
    pub(super) unwanted_topic: Option<String>,
}

impl Ready {
    pub(super) fn new(filter: Filter, share: Option<Share>) -> Self {
        let (numbers, channel, send_time, via) = (Seq(0)..Seq(0), Channel(0), Timestamp(0), Via::Live);
        Self {
            items: VecDeque::with_capacity(8192),
            copies: Vec::with_capacity(LIMIT_BYTES + Frame::MAX_BYTES),
            span: Span {
                in_receive_buffer: false,
                at: 0,
                numbers,
                channel,
                send_time,
                via,
                in_order: true,
                is_frame: false,
            },
            lent_at: 0,
            lent_notice: None,
            lends_from_receive_buffer: false,
            lends_frames: false,
            filter,
            share,
            awaiting_time: 0,
            start_time: Timestamp(0),
            unwanted_topic: None,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty() && self.span.numbers.is_empty()
    }

    pub(super) fn has_enough(&self) -> bool {
        self.copies.len() >= ENOUGH_BYTES
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.copies.len() >= LIMIT_BYTES
    }

    /// The first number of a channel's stream that is queued and has not been taken.
    pub(super) fn next_in_order(&self, channel: Channel) -> Option<Seq> {
        let queued = self.items.iter().filter_map(|item| if let Item::Span(span) = item { Some(span) } else { None });
        let mut spans = [&self.span].into_iter().chain(queued).filter(|span| !span.numbers.is_empty());
        spans
            .find(|span| span.channel == channel && span.in_order && span.via != Via::Snapshot)
            .map(|span| span.numbers.start)
    }

    pub(super) fn push_notice(&mut self, notice: Notice) {
        self.items.push_back(Item::Notice(notice));
    }

    pub(super) fn push_position(&mut self, channel: Channel, position: Seq) {
        self.items.push_back(Item::Position(channel, position));
    }

    /// Queues a whole frame that is next in order.
    #[inline]
    pub(super) fn push_frame(&mut self, Arrival { frame, via, received_at }: Arrival<'_>) {
        let at = received_at.unwrap_or(self.copies.len()) + FrameHeader::BYTES;
        if frame.count() > 1 {
            self.filter.prepare(frame.messages(via).map(|message| message.topic_bytes()));
        }
        self.lends_from_receive_buffer |= received_at.is_some();
        if received_at.is_none() {
            self.copies.extend_from_slice(frame.as_bytes());
        }
        self.items.push_back(Item::Span(Span {
            in_receive_buffer: received_at.is_some(),
            at,
            numbers: frame.first()..frame.end(),
            channel: frame.channel(),
            send_time: frame.send_time(),
            via,
            in_order: true,
            is_frame: true,
        }));
    }

    pub(super) fn push_message(&mut self, message: &Message<'_>, in_order: bool) {
        let at = self.copies.len();
        self.copies.extend_from_slice(message.as_bytes());
        self.items.push_back(Item::Span(Span {
            in_receive_buffer: false,
            at,
            numbers: message.seq()..message.seq() + 1,
            channel: message.channel(),
            send_time: message.send_time(),
            via: message.via(),
            in_order,
            is_frame: false,
        }));
    }

    /// Forgets a channel's messages and the notices that have a place among them, since they will come again.
    pub(super) fn discard(&mut self, channel: Channel) {
        if self.span.channel == channel {
            self.span.numbers.start = self.span.numbers.end;
        }
        self.items.retain(|item| match item {
            Item::Span(Span { channel: about, .. }) | Item::Position(about, _) => *about != channel,
            Item::Notice(notice) => super::share::position_after(notice).is_none_or(|(about, _)| about != channel),
        });
    }

    /// Moves to the next event that the application wants. Returns `false` when nothing is left.
    #[inline(always)]
    pub(super) fn advance(&mut self, receive_buffer: &[u8], stats: &mut Stats) -> bool {
        loop {
            if self.span.numbers.is_empty() {
                match self.items.pop_front() {
                    Some(Item::Span(span)) => {
                        (self.span, self.lent_notice) = (span, None);
                        if self.lends_frames {
                            (self.lent_at, self.span.numbers.start) = (self.span.at, self.span.numbers.end);
                            return true;
                        }
                    }
                    Some(Item::Notice(notice)) if self.lend_notice(notice, stats) => return true,
                    Some(Item::Notice(_)) => continue,
                    Some(Item::Position(channel, position)) => {
                        self.share.iter_mut().for_each(|share| share.progress.move_to(channel, position));
                        continue;
                    }
                    None => {
                        // Clearing the empty queue takes it back to memory that is in the cache.
                        self.items.clear();
                        self.copies.clear();
                        self.lends_from_receive_buffer = false;
                        return false;
                    }
                }
            }
            let span = &mut self.span;
            let bytes = if span.in_receive_buffer { receive_buffer } else { &self.copies };
            let message = Message::parse(&bytes[span.at..], span.channel, span.numbers.start, span.send_time, span.via);
            let message = message.expect("the frame was checked when it arrived");
            self.lent_at = span.at;
            span.at += message.stride();
            span.numbers.start.0 += 1;
            if self.awaiting_time != 0 && message.time() >= self.start_time {
                self.awaiting_time &= !(1 << span.channel.0);
            }
            let ours = self.share.as_mut().is_none_or(|share| share.takes(&message, span.in_order));
            if ours && self.awaiting_time >> span.channel.0 & 1 == 0 {
                if self.filter.matches(message.topic_bytes()) {
                    stats.delivered += 1;
                    if span.via != Via::Live {
                        *(if span.via == Via::Repair { &mut stats.repaired } else { &mut stats.replayed }) += 1;
                    }
                    return true;
                }
                self.unwanted_topic.get_or_insert_with(|| message.topic().into());
            }
            stats.filtered += 1;
        }
    }

    #[cold]
    fn lend_notice(&mut self, notice: Notice, stats: &mut Stats) -> bool {
        if self.share.as_mut().is_some_and(|share| !share.takes_notice(&notice)) {
            return false;
        }
        match notice {
            Notice::Lost { first, last, .. } => stats.lost += last - first + 1,
            Notice::Break { .. } => stats.breaks += 1,
            _ => {}
        }
        self.lent_notice = Some(notice);
        true
    }

    /// The frame that [`Ready::advance`] last moved to. `None` for a notice, or for only a part of a frame.
    pub(super) fn current_frame<'a>(&'a self, receive_buffer: &'a [u8]) -> Option<Frame<'a>> {
        let bytes = if self.span.in_receive_buffer { receive_buffer } else { &self.copies };
        let at = (self.span.is_frame && self.lent_notice.is_none()).then(|| self.lent_at - FrameHeader::BYTES)?;
        Frame::already_checked(&bytes[at..]).ok()
    }

    /// The event that [`Ready::advance`] last moved to.
    #[inline]
    pub(super) fn current<'a>(&'a self, receive_buffer: &'a [u8]) -> Option<Event<'a>> {
        if let Some(notice) = self.lent_notice {
            return Some(Event::Notice(notice));
        }
        let span = &self.span;
        let bytes = if span.in_receive_buffer { receive_buffer } else { &self.copies };
        let seq = span.numbers.start.previous();
        Message::parse(bytes.get(self.lent_at..)?, span.channel, seq, span.send_time, span.via).map(Event::Message)
    }
}
