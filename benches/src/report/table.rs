//! Tables for people.

use std::fmt;

/// A heading, and how to write its cell of a row.
pub(super) type Column<R> = (&'static str, fn(&R) -> String);

pub(super) fn write_table<R>(f: &mut impl fmt::Write, title: &str, columns: &[Column<R>], rows: &[R]) -> fmt::Result {
    let mut lines: Vec<Vec<String>> = vec![columns.iter().map(|&(heading, _)| heading.into()).collect()];
    lines.extend(rows.iter().map(|row| columns.iter().map(|(_, cell)| cell(row)).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    writeln!(f, "{title}\n")?;
    for line in &lines {
        write!(f, "{:1$}", line[0], width(0))?;
        (1..line.len()).try_for_each(|column| write!(f, "  {:>1$}", line[column], width(column)))?;
        writeln!(f)?;
    }
    Ok(())
}

pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
