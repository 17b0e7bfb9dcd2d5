//! What the log holds of a source, as its channels' positions tell it.

use tickcast_formats::InputOptions;
use tickcast_wire::internal::{Position, SourceId};

use super::cursor::Mark;
use super::seams::ExchangeError;

/// Of the options that decide which ticks a message gives.
pub(super) fn digest(options: &InputOptions) -> u16 {
    SourceId::named(format!("{:?} {:?}", options.book, options.topic)).0 as u16
}

/// What the log holds of a source.
pub(super) struct History {
    /// `None` if some channel has nothing of it.
    pub(super) lowest: Option<Mark>,
    pub(super) highest: Mark,
    pub(super) channels: Vec<Position>,
}

impl History {
    /// From each channel's position, if the log has any.
    pub(super) fn of(logged: &[Position]) -> Result<Option<Self>, ExchangeError> {
        let by_number = |position: &&Position| position.number();
        let Some(highest) = logged.iter().max_by_key(by_number).filter(|it| it.number() > 0) else { return Ok(None) };
        let highest = Mark::of(highest).ok_or_else(|| {
            ExchangeError("the log has another kind of source with this name; give this one its own with name=".into())
        })?;
        Ok(Some(Self {
            lowest: logged.iter().min_by_key(by_number).and_then(Mark::of),
            highest,
            channels: logged.into(),
        }))
    }

    /// Whether every channel has the whole of the last session.
    pub(super) fn has_ended(&self) -> bool {
        self.lowest.is_some_and(|lowest| lowest.is_with(&self.highest) && lowest.detail.has_ended)
    }
}
