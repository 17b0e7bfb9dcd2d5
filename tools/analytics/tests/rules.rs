//! One example of each rule about closing, revisions, loss, ends and limits.

mod common;

use std::time::Duration;

use common::*;
use tickcast_analytics::*;
use tickcast_wire::*;

fn tens(lateness_ns: u64) -> Options {
    options(Shape::tumbling(ns(10)), lateness_ns)
}

fn one() -> Trade {
    trade("1", "1")
}

/// The replay's results, once the last word of a live run on each window is seen to be the same.
fn replay_and_live(options: &Options, items: &[Item]) -> Results {
    let (replayed, live) = (replay(options, items, Edge::Whole), run(options, items, Edge::Whole));
    for (topic, span, totals) in &replayed.windows {
        let last = live.windows.iter().rfind(|it| it.0 == *topic && it.1.end == span.end).unwrap();
        assert_eq!((last.1.incomplete, last.2.trades()), (span.incomplete, totals.trades()), "{topic} {span:?}");
    }
    replayed
}

#[test]
fn lateness_and_watermark_messages_close_windows() {
    let mut stream = Stream::default();
    stream.add("B", 5, one()).add("A", 12, one()).add("A", 1, one());
    assert_eq!(run(&tens(3), &stream.items, None).spans(), "");
    stream.add("A", 13, one()).add("A", 9, one());
    let results = run(&tens(3), &stream.items, None);
    assert_eq!((results.spans().as_str(), &results.late[..]), ("A 0..10, B 0..10, A 0..10!", &[(0, 5)][..]));
    stream.add("", 20, Body::Watermark);
    assert_eq!(run(&tens(3), &stream.items, None).market_spans(), "0..10, 0..10?!, 10..20");
}

#[test]
fn topics_that_differ_in_any_one_byte_are_kept_apart() {
    let mut stream = Stream::default();
    let topics =
        (1..=40).flat_map(|length| (0..length).map(move |at| "x".repeat(at) + "y" + &"x".repeat(length - at - 1)));
    let topics: Vec<_> = topics.collect();
    topics.iter().chain(&topics).for_each(|topic| _ = stream.add(topic, 1, one()));
    let windows = run(&tens(0), &stream.items, Edge::Whole).windows;
    assert!(windows.len() == 820 && windows.iter().all(|window| window.2.trades() == 2));
    assert!(windows.is_sorted_by_key(|window| &window.0), "so many close in one pass, still in the order of topics");
}

#[test]
fn sums_beyond_a_decimal_are_exact() {
    let (mut stream, most) = (Stream::default(), "9223372036.854775807");
    (0..1000).for_each(|_| _ = stream.add("A", 1, trade(most, most)).add("A", 1, quote(&format!("-{most}"), most)));
    let totals = &run(&tens(0), &stream.items, Edge::Whole).windows[0].2;
    assert_eq!((totals.volume().to_string().as_str(), totals.vwap()), ("9223372036854.775807", Some(decimal(most))));
    assert_eq!(totals.spread().unwrap().to_string(), "18446744073.709551614");
}

#[test]
fn loss_marks_topics_that_appear_only_later_in_the_window() {
    let mut stream = Stream::default();
    stream.add("A", 1, one()).add("A", 13, one()).lose().add("A", 18, one()).add("B", 28, one()).add("A", 30, one());
    let results = run(&tens(2), &stream.items, Edge::Whole);
    assert_eq!(results.spans(), "A 0..10, A 10..20?, B 20..30?, A 30..40");
    assert_eq!(results.market_spans(), "0..10, 10..20?, 20..30?, 30..40");
    stream.items[2] = Item::Notice(Notice::Break { channel: Channel(0), after: Seq(2), next: Seq::first_of_era(1) });
    assert_eq!(run(&tens(2), &stream.items, Edge::Whole), results);
}

#[test]
fn a_late_event_does_not_end_a_loss_or_a_late_start() {
    let mut stream = Stream::default();
    stream.add("A", 1, one()).add("A", 11, one()).lose().add("A", 25, one());
    (45..70).for_each(|time| _ = stream.add("A", time, one()));
    let after = "A 20..30?, A 40..50?, A 50..60, A 60..70";
    let mut options = tens(0);
    assert_eq!(replay_and_live(&options, &stream.items).spans(), format!("A 0..10, A 10..20?, {after}"));
    options.start = Edge::Cut;
    assert_eq!(replay_and_live(&options, &stream.items[3..]).spans(), after);
}

#[test]
fn windows_over_an_edge_are_incomplete() {
    let mut stream = Stream::default();
    stream.add("A", 15, one()).add("A", 25, one()).add("A", 35, one());
    let spans = |start, items, end| {
        let mut options = tens(0);
        options.start = start;
        run(&options, items, end).spans()
    };
    let at = |time| Edge::At(Timestamp(time));
    assert_eq!(spans(at(10), &stream.items, at(39)), "A 10..20, A 20..30, A 30..40");
    assert_eq!(spans(at(11), &stream.items, at(38)), "A 10..20?, A 20..30, A 30..40?");
    assert_eq!(spans(Edge::Cut, &stream.items, Edge::Cut), "A 10..20, A 20..30, A 30..40?");
    assert_eq!(spans(Edge::Cut, &stream.items[1..], Edge::Whole), "A 20..30?, A 30..40");
}

#[test]
fn an_end_mark_reports_what_is_open_and_later_data_revises_it() {
    let mut stream = Stream::default();
    stream.add("A", 1, one()).add("B", 2, one()).end().end();
    assert_eq!(run(&tens(0), &stream.items, None).spans(), "A 0..10, B 0..10");
    assert_eq!(run(&tens(0), &stream.items, Edge::Cut).spans(), "A 0..10, B 0..10");
    stream.add("A", 3, one()).add("C", 4, one()).end();
    let results = run(&tens(0), &stream.items, Edge::Whole);
    assert_eq!((results.spans().as_str(), results.windows[2].2.trades()), ("A 0..10, B 0..10, A 0..10!, C 0..10", 2));
    let mut options = tens(0);
    options.report_at_end = false;
    assert_eq!(run(&options, &stream.items, Edge::Cut).spans(), "A 0..10, B 0..10, C 0..10");
}

#[test]
fn a_new_session_closes_everything_and_starts_time_again() {
    let mut stream = Stream::default();
    stream.add("A", 95, one()).notice(Notice::Session { previous: Session(1), current: Session(2) }).add("A", 1, one());
    let results = run(&tens(0), &stream.items, Edge::Whole);
    assert_eq!((results.spans().as_str(), results.counts.analyzed), ("A 90..100?, A 0..10", 2));
}

#[test]
fn a_window_is_not_whole_if_its_session_was_left_and_came_back() {
    let change = |previous, current| Notice::Session { previous: Session(previous), current: Session(current) };
    let mut stream = Stream::default();
    stream.add("A", 91, one()).notice(change(1, 2)).notice(change(2, 1)).add("A", 95, one()).add("A", 105, one());
    assert_eq!(run(&tens(0), &stream.items, Edge::Whole).spans(), "A 90..100?, A 90..100?, A 100..110");
}

#[test]
fn snapshots_and_absurd_times_are_ignored() {
    let mut stream = Stream { channel: 255, ..Stream::default() };
    stream.add("A", 500, one()).add("A", u64::MAX, one()).add("A", 1, one()).add("A", u64::MAX / 2, one());
    for shape in [
        Shape::hopping(Shape::MAX_LENGTH, Shape::MAX_LENGTH / 2),
        Shape::sliding(ns(1)),
        Shape::session(Shape::MAX_LENGTH),
    ] {
        let (mut analyzer, mut results) = (Analyzer::new(options(shape, 0)), Results::default());
        for (item, via) in stream.items.iter().zip([Via::Snapshot, Via::Live, Via::Repair, Via::Replay]) {
            results.push(&mut analyzer, item, via).unwrap();
        }
        let counts = analyzer.finish(Edge::At(Timestamp(u64::MAX)), |record| results.keep(record));
        assert_eq!((counts.ignored, counts.analyzed, counts.late), (2, 2, 0));
        assert!(results.windows.iter().all(|window| window.2.trades() == 1) && results.windows.len() >= 2);
    }
}

#[test]
fn summaries_wait_for_a_silent_channel_only_up_to_the_limit() {
    let (mut options, mut busy) = (tens(0), Stream::default());
    options.channels = Channel::all(2).collect();
    options.max_open = 64;
    (0..7).for_each(|window| _ = busy.add("A", window * 10, one()));
    assert_eq!(run(&options, &busy.items[..5], None).market_spans(), "");
    let mut silent = Stream { channel: 1, ..Stream::default() };
    busy.items.extend_from_slice(&silent.add("B", 5, one()).add("", 40, Body::Watermark).items);
    let results = run(&options, &busy.items, None);
    assert_eq!((results.market_spans().as_str(), results.counts.unsummarized), ("0..10?, 10..20?, 20..30, 30..40", 1));
    assert!(results.spans().ends_with("A 50..60, B 0..10"));
}

#[test]
fn what_is_held_follows_open_windows_and_not_the_stream() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let shapes = [
        Shape::tumbling(minutes(1)),
        Shape::hopping(minutes(5), minutes(2)),
        Shape::sliding(minutes(5)),
        Shape::session(minutes(1)),
    ];
    let mut stream = Stream::default();
    for step in 0..5000 {
        stream.add(&format!("T{step}"), step * 30 * SECOND, one()).add("A", step * 30 * SECOND, one());
    }
    for shape in shapes {
        let mut options = options(shape, 0);
        options.max_open = 80;
        let results = run(&options, &stream.items, Edge::Whole);
        assert_eq!(results, run(&common::options(shape, 0), &stream.items, Edge::Whole), "forgetting changed a result");
    }
}

#[test]
fn limits_and_one_over() {
    let (mut options, mut stream) = (tens(0), Stream::default());
    options.max_open = 4;
    stream.add("A", 1, one()).add("B", 1, one()).add("B", 2, one()).add("C", 1, one());
    let (mut analyzer, mut results) = (Analyzer::new(options), Results::default());
    let taken: Vec<_> = stream.items.iter().map(|item| results.push(&mut analyzer, item, Via::Live).is_ok()).collect();
    assert_eq!(taken, [true, true, true, false]);

    assert!(Shape::hopping(ns(3600), ns(1)).is_ok() && Shape::sliding(Shape::MAX_LENGTH).is_ok());
    assert_eq!(Shape::hopping(ns(7201), ns(2)), Err(ShapeError::TooManyHops));
    assert_eq!(Shape::hopping(ns(1), ns(2)), Err(ShapeError::Skips));
    assert_eq!(Shape::session(Shape::MAX_LENGTH + ns(1)), Err(ShapeError::Length));
    assert_eq!(Shape::tumbling(ns(0)), Err(ShapeError::Length));
}

#[test]
fn sketches_keep_their_stated_error_in_any_interleaving() {
    let (mut rng, mut options) = (rng(), tens(0));
    options.channels = Channel::all(2).collect();
    let [first, second] = [0, 1].map(|channel| {
        let mut stream = Stream { channel, ..Stream::default() };
        (0..10_000).for_each(|symbol| {
            _ = stream.add(&format!("V{channel}/S{}", symbol + 5000 * u32::from(channel)), 1, one())
        });
        (0..10)
            .flat_map(|rank| vec![rank; 200 + 100 * rank])
            .for_each(|rank| _ = stream.add(&format!("V{channel}/TOP{rank}"), 1, one()));
        rng.shuffle(&mut stream.items);
        stream.add("", 10, Body::Watermark);
        stream.items
    });
    let markets = run(&options, &[&first[..], &second].concat(), None).markets;
    assert_eq!(markets, run(&options, &[second, first].concat(), None).markets);
    let market = &markets[0];
    assert!(market.symbols.abs_diff(15_010) < 15_010 * 24 / 1000, "{} is three standard errors out", market.symbols);
    assert!(market.error > 0 && market.error * 2048 * 2 <= market.messages * 7, "{market:?}");
    assert_eq!((market.messages, market.most_active.len()), (33_000, 10));
    for ((symbol, messages), rank) in market.most_active.iter().zip((0..10).rev()) {
        assert!(*symbol == format!("TOP{rank}") && (*messages..=messages + market.error).contains(&(400 + 200 * rank)));
    }
}

#[test]
fn a_sources_gap_marks_windows_until_its_end_whatever_other_sources_give() {
    let spans = |gap: SourceGap| {
        let mut stream = Stream::default();
        stream.add("A", 1, one()).add("A", 13, one()).add("", 13, Body::SourceGap(gap));
        [13, 21, 35, 41].into_iter().for_each(|time| _ = stream.add("A", time, one()));
        run(&tens(0), &stream.items, Edge::Whole).spans()
    };
    assert_eq!(
        spans(SourceGap::new("s").with_until(Timestamp(13))),
        "A 0..10, A 10..20?, A 20..30, A 30..40, A 40..50"
    );
    assert_eq!(spans(SourceGap::new("s")), "A 0..10, A 10..20?, A 20..30?, A 30..40, A 40..50");
    assert_eq!(
        spans(SourceGap::new("s").with_until(Timestamp(33))),
        "A 0..10, A 10..20?, A 20..30?, A 30..40?, A 40..50"
    );
}

#[test]
fn a_stale_source_marks_the_windows_that_close_until_it_is_live() {
    let (mut stream, [stale, live]) =
        (Stream::default(), [Body::SourceStale, Body::SourceLive].map(|it| it("s".into())));
    stream.add("A", 1, one()).add("", 1, stale).add("", 1, live).add("A", 11, one());
    stream.add("", 11, stale).add("B", 21, one()).add("", 11, live).add("A", 31, one());
    let results = run(&tens(0), &stream.items, Edge::Whole);
    assert_eq!(results.spans(), "A 0..10, A 10..20?, A 10..20!, B 20..30, A 30..40");
    assert_eq!(results.market_spans(), "0..10, 10..20?, 10..20!, 20..30, 30..40");
    assert_eq!(replay(&tens(0), &stream.items, Edge::Whole).spans(), "A 0..10, A 10..20, B 20..30, A 30..40");
    assert_eq!(replay(&tens(0), &stream.items[..6], Edge::Whole).spans(), "A 0..10, A 10..20?, B 20..30?");
}

const MINUTE: u64 = 60 * SECOND;
const DAY: u64 = 1440 * MINUTE;

fn minutes() -> Options {
    options(Shape::tumbling(ns(MINUTE)), 0)
}

/// Each window's minute, with `?` if it is incomplete and `!` if it is revised.
fn in_minutes(results: &Results) -> String {
    let each = results.windows.iter().map(|(topic, span, _)| {
        format!(
            "{topic}{}{}{}",
            span.start.0 / MINUTE,
            "?".repeat(span.incomplete.into()),
            "!".repeat(span.revised.into())
        )
    });
    each.collect::<Vec<_>>().join(" ")
}

#[test]
fn one_outlier_does_not_move_the_watermark_but_a_jump_does() {
    let mut stream = Stream::default();
    stream.add("A", DAY, one()).add("A", 20 * MINUTE, one()).add("A", 21 * MINUTE, one());
    // A publisher's watermarks follow an outlier.
    stream.add("A", DAY, one()).add("", DAY, Body::Watermark).add("A", 21 * MINUTE, one());
    stream.add("", DAY + MINUTE, Body::Watermark).add("B", 22 * MINUTE, one());
    let results = run(&minutes(), &stream.items, None);
    assert_eq!((in_minutes(&results).as_str(), results.counts.late), ("A20 A21", 0));
    stream.add("A", DAY + MINUTE, one()).add("A", DAY + MINUTE, one());
    assert_eq!(in_minutes(&run(&minutes(), &stream.items, None)), "A20 A21 B22 A1440");
    stream.add("A", 2 * DAY, one()).add("", 2 * DAY + MINUTE, Body::Watermark);
    assert_eq!(in_minutes(&run(&minutes(), &stream.items, None)), "A20 A21 B22 A1440 A1441 A2880");
}

#[test]
fn in_a_busy_stream_an_outlier_is_only_seconds_ahead() {
    let mut stream = Stream::default();
    (0..200).for_each(|step| _ = stream.add("A", 20 * MINUTE + step * SECOND / 10, trade("100", "1")));
    stream.add("B", 22 * MINUTE, one()).add("", 22 * MINUTE, Body::Watermark);
    stream.add("A", 20 * MINUTE + 21 * SECOND, trade("100", "1"));
    let results = run(&minutes(), &stream.items, None);
    assert_eq!((in_minutes(&results).as_str(), results.counts.late), ("", 0));
    assert_eq!(replay(&minutes(), &stream.items, Edge::Whole).counts.reordered, 0);

    // After a real pause, the next event closes the window, and the first is still compared with those before.
    stream.add("A", 25 * MINUTE, trade("90", "1")).add("A", 25 * MINUTE, trade("90", "1"));
    let results = run(&minutes(), &stream.items, None);
    assert_eq!((in_minutes(&results).as_str(), results.windows[0].2.trades()), ("A20 B22", 201));
    assert_eq!(Vec::from_iter(results.alerts.iter().map(|alert| &alert.text)), ["trade_price A 90 100"]);
}

#[test]
fn events_that_are_ahead_within_the_lateness_are_no_sign_of_disorder() {
    let mut stream = Stream::default();
    (0..200).for_each(|_| _ = stream.add("A", 20 * MINUTE, one()));
    [1265, 1230, 1300, 1260, 1300].into_iter().for_each(|second| _ = stream.add("A", second * SECOND, one()));
    stream.add("A", 23 * MINUTE, one()).add("A", 23 * MINUTE, one()).lose().add("A", 23 * MINUTE, one());
    assert_eq!(
        in_minutes(&replay_and_live(&options(Shape::tumbling(ns(MINUTE)), MINUTE), &stream.items)),
        "A20 A21 A23?"
    );
}

#[test]
fn a_source_that_stalls_while_watermarks_go_on_loses_nothing() {
    let mut stream = Stream::default();
    stream.add("A", 1, one()).add("", 50, Body::Watermark).add("A", 2, one()).add("A", 15, one());
    assert_eq!(run(&tens(0), &stream.items, Edge::Whole).spans(), "A 0..10, A 0..10!, A 10..20");
    let results = replay(&tens(0), &stream.items, Edge::Whole);
    assert_eq!((results.spans().as_str(), results.windows[0].2.trades()), ("A 0..10, A 10..20", 2));
}

#[test]
fn a_cancel_revises_the_bar_of_its_trade_even_to_nothing() {
    let mut stream = Stream::default();
    stream.add("A", 1, trade("5", "1").with_id(7)).add("B", 2, one().with_id(7)).add("A", 25, Cancel::new(7));
    let results = run(&tens(0), &stream.items, None);
    assert_eq!(results.spans(), "A 0..10, B 0..10, A 0..10!");
    let bar = &results.windows[2].2;
    assert_eq!(
        (bar.trades(), bar.cancelled(), bar.high(), bar.vwap(), bar.volume().billionths()),
        (0, 1, None, None, 0)
    );
    stream.add("A", 35, Cancel::new(8));
    let results = replay(&tens(0), &stream.items, Edge::Whole);
    assert_eq!((results.spans().as_str(), results.counts.unmatched), ("A 0..10, B 0..10, A 20..30, A 30..40?", 1));
}

#[test]
fn a_correction_that_lacks_its_first_time_marks_both_its_bars() {
    let spans = |time, flags| {
        let mut stream = Stream::default();
        stream.add("A", 1, one().with_id(7)).add("A", 2, one()).add("A", 12, one()).add("A", 24, one());
        stream.add("A", 25, Cancel::new(7)).add("A", time, one().with_flags(flags)).add("A", 35, one());
        replay_and_live(&tens(0), &stream.items).spans()
    };
    assert_eq!(spans(25, TradeFlags::NO_PRICE), "A 0..10?, A 10..20, A 20..30?, A 30..40");
    for (time, flags) in [(1, TradeFlags::NO_PRICE), (26, TradeFlags::NO_PRICE), (1, TradeFlags(0))] {
        assert_eq!(spans(time, flags), "A 0..10, A 10..20, A 20..30, A 30..40");
    }
}

#[test]
fn a_cancel_that_finds_no_trade_marks_each_bar_that_it_may_be_meant_for() {
    let by_price = "A 0..10?, B 0..10, A 10..20, A 20..30?, A 30..40?, A 40..50";
    let by_no_id = "A 0..10, B 0..10, A 10..20?, A 20..30, A 30..40?, A 40..50";
    for (cancel, marks) in [
        (Cancel::of(trade("5", "1").with_id(99)), by_price),
        (Cancel::of(trade("5", "0.5")), by_price),
        (Cancel::new(99), by_no_id),
    ] {
        let mut stream = Stream::default();
        stream.add("A", 1, trade("5", "1").with_id(1)).add("B", 2, trade("5", "1")).add("A", 11, trade("6", "1"));
        stream.add("A", 35, cancel).add("A", 21, trade("5", "1").with_id(2)).add("A", 45, trade("5", "1"));
        let replayed = replay_and_live(&tens(0), &stream.items);
        assert_eq!((replayed.spans().as_str(), replayed.counts.unmatched), (marks, 1));
    }
}

#[test]
fn a_cancel_that_finds_no_trade_may_be_meant_for_one_that_is_timed_after_it() {
    let mut stream = Stream::default();
    stream.add("A", 11, one().with_id(1)).add("A", 9, Cancel::of(one().with_id(2))).add("A", 21, one().with_id(3));
    assert_eq!(replay_and_live(&tens(5), &stream.items).spans(), "A 0..10?, A 10..20?, A 20..30");
}

#[test]
fn a_loss_may_hide_a_cancel_that_reaches_as_far_back_as_others_do() {
    let marked = |flags: TradeFlags, cancelled_at: u64, loss: fn(&mut Stream) -> &mut Stream| {
        let mut stream = Stream::default();
        for time in (5..150).step_by(10) {
            stream.add("A", time, one().with_id(time).with_flags(flags));
            if time == cancelled_at {
                stream.add("A", time, Cancel::new(time - 30));
            } else if time == 85 {
                loss(&mut stream);
            }
        }
        let windows = replay_and_live(&tens(0), &stream.items).windows;
        Vec::from_iter(windows.iter().filter(|it| it.1.incomplete).map(|it| it.1.start.0))
    };
    let losses: [fn(&mut Stream) -> &mut Stream; 3] = [
        Stream::lose,
        |stream| stream.add("", 85, Body::SourceGap(SourceGap::new("s"))),
        |stream| stream.add("", 85, Body::SourceGap(SourceGap::new("s").with_until(Timestamp(90)))),
    ];
    for loss in losses {
        assert_eq!(marked(TradeFlags::default(), 0, loss), [80, 90]);
        assert_eq!(marked(TradeFlags::VOIDED, 35, loss), [80, 90], "such a cancel changes no figure");
        for cancelled_at in [35, 145] {
            assert_eq!(marked(TradeFlags::default(), cancelled_at, loss), [50, 60, 70, 80, 90]);
        }
    }
}

#[test]
fn a_cancel_that_takes_the_twin_of_a_lost_trade_leaves_its_bar_marked() {
    let mut stream = Stream::default();
    stream.add("A", 105, one()).add("B", 125, one()).lose().add("B", 126, one()).add("A", 135, Cancel::of(one()));
    assert_eq!(replay_and_live(&tens(0), &stream.items).spans(), "A 100..110?, B 120..130?, A 130..140");
}

#[test]
fn a_loss_after_the_end_of_a_replay_may_hide_a_cancel_too() {
    let mut stream = Stream::default();
    [5, 15, 25, 35].into_iter().for_each(|time| _ = stream.add("A", time, one().with_id(time)));
    stream.add("A", 45, Cancel::new(35)).lose();
    let ((within, later), mut results) = (stream.items.split_at(4), Results::default());
    let analysis = ReplayAnalyzer::new(tens(0), || Items::open(within)).end(Edge::At(Timestamp(39)));
    analysis.cancels_from(|| Items::open(later)).run(|record| results.keep(record)).unwrap();
    assert_eq!(results.spans(), "A 0..10, A 10..20, A 20..30?, A 30..40?");
}

#[test]
fn the_cancel_of_a_voided_trade_takes_no_other() {
    let (mut options, mut stream) = (tens(0), Stream::default());
    stream.add("A", 1, one().with_flags(TradeFlags::VOIDED | TradeFlags::ODD_LOT));
    stream.add("A", 2, one()).add("A", 3, Cancel::of(one()));
    for leave_out in [TradeFlags::default(), TradeFlags::ODD_LOT] {
        options.leave_out = leave_out;
        let results = replay_and_live(&options, &stream.items);
        assert_eq!((results.spans().as_str(), results.windows[0].2.trades()), ("A 0..10", 1));
    }
}

#[test]
fn what_is_forgotten_is_marked() {
    let (mut options, mut stream) = (tens(0), Stream::default());
    options.horizon = 4;
    (0..6).for_each(|window| _ = stream.add("A", window * 10, one().with_id(window + 1)));
    stream.add("A", 21, one()).add("A", 51, Cancel::new(1));
    let results = run(&options, &stream.items, None);
    assert!(results.spans().ends_with("A 40..50, A 20..30?!"), "{}", results.spans());
    let suspect = &results.suspects[0];
    assert_eq!((suspect.1.as_deref(), suspect.2.start.0, suspect.2.end.0), (Some("A"), 0, 22));
    assert_eq!(results.counts.beyond_horizon, 2);
}

#[test]
fn a_gap_in_the_past_revises_the_windows_that_it_covers() {
    let mut stream = Stream::default();
    [1, 11, 21, 31, 41].into_iter().for_each(|time| _ = stream.add("A", time, one()));
    stream.add("", 12, Body::SourceGap(SourceGap::new("s").with_until(Timestamp(22)))).add("A", 42, one());
    let results = run(&tens(0), &stream.items, Edge::Whole);
    assert_eq!(results.spans(), "A 0..10, A 10..20, A 20..30, A 30..40, A 10..20?!, A 20..30?!, A 40..50?");
    assert_eq!(results.market_spans(), "0..10, 10..20, 20..30, 30..40, 10..20?!, 20..30?!, 40..50?");
    assert_eq!(
        replay(&tens(0), &stream.items, Edge::Whole).spans(),
        "A 0..10, A 10..20?, A 20..30?, A 30..40, A 40..50?"
    );
}

#[test]
fn a_loss_may_lie_anywhere_in_a_file_that_is_sorted_by_symbol_but_not_for_one_outlier() {
    let (mut by_symbol, mut by_time) = (Stream::default(), Stream::default());
    for (topic, minute) in ["A", "B"].into_iter().flat_map(|topic| (20..24).map(move |minute| (topic, minute))) {
        if (topic, minute) == ("A", 21) {
            by_symbol.lose()
        } else {
            by_symbol.add(topic, minute * MINUTE, one())
        };
    }
    assert_eq!(in_minutes(&replay(&minutes(), &by_symbol.items, Edge::Whole)), "A20? B20? B21? A22? B22? A23? B23?");
    [20, 21, 1440, 22, 23].into_iter().for_each(|minute| _ = by_time.add("A", minute * MINUTE, one()));
    by_time.lose().add("A", 23 * MINUTE, one()).add("A", 24 * MINUTE, one());
    assert_eq!(in_minutes(&replay(&minutes(), &by_time.items, Edge::Whole)), "A20 A21 A22 A23? A24 A1440");
}

#[test]
fn a_replay_that_is_stopped_marks_what_is_open() {
    let mut stream = Stream::default();
    ["A", "B"].iter().for_each(|topic| (0..6000).for_each(|time| _ = stream.add(topic, time, one())));
    stream.end();
    let (mut analysis, mut results) = (ReplayAnalyzer::new(tens(0), || Items::open(&stream.items)), Results::default());
    while results.windows.len() < 5 {
        assert!(analysis.step(|record| results.keep(record)).unwrap());
    }
    analysis.finish(|record| results.keep(record));
    assert!(results.windows.iter().all(|(_, span, totals)| span.incomplete || totals.trades() == 10));
    assert!(results.windows.last().unwrap().1.incomplete && results.windows.len() < 1200);
}

#[test]
fn a_replay_may_grow_between_readings_but_not_shrink() {
    let mut stream = Stream::default();
    stream.add("A", 1, one()).add("A", 11, one()).add("A", 2, one()).end();
    let analyze = |first: std::ops::Range<usize>, second| {
        let (mut readings, mut results) = ([first, second].into_iter(), Results::default());
        let analysis = ReplayAnalyzer::new(tens(0), || Items::open(&stream.items[readings.next().unwrap()]));
        analysis.run(|record| results.keep(record)).map(|_| results.spans())
    };
    assert_eq!(analyze(0..2, 0..4).unwrap(), "A 0..10, A 10..20?");
    assert!(matches!(analyze(0..2, 1..4), Err(AnalysisError::Changed)));
}

#[test]
fn the_temporary_file_has_no_name_and_its_failure_is_explained() {
    let (mut options, mut stream, folder) = (tens(0), Stream::default(), tempfile::tempdir().unwrap());
    options.sort_bytes = 1000;
    options.spill_folder = folder.path().into();
    (0..1000).rev().for_each(|time| _ = stream.add("A", time, one()));
    let analysis = ReplayAnalyzer::new(options.clone(), || Items::open(&stream.items));
    let counts = analysis.run(|_| assert_eq!(folder.path().read_dir().unwrap().count(), 0)).unwrap();
    assert_eq!((counts.analyzed, counts.reordered), (1000, 990));
    options.spill_folder.push("absent");
    let error = ReplayAnalyzer::new(options, || Items::open(&stream.items)).run(|_| panic!()).unwrap_err().to_string();
    assert!(error.contains("absent") && error.contains("TMPDIR"), "{error}");
}
