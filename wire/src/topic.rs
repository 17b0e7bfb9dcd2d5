//! Topics: names in levels, such as `EQ/US/NYSE/IBM`.

use std::fmt;

/// A topic that has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic<'a>(&'a str);

/// Why a text is not a [`Topic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// Longer than [`Topic::MAX_BYTES`].
    #[error("a topic has at most 250 bytes, and this one has {0}; shorten it")]
    TooLong(usize),
    /// Nothing at all, or nothing before, between or after a `/`.
    #[error("a topic cannot have an empty level; write it like EQ/US/NYSE/IBM")]
    EmptyLevel,
    /// A control character or a wildcard.
    #[error("a topic cannot contain {0:?}; leave out control characters, * and >")]
    Forbidden(char),
    /// It was given as bytes, which are not text.
    #[error("a topic is not UTF-8; convert it from its source's encoding")]
    NotUtf8,
}

impl<'a> Topic<'a> {
    /// The longest topic.
    pub const MAX_BYTES: usize = 250;
    /// What a watermark has in place of a topic.
    pub(crate) const NONE: Self = Self("");

    /// Checks a topic: at most 250 bytes, with no empty level, control character, `*` or `>`.
    #[inline]
    pub fn new(text: &'a str) -> Result<Self, TopicError> {
        // Each byte's class has SLASH set only for `/`, so two in a row show in `class & previous`.
        const SLASH: u8 = 1;
        const UNUSUAL: u8 = 2;
        const CLASSES: [u8; 256] = {
            let (mut classes, mut byte) = ([UNUSUAL; 256], b' ');
            while byte < 0x7f {
                classes[byte as usize] = match byte {
                    b'/' => SLASH,
                    b'*' | b'>' => UNUSUAL,
                    _ => 0,
                };
                byte += 1;
            }
            classes
        };
        let (mut previous, mut suspect) = (SLASH, 0);
        for &byte in text.as_bytes() {
            let class = CLASSES[usize::from(byte)];
            suspect |= class & (previous | UNUSUAL);
            previous = class;
        }
        if suspect | previous == 0 && text.len() <= Self::MAX_BYTES { Ok(Self(text)) } else { Self::check_slowly(text) }
    }

    #[cold]
    fn check_slowly(text: &'a str) -> Result<Self, TopicError> {
        if text.len() > Self::MAX_BYTES {
            Err(TopicError::TooLong(text.len()))
        } else if let Some(forbidden) = text.chars().find(|&c| c.is_control() || c == '*' || c == '>') {
            Err(TopicError::Forbidden(forbidden))
        } else if text.split('/').any(str::is_empty) {
            Err(TopicError::EmptyLevel)
        } else {
            Ok(Self(text))
        }
    }

    /// The topic's text.
    #[inline]
    pub const fn as_str(self) -> &'a str {
        self.0
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}
