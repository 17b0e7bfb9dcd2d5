//! `tickcast book`, and the ladder in `top`.

use std::fs;

use crate::rig::*;

const TOPICS: [&str; 3] = ["X/A", "X/B", "X/C"];
/// An order is removed this many events after it was added.
const LIFETIME: u64 = 61;

fn order(topic: &str, number: u64, (id, side, price, size): (u64, &str, &str, u64), is_last: bool) -> String {
    let fields = format!(r#""order_id":{id},"side":"{side}","price":{price},"size":{size},"last":{is_last}"#);
    format!("{{\"kind\":\"order\",\"topic\":\"{topic}\",\"time\":\"{}\",{fields}}}\n", time(number))
}

fn clear(topic: &str, is_partial: bool) -> String {
    format!("{{\"kind\":\"clear\",\"topic\":\"{topic}\",\"time\":\"{}\",\"partial\":{is_partial}}}\n", time(0))
}

/// The topic, side and price of the order that an even event adds. Its id and its size are the event's number.
fn place_of(id: u64) -> (&'static str, &'static str, u64) {
    let is_bid = id.is_multiple_of(4);
    (TOPICS[id as usize % 3], if is_bid { "bid" } else { "ask" }, if is_bid { 100 - id % 7 } else { 101 + id % 7 })
}

/// Three clears, and then event `n` at the time `n`. Every tenth order stays for ever.
fn depth(events: impl IntoIterator<Item = u64>) -> String {
    let line = |number: u64| {
        let (id, size) = if number.is_multiple_of(2) { (number, number) } else { (number.checked_sub(LIFETIME)?, 0) };
        let (topic, side, price) = place_of(id);
        (size > 0 || !id.is_multiple_of(20)).then(|| order(topic, number, (id, side, &price.to_string(), size), true))
    };
    let start = |number| if number == 1 { TOPICS.map(|topic| clear(topic, false)).concat() } else { String::new() };
    events.into_iter().map(|number| start(number) + &line(number).unwrap_or_default()).collect()
}

/// The `bids` and `asks` of a topic after an event, as `book` prints them.
fn expected(topic: &str, after: u64, levels: usize) -> String {
    let resting = (2..=after).step_by(2).filter(|id| id.is_multiple_of(20) || id + LIFETIME > after);
    let side = |side, prices: Vec<u64>| {
        let level = |price| {
            let ids: Vec<_> = resting.clone().filter(|&id| place_of(id) == (topic, side, price)).collect();
            let size = ids.iter().sum::<u64>();
            (size > 0).then(|| format!(r#"{{"price":{price},"size":{size},"orders":{}}}"#, ids.len()))
        };
        prices.into_iter().filter_map(level).take(levels).collect::<Vec<_>>().join(",")
    };
    format!(r#""bids":[{}],"asks":[{}]"#, side("bid", (94..=100).rev().collect()), side("ask", (101..=107).collect()))
}

fn books<'a>(lines: &'a [Line], topic: &'a str) -> impl DoubleEndedIterator<Item = &'a Line> {
    lines.iter().filter(move |line| line.is("book") && line.field("topic") == Some(topic))
}

fn is_book_after(line: &Line, after: u64, levels: usize) -> bool {
    line.field("valid") == Some("true") && line.0.contains(&expected(line.field("topic").unwrap(), after, levels))
}

#[track_caller]
fn assert_last_books(lines: &[Line], after: u64, levels: usize) {
    for topic in TOPICS {
        let last = books(lines, topic).next_back().expect(topic);
        assert!(is_book_after(last, after, levels), "{last:?} is not {}", expected(topic, after, levels));
    }
}

fn archive(options: &str, lines: &str) {
    let mut publisher =
        Process::start(&format!("publish - --book orders --dir state --linger 0s --ring-size 4MiB {options}"));
    publisher.write(lines.as_bytes()).unwrap();
    publisher.close_input();
    publisher.await_exit(0);
}

#[test]
fn live_it_starts_from_a_snapshot_and_prints_each_change_that_can_be_seen() {
    isolated(|| {
        let (mut publisher, mut witness) = (publisher("--book orders"), reader(""));
        publisher.write(depth(1..=400).as_bytes()).unwrap();
        witness.await_that("has them", |it| it.lines().iter().any(|line| line.field("order_id") == Some("400")));
        let mut viewer = Process::start("book --depth 2 --until-end --stats counts");
        viewer.await_kind("caught_up");
        viewer.await_that("has the snapshot", |it| count(it.lines(), "book") == 3);
        assert_last_books(viewer.lines(), 400, 2);
        assert_last_books(run("book --count 1", 0).lines(), 400, 10);
        publisher.write(depth(401..=800).as_bytes()).unwrap();
        publisher.close_input();

        let lines = viewer.await_exit(0);
        for topic in TOPICS {
            let mut changes: Vec<_> = (400..=800).map(|after| expected(topic, after, 2)).collect();
            changes.dedup();
            assert!(changes.len() < 100 && books(lines, topic).count() == changes.len());
            assert!(books(lines, topic).zip(changes).all(|(line, sides)| line.0.contains(&sides)));
        }
        viewer.assert_said(&["books 3, invalid 0"]);
        let stats: serde_json::Value = serde_json::from_slice(&fs::read("counts").unwrap()).unwrap();
        assert!(stats["books"] == 3 && stats["lost"] == 0 && stats["delivered"].as_u64() > Some(400));
    });
}

#[test]
fn a_loss_marks_the_books_until_they_are_repaired_and_gives_status_3() {
    isolated(|| {
        let (mut publisher, mut witness) = (publisher("--book orders"), reader(""));
        let mut slow = Process::start_blocked("book --until-end --slow drop --queue 64");
        publisher.write(depth(1..=10).as_bytes()).unwrap();
        slow.await_output();
        publisher.write(depth(11..=4000).as_bytes()).unwrap();
        publisher.close_input();
        witness.await_exit(0);
        slow.unblock();

        let lines = slow.await_exit(3);
        let after_loss = &lines[lines.iter().position(|line| line.is("lost")).expect("a loss") + 1];
        assert_eq!((after_loss.field("valid"), after_loss.field("reason")), (Some("false"), Some("loss")));
        assert_last_books(lines, 4000, 10);
    });
}

#[test]
fn a_member_of_a_group_commits_and_one_that_shares_messages_has_no_valid_book() {
    isolated(|| {
        let mut publisher = publisher("--book orders");
        publisher.write(depth(1..=200).as_bytes()).unwrap();
        publisher.close_input();
        assert_last_books(run("book --group desk --from earliest --until-end", 0).lines(), 200, 10);
        assert_eq!(messages(run("subscribe --group desk --until-end", 0).lines()).count(), 0);
        let mut shared = run("book --group pool --mode shared --from earliest --until-end", 0);
        assert!(count(shared.lines(), "book") > 0);
        assert!(shared.lines().iter().all(|line| !line.is("book") || line.field("reason") == Some("filtered")));
    });
}

#[test]
fn a_replay_prints_each_book_once_as_of_a_time_from_a_directory_or_a_server() {
    isolated(|| {
        archive("", &depth(1..=600));
        let _server = gapfill();
        for place in ["state", GAPFILL] {
            let bounds = [(String::new(), 600), (format!("--to {}", time(333)), 333), ("--to 3".into(), 0)];
            let later = [(format!("--from {} --to {}", time(300), time(333)), 333), ("--to 2030-01-01".into(), 600)];
            for (bounds, after) in bounds.into_iter().chain(later) {
                let mut replay = run(&format!("book --replay {place} --depth 3 {bounds}"), 0);
                assert_eq!(replay.lines().iter().map(|line| line.field("topic").unwrap()).collect::<Vec<_>>(), TOPICS);
                assert_last_books(replay.lines(), after, 3);
            }
        }
        assert_eq!(run("book X/B --replay state", 0).lines().len(), 1);
    });
}

#[test]
fn a_replay_is_right_when_retention_has_removed_its_start() {
    isolated(|| {
        archive("--segment-size 64KiB --retain-size 128KiB", &depth(1..=8000));
        run("replay state --from 1", 1).assert_said(&["expired"]);
        assert_last_books(run("book --replay state", 0).lines(), 8000, 10);
        assert_last_books(run(&format!("book --replay state --to {}", time(7900)), 0).lines(), 7900, 10);
        run(&format!("book --replay state --to {}", time(10)), 1).assert_said(&["expired"]);
    });
}

#[test]
fn every_format_marks_an_invalid_book_keeps_text_as_text_and_leaves_out_half_an_event() {
    isolated(|| {
        let whole = [(1, "bid", "-0.000000001", 5), (2, "ask", "7.5", 10)].map(|it| order("=A", 1, it, true)).concat();
        let (half, part) = (order("=A", 2, (1, "bid", "1", 0), false), order("B", 3, (1, "ask", "9", 1), true));
        let rest = order("=A", 4, (3, "bid", "2", 1), true);
        archive("", &[clear("=A", false), whole, clear("B", true), part, half, rest].concat());
        let to = format!("--to {}", time(3));
        let printed = |format| -> Vec<_> {
            let mut replay = run(&format!("book --replay state {to} -o {format}"), 0);
            replay.assert_said(&["books 2, invalid 1", "held in mid event 1"]);
            replay.lines().iter().map(|line| line.0.clone()).collect()
        };
        let sides =
            r#""bids":[{"price":-0.000000001,"size":5,"orders":1}],"asks":[{"price":7.5,"size":10,"orders":1}]"#;
        let json = printed("jsonl");
        assert!(
            json[0].starts_with(&format!(r#"{{"kind":"book","topic":"=A","time":"{}","valid":true,{sides},"#, time(1)))
        );
        assert!(json[1].contains(r#""valid":false"#) && json[1].ends_with(r#""reason":"partial"}"#));
        let csv = printed("csv");
        assert!(csv[1].starts_with("'=A,") && csv[1].ends_with(",true,,1,-0.000000001,5,1,7.5,10,1"), "{csv:?}");
        assert!(csv[2].ends_with(",false,partial,1,,,,9,1,1") && csv.len() == 3, "{csv:?}");
        let table = printed("table").join("\n");
        assert!(table.contains("-0.000000001") && table.contains("INVALID: the feed has only a part of it"), "{table}");
        assert!(printed("none").is_empty());
    });
}

#[test]
fn a_feed_with_no_depth_gets_a_hint_and_wrong_usage_is_refused() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        publisher.publish(1..=10);
        let (mut endless, mut finite) = (Process::start("book"), Process::start("book --until-end"));
        endless.await_log("--book levels or --book orders");
        assert_eq!(count(endless.stop(0), "book"), 0);
        finite.await_log("hint");
        finite.stop(1);
        run("book --count 3", 0);
        publisher.stop(0);
        run("book --replay state", 0).assert_said(&["--book levels"]);
        run("book NO/SUCH --replay state", 0).assert_said(&["no matching topic"]);
        run("book --replay missing", 1);
        for wrong in [
            "--depth 0",
            "--to 5",
            "-o parquet",
            "--kinds order",
            "--replay state --group g",
            "--replay state --from live",
        ] {
            run(&format!("book {wrong}"), 2);
        }
    });
}

#[test]
#[ignore = "needs tmux"]
fn the_warning_that_nothing_is_heard_goes_once_the_feed_is() {
    isolated(|| {
        let tmux = Tmux::start("book", "book", (200, 30));
        tmux.await_screen("it warns", |it| it.contains("nothing heard"));
        let mut publisher = publisher("--book orders");
        publisher.write(depth(1..=10).as_bytes()).unwrap();
        tmux.await_screen("the books are shown", |it| {
            assert!(!it.contains("X/A") || !it.contains("nothing heard"), "{it}");
            it.contains("X/A")
        });
        tmux.leave("q");
    });
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_ladders_are_redrawn_scrolled_resized_and_opened_from_top() {
    isolated(|| {
        let mut publisher = publisher("--book orders");
        publisher.write(depth(1..=100).as_bytes()).unwrap();
        for (way, price) in [("q", "100.25"), ("C-c", "100.50"), ("SIGTERM", "100.75")] {
            let tmux = Tmux::start(way, "book --depth 4", (90, 20));
            tmux.await_screen("two of three are shown", |it| it.contains("X/B") && it.contains("books 1 to 2 of 3"));
            publisher.write(order("X/A", 101, (1, "bid", price, 77), true).as_bytes()).unwrap();
            tmux.await_screen("the change is shown", |it| it.contains(&format!("bid  {price}")) && it.contains('█'));
            tmux.run("resize-window -x 50 -y 12");
            tmux.await_screen("one is shown, whole", |it| !it.contains("X/B") && it.contains('╯'));
            tmux.run("send-keys End");
            tmux.await_screen("it has scrolled", |it| it.contains("X/C") && it.contains("books 3 to 3 of 3"));
            tmux.leave(way);
        }
        publisher.publish([7]);
        let tmux = Tmux::start("top", "top", (100, 30));
        tmux.await_screen("the topics are shown", |it| it.contains("X/C") && it.contains(&topic(7)));
        tmux.run("send-keys s");
        tmux.await_screen("they are sorted", |it| it.contains(&format!("›{}", topic(7))));
        tmux.run("send-keys Enter");
        tmux.await_screen("it says that there is no depth", |it| it.contains("--book"));
        tmux.run("send-keys Down Enter");
        tmux.await_screen("the next one's book is open", |it| it.contains("›X/A") && it.contains("bid  100.75"));
        publisher.write(clear("X/A", true).as_bytes()).unwrap();
        tmux.await_screen("it is marked", |it| it.contains("INVALID"));
        tmux.run("send-keys Escape");
        tmux.await_screen("it is closed", |it| !it.contains("INVALID"));
        tmux.leave("q");
    });
}

#[test]
fn quotes_with_no_depth_make_an_earlier_runs_book_partial_and_nothing_else_does() {
    isolated(|| {
        for options in ["", "--no-gapfill"] {
            let publish = |name: &str, lines: String| {
                fs::write(name, lines).unwrap();
                run(&format!("publish {name} --dir state --linger 0s --ring-size 4MiB {options}"), 0);
            };
            let quotes = |topics: &[&str], bid| {
                let rows = topics.iter().map(|topic| format!("{},{topic},{bid},200\n", time(500)));
                format!("time,topic,bid,ask\n{}", rows.collect::<String>())
            };
            publish("first.jsonl", depth(1..=200));
            // Its own lines continue the books, though a quote comes first.
            publish("second.jsonl", event(1).replace(&topic(1), "X/A") + "\n" + &depth(201..=400));
            publish("other.csv", quotes(&["Y/A"], 1));
            assert_last_books(run("book --replay state", 0).lines(), 400, 10);

            publish("quotes.csv", quotes(&["X/A", "X/A"], 2));
            publish("more.csv", quotes(&["X/A", "X/B"], 3));
            let mut books = run("book --replay state", 0);
            let reasons: Vec<_> = books.lines().iter().map(|line| line.field("reason")).collect();
            assert_eq!(reasons, [Some("partial"), Some("partial"), None]);
            assert!(is_book_after(&books.lines()[2], 400, 10));
            let mut replay = run(&format!("replay state X/ --from {}", time(500)), 0);
            let kinds: Vec<_> = replay.lines().iter().filter_map(|line| line.field("kind")).collect();
            assert_eq!(kinds, ["clear", "quote", "quote", "quote", "clear", "quote", "end"]);
            fs::remove_dir_all("state").unwrap();
        }
    });
}

#[test]
fn a_book_that_only_a_checkpoint_remembers_is_made_partial_too() {
    isolated(|| {
        let options = "--segment-size 64KiB --retain-size 128KiB";
        archive(options, &(depth(1..=100) + &(1..=8000).map(|number| event(number) + "\n").collect::<String>()));
        run("replay state --from 200", 1).assert_said(&["expired"]);
        fs::write("quotes.csv", format!("time,topic,bid,ask\n{},X/B,1,2\n", time(9000))).unwrap();
        run(&format!("publish quotes.csv --dir state --linger 0s --ring-size 4MiB {options}"), 0);
        let mut books = run("book --replay state", 0);
        let reasons: Vec<_> = books.lines().iter().map(|line| line.field("reason")).collect();
        assert_eq!(reasons, [None, Some("partial"), None]);
    });
}

#[test]
fn such_a_clear_is_none_of_a_files_events_when_that_is_resumed() {
    isolated(|| {
        archive("", &depth(1..=100));
        let rows = (1..=6).map(|bid| format!("{},{},{bid},200\n", time(500), TOPICS[bid / 3]));
        fs::write("quotes.csv", format!("time,topic,bid,ask\n{}", rows.collect::<String>())).unwrap();
        let publish = |options| format!("publish quotes.csv --dir state --linger 0s --ring-size 4MiB {options}");
        // A kill leaves no position after the last event, so the next run goes by the count of messages.
        let mut first = Process::start(&publish("--rate 0.01"));
        first.await_log("publishing session");
        eventually("it has one", || count(run("replay state", 0).lines(), "quote") == 1);
        first.kill();
        run(&publish("--count 2"), 0);
        run(&publish(""), 0);
        let lines = run(&format!("replay state --from {}", time(500)), 0).lines().to_vec();
        let given: Vec<_> = lines.iter().filter_map(|line| line.field("bid").or(line.field("partial"))).collect();
        assert_eq!(given, ["true", "1", "2", "true", "3", "4", "5", "true", "6"]);
    });
}
