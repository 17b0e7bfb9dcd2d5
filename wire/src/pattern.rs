//! Patterns: which topics a subscriber wants. One that could never match what its author meant is refused.

use std::{fmt, str::FromStr};

use crate::Topic;

/// A topic with wildcards.
///
/// | Pattern | Matches |
/// |---|---|
/// | `EQ/US/NYSE/AA` | that topic only |
/// | `EQ/US/NYSE/AA*` | a last level that starts with `AA` |
/// | `EQ/US/*/AAPL` | any one level in the place of `*` |
/// | `EQ/US/>` or `EQ/US/` | one or more further levels |
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Box<str>);

/// Why a text is not a [`Pattern`], with a hint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a pattern: {hint}")]
pub struct PatternError {
    text: String,
    hint: &'static str,
}

/// One level of a pattern.
#[derive(Clone, Copy)]
pub(crate) enum Level<'a> {
    Exact(&'a [u8]),
    Prefix(&'a [u8]),
    Rest,
}

impl Pattern {
    /// Checks a pattern.
    pub fn new(text: &str) -> Result<Self, PatternError> {
        let refuse = |hint| Err(PatternError { text: text.chars().take(300).collect(), hint });
        let whole = if text.ends_with('/') { format!("{text}>") } else { text.to_owned() };
        let shortest_match: usize = whole.split('/').map(|level| level.trim_end_matches('*').len().max(1) + 1).sum();
        if whole.len() > Topic::MAX_BYTES + 2 || shortest_match - 1 > Topic::MAX_BYTES {
            return refuse("it is longer than any topic, which has at most 250 bytes");
        }
        if text.chars().any(char::is_control) {
            return refuse("it has a control character, which no topic has");
        }
        let mut levels = whole.split('/').peekable();
        while let Some(level) = levels.next() {
            if level.is_empty() {
                return refuse("it has an empty level; write * for any one level, as in EQ/*/IBM");
            } else if level == ">" && levels.peek().is_some() {
                return refuse("> can only be the last level; write * for any one level, as in EQ/*/IBM");
            } else if level != ">" && level.contains('>') {
                return refuse("> must be a level of its own, as in EQ/US/>");
            } else if level.strip_suffix('*').unwrap_or(level).contains('*') {
                return refuse("* can only end a level, as in EQ/US/NYSE/AA*");
            }
        }
        Ok(Self(whole.into()))
    }

    /// The pattern that matches every topic.
    pub fn everything() -> Self {
        Self(">".into())
    }

    /// The pattern's text, with a final `/` written as `/>`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What every matching topic starts with.
    pub fn literal_prefix(&self) -> &str {
        self.0.split(['*', '>']).next().unwrap_or_default()
    }

    /// Whether it can match a topic that starts with `prefix`.
    pub(crate) fn overlaps(&self, prefix: &str) -> bool {
        let mut levels = self.levels();
        let mut parts = prefix.as_bytes().split(|&byte| byte == b'/').peekable();
        while let Some(part) = parts.next() {
            let unfinished = parts.peek().is_none();
            let possible = match levels.next() {
                Some(Level::Rest) => return true,
                Some(Level::Exact(exact)) => exact == part || unfinished && exact.starts_with(part),
                Some(Level::Prefix(start)) => part.starts_with(start) || unfinished && start.starts_with(part),
                None => false,
            };
            if !possible {
                return false;
            }
        }
        true
    }

    pub(crate) fn levels(&self) -> impl Iterator<Item = Level<'_>> {
        self.0.as_bytes().split(|&byte| byte == b'/').map(|level| match level {
            b">" => Level::Rest,
            [prefix @ .., b'*'] => Level::Prefix(prefix),
            _ => Level::Exact(level),
        })
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        Self::new(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
