//! The books of tickcast's own lines, where a loss, a bad row or a late start leaves them partial.

use std::io::Cursor;
use std::time::Duration;

use tickcast_formats::{BookDepth, Input, InputOptions, Next};

use crate::support::{Outcome, read, read_book, read_with};

const LOST: &str = r#"{"kind":"lost","channel":0,"first":50,"last":60}"#;
const CAUGHT_UP: &str = r#"{"kind":"caught_up","channel":0}"#;
const BREAK: &str = r#"{"kind":"break","channel":0,"after":49,"next":61}"#;

/// Each row is JSON, or a kind, a topic, and then a channel and a number if it has them, and a `via` if it has one.
fn lines(rows: &[&str]) -> String {
    let line = |row: &&str| {
        let words: Vec<_> = row.split(' ').collect();
        let [kind, topic, origin @ ..] = &words[..] else { return format!("{row}\n") };
        let names = ["channel", "seq", "via"].iter().zip(origin);
        let origin: String = names.map(|(name, value)| format!(r#""{name}":"{value}","#)).collect();
        let (kind, size) = kind.strip_prefix("bad-").map_or((*kind, "1"), |kind| (kind, "x"));
        let rest = format!(r#""time":"2026-07-13T12:00:00Z","order_id":1,"side":"bid","price":5,"size":"{size}""#);
        format!("{{\"kind\":\"{kind}\",{origin}\"topic\":\"{topic}\",{rest}}}\n")
    };
    rows.iter().map(line).collect()
}

fn published(rows: &[&str]) -> Outcome {
    read("own", lines(rows))
}

fn copied(rows: &[&str]) -> Outcome {
    read_with("own", lines(rows), |options| options.is_copy = true)
}

#[test]
fn a_recorded_loss_makes_books_partial_until_they_are_cleared() {
    for loss in [LOST, BREAK] {
        let rows = ["level A 0 1", loss, loss, "level A 0 61", "level B 0 62", "clear C 0 63", "clear A 0 64", loss];
        published(&rows)
            .gives("A bid 5x1, A partial, A bid 5x1, B partial+, B bid 5x1, C clear, A clear, C partial, A partial");
        copied(&rows).gives("A bid 5x1, A bid 5x1, B bid 5x1, C clear, A clear").says("3 gaps");
    }
}

#[test]
fn no_book_of_a_data_set_is_whole_since_its_other_kinds_are_elsewhere() {
    let rows = ["level A 0 1", "clear B 0 2", "clear A 0 3", "level A 0 4"];
    let of_session = |id: &str| lines(&rows).replace(r#""topic""#, &format!(r#""session":"{id}","topic""#));
    for is_copy in [false, true] {
        read_with("own", of_session("0badcafe"), |options| options.is_copy = is_copy)
            .gives("A partial+, A bid 5x1, B partial, A partial, A bid 5x1")
            .says("replay the archive");
    }
    read("own", of_session("regular")).gives("A bid 5x1, B clear, A clear, A bid 5x1");
}

#[test]
fn a_hole_in_a_snapshot_spoils_the_clears_before_it() {
    let rows = [LOST, "clear A 0 7 snapshot", "level B 0 8 snapshot", "clear C 0 70 snapshot"];
    published(&rows).gives("A partial+, B partial+, B bid 5x1+, C clear+");
    copied(&rows).gives("A partial+, B bid 5x1+, C clear+");
}

#[test]
fn each_book_of_a_snapshot_is_one_event_that_ends_when_its_channel_has_caught_up() {
    let rows =
        ["clear A 0 1 snapshot", "level B 0 2 snapshot", "order A 0 3 snapshot", "level C 1 1 snapshot", CAUGHT_UP];
    for outcome in [published(&rows), copied(&rows)] {
        outcome.gives("A clear+, B bid 5x1+, A #1 bid 5x1+, C bid 5x1+, B bid 5x1, A #1 bid 5x1");
    }
    // A group's snapshot is whole only with the stream that follows it.
    published(&["order A 0 3 snapshot", "level A 0 9", CAUGHT_UP, "level A 0 10"])
        .gives("A #1 bid 5x1+, A bid 5x1+, A bid 5x1, A bid 5x1");
}

#[test]
fn the_end_of_a_snapshot_makes_no_book_whole_that_a_loss_has_spoiled() {
    let clear = "clear A 0 1 snapshot";
    published(&[clear, CAUGHT_UP]).gives("A clear+, A clear");
    for loss in [LOST, BREAK, r#"{"kind":"source_gap","channel":0,"seq":2,"source":"venue"}"#] {
        published(&[clear, loss, CAUGHT_UP]).gives("A clear+, A partial");
        copied(&[clear, loss, CAUGHT_UP]).gives("A clear+, A partial");
    }
}

#[test]
fn a_loss_has_the_position_of_its_own_line() {
    let text = Cursor::new(lines(&["trade A 0 1", LOST]));
    let mut input = Input::from_reader("own", text, &InputOptions::default()).unwrap();
    assert!((0..9).any(|_| matches!(input.next_timeout(Duration::from_secs(1)).unwrap(), Next::Tick(it) if it.body().is_about_a_source())));
    assert_eq!(input.position().to_string(), "own, line 2");
}

#[test]
fn a_recording_that_starts_late_has_partial_books() {
    let rows = ["trade A 0 9", "level A 0 10", "level A 0 11", "clear B 0 12", "trade C 1 1", "level C 1 2"];
    for outcome in [published(&rows), copied(&rows)] {
        outcome
            .gives("A trade 5x1, A partial+, A bid 5x1, A bid 5x1, B clear, C trade 5x1, C bid 5x1")
            .says("whose start the recording lacks, which are partial: 1");
    }
    published(&["level A 0 9 snapshot", CAUGHT_UP, "level B 0 20"]).gives("A bid 5x1+, A bid 5x1, B bid 5x1");
    published(&["level A"]).gives("A bid 5x1");
}

#[test]
fn a_new_session_does_not_build_on_the_books_of_the_last() {
    let rows = ["level A 0 1", r#"{"kind":"session","previous":"1","session":"2"}"#, "level A 0 1", "level B 0 2"];
    published(&rows).gives("A bid 5x1, A partial+, A bid 5x1, B bid 5x1");
    copied(&rows).gives("A bid 5x1, A partial+, A bid 5x1, B bid 5x1");
}

#[test]
fn a_skipped_line_spoils_its_book_even_in_a_copy() {
    for (origin, is_copy) in [("", false), ("", true), (" 0 1", false), (" 0 1", true)] {
        for (bad, want) in [
            ("bad-order A", "A partial, C bid 5x1"),
            ("bad-level C", "C partial+, C bid 5x1"),
            ("ordr B", "B partial, C bid 5x1"),
            ("bad-trade A", "C bid 5x1"),
            ("bad-level ", "A partial, B partial, C partial+, C bid 5x1"),
            ("{torn", "A partial, B partial, C partial+, C bid 5x1"),
        ] {
            let rows = ["clear A", "level B", bad, "level C"].map(|row| format!("{row}{origin}"));
            let rows = rows.each_ref().map(|row| if row.starts_with('{') { bad } else { row });
            read_with("own", lines(&rows), |options| (options.skip_bad_rows, options.is_copy) = (true, is_copy))
                .gives(&format!("A clear, B bid 5x1, {want}"))
                .says("skipped 1 bad row");
        }
    }
}

#[test]
fn the_summary_says_that_book_changes_none_of_our_lines() {
    read_book("own", lines(&["order A"]), BookDepth::Levels).gives("A #1 bid 5x1").says("pass as they are");
    read_book("own", lines(&["level A"]), BookDepth::Orders).gives("A bid 5x1").says("pass as they are");
    assert!(!read_book("own", lines(&["order A"]), BookDepth::Orders).summary.to_string().contains("--book"));
}

#[test]
fn a_misspelt_kind_of_depth_is_not_to_be_ignored() {
    for (kind, advice) in [("Order", "write \"order\""), ("LEVELS", "write \"level\""), ("ordr", "or order or level")] {
        let outcome = published(&[&format!("{kind} A")]);
        assert!(!outcome.fails(&[advice]).error.as_ref().unwrap().contains("--column"));
    }
    read("t", "kind,time,symbol,order_id,side,price,size\nE,2026-07-13T12:00:00Z,A,4,B,5,1\n")
        .fails(&["--column kind="]);
}
