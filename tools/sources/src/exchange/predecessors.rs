//! Feeds that the log has and this run does not name. An address changes with a backup server or swapped lines, so a
//! feed that turns out to carry the session of one of them is that source, and does not publish the session again.

use std::mem::discriminant;

use tickcast_formats::InputOptions;
use tickcast_formats::internal::Session;
use tickcast_wire::internal::{Position, SourceId};

use super::cursor::Mark;
use super::history::{History, digest};
use super::seams::{ExchangeError, Sink};

pub(super) struct Predecessors {
    /// Two feeds with names of their own are never the same.
    is_named: bool,
    all: Vec<(SourceId, History)>,
}

impl Predecessors {
    pub(super) fn new(is_named: bool) -> Self {
        Self { is_named, all: Vec::new() }
    }

    /// Returns the source's history if it may be this feed's.
    pub(super) fn add(&mut self, source: SourceId, logged: &[Position]) -> Option<&History> {
        let history = History::of(logged).ok()?.filter(|it| !(self.is_named && it.highest.detail.is_named))?;
        self.all.push((source, history));
        self.all.last().map(|(_, history)| history)
    }

    /// Where one was left unfinished, if a feed that starts with this session would publish the same topics.
    pub(super) fn unfinished(&self, session: Session, options: &InputOptions) -> Option<Mark> {
        let marks = self.all.iter().filter(|(_, it)| !it.has_ended()).map(|(_, it)| it.highest);
        let mut alike = marks.filter(|it| discriminant(&it.detail.session) == discriminant(&session));
        alike.find(|it| it.detail.session != session && it.detail.options == digest(options))
    }

    /// Takes over the one that has this session. Two venues may give their sessions one name, so it does not guess.
    pub(super) fn take_over(
        &mut self,
        session: Session,
        options: &InputOptions,
        sink: &mut impl Sink,
    ) -> Result<Option<History>, ExchangeError> {
        let mut same = self.all.extract_if(.., |(_, it)| it.highest.detail.session == session);
        let Some((source, history)) = same.next() else { return Ok(None) };
        if same.next().is_none() && history.highest.detail.options == digest(options) && sink.take_over(source) {
            Ok(Some(history))
        } else if self.is_named {
            Ok(None)
        } else {
            Err(ExchangeError(format!(
                "the log has {session} from another address, and cannot tell whether this is the same feed; if it is, \
                 give name= with the earlier name, or the earlier URL up to its ?, and if not, give a new name="
            )))
        }
    }
}
