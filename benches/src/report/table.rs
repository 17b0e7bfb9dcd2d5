//! The report as a table for people.

use std::fmt;

use super::row::Row;

/// A heading, and how to write its cell of a row.
pub(super) type Column<R = Row> = (&'static str, fn(&R) -> String);

const TIMES: [Column; 5] = [
    ("p50 µs", |row| microseconds(row.p50_ns)),
    ("p90 µs", |row| microseconds(row.p90_ns)),
    ("p99 µs", |row| microseconds(row.p99_ns)),
    ("p99.9 µs", |row| microseconds(row.p999_ns)),
    ("max µs", |row| microseconds(row.max_ns)),
];
const RATE: Column = ("delivered/s", |row| grouped(row.per_second));
const TIMED: Column = ("timed", |row| grouped(row.timed));
const COUNTS: [Column; 2] = [("sent", |row| grouped(row.sent)), ("delivered", |row| grouped(row.delivered))];
const DROPS: Column = ("packets dropped", |row| {
    format!("{} of {}", grouped(row.packets_dropped.unwrap_or(0)), grouped(row.packets.unwrap_or(0)))
});
const MEMORY: Column =
    ("pub/sub MiB", |row| format!("{}/{}", row.publisher_rss_bytes >> 20, row.subscriber_rss_bytes >> 20));

pub(super) fn write_report(f: &mut fmt::Formatter<'_>, title: &str, rows: &[Row], of_rates: bool) -> fmt::Result {
    let mut columns: Vec<Column> = vec![("system", |row| row.system.clone())];
    if rows.iter().any(|row| row.case != "max") {
        columns.push(("case", case));
    }
    if of_rates {
        columns.push(RATE);
    } else {
        columns.extend(TIMES);
        columns.extend(rows.iter().any(|row| row.timed != row.delivered).then_some(TIMED));
    }
    columns.extend(COUNTS);
    columns.extend(rows.iter().any(|row| row.packets.is_some()).then_some(DROPS));
    columns.push(MEMORY);

    write_table(f, title, &columns, rows)?;
    for row in rows.iter().filter(|row| row.unsent > 0) {
        let (system, unsent) = (&row.system, grouped(row.unsent));
        writeln!(f, "\n{system} could not keep up with {}, and left {unsent} messages unsent.", case(row))?;
    }
    for row in rows.iter().filter(|row| !row.intact) {
        let fault = match (row.sent.saturating_sub(row.delivered), row.out_of_order) {
            (0, 0) => "delivered something other than what was sent".into(),
            (0, count) => format!("delivered {} messages out of order", grouped(count)),
            (count, _) => format!("never delivered {} messages, which its times leave out", grouped(count)),
        };
        writeln!(f, "\n{} ({}) {fault}.", row.system, case(row))?;
    }
    Ok(())
}

pub(super) fn write_table<R>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    columns: &[Column<R>],
    rows: &[R],
) -> fmt::Result {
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

pub(super) fn case(row: &Row) -> String {
    row.rate.map_or_else(|| row.case.clone(), |rate| format!("{}/s", grouped(rate)))
}

fn microseconds(nanoseconds: u64) -> String {
    match nanoseconds {
        0..10_000 => format!("{:.2}", nanoseconds as f64 / 1e3),
        10_000..100_000 => format!("{:.1}", nanoseconds as f64 / 1e3),
        _ => grouped((nanoseconds + 500) / 1000),
    }
}

pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
