//! A session that is read again, up to what the log holds of it. Names come round again, so its messages are compared
//! with the log's fingerprint, and the run stops rather than pass over those of another session.

use tickcast_formats::internal::{ClockState, Origin, Session};

use super::cursor::Mark;
use super::fingerprint::{Fingerprint, Reading, agree};
use super::seams::ExchangeError;
use super::undercurrent::FAR;

/// No session has this many messages, so a log that is further ahead of the venue has followed stray packets.
const LONGEST_SESSION: u64 = 1 << 32;

pub(super) struct Resume {
    session: Session,
    /// Every channel has all ticks of the messages before this one.
    pub(super) from: u64,
    /// No channel has a tick of this message.
    pub(super) until: u64,
    /// The clock at `from`, until it is set.
    pub(super) clock: Option<ClockState>,
    /// Nothing could be published from this message on, since one was missing.
    pub(super) lost_from: Option<u64>,
    /// The log's fingerprint before `until`.
    pub(super) print: Fingerprint,
    /// A message has been read that the log is known to have.
    is_recognized: bool,
    /// A message that had just happened was passed over.
    has_passed_news: bool,
    /// The log has the session's end, and nothing has shown a later message.
    pub(super) is_repeat: bool,
    /// If this turns out to be another session, the log lacks both the end of its own and a gap for that.
    pub(super) owes_gap: bool,
}

impl Resume {
    /// From where this run left the session.
    pub(super) fn of_this_run(left: Mark) -> Self {
        Self {
            session: left.detail.session,
            from: left.first_untouched(),
            until: left.first_untouched(),
            clock: left.detail.clock,
            lost_from: None,
            print: left.detail.print,
            is_recognized: false,
            has_passed_news: false,
            is_repeat: false,
            owes_gap: false,
        }
    }

    /// Up to the highest position that an earlier run has logged.
    pub(super) fn of_log(highest: Mark, from: u64, clock: Option<ClockState>, has_ended: bool) -> Self {
        Self { from, clock, is_repeat: has_ended, owes_gap: !has_ended, ..Self::of_this_run(highest) }
    }

    /// Compares the message that has just been added to `reading` with what the log says of it.
    pub(super) fn compare(&mut self, number: u64, origin: Origin, reading: &Reading) -> Result<(), ExchangeError> {
        if number >= self.until {
            return Ok(());
        }
        let (logged, read, is_last) = (self.print, reading.before(number + 1), number + 1 == self.until);
        let verdict = match agree(logged.all, read.all) {
            all if is_last => [agree(logged.last, read.last), all].into_iter().flatten().min(),
            _ => agree(logged.first, read.first).filter(|_| number == 1),
        };
        self.is_recognized |= verdict == Some(true);
        self.has_passed_news |= origin == Origin::Line && number > 0;
        if verdict == Some(false) {
            Err(self.doubt("this one has other messages"))
        } else if is_last && self.has_passed_news && !self.is_recognized {
            Err(self.doubt("nothing shows whether this is the same"))
        } else if origin == Origin::Line && number > 0 {
            self.check_present(number)
        } else {
            Ok(())
        }
    }

    /// The venue's present is at this number. Fails if that is so far behind the log that all would be passed over for
    /// long, in what may be another session.
    pub(super) fn check_present(&self, number: u64) -> Result<(), ExchangeError> {
        let limit = if self.is_recognized { LONGEST_SESSION } else { FAR };
        if number + limit < self.until {
            return Err(self.doubt(&format!("nothing shows whether this one, at {number}, is the same")));
        }
        Ok(())
    }

    #[cold]
    pub(super) fn doubt(&self, why: &str) -> ExchangeError {
        let (session, last) = (self.session, self.until - 1);
        let cure = if self.is_repeat { "give --again" } else { "give a new --dir" };
        ExchangeError(format!(
            "the log has {session} up to message {last}, and {why}; to publish it as a new session, {cure}"
        ))
    }
}
