//! Keeps the manual's tables of layouts and of conditions the same as the data that is run.

use std::fmt::Write;

use super::KNOWN;
use super::conditions::{CRYPTO_SALES, OPTION_QUOTES, OPTION_SALES, QUOTES, SALES, UTP_QUOTES, UTP_SALES};
use crate::Blank;
use crate::fields::Field;
use crate::table::codes::{Condition, Conditions};
use crate::table::layout::{Layout, Step, Times};

/// A link to the manual's `vendors.md`, which packaging turns into a copy.
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vendors-page");

#[test]
fn the_manual_has_every_layout_and_condition() {
    let written = std::fs::read_to_string(MANUAL).unwrap();
    let mut wanted = written.clone();
    for (name, table) in [
        ("layouts", layouts()),
        ("refused", refused()),
        ("sales", conditions(&[SALES, UTP_SALES])),
        ("option sales", conditions(&[OPTION_SALES])),
        ("quotes", conditions(&[QUOTES, UTP_QUOTES])),
        ("option quotes", conditions(&[OPTION_QUOTES])),
    ] {
        let mark = format!("<!-- generated: {name} -->\n");
        let start = wanted.find(&mark).unwrap_or_else(|| panic!("the manual has no {mark}")) + mark.len();
        let end = start + wanted[start..].find("<!-- end -->").unwrap();
        wanted.replace_range(start..end, &table);
    }
    if std::env::var_os("TICKCAST_WRITE_MANUAL").is_some() {
        return std::fs::write(MANUAL, wanted).unwrap();
    }
    assert!(
        written == wanted,
        "docs/reference/vendors.md is out of date; run TICKCAST_WRITE_MANUAL=1 cargo test -p tickcast-formats --lib"
    );
}

#[test]
fn no_table_gives_a_code_two_meanings() {
    for rows in [SALES, OPTION_SALES, CRYPTO_SALES, QUOTES, OPTION_QUOTES] {
        let letters: Vec<_> = rows.iter().flat_map(|row| row.0.bytes()).collect();
        for codes in [letters, rows.iter().flat_map(|row| row.1).copied().collect()] {
            assert!(codes.iter().enumerate().all(|(at, code)| !codes[..at].contains(code)), "{codes:?}");
        }
    }
}

/// The first layout of each name, since the others are further messages of one stream or versions of one file.
fn named() -> impl Iterator<Item = &'static Layout> {
    let is_main = |layout: &&Layout| !matches!(layout.step, Step::Own | Step::ByHand);
    let mut all: Vec<_> = KNOWN.iter().filter(is_main).collect();
    all.sort_by_key(|layout| layout.name.to_lowercase());
    all.dedup_by_key(|layout| layout.name);
    all.into_iter()
}

/// The first pattern of each layout that has this one's name.
fn known_by(layout: &Layout) -> String {
    let patterns = KNOWN.iter().filter(|other| other.name == layout.name).filter_map(|it| it.identified_by.first());
    let mut ways: Vec<_> = patterns
        .map(|pattern| {
            let names = pattern.split_ascii_whitespace().filter(|word| !word.starts_with('!'));
            format!("`{}`", names.filter_map(|word| word.split('|').next()).collect::<Vec<_>>().join(" "))
        })
        .collect();
    if !layout.headerless.is_empty() || ways.is_empty() {
        ways.push(format!("with no header, the name `{}`", layout.file_name));
    }
    ways.join("; ")
}

fn layouts() -> String {
    let mut table = String::from(
        "| Layout | Known by | Default topic | Times with no zone | A blank side |\n|---|---|---|---|---|\n",
    );
    for layout in named().filter(|layout| !matches!(layout.step, Step::Refused(_))) {
        let names_no_venue = layout.venue != Layout::BASE.venue || layout.columns.contains(&(Field::Venue, ""));
        let venue = if names_no_venue { layout.venue } else { "{venue}" };
        let or = match layout.step {
            Step::Databento(_) => ", or by publisher",
            _ if layout.market_of.is_some() => ", or by symbol",
            _ => "",
        };
        let zone = if matches!(layout.times, Times::Utc | Times::LocalCounts) { "UTC" } else { "New York" };
        let blank = match layout.blank {
            Some(Blank::Unchanged) => "unchanged",
            Some(_) => "empty",
            None => "needs `--blank`",
        };
        let Layout { name, market, .. } = layout;
        writeln!(table, "| {name} | {} | `{market}{venue}/`{or} | {zone} | {blank} |", known_by(layout)).unwrap();
    }
    table
}

fn refused() -> String {
    let mut table = String::from("| Refused | Known by | Its rows are |\n|---|---|---|\n");
    for layout in named() {
        if let Step::Refused(rows) = layout.step {
            writeln!(table, "| {} | {} | {rows} |", layout.name, known_by(layout)).unwrap();
        }
    }
    table
}

fn conditions(parts: &[&[Condition]]) -> String {
    const WORDS: [(Conditions, &str); 10] = [
        (Conditions::ODD_LOT, "`odd_lot`"),
        (Conditions::EXTENDED_HOURS, "`extended_hours`"),
        (Conditions::SWEEP, "`sweep`"),
        (Conditions::CROSS, "`cross`"),
        (Conditions::NO_PRICE, "`no_price`"),
        (Conditions::OPEN, "the statistic `open`"),
        (Conditions::CLOSE, "the statistic `close`"),
        (Conditions::CANCEL, "a `cancel`"),
        (Conditions::NOT_FIRM, "an empty quote"),
        (Conditions::NOTICE, "nothing"),
    ];
    let mut table = String::from("| Condition | Letters | Polygon | Gives |\n|---|---|---|---|\n");
    for &(letters, numbers, meaning, what) in parts.iter().copied().flatten() {
        let letters: Vec<_> = letters.chars().map(|letter| format!("`{letter}`")).collect();
        let runs = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
            [first, _, .., last] => format!("{first} to {last}"),
            _ => run.iter().map(u8::to_string).collect::<Vec<_>>().join(", "),
        });
        let words: Vec<_> = WORDS.iter().filter(|(one, _)| meaning.has(*one)).map(|(_, word)| *word).collect();
        let gives = if meaning == Conditions::REGULAR { "the row as it is".into() } else { words.join(", ") };
        writeln!(table, "| {what} | {} | {} | {gives} |", letters.join(" "), runs.collect::<Vec<_>>().join(", "))
            .unwrap();
    }
    table
}
