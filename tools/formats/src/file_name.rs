//! What a file's name says that its content leaves out. Whoever relies on it says so in the summary.

use crate::Date;
use crate::digits::integer;

/// Words in a name that are not a symbol.
const COMMON_WORDS: &str = "quote quotes trade trades tick ticks data price prices bbo nbbo taq export sample book top \
                            csv tsv psv txt json jsonl ndjson gz zst copy of and my dat ascii utc";

/// The one date in a name: `20260713` or `2026-07-13`, or Nasdaq's `07132026.NASDAQ_ITCH50` or `S071326-v50`.
pub(crate) fn date(name: &str) -> Option<Date> {
    let runs: Vec<&str> = name.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    let date = |year: &str, month: &str, day: &str| {
        let number = |digits: &str| integer(digits.as_bytes()).map(|number| number as i64);
        Date::new(number(year)? + if year.len() == 2 { 2000 } else { 0 }, number(month)?, number(day)?)
    };
    let lower = name.to_lowercase();
    let mut dates = (0..runs.len()).filter_map(|at| match runs[at..] {
        [run, ..] if matches!(run.len(), 8 | 12 | 14) => date(&run[..4], &run[4..6], &run[6..8])
            .or_else(|| date(&run[4..], &run[..2], &run[2..4]).filter(|_| lower.contains("itch"))),
        [run, ..] if run.len() == 6 && lower.contains(&format!("s{run}-v")) => date(&run[4..], &run[..2], &run[2..4]),
        [year, month, day, ..] if (year.len(), month.len(), day.len()) == (4, 2, 2) => date(year, month, day),
        _ => None,
    });
    dates.next().filter(|&first| dates.all(|other| other == first))
}

/// The word in a name that is most like a symbol, in capitals. A class stays with it, as in `BRK.B`.
pub(crate) fn symbol(name: &str) -> Option<String> {
    let words: Vec<&str> = name.split(['_', '-', ' ', '.', '(', ')']).collect();
    let alphabetic = |word: &str| word.starts_with(char::is_alphabetic);
    let rare =
        |word: &str| alphabetic(word) && !COMMON_WORDS.split(' ').any(|common| common.eq_ignore_ascii_case(word));
    let at = (words.iter().position(|word| rare(word) && !word.contains(char::is_lowercase)))
        .or_else(|| words.iter().position(|word| rare(word)))
        .or_else(|| words.first().filter(|word| !word.is_empty()).map(|_| 0))?;
    let with_class = words.get(at + 1).filter(|class| class.len() == 1 && alphabetic(class)).and_then(|class| {
        [".", "-"].map(|mark| format!("{}{mark}{class}", words[at])).into_iter().find(|both| name.contains(both))
    });
    Some(with_class.as_deref().unwrap_or(words[at]).to_uppercase())
}

#[cfg(test)]
mod tests;
