//! Drives the real publisher, gap-fill and subscriber cores through faults, in virtual time. One seed replays a whole
//! failure. It is all tests: see `docs/testing.md`.
#![cfg(test)]
#![forbid(unsafe_code)]

mod books;
mod checker;
mod client;
mod depth;
mod group;
mod ledger;
mod mirror;
mod network;
mod publisher;
mod scenarios;
mod server;
mod tcp;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const SECOND: u64 = 1000 * MS;

/// Runs a test for seeds from 0: `default` of them, or `TICKCAST_SEEDS`; or just for `TICKCAST_SEED`.
fn each_seed(default: u64, mut test: impl FnMut(u64)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a seed is a number"));
    let seeds =
        number("TICKCAST_SEED").map_or(0..=number("TICKCAST_SEEDS").unwrap_or(default).max(1) - 1, |one| one..=one);
    let fails = |&seed: &u64| {
        let outcome = catch_unwind(AssertUnwindSafe(|| test(seed)));
        outcome.inspect_err(|_| eprintln!("that was TICKCAST_SEED={seed}")).is_err()
    };
    let failed: Vec<_> = seeds.filter(fails).take(10).collect();
    assert!(failed.is_empty(), "replay with TICKCAST_SEED set to one of {failed:?}");
}

/// Prints a line when `TICKCAST_TRACE` is set.
fn trace(now_ns: u64, what: std::fmt::Arguments<'_>) {
    static ON: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| std::env::var_os("TICKCAST_TRACE").is_some());
    if *ON {
        eprintln!("{:10.3} ms  {what}", now_ns as f64 / 1e6);
    }
}
