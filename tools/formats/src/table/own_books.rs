//! Which books of tickcast's own lines are whole. Publishing numbers the lines anew and turns their losses into gaps
//! that spoil no book by themselves, so where a book may lack a message, a partial `clear` is added to say so.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_wire::{Body, Channel, Clear, Seq, Timestamp};

use super::own_snapshots::OwnSnapshots;
use crate::batch::Batch;
use crate::market::MAX_SYMBOLS;
use crate::notice_copies::NoticeCopies;
use crate::parser::{Context, state_of};

const STARTS_LATE: &str = "books whose start the recording lacks, which are partial";
const OF_DATA_SET: &str =
    "every book is partial, as in any rows of tickcast record; for whole books, replay the archive";

/// Where a line stood in the feed that it was recorded from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) channel: Channel,
    pub(super) seq: Seq,
    pub(super) is_snapshot: bool,
}

#[derive(Clone, Copy, Default, Hash)]
struct ChannelState {
    /// Whether its first line was neither its first message nor of a snapshot.
    starts_late: Option<bool>,
    lost_through: Option<Seq>,
}

#[derive(Default)]
struct Tracked {
    is_whole: bool,
    is_listed: bool,
    /// What has been given of it is of this session. With `None`, it has had only a bad row.
    session: Option<u64>,
}

#[derive(Default)]
pub(super) struct OwnBooks {
    /// The lines are copied with each `lost` and `break`, so those add no message. All else that tells of a book's start is
    /// left behind: the numbers, `via`, and the change of session.
    pub(super) is_copy: bool,
    /// The lines are from `tickcast record`, which keeps a book's clears, changes and losses in different files. Nothing
    /// shows that all of those were named, or puts them in order again, so no book is whole.
    pub(super) is_of_data_set: bool,
    pub(super) copies: NoticeCopies,
    pub(super) snapshots: OwnSnapshots,
    books: HashMap<Box<[u8]>, Tracked, RandomState>,
    /// Every book that is whole, and some that were. A run of losses then costs no more than one.
    whole: Vec<Box<[u8]>>,
    /// By number, up to the highest that has been seen.
    channels: Vec<ChannelState>,
    /// How many notices about sources there have been.
    pub(super) notices: u64,
    /// How many times the session has changed.
    session: u64,
    /// A message of any book may be missing, even of one that has not been named yet.
    has_loss: bool,
    latest_time: Timestamp,
}

fn partial() -> Clear {
    Clear::new().with_partial(true)
}

impl OwnBooks {
    pub(super) fn new(context: &Context) -> Self {
        Self { is_copy: context.options.is_copy, ..Self::default() }
    }

    /// `None` once there is a book.
    pub(super) fn state(&self) -> Option<u32> {
        self.books.is_empty().then(|| state_of((&self.channels, self.session, self.has_loss, self.notices)))
    }

    #[inline]
    fn channel(&mut self, channel: Channel) -> &mut ChannelState {
        let index = usize::from(channel.0);
        if index >= self.channels.len() {
            self.channels.resize(index + 1, ChannelState::default());
        }
        &mut self.channels[index]
    }

    /// Takes note of a line of any kind.
    #[inline]
    pub(super) fn see(&mut self, origin: Origin) {
        self.channel(origin.channel).starts_late.get_or_insert(origin.seq > Seq::FIRST && !origin.is_snapshot);
    }

    /// Comes before a depth message is given, and may add a `clear` or make one partial. An error ends the file.
    pub(super) fn admit(
        &mut self,
        topic: &[u8],
        time: Timestamp,
        body: &mut Body<'_>,
        origin: Option<Origin>,
        out: &mut Batch,
    ) -> Result<(), String> {
        self.latest_time = time;
        let channel = origin.map(|origin| *self.channel(origin.channel)).unwrap_or_default();
        let (book, is_new) = match self.books.get_mut(topic) {
            Some(book) => (book, false),
            None => (self.add(topic)?, true),
        };
        let (before, was_whole) = (book.session, book.is_whole);
        if is_new && self.is_of_data_set {
            out.remarks.assume(OF_DATA_SET);
        }
        let is_whole = match body {
            Body::Clear(clear) => {
                // A snapshot's holes may be reported ahead of the messages that precede them.
                let precedes_hole = origin.is_some_and(|it| it.is_snapshot && Some(it.seq) <= channel.lost_through);
                if precedes_hole || self.is_of_data_set {
                    *clear = clear.with_partial(true);
                }
                !clear.partial()
            }
            _ if before == Some(self.session) => return Ok(()),
            _ => {
                let starts_late = channel.starts_late == Some(true);
                if starts_late && !self.is_of_data_set {
                    out.count(STARTS_LATE);
                }
                let is_whole = is_new && !self.has_loss && !starts_late && !self.is_of_data_set;
                if !is_whole {
                    out.push(topic, time, partial().with_last(false).into());
                }
                is_whole
            }
        };
        if let (true, Body::Clear(_), Some(origin)) = (is_whole, &body, origin) {
            self.copies.note_clear(origin.channel, topic);
        }
        if (before, was_whole) != (Some(self.session), is_whole)
            && let Some(book) = self.books.get_mut(topic)
        {
            (book.session, book.is_whole) = (Some(self.session), is_whole);
            if is_whole && !std::mem::replace(&mut book.is_listed, true) {
                self.whole.push(topic.into());
            }
        }
        Ok(())
    }

    fn add(&mut self, topic: &[u8]) -> Result<&mut Tracked, String> {
        if self.books.len() >= MAX_SYMBOLS && !self.books.contains_key(topic) {
            return Err(format!("more than the limit of {MAX_SYMBOLS} books; is the file damaged?"));
        }
        Ok(self.books.entry(topic.into()).or_default())
    }

    /// A `lost` or a `break` was recorded, for a channel's messages up to `through`.
    pub(super) fn recorded_loss(&mut self, channel: Channel, through: Seq, out: &mut Batch) {
        let channel = self.channel(channel);
        channel.lost_through = channel.lost_through.max(Some(through));
        self.snapshots.note_loss();
        if !self.is_copy {
            self.lose_all(out);
        }
    }

    /// The numbers start over, and what follows does not build on the books so far.
    pub(super) fn new_session(&mut self) {
        self.channels.clear();
        self.snapshots.abandon();
        self.session += 1;
    }

    /// A message of this book is missing.
    pub(super) fn lose(&mut self, topic: &[u8], out: &mut Batch) {
        match self.add(topic).map(|book| std::mem::take(&mut book.is_whole)) {
            Ok(true) => {
                self.snapshots.forget(topic);
                out.push(topic, self.latest_time, partial().into());
            }
            Ok(false) => {}
            Err(_) => self.lose_all(out),
        }
    }

    /// A message is missing that may have been of any book.
    pub(super) fn lose_all(&mut self, out: &mut Batch) {
        self.has_loss = true;
        for topic in self.whole.drain(..) {
            let Some(book) = self.books.get_mut(&topic) else { continue };
            book.is_listed = false;
            if std::mem::take(&mut book.is_whole) {
                self.snapshots.forget(&topic);
                out.push(&topic, self.latest_time, partial().into());
            }
        }
    }
}
