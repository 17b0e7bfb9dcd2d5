//! A benchmark's results, in each form that it can take.

mod fanout;
mod plot;
mod row;
mod table;

use std::fmt;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use serde_json::{Value, json};

pub use fanout::FanoutReport;
pub(crate) use fanout::{FanoutRun, Traffic};
use row::Row;
pub(crate) use row::{Drops, Run, Series};
pub(crate) use table::grouped;

use crate::systems::names::TICKCAST;

/// What a benchmark found. Shown with `{}`, it is a table.
#[derive(Clone, Debug)]
pub struct Report {
    title: String,
    settings: Value,
    series: Vec<Series>,
    rows: Vec<Row>,
    /// Whether the table leads with rates rather than times.
    pub(crate) of_rates: bool,
}

impl Report {
    pub(crate) fn new(title: String, settings: Value, mut series: Vec<Series>, pool: bool) -> Self {
        series.retain(|series| !series.runs.is_empty());
        Self { title, settings, rows: series.iter().map(|series| series.row(pool)).collect(), series, of_rates: false }
    }

    /// Whether tickcast delivered every message once, unchanged and in order.
    pub fn is_intact(&self) -> bool {
        self.rows.iter().all(|row| row.intact || !row.system.starts_with(TICKCAST))
    }

    /// The settings, and a row for each system in each case.
    pub fn to_json(&self) -> Value {
        json!({ "title": self.title, "settings": self.settings, "results": self.rows })
    }

    /// An SVG plot of latency by percentile, with all rounds pooled.
    pub fn to_svg(&self) -> String {
        let several_cases = self.rows.iter().any(|row| row.case != self.rows[0].case);
        let curve = |(series, row): (&Series, &Row)| plot::Curve {
            label: if several_cases { format!("{}, {}", row.system, table::case(row)) } else { row.system.clone() },
            latencies: row::pooled(&series.runs),
        };
        let case = self.rows.first().filter(|row| !several_cases && row.rate.is_some());
        let title = case.map_or(self.title.clone(), |row| format!("{}, at {}", self.title, table::case(row)));
        plot::draw(&title, &self.series.iter().zip(&self.rows).map(curve).collect::<Vec<_>>())
    }

    /// Writes an HdrHistogram interval log, in nanoseconds: one interval for each run, tagged `SYSTEM@CASE`.
    pub fn write_histogram_log(&self, mut output: impl Write) -> Result<()> {
        let (mut serializer, mut builder) = (V2DeflateSerializer::new(), IntervalLogWriterBuilder::new());
        let mut log = builder.add_comment(&self.title).begin_log_with(&mut output, &mut serializer)?;
        let tagged =
            self.series.iter().zip(&self.rows).flat_map(|(series, row)| {
                series.runs.iter().map(move |run| (format!("{}@{}", row.system, row.case), run))
            });
        let mut runs: Vec<_> = tagged.collect();
        runs.sort_by_key(|(_, run)| run.sent.time_ns);
        for (tag, run) in &runs {
            let start = Duration::from_nanos(run.sent.time_ns - runs[0].1.sent.time_ns);
            let length = Duration::from_nanos(run.received.time_ns.saturating_sub(run.sent.time_ns));
            let tag = Tag::new(tag).context("a system's name has a comma or a space")?;
            log.write_histogram(&run.latencies(), start, length, Some(tag)).map_err(|cause| anyhow!("{cause}"))?;
        }
        Ok(output.flush()?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        table::write_report(f, &self.title, &self.rows, self.of_rates)
    }
}
