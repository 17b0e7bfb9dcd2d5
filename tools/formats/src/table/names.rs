//! Finds a column by its name. Case, punctuation and a remark in brackets do not matter, except the case of a name of
//! one letter: Alpaca has both `T` and `t`.

use std::collections::HashMap;

use crate::Zone;
use crate::fields::{FIELDS, bare, without_remark};

/// The first column of each name.
pub(super) struct Names {
    columns: HashMap<String, usize>,
    /// Not counting an index that pandas wrote, or a separator that ends each line.
    count: usize,
    /// They are like `<BID>`, as only MetaTrader writes them.
    has_angles: bool,
    /// A book's levels are numbered from 0, so that `bid_1` is not the best.
    counts_from_0: bool,
}

impl Names {
    pub(super) fn new(names: &[String]) -> Self {
        let forms = |(column, name): (usize, &String)| [bare(without_remark(name)), bare(name)].map(|it| (it, column));
        let has_angles = names.iter().all(|name| name.trim_start().starts_with('<'));
        let columns: HashMap<_, _> = names.iter().enumerate().rev().flat_map(forms).collect();
        let counts_from_0 = ["bid0", "bidprice0", "bidpx0", "ask0", "askprice0", "askpx0"]
            .into_iter()
            .any(|name| columns.contains_key(name));
        let count = names.iter().filter(|name| !is_unnamed(name)).count();
        Self { columns, count, has_angles, counts_from_0 }
    }

    /// The columns that have these names, in the names' order. A space or a `|` separates them.
    pub(super) fn all<'a>(&'a self, names: &'a str) -> impl Iterator<Item = usize> + 'a {
        names.split([' ', '|']).filter(|name| !name.is_empty()).filter_map(|name| {
            let level_0 = name.strip_suffix("_1").filter(|_| self.counts_from_0).map(|stem| format!("{stem}0"));
            self.columns.get(&bare(level_0.as_deref().unwrap_or(name))).copied()
        })
    }

    pub(super) fn find(&self, names: &str) -> Option<usize> {
        self.all(names).next()
    }

    /// Whether they fit one of a layout's [`identified_by`](super::layout::Layout::identified_by).
    pub(super) fn fit(&self, pattern: &str) -> bool {
        let has = |word: &str| {
            let field = FIELDS.iter().find(|(_, name, _)| word.strip_prefix('@') == Some(name));
            self.find(field.map_or(word, |(.., usual)| usual)).is_some() && (self.has_angles || !word.starts_with('<'))
        };
        pattern.split_ascii_whitespace().enumerate().all(|(before, word)| match word.strip_prefix('!') {
            Some("*") => self.count == before,
            Some(word) => !has(word),
            None => has(word),
        })
    }
}

/// As pandas and R leave their index.
pub(super) fn is_unnamed(name: &str) -> bool {
    matches!(bare(name).as_str(), "" | "index" | "unnamed0")
}

/// What stands under or after a time column's name to say how it is written.
pub(super) const TIME_UNITS: &str = "s ms us ns sec secs seconds millis milliseconds micros microseconds nanos nanoseconds \
    utc et hh hhmmss yyyy yyyymmdd iso epoch unix date time datetime timestamp text string unit units";

/// Whether a time column's name has a zone, as in `Time (ET)`, and which, if it is known and has one meaning.
pub(super) fn zone_in(name: &str) -> Option<Option<Zone>> {
    const UNCLEAR: &str = "CT CST CDT MT MST MDT PT PST PDT BST CEST IST JST KST HKT SGT AEST AEDT MSK BRT";
    let bracketed = name.split_once(['(', '[']).map(|(_, rest)| rest.trim_end().trim_end_matches([')', ']']));
    let words = || bracketed.into_iter().chain(name.split([' ', '_']));
    let known = words().find_map(|word| match word.to_uppercase().as_str() {
        "ET" | "EST" | "EDT" | "NY" | "NEW YORK" | "EASTERN" => Some(Zone::new_york()),
        "UTC" | "GMT" => Some(Zone::utc()),
        _ => bracketed.filter(|&bracketed| bracketed == word)?.parse().ok(),
    });
    let is_a_place =
        |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !is_among(TIME_UNITS, word.as_bytes());
    let is_unclear = words().any(|word| is_among(UNCLEAR, word.as_bytes()))
        || bracketed.is_some_and(|words| words.len() > 1 && words.split(' ').all(is_a_place));
    (known.is_some() || is_unclear).then_some(known)
}

/// Whether `text` is one of the words, in any case.
pub(super) fn is_among(words: &str, text: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// Whether one of the words is a part of a [`bare`] name.
pub(super) fn has_stem(stems: &str, name: &str) -> bool {
    stems.split(' ').any(|stem| name.contains(stem))
}
