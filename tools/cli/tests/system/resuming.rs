//! Files that go on where their directory has them, and inputs that do not wait for each other.

use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;

use crate::positions::await_more;
use crate::rig::*;

fn lines(events: impl IntoIterator<Item = u64>) -> String {
    events.into_iter().map(|number| event(number) + "\n").collect()
}

fn write(name: &str, events: RangeInclusive<u64>) {
    fs::write(name, lines(events)).unwrap();
}

fn publish(arguments: &str, status: i32) -> Process {
    run(&format!("publish --dir state --linger 0s --ring-size 4MiB {arguments}"), status)
}

#[track_caller]
fn assert_archived(events: impl IntoIterator<Item = u64>) {
    assert_exact(run("replay state", 0).lines(), events);
}

fn fifo(name: &str) -> File {
    rustix::fs::mkfifoat(rustix::fs::CWD, name, rustix::fs::Mode::RWXU).unwrap();
    File::options().read(true).write(true).open(name).unwrap()
}

#[test]
fn merged_files_go_on_exactly_on_every_channel_after_kills_and_signals() {
    isolated(|| {
        let mut rng = seeded();
        fs::write("feed.toml", THREE_CHANNELS).unwrap();
        fs::write("odd", lines((1..=30_000).step_by(2))).unwrap();
        fs::write("even", lines((2..=30_000).step_by(2))).unwrap();
        let mut watcher = Process::start("subscribe --feed feed.toml --from earliest --give-up 1h");
        for round in 0..6 {
            // Slow enough that the files outlast every round.
            let mut publisher = Process::start("publish odd even --feed feed.toml --dir state --rate 1500");
            publisher.await_log(if round == 0 { "publishing session" } else { "in the log already" });
            await_more(&mut watcher, rng.u64(500..1000));
            let _ = if round % 3 == 2 { publisher.stop(1) } else { publisher.kill() };
        }
        drop(watcher);
        assert!(!publish("odd even --feed feed.toml", 0).log().contains("published 30000"));
        let mut replay = run("replay state", 0);
        for (channel, prefix) in [(0, "EQ/US/NYSE/"), (2, "EQ/US/IEX/")] {
            let lines: Vec<_> =
                messages(replay.lines()).filter(|it| it.number("channel") == channel).cloned().collect();
            assert_exact(&lines, (1..=30_000).filter(|&number| topic(number).starts_with(prefix)));
        }
    });
}

#[test]
fn what_is_skipped_is_neither_paced_nor_counted() {
    isolated(|| {
        write("a", 1..=4000);
        publish("a --count 3990", 0);
        // The first 3,990 would take more than a test's patience.
        publish("a --rate 50 --count 5", 0).assert_said(&["published 5 events"]);
        assert_archived(1..=3995);
    });
}

#[test]
fn a_finished_file_is_published_only_again_and_a_changed_one_leaves_the_end_mark() {
    isolated(|| {
        write("a", 1..=100);
        write("b", 101..=200);
        publish("a", 0);
        publish("a", 0).assert_said(&["a has already been published", "--again", "published 0 events"]);
        publish("a b", 0).assert_said(&["published 100 events"]);
        publish("b b", 1).assert_said(&["the same file"]);
        for changed in [lines((1..=100).filter(|&number| number != 50)), lines(2..=100)] {
            fs::write("a", changed).unwrap();
            publish("a", 1).assert_said(&["error: a", "--again"]);
        }
        let mut server = gapfill();
        assert_exact(reader("").await_exit(0), 1..=200);
        server.stop(0);
        write("a", 1..=100);
        publish("a --again --count 30", 0);
        publish("a --again", 0).assert_said(&["published 70 events"]);
        assert_archived((1..=200).chain(1..=100));
    });
}

#[test]
fn a_file_that_starts_differently_is_refused_if_the_archive_has_its_events() {
    isolated(|| {
        write("a", 101..=1000);
        publish("a", 0);
        let reversed = lines((101..=1000).rev());
        for changed in [lines(200..=1000), lines(999..=1200), lines([1000]), lines(1..=1000), reversed] {
            fs::write("a", changed).unwrap();
            publish("a", 1).assert_said(&["error: a, line", "has published this event", "--again"]);
        }
        write("a", 1001..=1100);
        assert!(!publish("a", 0).log().contains("warning"));
        write("a", 1..=100);
        assert!(!publish("a", 0).log().contains("warning"));
        write("a", 500..=510);
        publish("a --again", 0);
        assert_archived((101..=1100).chain(1..=100).chain(500..=510));
    });
}

#[test]
fn the_next_part_may_begin_with_the_last_row_of_a_long_or_short_one() {
    isolated(|| {
        write("a", 1..=100);
        publish("a", 0);
        for (name, part) in [("b", 100..=105), ("c", 105..=106)] {
            write(name, part);
            publish(name, 0).assert_said(&[&format!("warning: {name}, line 1"), "published twice"]);
        }
        assert!(!publish("a b c", 0).log().contains("warning"));
        assert_archived((1..=100).chain(100..=105).chain(105..=106));
    });
}

#[test]
fn the_same_bytes_are_another_file_under_another_symbols_name() {
    isolated(|| {
        for name in ["AAPL.csv", "MSFT.csv"] {
            fs::write(name, format!("time,price,size\n{},1.5,100\n", time(1))).unwrap();
        }
        publish("AAPL.csv", 0);
        publish("./AAPL.csv --symbol IBM", 1).assert_said(&["the same bytes", "alone with --again"]);
        publish("MSFT.csv", 0).assert_said(&["warning: MSFT.csv", "the same bytes", "published 1 events"]);
        publish("AAPL.csv MSFT.csv", 0).assert_said(&["published 0 events"]);
    });
}

#[test]
fn an_overlap_that_retention_hides_is_warned_of() {
    isolated(|| {
        write("a", 1..=20_000);
        publish("a --segment-size 64KiB --retain-size 256KiB", 0);
        write("a", 100..=200);
        publish("a", 0).assert_said(&["older than retention has kept"]);
    });
}

#[test]
fn a_file_is_refused_if_it_was_published_with_no_position() {
    isolated(|| {
        let mut piped = Process::start("publish - --dir state --linger 0s");
        piped.write(lines(1..=100).as_bytes()).unwrap();
        piped.close_input();
        piped.await_exit(0);
        write("a", 1..=100);
        publish("a", 1).assert_said(&["error: a, line 1", "--again"]);
        assert_archived(1..=100);
    });
}

#[test]
fn the_same_file_under_another_topic_is_refused_unless_none_of_it_was_published() {
    isolated(|| {
        fs::write("feed.toml", "[[channel]]\nmulticast = [\"239.255.77.1:7701\"]\ntopics = [\"EQ/\"]\n").unwrap();
        write("other", 1..=10);
        publish("other --feed feed.toml", 0);
        fs::write("a", format!("time,symbol,price,size\n{},IBM,1.5,100\n", time(1))).unwrap();
        publish("a --feed feed.toml --topic UNCARRIED/{symbol}", 1);
        publish("a --feed feed.toml --topic EQ/A/{symbol}", 0).assert_said(&["published 1 events"]);
        publish("a --feed feed.toml --topic EQ/B/{symbol}", 1).assert_said(&["error: a", "the same bytes", "--again"]);
        publish("a --feed feed.toml --topic EQ/B/{symbol} --again", 0).assert_said(&["published 1 events"]);
        publish("a --feed feed.toml --topic EQ/B/{symbol}", 0).assert_said(&["published 0 events"]);
    });
}

#[test]
fn a_pipes_fault_is_a_gap_and_stops_no_other_input() {
    isolated(|| {
        let (mut good, mut babbling, mut dying) = (fifo("good"), fifo("babbling"), fifo("dying"));
        let mut subscriber = reader("");
        let mut publisher = Process::start("publish good babbling dying");
        babbling.write_all((lines([1]) + "{oops}\n" + &lines([99])).as_bytes()).unwrap();
        publisher.await_log("babbling, line 2");
        dying.write_all((lines([2]) + &event(98)[..40]).as_bytes()).unwrap();
        subscriber.await_event(2);
        drop(dying);
        publisher.await_log("dying, line 2");
        good.write_all(lines(3..=50).as_bytes()).unwrap();
        subscriber.await_event(50);
        drop(good);
        publisher.await_exit(3);
        let lines = subscriber.await_exit(3);
        assert!(messages(lines).map(Line::event).eq(1..=50));
        let gaps = lines.iter().filter(|line| line.is("source_gap"));
        assert!(gaps.map(|gap| gap.field("source").unwrap()).eq(["babbling", "dying"]));
    });
}

#[test]
fn a_killed_run_of_again_goes_on_without_it_even_in_a_file_that_it_had_not_begun() {
    isolated(|| {
        write("a", 1..=1000);
        write("b", 1001..=1100);
        publish("a b", 0);
        let mut subscriber = Process::start("subscribe --from earliest");
        let mut publisher = Process::start("publish a b --dir state --again --rate 20");
        subscriber.await_that("it starts again", |it| messages(it.lines()).count() > 1100);
        publisher.kill();
        publish("a b", 0);
        assert_archived((1..=1100).chain(1..=1100));
    });
}

#[test]
fn a_standby_reads_the_file_as_it_is_at_the_takeover() {
    isolated(|| {
        write("a", 1..=1000);
        let mut subscriber = reader("");
        let mut first = Process::start("publish a --dir state --rate 20");
        subscriber.await_event(5);
        let mut standby = Process::start("publish a --dir state --standby");
        standby.await_log("standing by");
        write("longer", 1..=2000);
        fs::rename("longer", "a").unwrap();
        first.kill();
        standby.await_exit(0);
        assert_exact(subscriber.await_exit(0), 1..=2000);
    });
}

#[test]
fn no_input_waits_for_another_and_a_signal_names_half_a_line() {
    isolated(|| {
        let (mut quiet, mut busy) = (fifo("quiet"), fifo("busy"));
        // At its own pace, its second event is due in days.
        fs::write("slow", lines([1]) + &lines([2]).replace("07-13", "07-23")).unwrap();
        let mut subscriber = reader("");
        let mut publisher = Process::start("publish slow quiet busy --speed 1");
        subscriber.await_event(1);
        quiet.write_all((lines([3]) + &event(4)[..40]).as_bytes()).unwrap();
        subscriber.await_event(3);
        busy.write_all(lines(5..=50).as_bytes()).unwrap();
        subscriber.await_event(50);
        publisher.stop(0);
        publisher.assert_said(&["quiet, line 2 had arrived only in part"]);
        assert_exact(subscriber.await_exit(0), [1, 3].into_iter().chain(5..=50));
    });
}

#[test]
fn a_file_that_is_always_ready_starves_no_pipe() {
    isolated(|| {
        let mut pipe = fifo("pipe");
        write("a", 1..=20_000);
        let mut subscriber = reader("");
        let _publisher = Process::start("publish a pipe --rate 300");
        subscriber.await_event(1);
        pipe.write_all(lines([90_000]).as_bytes()).unwrap();
        subscriber.await_that("the pipe's event", |it| messages(it.lines()).any(|line| line.event() == 90_000));
    });
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    isolated(|| {
        for option in [
            "--retain-size 1GiB",
            "--segment-size 1MiB",
            "--retain-age 1h",
            "--snapshot-values 100",
            "--sync-interval 1s",
        ] {
            publish(&format!("- --no-gapfill {option}"), 2).assert_said(&["--no-gapfill", "tickcast gapfill"]);
        }
        publish("- --again", 2).assert_said(&["regular files"]);
    });
}

#[test]
fn a_file_that_goes_on_after_a_break_gives_its_whole_books_again() {
    isolated(|| {
        let line = |kind: &str, topic: &str, fields: String| {
            format!("{{\"kind\":\"{kind}\",\"topic\":\"{topic}\",\"time\":\"{}\",{fields}}}\n", time(1))
        };
        // The last has no `clear`, so its book may have begun in another file.
        let topics = ["EQ/US/NYSE/A", "QUIET/B", "X/C", "X/D"];
        let mut text: String = topics[..3].iter().map(|topic| line("clear", topic, r#""last":true"#.into())).collect();
        text += &line("level", topics[1], r#""side":"ask","price":7,"size":2,"orders":5,"last":true"#.into());
        for id in 0..12_000 {
            let fields = format!(r#""side":"bid","price":{},"size":{},"last":{}"#, id % 7 + 1, id % 5, id % 2 == 1);
            text += &line("order", topics[[0, 2, 3][id / 2 % 3]], format!(r#""order_id":{},{fields}"#, id % 997));
        }
        fs::write("a", text).unwrap();
        fs::write("feed.toml", THREE_CHANNELS).unwrap();
        let books = |directory: &str, status| {
            let mut replay = run(&format!("book --replay {directory}"), status);
            let books = replay.lines().iter().filter(|line| line.is("book") && line.field("valid") == Some("true"));
            books.map(|line| line.0.split("channel").next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        run("publish a --dir whole --linger 0s --ring-size 4MiB", 0);
        publish("a --feed feed.toml --count 9000", 0);
        let mut killed = Process::start("publish a --feed feed.toml --dir state --ring-size 4MiB --rate 200");
        killed.await_log("in the log already");
        killed.kill();
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());
        // The run that starts the era need not be the one that gives the books, and one may stop in mid-event.
        publish("a --feed feed.toml --count 0", 0).assert_said(&["new era"]);
        assert_eq!(books("state", 3), [""; 0]);
        for options in ["--count 501", "--count 1", ""] {
            publish(&format!("a --feed feed.toml {options}"), 0);
        }
        assert_eq!(books("state", 3), books("whole", 0)[..3]);
    });
}
