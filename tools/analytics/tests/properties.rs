//! Random streams: every kind of window, live and replayed, against a batch computation in big integers.

mod common;

use std::collections::{BTreeMap, BTreeSet};

use common::*;
use fastrand::Rng;
use num_bigint::BigInt;
use tickcast_analytics::*;
use tickcast_wire::*;

/// A tenth of a second, so that streams are long enough for rates.
const UNIT: u64 = SECOND / 10;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Hopping(u64, u64),
    Sliding(u64),
    Session(u64),
}

struct Case {
    kind: Kind,
    options: Options,
    channels: Vec<Vec<Item>>,
}

fn body(rng: &mut Rng, trades: &mut Vec<Trade>) -> Body<'static> {
    let mut number = || {
        let small = rng.i64(-3..9);
        Decimal::from_billionths(rng.choice([i64::MIN, i64::MAX, -i64::MAX, small, small, small << 30]).unwrap())
    };
    let (first, second) = (number(), number());
    match rng.u8(..14) {
        0..2 if !trades.is_empty() => {
            let trade = trades.swap_remove(rng.usize(..trades.len()));
            let by_id = if trade.id() == 0 { Cancel::of(trade) } else { Cancel::new(trade.id()) };
            rng.choice([by_id, by_id, Cancel::of(trade), Cancel::of(trade.with_id(0))]).unwrap().into()
        }
        2 if rng.u8(..8) == 0 => Cancel::new(999).into(),
        2 => Body::Opaque(b"news"),
        3..10 => {
            let unusual = [TradeFlags::NO_PRICE, TradeFlags::VOIDED, TradeFlags::ODD_LOT];
            let flags = unusual.get(rng.usize(..10)).copied().unwrap_or_default();
            trades.push(Trade::new(first.unwrap_or_default(), second).with_id(rng.u64(..30)).with_flags(flags));
            trades[trades.len() - 1].into()
        }
        _ => Quote::new().with_bid(first, None).with_ask(second, None).into(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    /// Within the lateness.
    Timely,
    /// Some events are late, and some are days ahead.
    Unruly,
    BySymbol,
    Shuffled,
}

const ORDERS: [Order; 4] = [Order::Timely, Order::Unruly, Order::BySymbol, Order::Shuffled];

fn case(rng: &mut Rng, round: usize, order: Order) -> Case {
    let unruly = order == Order::Unruly;
    // Times in single nanoseconds find the errors of one at a window's edge.
    let unit = rng.choice([1, UNIT, 60 * SECOND]).unwrap();
    let (length, lateness) = (rng.u64(1..12), rng.u64(..6));
    let (hop, length) = (rng.u64(1..=length) * unit, length * unit);
    let (kind, shape) = match round % 4 {
        0 => (Kind::Hopping(length, length), Shape::tumbling(ns(length))),
        1 => (Kind::Hopping(length, hop), Shape::hopping(ns(length), ns(hop))),
        2 => (Kind::Sliding(length), Shape::sliding(ns(length))),
        _ => (Kind::Session(length), Shape::session(ns(length))),
    };
    let mut options = options(shape, lateness * unit);
    options.channels = Channel::all(rng.usize(1..4)).collect();
    options.alerts.as_mut().unwrap().least_rate = 3;
    options.alerts.as_mut().unwrap().factor = 2;
    options.leave_out = if rng.bool() { TradeFlags::ODD_LOT } else { TradeFlags::default() };
    options.sort_bytes = rng.choice([300, 1 << 20]).unwrap();
    let channels = options.channels.iter().map(|channel| {
        let (mut stream, mut now) = (Stream { channel: channel.0, ..Stream::default() }, rng.u64(..20));
        let mut trades = [const { Vec::new() }; 3];
        for _ in 0..rng.usize(..120) {
            now += rng.choice([0, 0, 0, 0, 0, 1, 1, 1, 2, 5, 25]).unwrap();
            let back = if unruly && rng.u8(..4) == 0 { rng.u64(..40) } else { rng.u64(..=lateness) };
            if rng.u8(..20) == 0 {
                stream.add("", now.saturating_sub(if unruly { back } else { lateness }) * unit, Body::Watermark);
            }
            let (symbol, ahead) = (rng.usize(..3), if unruly && rng.u8(..50) == 0 { 86_400 * SECOND } else { 0 });
            let time = now.saturating_sub(back) * unit + ahead;
            stream.add(&format!("V{channel}/S{symbol}"), time, body(rng, &mut trades[symbol]));
        }
        match order {
            Order::BySymbol => stream.items.sort_by_key(|item| topic_of(item).to_owned()),
            Order::Shuffled => rng.shuffle(&mut stream.items),
            Order::Timely | Order::Unruly => {}
        }
        for (item, number) in stream.items.iter_mut().zip(1..) {
            let Item::Message { seq, .. } = item else { continue };
            *seq = number;
        }
        stream.items
    });
    Case { kind, channels: channels.collect(), options }
}

fn topic_of(item: &Item) -> &str {
    if let Item::Message { topic, .. } = item { topic } else { "" }
}

fn interleave(rng: &mut Rng, channels: &[Vec<Item>]) -> Vec<Item> {
    let (mut left, mut items): (Vec<_>, _) = (channels.iter().map(|items| items.iter()).collect(), Vec::new());
    while left.iter().any(|items| items.len() > 0) {
        let run = rng.choice([1, 3, 100]).unwrap();
        items.extend(left[rng.usize(..channels.len())].by_ref().take(run).cloned());
    }
    items
}

/// The ends of the windows of a grid that hold `time`.
fn ends(time: u64, length: u64, hop: u64) -> impl Iterator<Item = u64> {
    let starts = (-12..=0).map(move |back| (time / hop) as i64 + back).map(move |number| number * hop as i64);
    starts.map(move |start| start + length as i64).filter(move |&end| end > time as i64).map(|end| end as u64)
}

type Events = Vec<(u64, Body<'static>)>;

/// Stands for the doubt that a cancel with no trade casts, or a misplaced correction. The cases have no use for it of their own.
const DOUBTFUL: TradeFlags = TradeFlags::SWEEP;

/// Each topic's events, by time and then by sequence. A trade that was cancelled is flagged as voided.
fn settle(case: &Case) -> BTreeMap<String, Events> {
    let (mut topics, mut seqs) = (BTreeMap::<_, Events>::new(), BTreeMap::<_, Vec<u64>>::new());
    for item in case.channels.concat() {
        if let Item::Message {
            topic,
            seq,
            time,
            body: body @ (Body::Quote(_) | Body::Trade(_) | Body::Cancel(_)),
            ..
        } = item
        {
            seqs.entry(topic.clone()).or_default().push(seq);
            topics.entry(topic).or_default().push((time, body));
        }
    }
    let stands = |trade: &Trade| trade.adds_volume() && trade.flags().0 & case.options.leave_out.0 == 0;
    let is_voided = |trade: &Trade| trade.flags().contains(TradeFlags::VOIDED);
    let agrees = |cancel: &Cancel, trade: &Trade| {
        cancel.price().is_none_or(|it| Some(it) == trade.price())
            && cancel.size().is_none_or(|it| Some(it) == trade.size())
    };
    for (events, seqs) in topics.values_mut().zip(seqs.values()) {
        let mut misplaced = Vec::new();
        let (mut untaken, mut waiting, mut taken) = (Vec::new(), Vec::<(usize, u64, Cancel)>::new(), Vec::new());
        for (at, &(time, body)) in events.iter().enumerate() {
            if let Body::Trade(trade) = body {
                match waiting
                    .iter()
                    .position(|(_, later, it)| time < *later && it.matches(&trade) && agrees(it, &trade))
                {
                    Some(cancel) => taken.push((waiting.remove(cancel), (at, trade)).1),
                    None => untaken.push((at, trade)),
                }
            } else if let Body::Cancel(cancel) = body {
                let named = (0..untaken.len()).filter(|&it| cancel.matches(&untaken[it].1));
                match named.max_by_key(|&it| (agrees(&cancel, &untaken[it].1), is_voided(&untaken[it].1))) {
                    Some(best) => {
                        let (first, trade) = untaken.remove(best);
                        taken.push((first, trade));
                        if let Some(&(next_time, Body::Trade(next))) = events.get(at + 1)
                            && (seqs[at + 1], next_time) == (seqs[at] + 1, time)
                            && (events[first].0 != time && stands(&trade) && stands(&next) && !next.sets_price())
                        {
                            misplaced.extend([first, at + 1]);
                        }
                    }
                    None => waiting.push((at, time, cancel)),
                }
            }
        }
        for (at, trade) in taken {
            events[at].1 = trade.with_flags(trade.flags() | TradeFlags::VOIDED).into();
        }
        for (at, (time, body)) in events.iter_mut().enumerate() {
            let Body::Trade(trade) = *body else { continue };
            let may_mean = |cancel: &Cancel| cancel.price().map_or(trade.id() == 0, |it| Some(it) == trade.price());
            let may_be_meant = waiting.iter().any(|it| (at < it.0 || *time < it.1) && may_mean(&it.2));
            if misplaced.contains(&at) || (trade.adds_volume() && may_be_meant) {
                *body = trade.with_flags(trade.flags() | DOUBTFUL).into();
            }
        }
        events.retain(|event| !matches!(event.1, Body::Trade(it) if it.flags().0 & case.options.leave_out.0 != 0));
        events.sort_by_key(|event| event.0);
    }
    topics
}

fn spans(kind: Kind, times: Vec<u64>) -> BTreeSet<(u64, u64)> {
    let ending = |length: u64| move |end: u64| (end.saturating_sub(length), end);
    match kind {
        Kind::Hopping(length, hop) => {
            times.iter().flat_map(|&time| ends(time, length, hop)).map(ending(length)).collect()
        }
        Kind::Sliding(length) => times.iter().map(|time| time + 1).map(ending(length)).collect(),
        Kind::Session(gap) => {
            times.chunk_by(|a, b| b - a < gap).map(|run| (run[0], run[run.len() - 1] + gap)).collect()
        }
    }
}

/// Tries the neighbours of the quotient, and takes the nearest, or the even one.
fn mean(sum: BigInt, weight: i128) -> Option<i128> {
    let near = i128::try_from(&sum / (weight > 0).then_some(weight)?).unwrap();
    (near - 1..=near + 1).min_by_key(|&mean| ((&sum - BigInt::from(mean) * weight).into_parts().1, mean % 2 != 0))
}

type Figures = ([u64; 6], [Option<i128>; 8]);

fn naive_figures(bodies: Vec<Body<'_>>) -> Figures {
    let wide = |value: Option<Decimal>| value.map(|value| i128::from(value.billionths()));
    let (mut prices, mut sized, mut sides, mut quotes, mut broken) = (Vec::new(), Vec::new(), Vec::new(), 0, 0);
    let (mut trades, mut cancelled) = (0, 0);
    for body in bodies {
        match body {
            Body::Cancel(_) => broken += 1,
            Body::Trade(trade) if !trade.adds_volume() => cancelled += 1,
            Body::Trade(trade) => {
                trades += 1;
                prices.extend(wide(trade.price()).filter(|_| trade.sets_price()));
                sized.extend(wide(trade.price()).zip(wide(trade.size()).filter(|&size| size >= 0)));
            }
            Body::Quote(quote) => {
                quotes += 1;
                sides.extend(wide(quote.bid()).zip(wide(quote.ask())));
            }
            _ => unreachable!(),
        }
    }
    let volume = sized.iter().map(|(_, size)| size).sum();
    let vwap = mean(sized.iter().map(|&(price, size)| BigInt::from(price) * size).sum(), volume);
    let mid = mean(sides.iter().map(|(bid, ask)| bid + ask).sum(), 2 * sides.len() as i128);
    let spread = mean(sides.iter().map(|(bid, ask)| ask - bid).sum(), sides.len() as i128);
    let [open, high, low, close] =
        [prices.first(), prices.iter().max(), prices.iter().min(), prices.last()].map(|price| price.copied());
    let counts = [trades, trades - sized.len(), cancelled, broken, quotes, sides.len()];
    (counts.map(|count| count as u64), [open, high, low, close, vwap, mid, Some(volume), spread])
}

fn figures(totals: &Totals) -> Figures {
    let prices = [totals.open(), totals.high(), totals.low(), totals.close(), totals.vwap(), totals.mid()];
    let [open, high, low, close, vwap, mid] = prices.map(|price| price.map(Amount::from));
    let amounts = [open, high, low, close, vwap, mid, Some(totals.volume()), totals.spread()];
    let counts =
        [totals.trades(), totals.sizeless(), totals.cancelled(), totals.broken(), totals.quotes(), totals.two_sided()];
    (counts, amounts.map(|amount| amount.map(Amount::billionths)))
}

type Ranking = Vec<(String, u64)>;
type Place = (String, u64, u64);

/// Windows, and summaries by their ends, each with whether it is incomplete.
#[derive(Debug, Default, PartialEq)]
struct Words {
    windows: BTreeMap<Place, (bool, Figures)>,
    markets: BTreeMap<u64, (bool, u64, Ranking)>,
}

fn model(case: &Case) -> Words {
    let (topics, mut words, mut markets) = (settle(case), Words::default(), BTreeMap::<_, BTreeMap<_, u64>>::new());
    for (topic, events) in &topics {
        for (start, end) in spans(case.kind, events.iter().map(|event| event.0).collect()) {
            let within = events.iter().filter(|event| (start..end).contains(&event.0)).map(|event| event.1);
            let is_marked = within.clone().any(|body| matches!(body, Body::Trade(it) if it.flags().contains(DOUBTFUL)));
            words.windows.insert((topic.clone(), start, end), (is_marked, naive_figures(within.collect())));
        }
        let (Kind::Hopping(length, hop) | Kind::Sliding(length @ hop) | Kind::Session(length @ hop)) = case.kind;
        for end in events.iter().flat_map(|event| ends(event.0, length, hop)) {
            *markets.entry(end).or_default().entry(topic[3..].to_owned()).or_default() += 1;
        }
    }
    for (end, symbols) in markets {
        let (messages, mut active) = (symbols.values().sum(), Vec::from_iter(symbols));
        active.sort_by_key(|one| std::cmp::Reverse(one.1));
        words.markets.insert(end, (false, messages, active));
    }
    words
}

/// What a reader is left with, who lets each record replace what the manual says that it does.
fn last_words(case: &Case, results: &Results) -> Words {
    let is_suspect = |span: &Span, topic: Option<&str>, list: usize, at: usize| {
        results.suspects.iter().any(|(channel, of, over, after)| {
            let is_of_channel = topic.is_none_or(|topic| topic.as_bytes()[1] - b'0' == channel.0);
            let applies = if of.is_some() { of.as_deref() == topic } else { is_of_channel };
            applies && at < after[list] && span.start < over.end && over.start < span.end
        })
    };
    let (mut words, is_session) = (Words::default(), matches!(case.kind, Kind::Session(_)));
    for (at, (topic, span, totals)) in results.windows.iter().enumerate() {
        let (start, end) = (span.start.0, span.end.0);
        let near = words.windows.range((topic.clone(), 0, 0)..(topic.clone(), end, 0)).map(|old| old.0);
        let old: Vec<_> = near.filter(|old| old.2 == end || is_session && start < old.2).cloned().collect();
        old.iter().for_each(|old| _ = words.windows.remove(old));
        // What is forgotten may or may not have had a record.
        assert!(span.revised != old.is_empty() || span.revised && span.incomplete, "{topic} {span:?}");
        let incomplete = span.incomplete || is_suspect(span, Some(topic), 0, at);
        words.windows.insert((topic.clone(), start, end), (incomplete, figures(totals)));
    }
    for (at, Summary { span, messages, most_active, .. }) in results.markets.iter().enumerate() {
        let word = (span.incomplete || is_suspect(span, None, 1, at), *messages, most_active.clone());
        assert_eq!(words.markets.insert(span.end.0, word).is_some(), span.revised, "{span:?}");
    }
    words
}

/// Each word is the truth, or marked. Returns how many windows are not marked, and how many are.
fn assert_right_or_marked(words: &Words, truth: &Words, round: usize) -> [usize; 2] {
    for (place, word) in &words.windows {
        assert!(word.0 || truth.windows.get(place) == Some(word), "round {round}: {place:?} {word:?}");
    }
    for (end, word) in &words.markets {
        assert!(word.0 || truth.markets.get(end) == Some(word), "round {round}: {end} {word:?}");
    }
    [false, true].map(|mark| words.windows.values().filter(|word| word.0 == mark).count())
}

/// Every window is there with the right figures, and is marked if it has a doubtful trade. Once marks `are_final`, any
/// other is marked only if it has a cancel, which may have found no trade. Live, a cancel may find its trade later.
fn assert_all_right(words: &Words, truth: &Words, are_final: bool, round: usize) {
    assert_eq!(Vec::from_iter(words.windows.keys()), Vec::from_iter(truth.windows.keys()), "round {round}");
    for ((place, (is_marked, figures)), right) in words.windows.iter().zip(truth.windows.values()) {
        assert_eq!(*figures, right.1, "round {round}: {place:?}");
        assert!(*is_marked || !right.0, "round {round}: {place:?}");
        assert!(!is_marked || right.0 || figures.0[3] > 0 || !are_final, "round {round}: {place:?}");
    }
}

#[test]
fn a_replay_gives_each_window_once_right_and_in_order() {
    let (mut rng, mut reordered, mut cancelled) = (rng(), 0, 0);
    for round in 0..320 {
        let case = case(&mut rng, round, ORDERS[round / 4 % 4]);
        let results = replay(&case.options, &interleave(&mut rng, &case.channels), Edge::Whole);
        let (words, truth) = (last_words(&case, &results), model(&case));
        assert_all_right(&words, &truth, true, round);
        assert_eq!(words.markets, truth.markets, "round {round}");
        assert!(results.windows.is_sorted_by(|a, b| (a.1.end, &a.0) < (b.1.end, &b.0)), "round {round}");
        assert!(results.late.is_empty() && results.windows.iter().all(|window| !window.1.revised));
        reordered += results.counts.reordered;
        cancelled += results.windows.iter().map(|window| window.2.cancelled()).sum::<u64>();
    }
    assert!(reordered > 1000 && cancelled > 1000);
}

#[test]
fn the_last_word_live_is_right_within_the_horizon() {
    let (mut rng, mut late_events) = (rng(), 0);
    for round in 0..320 {
        let case = case(&mut rng, round, ORDERS[round / 4 % 4]);
        let via = rng.choice([Via::Live, Via::Repair]).unwrap();
        let results = run_via(&case.options, &interleave(&mut rng, &case.channels), Some(Edge::Whole), via);
        let (words, truth) = (last_words(&case, &results), model(&case));
        assert_all_right(&words, &truth, results.counts.unmatched == 0, round);
        assert_right_or_marked(&words, &truth, round);
        let messages = |words: &Words| Vec::from_iter(words.markets.iter().map(|(&end, word)| (end, word.1)));
        assert_eq!((messages(&words), results.counts.beyond_horizon), (messages(&truth), 0), "round {round}");
        late_events += results.late.len();
    }
    assert!(late_events > 1000);
}

#[test]
fn the_last_word_live_is_right_or_marked_beyond_the_horizon() {
    let (mut rng, mut beyond, mut unmarked) = (rng(), 0, 0);
    for round in 0..480 {
        let mut case = case(&mut rng, round, ORDERS[round / 4 % 4]);
        case.options.horizon = rng.usize(..200);
        // A forgotten trade cannot be told from a kept one of the same name.
        for item in case.channels.iter_mut().flatten() {
            let Item::Message { seq, body, .. } = item else { continue };
            match *body {
                Body::Trade(trade) => *body = trade.with_id(*seq).into(),
                Body::Cancel(_) => *body = Cancel::new(rng.u64(1..*seq + 5)).into(),
                _ => {}
            }
        }
        let via = rng.choice([Via::Live, Via::Repair]).unwrap();
        let results = run_via(&case.options, &interleave(&mut rng, &case.channels), Some(Edge::Whole), via);
        let (words, truth) = (last_words(&case, &results), model(&case));
        unmarked += assert_right_or_marked(&words, &truth, round)[0];
        if !matches!(case.kind, Kind::Session(_)) {
            assert!(truth.windows.keys().eq(words.windows.keys()), "round {round}");
        }
        beyond += results.counts.beyond_horizon;
    }
    assert!(beyond > 1000 && unmarked > 1000);
}

/// Replaces about one message in 25 with a notice of its loss. A lost cancel could be for any earlier window, and a lost
/// trade could leave its cancel to take another, so the case is left with no cancels.
fn lose_some(rng: &mut Rng, case: &mut Case) -> Vec<Vec<Item>> {
    for item in case.channels.iter_mut().flatten() {
        if let Item::Message { body: body @ Body::Cancel(_), .. } = item {
            *body = Body::Opaque(b"");
        }
    }
    let mut channels = case.channels.clone();
    for item in channels.iter_mut().flatten().filter(|_| rng.u8(..25) == 0) {
        if let Item::Message { channel, seq, .. } = *item {
            *item = Item::Notice(Notice::Lost { channel: Channel(channel), first: Seq(seq), last: Seq(seq) });
        }
    }
    channels
}

#[test]
fn interleaving_changes_nothing() {
    let (mut rng, mut rules) = (rng(), BTreeSet::new());
    for round in 0..200 {
        let mut case = case(&mut rng, round, Order::Unruly);
        let channels = lose_some(&mut rng, &mut case);
        case.options.start = rng.choice([Edge::Whole, Edge::Cut]).unwrap();
        let [first, second] = [(); 2].map(|()| {
            let mut results = run(&case.options, &interleave(&mut rng, &channels), Edge::Cut);
            // A stable sort by channel, so that the order within each is compared too.
            results.windows.sort_by_key(|window| window.0.as_bytes()[1]);
            results.alerts.sort();
            results.late.sort();
            (results.windows, results.alerts, results.late)
        });
        assert_eq!(first, second, "round {round}");
        rules.extend(first.1.iter().map(|alert| alert.text.split(' ').next().unwrap().to_owned()));
    }
    assert!(rules.len() >= 3, "only {rules:?} were raised");
}

#[test]
fn live_and_replay_agree_on_a_timely_stream_with_losses() {
    let mut rng = rng();
    for round in 0..200 {
        let mut case = case(&mut rng, round, Order::Timely);
        let channels = lose_some(&mut rng, &mut case);
        let items = if channels.len() > 1 { channels[0].clone() } else { channels.concat() };
        case.options.channels.truncate(1);
        case.options.start = rng.choice([Edge::Whole, Edge::Cut]).unwrap();
        let (live, replayed) = (run(&case.options, &items, Edge::Cut), replay(&case.options, &items, Edge::Cut));
        assert_eq!(last_words(&case, &live), last_words(&case, &replayed), "round {round}");
        assert_eq!(live.alerts, replayed.alerts, "round {round}");
    }
}

#[test]
fn a_window_that_is_not_marked_incomplete_is_right_despite_loss() {
    let (mut rng, mut marks) = (rng(), [0; 2]);
    for round in 0..400 {
        let order = rng.choice([Order::Timely, Order::Timely, Order::BySymbol, Order::Shuffled]).unwrap();
        let mut case = case(&mut rng, round, order);
        if order != Order::Timely {
            // A few events do not show how far out of order others may be.
            case.channels.iter_mut().filter(|items| items.len() < 60).for_each(Vec::clear);
        }
        let mut channels = lose_some(&mut rng, &mut case);
        for items in &mut channels {
            items.truncate(items.len().saturating_sub(rng.usize(..10)));
            items.drain(..rng.usize(..10).min(items.len()));
        }
        case.options.start = Edge::Cut;
        let (items, truth) = (interleave(&mut rng, &channels), model(&case));
        let live = (order == Order::Timely).then(|| run(&case.options, &items, Edge::Cut));
        for results in live.into_iter().chain([replay(&case.options, &items, Edge::Cut)]) {
            let counts = assert_right_or_marked(&last_words(&case, &results), &truth, round);
            marks = [0, 1].map(|mark| marks[mark] + counts[mark]);
        }
    }
    assert!(marks[0] > 1000 && marks[1] > 1000, "{marks:?}");
}

#[test]
fn end_marks_that_are_superseded_leave_the_same_last_word() {
    let (mut rng, mut revisions) = (rng(), 0);
    for round in 0..200 {
        let mut case = case(&mut rng, round, ORDERS[round / 4 % 2]);
        let channels = if rng.bool() { lose_some(&mut rng, &mut case) } else { case.channels.clone() };
        let mut items = interleave(&mut rng, &channels);
        let plain = run(&case.options, &items, Edge::Whole);
        for _ in 0..4 {
            let at = rng.usize(..=items.len());
            let ends = case.options.channels.iter().map(|&channel| Item::Notice(Notice::End { channel, next: Seq(1) }));
            items.splice(at..at, ends);
        }
        let results = run(&case.options, &items, Edge::Whole);
        assert_eq!(last_words(&case, &results), last_words(&case, &plain), "round {round}");
        assert_eq!(results.alerts, plain.alerts);
        revisions += results.windows.len() - plain.windows.len();
    }
    assert!(revisions > 100);
}
