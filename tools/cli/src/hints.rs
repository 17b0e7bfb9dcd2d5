//! Says which of a subscription's patterns match no topic, and what may have been meant. It asks gap-fill, on a thread of
//! its own, until that has topics to compare them with.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use tickcast_gapfill::internal::nearest::{self, Unmatched};
use tickcast_wire::{Feed, Pattern};

use crate::census;
use crate::signals::stopping;

/// The wait before the first look, which doubles up to the second.
const WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(16)];

/// Dropping it ends the looking.
pub(crate) struct PatternHints(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl PatternHints {
    /// Call it before pinning this thread.
    pub(crate) fn start(feed: &Feed, patterns: &[Pattern]) -> Self {
        if patterns.is_empty() {
            return Self(None);
        }
        let (feed, patterns, (hurry, hurried)) = (feed.clone(), patterns.to_vec(), mpsc::channel());
        let thread = tickcast_host::spawn_background("hints", move || {
            let mut wait = WAITS[0];
            loop {
                let is_last = match hurried.recv_timeout(wait) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    woken => woken.is_ok(),
                };
                match look(&feed, &patterns) {
                    Some(hints) => return hints.iter().for_each(|hint| tracing::warn!("{hint}")),
                    None if is_last => return,
                    None => wait = WAITS[1].min(2 * wait),
                }
            }
        });
        Self(thread.ok().map(|thread| (hurry, thread)))
    }

    /// Looks now, if it has yet to, for a run that is over and may have got nothing for some pattern.
    pub(crate) fn finish(self) {
        if let Some((hurry, thread)) = self.0.filter(|_| !stopping()) {
            let _ = hurry.send(());
            let _ = thread.join();
        }
    }
}

/// `None` if no topic is known yet.
fn look(feed: &Feed, patterns: &[Pattern]) -> Option<Vec<String>> {
    let (feed, mut unmatched, mut topics) = (census::ask_servers(feed).0?, Unmatched::new(patterns), BTreeSet::new());
    // The matching topics first, which usually settle it at once.
    let matching = census::snapshot(&feed, unmatched.patterns().to_vec().as_slice(), |message| {
        unmatched.note(message.topic_bytes());
        !unmatched.patterns().is_empty()
    });
    if matching.is_ok() && unmatched.patterns().is_empty() {
        return Some(Vec::new());
    }
    let all = census::snapshot(&feed, &[], |message| {
        topics.insert(message.topic().to_owned());
        topics.len() < nearest::MAX_TOPICS
    });
    (all.is_ok() && !topics.is_empty()).then(|| nearest::hints(unmatched.patterns(), &topics))
}

/// For the hints of a replay that is over.
pub(crate) fn say_all(hints: Vec<String>) {
    hints.iter().for_each(|hint| tracing::warn!("{hint}"));
}
