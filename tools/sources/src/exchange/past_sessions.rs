//! What has been published of a feed's sessions, by earlier runs and by this one. It decides where a session that the
//! handler adopts begins, so that none is published twice.

use tickcast_formats::InputOptions;
use tickcast_formats::internal::{Sequencer, Session};

use super::cursor::Mark;
use super::history::History;
use super::predecessors::Predecessors;
use super::report::Report;
use super::seams::{ExchangeError, Sink};
use super::stream::Stream;
use super::translator::Translator;

const MAX_LEFT_SESSIONS: usize = 64;

pub(super) struct PastSessions {
    /// Until the first session is chosen.
    history: Option<History>,
    pub(super) predecessors: Predecessors,
    /// Whether the feed's positions are logged under a name that an operator gave.
    is_named: bool,
    /// A session that the log has to its end is published anew.
    pub(super) is_again: bool,
    /// Where this run left other sessions.
    left: Vec<Mark>,
}

impl PastSessions {
    pub(super) fn new(history: Option<History>, is_named: bool) -> Self {
        Self { history, predecessors: Predecessors::new(is_named), is_named, is_again: false, left: Vec::new() }
    }

    /// The log's highest position, until the first session is chosen.
    pub(super) fn last_logged(&self) -> Option<Mark> {
        self.history.as_ref().map(|history| history.highest)
    }

    /// The session that the last run was in.
    pub(super) fn unfinished(&self) -> Option<Session> {
        self.history.as_ref().filter(|history| !history.has_ended()).map(|history| history.highest.detail.session)
    }

    /// The translator of a session that takes the place of the `old` stream, if there is one. `None` if the log has all
    /// of that session.
    pub(super) fn begin(
        &mut self,
        session: Session,
        sequencer: &Sequencer,
        old: Option<&mut Stream>,
        options: &InputOptions,
        report: &mut Report,
        sink: &mut impl Sink,
    ) -> Result<Option<Translator>, ExchangeError> {
        if old.is_none()
            && self.history.as_ref().is_none_or(|history| history.highest.detail.session != session)
            && let Some(history) = self.predecessors.take_over(session, options, sink)?
        {
            tracing::warn!("{}: the log has {session} under another name, and this goes on from there", report.name);
            self.is_named = history.highest.detail.is_named;
            self.history = Some(history);
        }
        let history = self.history.take();
        let mut translator = match (&history, old) {
            (Some(history), _)
                if history.highest.detail.session == session && !(self.is_again && history.has_ended()) =>
            {
                let end = history.highest.first_untouched();
                // With any other number, only its messages can show whether it is the same.
                if history.has_ended() && sequencer.seen() == Some(end..end) {
                    report.say_published(session);
                    return Ok(None);
                }
                Translator::resume(history, options, report, sink)
            }
            (_, Some(old)) => {
                let last = old.translator.abandon(sink);
                let mut translator = Translator::new(session, Some((last, false)), options, report, sink);
                if session == old.session {
                    old.undercurrent.left_at().into_iter().for_each(|it| translator.return_to(it));
                } else {
                    self.left.extract_if(.., |it| it.detail.session == session).for_each(|it| translator.return_to(it));
                    self.left.push(last);
                }
                translator
            }
            _ => {
                self.left.extend(history.as_ref().map(|it| it.highest).filter(|it| it.detail.session != session));
                let previous = history.as_ref().map(|history| (history.highest, history.has_ended()));
                let previous = previous.or_else(|| Some((self.predecessors.unfinished(session, options)?, false)));
                Translator::new(session, previous, options, report, sink)
            }
        };
        translator.set_named(self.is_named);
        self.left.drain(..self.left.len().saturating_sub(MAX_LEFT_SESSIONS));
        Ok(Some(translator))
    }
}
