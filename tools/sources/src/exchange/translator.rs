//! Turns one session's ordered messages and gaps into ticks, each under its position.
//!
//! Readers' books are the decoder's, or they are marked invalid. After a restart the decoder reads silently up to what
//! the log holds. Unless it then has exactly the state of the run before, every book is given again.

use std::ops::Range;

use tickcast_formats::internal::{Arrival, ClockState, Datagram, LiveDecoder, Session};
use tickcast_formats::{BookDepth, InputOptions, Summary};
use tickcast_wire::{SourceGap, Tick};

use super::cursor::{Cursor, Mark};
use super::fingerprint::{Fingerprint, Reading};
use super::glimpse::Snapshot;
use super::history::{History, digest};
use super::reissue::Reissue;
use super::report::{Report, Trouble};
use super::resume::Resume;
use super::seams::{ExchangeError, Sink};

pub(super) struct Translator {
    decoder: LiveDecoder,
    options: InputOptions,
    cursor: Cursor,
    reading: Reading,
    resume: Option<Resume>,
    /// It replaces the books when the stream reaches its number.
    snapshot: Option<Snapshot>,
    reissue: Reissue,
    /// Whether readers may hold books and quotes that this decoder did not give.
    follows_others: bool,
    has_begun: bool,
    was_whole: bool,
}

/// Starting.
impl Translator {
    /// For a session of which the log has nothing. If it has an unfinished one, that is a gap.
    pub(super) fn new(
        session: Session,
        previous: Option<(Mark, bool)>,
        options: &InputOptions,
        report: &mut Report,
        sink: &mut impl Sink,
    ) -> Self {
        let cursor = Cursor::new(session, previous.map(|(highest, _)| highest));
        let mut translator = Self::with(cursor, previous.is_some(), options);
        if let Some((Mark { detail, .. }, false)) = previous {
            let old = detail.session;
            report.warn(Trouble::Session, format_args!("{session} follows {old}, whose end is missing; that is a gap"));
            translator.open_with_gap(report, sink);
        }
        translator
    }

    /// For the session of the log's highest position.
    pub(super) fn resume(history: &History, options: &InputOptions, report: &mut Report, sink: &mut impl Sink) -> Self {
        let History { lowest, highest, ref channels } = *history;
        let mut translator = Self::with(Cursor::resume(highest, channels), true, options);
        let same_session = lowest.filter(|lowest| lowest.is_with(&highest));
        let name = |mark: Mark| (mark.detail.session, mark.detail.print.first);
        if same_session.is_none() && lowest.is_some_and(|it| name(it) != name(highest) && !it.detail.has_ended) {
            translator.open_with_gap(report, sink);
        }
        let (start, until) = (same_session.unwrap_or(highest).detail, highest.first_untouched());
        let from = same_session.map_or(highest.detail.first, |lowest| lowest.first_incomplete()).min(until);
        translator.cursor.detail.latest_time = start.latest_time;
        translator.cursor.detail.has_ended = false;
        // With another depth or other topics, readers have none of the books that are about to change.
        translator.cursor.detail.is_plain &= translator.cursor.detail.options == highest.detail.options;
        // Readers may have dropped their books at its end.
        translator.cursor.detail.is_plain &= !history.has_ended();
        translator.cursor.detail.is_plain &= options.book == BookDepth::Top || !sink.has_break();
        let clock =
            same_session.and_then(|lowest| lowest.detail.clock).or(highest.detail.clock.map(ClockState::at_start));
        translator.reading = Reading::after(highest.detail.print);
        translator.resume = Some(Resume::of_log(highest, from, clock, history.has_ended()));
        translator
    }

    /// Makes a new translator go on where this run left the same session before.
    pub(super) fn return_to(&mut self, left: Mark) {
        let next = left.first_untouched();
        self.cursor.detail.first = next;
        self.cursor.detail.is_plain = false;
        self.reading = Reading::after(left.detail.print);
        self.resume = Some(Resume::of_this_run(left));
    }

    fn with(mut cursor: Cursor, follows_others: bool, options: &InputOptions) -> Self {
        cursor.detail.options = digest(options);
        let mut decoder = LiveDecoder::new(cursor.detail.session, options);
        if follows_others {
            decoder.follow_others();
        }
        Self {
            decoder,
            options: options.clone(),
            cursor,
            reading: Reading::default(),
            resume: None,
            snapshot: None,
            reissue: Reissue::default(),
            follows_others,
            has_begun: false,
            was_whole: true,
        }
    }

    pub(super) fn set_named(&mut self, is_named: bool) {
        self.cursor.detail.is_named = is_named;
    }

    fn open_with_gap(&mut self, report: &mut Report, sink: &mut impl Sink) {
        self.cursor.opening(sink);
        self.publish_gap(0..0, false, report, sink);
    }

    /// Starts at this message. What came before it was never wanted, so it is no gap.
    pub(super) fn join_at(&mut self, first: u64, report: &mut Report) {
        self.cursor.detail.first = first;
        self.cursor.detail.is_plain = false;
        self.has_begun = true;
        self.decoder.gap(self.cursor.detail.latest_time);
        tracing::info!("{}: joined {} at message {first}", report.name, self.cursor.detail.session);
    }
}

/// The stream.
impl Translator {
    /// Is called before a packet's messages, of which the next has this number.
    #[inline]
    pub(super) fn prepare(&mut self, datagram: &Datagram<'_>, next: u64, report: &mut Report, sink: &mut impl Sink) {
        if self.resume.is_some() {
            self.prepare_while_resuming(datagram, next, report, sink);
        }
        self.decoder.prepare(datagram);
    }

    /// Is called before each message, and when the stream has moved. Returns `false` if the books must first be
    /// [given again](Self::give_books).
    #[inline]
    pub(super) fn reach(&mut self, next: u64, report: &mut Report, sink: &mut impl Sink) -> bool {
        if self.snapshot.is_some() || self.resume.is_some() {
            self.reach_while_recovering(next, report, sink);
        }
        !self.is_giving_books()
    }

    #[inline]
    pub(super) fn message(
        &mut self,
        number: u64,
        message: &[u8],
        arrival: Arrival,
        report: &mut Report,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        self.has_begun = true;
        report.stats.messages += 1;
        self.reading.add(number, message);
        if let Some(resume) = &mut self.resume {
            resume.compare(number, arrival.origin, &self.reading)?;
        }
        let problem = self.decoder.read(message, number, arrival).map_err(ExchangeError)?;
        if self.resume.as_ref().is_some_and(|resume| number < resume.from || resume.lost_from.is_some()) {
            report.stats.reread += 1;
            self.decoder.take_ticks(|_| {});
        } else if let Some(problem) = problem {
            self.malformed(number, &problem, report, sink);
        } else if let Some((mut left, time)) = self.decoder.ticks() {
            self.describe(number + 1);
            self.cursor.detail.latest_time = time;
            if left > 1 {
                self.cursor.ticks(number, false, sink);
            }
            self.decoder.take_ticks(|tick| {
                left -= 1;
                if left == 0 {
                    self.cursor.ticks(number, true, sink);
                }
                sink.publish(tick);
            });
        }
        Ok(())
    }

    /// Is called after a packet's messages, so that those which gave no tick count as published too.
    #[inline]
    pub(super) fn pause_at(&mut self, next: u64, report: &mut Report, sink: &mut impl Sink) {
        if !self.reach(next, report, sink) || self.resume.is_some() {
            return;
        }
        if !self.decoder.is_in_event() {
            self.describe(next);
            self.cursor.before(next, sink);
        }
        if self.decoder.is_whole() != self.was_whole {
            self.note_wholeness(report);
        }
    }

    /// Brings the detail up to date, for a position after the messages before `next`.
    #[inline]
    fn describe(&mut self, next: u64) {
        self.cursor.detail.clock = self.decoder.clock();
        self.cursor.detail.print = self.reading.before(next);
    }

    /// For what only this run gives, just before the message `next`.
    fn fresh(&mut self, next: u64, sink: &mut impl Sink) {
        if next != self.cursor.mark().first_untouched() {
            self.cursor.detail.print = self.reading.before(next);
        }
        self.cursor.fresh(next, sink);
    }

    /// These messages will never come.
    pub(super) fn give_up(&mut self, missing: Range<u64>, report: &mut Report, sink: &mut impl Sink) {
        self.has_begun = true;
        self.decoder.gap(self.cursor.detail.latest_time);
        if let Some(resume) = &mut self.resume {
            resume.is_repeat &= missing.end <= resume.until;
            if self.cursor.detail.session.has_books() || missing.end > resume.from {
                resume.lost_from.get_or_insert(missing.start.max(resume.from));
            }
            return self.decoder.take_ticks(|_| {});
        }
        // The books of an earlier session are not known here, so they cannot be marked one by one.
        let marks_books = !(self.follows_others && missing.start <= 1);
        self.cursor.detail.is_plain = false;
        self.fresh(missing.end, sink);
        self.publish_gap(missing, marks_books, report, sink);
        self.decoder.take_ticks(|tick| sink.publish(tick));
    }

    /// The session has ended, just before this number.
    pub(super) fn end(&mut self, next: u64, report: &mut Report, sink: &mut impl Sink) -> Result<(), ExchangeError> {
        if let Some(resume) = self.resume.as_ref().filter(|resume| next < resume.until) {
            return Err(resume.doubt("this one has ended with fewer messages"));
        } else if self.is_repeat() {
            report.say_published(self.cursor.detail.session);
            return Ok(());
        }
        let next = next.max(self.cursor.mark().first_untouched());
        self.end_resume(next, report, sink);
        self.cursor.detail.has_ended = true;
        self.fresh(next, sink);
        Ok(())
    }

    /// Another session takes over, so no quote of this one stands. Returns its last position.
    pub(super) fn abandon(&mut self, sink: &mut impl Sink) -> Mark {
        if self.resume.is_none() && self.has_begun {
            self.cursor.detail.is_plain = false;
            self.cursor.fresh(self.cursor.mark().first_untouched(), sink);
            self.decoder.gap(self.cursor.detail.latest_time);
            self.decoder.take_ticks(|tick| sink.publish(tick));
        }
        self.cursor.mark()
    }

    #[cold]
    fn malformed(&mut self, number: u64, problem: &str, report: &mut Report, sink: &mut impl Sink) {
        report.stats.malformed += 1;
        report.warn(Trouble::Gap, format_args!("message {number} is malformed: {problem}"));
        self.describe(number + 1);
        self.cursor.ticks(number, false, sink);
        self.publish_gap(number..number + 1, true, report, sink);
        self.decoder.take_ticks(|tick| sink.publish(tick));
    }

    fn publish_gap(&mut self, missing: Range<u64>, marks_books: bool, report: &mut Report, sink: &mut impl Sink) {
        let numbers = (!missing.is_empty()).then(|| missing.start..=missing.end - 1);
        let marks_books = marks_books || !self.cursor.detail.session.has_books();
        let gap = SourceGap::new(report.name).with_numbers(numbers).with_marks_books(marks_books);
        report.stats.gaps += 1;
        report.stats.missing = report.stats.missing.saturating_add(missing.end.saturating_sub(missing.start));
        sink.publish(&Tick::source_gap(self.cursor.detail.latest_time, gap));
    }

    #[cold]
    fn note_wholeness(&mut self, report: &mut Report) {
        self.was_whole = self.decoder.is_whole();
        let cure = report.cure;
        match self.was_whole {
            _ if !self.cursor.detail.session.has_books() => {}
            true => tracing::info!("{}: the books are whole", report.name),
            false => report.warn(
                Trouble::Books,
                format_args!(
                    "books lack messages, so they are NOT VALID and give NO QUOTES, and trades may be missing; {cure}"
                ),
            ),
        }
    }
}

/// Whether what is read again is the log's session, or another of the same name.
impl Translator {
    #[cold]
    fn prepare_while_resuming(
        &mut self,
        datagram: &Datagram<'_>,
        next: u64,
        report: &mut Report,
        sink: &mut impl Sink,
    ) {
        let Some(resume) = &mut self.resume else { return };
        resume.is_repeat &= datagram.end() <= resume.until;
        if next <= 1 && !self.has_begun && resume.print.is_contradicted_by(datagram) {
            let (old, is_closed) = (self.cursor.mark(), !resume.owes_gap);
            tracing::info!("{}: {} starts with another message, so it is a new one", report.name, datagram.session);
            *self = Self::new(datagram.session, Some((old, is_closed)), &self.options, report, sink);
            self.set_named(old.detail.is_named);
        }
    }

    /// See [`Resume::check_present`].
    pub(super) fn check_present(&self, number: u64) -> Result<(), ExchangeError> {
        self.resume.as_ref().map_or(Ok(()), |resume| resume.check_present(number))
    }

    /// Whether all that has come is of a session that the log has to its end.
    #[inline]
    pub(super) fn is_repeat(&self) -> bool {
        self.resume.as_ref().is_some_and(|resume| resume.is_repeat)
    }

    pub(super) fn print(&self) -> Fingerprint {
        self.reading.before(0)
    }
}

/// Recovery.
impl Translator {
    /// Whether a snapshot could stand in for the messages from `next` on, because none of them is to be published.
    pub(super) fn is_opening(&self, next: u64) -> bool {
        self.resume.as_ref().map_or(!self.has_begun, |resume| next < resume.from && resume.lost_from.is_none())
    }

    /// Takes a snapshot. Returns the number to go on from, which is past `next` if the snapshot replaces those messages.
    pub(super) fn expect(&mut self, snapshot: Snapshot, next: u64) -> u64 {
        let number = snapshot.next;
        self.resume.iter_mut().for_each(|resume| resume.is_repeat &= number <= resume.until);
        self.snapshot = Some(snapshot);
        match &self.resume {
            Some(resume) if number <= resume.from => number,
            None if !self.has_begun => {
                self.cursor.detail.first = number;
                number
            }
            _ => next,
        }
    }

    #[cold]
    fn reach_while_recovering(&mut self, next: u64, report: &mut Report, sink: &mut impl Sink) {
        if let Some(snapshot) = self.snapshot.take_if(|it| it.next <= next).filter(|it| it.next == next) {
            report.stats.snapshots += 1;
            self.has_begun = true;
            self.cursor.detail.is_plain = false;
            self.decoder.take_books(snapshot.decoder);
            if self.follows_others || self.cursor.detail.first < next {
                self.decoder.follow_others();
            }
            self.reissue.set_references(snapshot.references);
            if self.resume.is_none() {
                self.cursor.detail.latest_time = self.cursor.detail.latest_time.max(snapshot.latest_time);
                self.start_giving_books(next, sink);
            }
        }
        let Some(resume) = self.resume.as_mut().filter(|resume| next >= resume.from) else { return };
        if let Some(clock) = resume.clock.take() {
            self.decoder.set_clock(Some(clock));
        }
        if next >= resume.until && !resume.is_repeat {
            self.end_resume(next, report, sink);
        }
    }

    fn end_resume(&mut self, next: u64, report: &mut Report, sink: &mut impl Sink) {
        let Some(resume) = self.resume.take() else { return };
        if let Some(lost_from) = resume.lost_from {
            self.cursor.detail.is_plain = false;
            self.fresh(next, sink);
            self.publish_gap(lost_from..next, false, report, sink);
            if !self.decoder.is_whole() && self.cursor.detail.session.has_books() {
                sink.withdraw_quotes(self.cursor.detail.latest_time);
            }
            let why = "since the venue cannot send the session again from its start";
            report.warn(Trouble::Gap, format_args!("the restart leaves a gap at message {lost_from}, {why}"));
        }
        tracing::info!("{}: resumed {} at message {}", report.name, self.cursor.detail.session, resume.from);
        if !self.cursor.detail.is_plain {
            self.start_giving_books(next, sink);
        }
    }

    fn start_giving_books(&mut self, next: u64, sink: &mut impl Sink) {
        self.fresh(next, sink);
        self.reissue.start();
    }

    /// Gives some more of the books, if they are being given again. Returns whether that is done.
    pub(super) fn give_books(&mut self, sink: &mut impl Sink) -> bool {
        self.reissue.give(&mut self.decoder, &mut self.cursor, sink)
    }
}

/// What is known.
impl Translator {
    /// Whether ticks are yet to come that need no further message.
    #[inline]
    pub(super) fn is_giving_books(&self) -> bool {
        self.reissue.is_under_way()
    }

    #[inline]
    pub(super) fn is_recovering(&self) -> bool {
        self.resume.is_some() || self.snapshot.is_some() || self.is_giving_books()
    }

    /// Whether only a new snapshot can make the books whole.
    #[inline]
    pub(super) fn needs_snapshot(&self) -> bool {
        !self.is_recovering() && !self.decoder.is_whole()
    }

    /// Whether a late start would be the first thing that the log has of this source.
    pub(super) fn is_first(&self) -> bool {
        !self.has_begun && !self.follows_others
    }

    pub(super) fn is_resuming(&self) -> bool {
        self.resume.is_some()
    }

    #[inline]
    pub(super) fn has_read_the_end(&self) -> bool {
        self.decoder.has_ended()
    }

    pub(super) fn mark(&self) -> Mark {
        self.cursor.mark()
    }

    pub(super) fn remarks(&self) -> &Summary {
        self.decoder.remarks()
    }
}
