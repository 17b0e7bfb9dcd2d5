//! What is known of one channel's stream, which decides whether its books can be valid.

use std::collections::BTreeSet;

use tickcast_wire::Seq;

use crate::entry::Entry;
use crate::values::Invalid;

pub(crate) struct ChannelState {
    /// What a book is before its first message: valid, if all that came before was seen.
    pub(crate) start: Option<Invalid>,
    /// `begin` has promised that a snapshot, if one comes now, has whole books.
    pub(crate) trusts_snapshot: bool,
    /// Messages of a snapshot have come, and its end has not.
    pub(crate) in_snapshot: bool,
    /// A `clear` up to here has a loss after it, even if the notice came first.
    pub(crate) lost_through: Seq,
    /// The entries that have had a message since the last loss, so that a run of losses does not visit every book.
    pub(crate) exposed: BTreeSet<u32>,
}

impl ChannelState {
    pub(crate) fn new(whole: bool) -> Self {
        Self {
            start: (!whole).then_some(Invalid::JoinedLate),
            trusts_snapshot: whole,
            in_snapshot: false,
            lost_through: Seq::default(),
            exposed: BTreeSet::new(),
        }
    }

    #[inline]
    pub(crate) fn expose(&mut self, at: u32, entry: &mut Entry) {
        if !std::mem::replace(&mut entry.is_exposed, true) {
            self.exposed.insert(at);
        }
    }
}
