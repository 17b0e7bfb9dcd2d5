//! `tickcast record`: whatever stops it, the data set has each event once, or a row that says it is missing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use parquet::file::reader::SerializedFileReader;

use crate::rig::*;

const RECORD: &str = "record --into ticks --from earliest";

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// The whole numbers in one column of a kind, in rising order.
fn column(directory: &str, kind: &str, name: &str) -> Vec<u64> {
    let files = entries(&Path::new(directory).join(format!("kind={kind}"))).into_iter().flat_map(|date| entries(&date));
    let rows = files.flat_map(|path| SerializedFileReader::new(File::open(path).unwrap()).unwrap()).map(Result::unwrap);
    let cells = rows.map(|row| row.get_column_iter().find(|(of, _)| *of == name).unwrap().1.to_string());
    let mut numbers = Vec::from_iter(cells.map(|cell| cell.split('.').next().unwrap().parse().unwrap()));
    numbers.sort_unstable();
    numbers
}

/// The events of the market that a data set has.
pub(crate) fn recorded(directory: &str) -> Vec<u64> {
    let mut events = [column(directory, "quote", "bid_size"), column(directory, "trade", "size")].concat();
    events.sort_unstable();
    events
}

fn publish_all(options: &str, events: RangeInclusive<u64>) -> Process {
    let (mut publisher, count) = (publisher(options), events.clone().count());
    publisher.publish(events);
    publisher.close_input();
    publisher.await_log(&format!("published {count}"));
    publisher
}

#[test]
fn killed_recorders_and_publishers_repeat_and_miss_nothing() {
    isolated(|| {
        fs::write("feed.toml", THREE_CHANNELS).unwrap();
        let (options, record) = ("--dir state --feed feed.toml", format!("{RECORD} --feed feed.toml"));
        let (mut source, mut witness) =
            (publisher(options), Process::start("subscribe --from earliest --feed feed.toml"));
        for round in 0..4 {
            let state = || fs::read_to_string("ticks/.tickcast/state").unwrap_or_default();
            let (before, mut recorder) = (state(), Process::start(&record));
            source.publish(round * 500 + 1..=round * 500 + 300);
            eventually("it commits rows", || [state()].iter().any(|now| *now != before && now.contains("quote")));
            source.publish(round * 500 + 301..=round * 500 + 500);
            recorder.kill();
            if round == 1 {
                witness.await_that("has all", |it| messages(it.lines()).count() == 1000);
                source.kill();
                source = publisher(options);
            }
        }
        source.close_input();
        run(&format!("{record} --until-end"), 0).assert_said(&["going on with the recording"]);
        assert_eq!(recorded("ticks"), Vec::from_iter(1..=2000));
        run(&format!("{record} --until-end"), 0).assert_said(&["recorded 0 messages"]);
    });
}

#[test]
fn what_expired_and_a_session_that_changed_meanwhile_are_rows() {
    isolated(|| {
        let mut source = publisher("--ring-size 64KiB");
        source.publish(1..=10);
        run(&format!("{RECORD} --count 10"), 0);
        source.publish(11..=3000);
        source.close_input();
        source.await_log("published 3000");
        run(&format!("{RECORD} --count 5"), 3).assert_said(&["lost on channel 0: messages 11 to"]);
        let last = column("ticks", "lost", "last")[0];
        assert_eq!(column("ticks", "lost", "first"), [11]);
        source.stop(0);

        let _source = publish_all("", 5001..=5010);
        run(&format!("{RECORD} --until-end"), 3).assert_said(&["moved to session"]);
        assert_eq!(column("ticks", "break", "after"), [last + 5]);
        assert_eq!(recorded("ticks"), Vec::from_iter((1..=10).chain(last + 1..=last + 5).chain(5001..=5010)));
    });
}

#[test]
fn a_quiet_topic_goes_on_from_where_the_feed_was() {
    isolated(|| {
        let mut source = publish_all("--dir state", 1..=6);
        let record = format!("{RECORD} --until-end EQ/US/NYSE/AAL");
        run(&record, 0);
        source.stop(0);
        let _source = publish_all("--dir state", 7..=8);
        let mut second = Process::start(&format!("{record} --stats second.json"));
        second.await_exit(0);
        assert_eq!(recorded("ticks"), [1, 8]);
        assert!(fs::read_to_string("second.json").unwrap().contains(r#""filtered":1,"#));
    });
}

#[test]
fn an_endless_recording_shows_its_last_hour_and_keeps_others_out() {
    isolated(|| {
        let _source = publish_all("", 1..=100);
        let mut recorder = Process::start(&format!("{RECORD} --group desk --mode failover"));
        eventually("the files appear", || recorded("ticks").len() == 100);
        run(RECORD, 1).assert_said(&["another recorder", "ticks"]);
        recorder.stop(0);
        run(&format!("{RECORD} EQ/"), 2).assert_said(&["every topic", "EQ/"]);
        run(&format!("{RECORD} --every 25h"), 2).assert_said(&["--every", "24h"]);
        run(&format!("{RECORD} --group desk --mode shared"), 2).assert_said(&["failover"]);
        assert_eq!(messages(run("subscribe --group desk --from earliest --until-end", 0).lines()).count(), 0);
    });
}

#[test]
fn what_another_member_took_is_a_loss_and_what_is_unwanted_is_not() {
    isolated(|| {
        let _source = publish_all("", 1..=100);
        let record = format!("{RECORD} --group desk");
        run(&format!("{record} --count 10"), 0);
        run("record --into other --group desk --count 20", 0);
        run(&format!("{record} --until-end"), 3).assert_said(&["11 to 30", "--from is only for a new one"]);
        assert_eq!((column("ticks", "lost", "first"), column("ticks", "lost", "last")), (vec![11], vec![30]));
        assert_eq!(recorded("ticks"), Vec::from_iter((1..=10).chain(31..=100)));
        run("record --into other --group desk --until-end", 3).assert_said(&["31 to 100"]);

        let quiet = "record EQ/US/NYSE/AAL --into quiet --from earliest --group quiet";
        for end in ["--count 1", "--until-end", "--until-end"] {
            run(&format!("{quiet} {end}"), 0);
        }
        run(&format!("{quiet} --queue 10"), 2).assert_said(&["--queue"]);
    });
}

#[test]
fn a_file_reads_back_wherever_it_is() {
    isolated(|| {
        let halt = r#"{"kind":"status","topic":"X/A","time":"2026-07-13T12:19:03Z","state":"halted"}"#;
        let cancel = r#"{"kind":"cancel","topic":"X/A","time":"2026-07-13T12:19:04Z","trade_id":7}"#;
        fs::write("day.jsonl", format!("{halt}\n{cancel}\n")).unwrap();
        let _source = Process::start("publish day.jsonl --linger forever");
        run(&format!("{RECORD} --until-end"), 0);
        for (kind, word) in [("status", "halted"), ("cancel", "trade_id")] {
            fs::copy(&entries(Path::new(&format!("ticks/kind={kind}/date=2026-07-13")))[0], "copy.parquet").unwrap();
            let text = format!("{:?}", run("convert copy.parquet", 0).lines());
            assert!(text.contains(kind) && text.contains(word), "{text}");
        }
        run("record --into s3://bucket/ticks", 2).assert_said(&["directory on this host"]);
    });
}

#[test]
fn a_corrected_pattern_begins_again_and_has_each_gap_once() {
    isolated(|| {
        let halt = r#"{"kind":"status","topic":"X/A","time":"2026-07-13T12:19:03Z","state":"halted"}"#;
        fs::write("day.jsonl", format!("{halt}\n{}\n", r#"{"kind":"source_gap","first":41,"last":43}"#)).unwrap();
        let _source = Process::start("publish day.jsonl --linger forever");
        run(&format!("{RECORD} --until-end A"), 3).assert_said(&["matches no topic", "X/A"]);
        run(&format!("{RECORD} --until-end X/A"), 3);
        assert_eq!((column("ticks", "status", "seq"), column("ticks", "source_gap", "first")), (vec![1], vec![41]));
    });
}

#[test]
fn a_synthetic_day_has_new_yorks_hours_and_ends() {
    isolated(|| {
        run("publish --synthetic --speed 10", 2).assert_said(&["--date"]);
        let _source = Process::start("publish --synthetic --date 2026-01-12 --linger forever");
        run(&format!("{RECORD} --until-end --kinds trade"), 0);
        let files = entries(Path::new("ticks/kind=trade/date=2026-01-12"));
        let hours = BTreeSet::from_iter(files.iter().map(|file| &file.file_name().unwrap().to_str().unwrap()[..2]));
        assert_eq!(Vec::from_iter(hours), ["14", "15", "16", "17", "18", "19", "20"]);
    });
}

#[test]
fn a_full_disk_stops_it_and_loses_nothing() {
    isolated(|| {
        let _source = publish_all("", 1..=3000);
        mount_tmpfs("disk", "32k");
        let record = "record --into disk/ticks --from earliest --until-end";
        run(record, 1).assert_said(&["disk/ticks", "No space", "make room"]);
        resize_tmpfs("disk", "8m");
        run(record, 0);
        assert_eq!(recorded("disk/ticks"), Vec::from_iter(1..=3000));
    });
}
