//! Parses the values of `tickcast bench`'s options, and holds them to their limits.

use std::time::Duration;

use clap::value_parser;
use tickcast_bench::Loss;
use tickcast_bench::harness::Workload;
use tickcast_options::units;

const MAX_RATE: u64 = 1_000_000_000;
const LONGEST_RUN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct RateOrMax(pub(super) Option<u64>);

pub(super) fn rate(text: &str) -> Result<u64, &'static str> {
    let rate = text.replace('_', "").parse().ok().filter(|rate| (1..=MAX_RATE).contains(rate));
    rate.ok_or("give a whole number of messages a second, from 1 to 1000000000, without separators")
}

pub(super) fn rate_or_max(text: &str) -> Result<RateOrMax, &'static str> {
    (text != "max").then(|| rate(text)).transpose().map(RateOrMax)
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse().map_or_else(|_| units::duration(text).ok(), |n| Duration::try_from_secs_f64(n).ok());
    length
        .filter(|length| (Duration::from_millis(10)..=LONGEST_RUN).contains(length))
        .ok_or("give 0.01 to 3600 seconds")
}

pub(super) fn pause(text: &str) -> Result<Duration, String> {
    units::duration(text)
        .and_then(|pause| if pause.as_secs() < 60 { Ok(pause) } else { Err("give under a minute".into()) })
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| *percent == 0.0 || (0.0001..=50.0).contains(percent)).ok_or("give 0, or 0.0001 to 50")
}

pub(super) fn burst(text: &str) -> Result<Loss, &'static str> {
    let numbers = text.split_once('/').and_then(|(length, every)| Some((length.parse().ok()?, every.parse().ok()?)));
    let fitting = numbers.filter(|&(length, every): &(u32, u32)| length > 0 && length <= every / 2);
    fitting.map(|(length, every)| Loss::Burst { length, every }).ok_or("write it like 10/500, dropping at most half")
}

pub(super) fn cores(text: &str) -> Result<[usize; 2], &'static str> {
    let pair = text.split_once(',').and_then(|(first, second)| Some([first.parse().ok()?, second.parse().ok()?]));
    pair.ok_or("name two CPUs by number, like 2,3")
}

pub(super) fn topics(least: i64) -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(least..=Workload::MAX_TOPICS.into())
}
