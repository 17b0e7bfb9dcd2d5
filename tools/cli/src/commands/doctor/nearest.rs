//! For a pattern that matches no topic, finds the patterns that its author may have meant. Each of them does match.

use std::collections::BTreeSet;
use std::ops::Bound;

use tickcast_wire::Pattern;
use tickcast_wire::internal::Filter;

const OFFERED: usize = 3;
/// What each kind of mistake costs. A letter's is for each one that is wrong, added, left out or swapped.
const CASE: usize = 1;
const SLASH: usize = 1;
const LETTER: usize = 2;
const LEVELS_LEFT_OUT: usize = 3;
const LEVEL_TOO_MANY: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct Miss {
    pub(super) pattern: String,
    pub(super) nearest: Vec<String>,
    /// It differs only slightly from a topic, and not in its symbol, so it is a mistake even if some topics are unknown.
    pub(super) is_typo: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Guess {
    cost: usize,
    changes_symbol: bool,
    text: String,
}

pub(super) fn matches_any(pattern: &Pattern, topics: &BTreeSet<String>) -> bool {
    let (prefix, mut filter) = (pattern.literal_prefix(), Filter::from_iter([pattern.clone()]));
    let from_prefix = topics.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
    from_prefix.take_while(|topic| topic.starts_with(prefix)).any(|topic| filter.matches(topic.as_bytes()))
}

pub(super) fn miss(pattern: &Pattern, topics: &BTreeSet<String>) -> Miss {
    let text = pattern.as_str();
    let (levels, mut best) = (text.split('/').collect::<Vec<_>>(), Vec::<Guess>::new());
    for topic in topics {
        let topic: Vec<_> = topic.split('/').collect();
        for guess in [Some(level_by_level(&levels, &topic)), by_last_level(&levels, &topic)].into_iter().flatten() {
            if !best.iter().any(|it| it.text == guess.text && it.cost <= guess.cost) {
                best.retain(|it| it.text != guess.text);
                best.insert(best.partition_point(|it| *it < guess), guess);
                best.truncate(OFFERED);
            }
        }
    }
    let least = best.first().map_or(0, |guess| guess.cost);
    Miss {
        pattern: text.strip_suffix('>').filter(|prefix| !prefix.is_empty()).unwrap_or(text).into(),
        is_typo: best.first().is_some_and(|guess| guess.cost <= 2 * LETTER && !guess.changes_symbol),
        nearest: best.into_iter().filter(|guess| guess.cost <= least + least / 2).map(|guess| guess.text).collect(),
    }
}

/// Keeps the levels that fit the topic, and takes the topic's for those that do not.
fn level_by_level(levels: &[&str], topic: &[&str]) -> Guess {
    let (is_prefix, levels) = levels.strip_suffix(&[">"]).map_or((false, levels), |levels| (true, levels));
    let (mut cost, mut changes_symbol, mut corrected) = (0, false, Vec::new());
    let mut changes_case = false;
    for (at, (level, theirs)) in levels.iter().zip(topic).enumerate() {
        let (start, star) = level.strip_suffix('*').map_or((*level, ""), |start| (start, "*"));
        let cut = theirs.char_indices().nth(start.chars().count()).filter(|_| !star.is_empty());
        let theirs = &theirs[..cut.map_or(theirs.len(), |(end, _)| end)];
        if start != theirs {
            let letters = strsim::osa_distance(&start.to_lowercase(), &theirs.to_lowercase());
            cost += LETTER * letters;
            changes_case |= letters == 0;
            changes_symbol |= letters > 0 && at + 1 == topic.len();
        }
        corrected.push(format!("{theirs}{star}"));
    }
    let goes_on = topic.len() > levels.len();
    cost += CASE * usize::from(changes_case);
    cost += SLASH * usize::from(goes_on != is_prefix) + LEVEL_TOO_MANY * levels.len().saturating_sub(topic.len());
    Guess { cost, changes_symbol, text: corrected.join("/") + if goes_on { "/" } else { "" } }
}

/// For a symbol or a venue that was given without all that comes before it.
fn by_last_level(levels: &[&str], topic: &[&str]) -> Option<Guess> {
    let last = levels.iter().rfind(|level| !matches!(**level, ">" | "*"))?.trim_end_matches('*');
    let at = topic.iter().rposition(|level| level.eq_ignore_ascii_case(last))?;
    // With as many levels, it is the same symbol somewhere else, and the one that was asked for may only be quiet.
    let changes_symbol = levels.len() == topic.len();
    let text = topic[..=at].join("/") + if at + 1 < topic.len() { "/" } else { "" };
    Some(Guess { cost: LEVELS_LEFT_OUT, changes_symbol, text })
}
