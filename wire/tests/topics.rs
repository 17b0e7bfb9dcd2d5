//! Topics, patterns, filters and routing against naive versions of each, and against `docs/reference/topics.md`.

mod common;

use common::{pick, rng, text};
use fastrand::Rng;
use tickcast_wire::internal::Filter;
use tickcast_wire::{Channel, ChannelSpec, Feed, Pattern, Topic};

fn naive_match(pattern: &Pattern, topic: &str) -> bool {
    let mut levels = topic.split('/');
    for wanted in pattern.as_str().split('/') {
        match (levels.next(), wanted.strip_suffix('*')) {
            (Some(_), _) if wanted == ">" => return true,
            (Some(level), Some(start)) if level.starts_with(start) => {}
            (Some(level), None) if level == wanted => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

fn levels(rng: &mut Rng, choices: &[&str]) -> String {
    (0..rng.usize(1..5)).map(|_| pick(rng, choices)).collect::<Vec<_>>().join("/")
}

fn topic(rng: &mut Rng) -> String {
    levels(rng, &["A", "AB", "ABC", "B", "É", "ABCDEFGHIJKLM", "ABCDEFGHIJKLMN"])
}

fn pattern(rng: &mut Rng) -> Pattern {
    let start = levels(rng, &["A", "AB", "B", "É", "*", "*", "A*", "AB*", "ABCDEFGHIJKLM", "ABCDEFGHIJKLMN*"]);
    let text = if rng.u8(..40) == 0 { ">".into() } else { start + pick(rng, &["", "", "/", "/>"]) };
    text.parse().unwrap()
}

#[test]
fn topics_and_patterns_are_checked_as_the_rules_say() {
    let (mut rng, long) = (rng(), "x".repeat(124));
    let pieces = ["A", "A", "~", " ", "/", "/", "*", ">", "é", "\0", "\x1f", "\x7f", "\u{85}", "\u{a0}", &long];
    let is_topic = |text: &str| {
        let forbidden = |c| matches!(c, '\0'..='\x1f' | '\x7f'..='\u{9f}' | '*' | '>');
        text.len() <= 250 && !text.contains(forbidden) && !format!("/{text}/").contains("//")
    };
    for _ in 0..30_000 {
        let text = text(&mut rng, &pieces, 6);
        assert_eq!(Topic::new(&text).is_ok(), is_topic(&text), "{text:?}");
        // A pattern is valid if filling in its wildcards, as briefly as can be, gives a topic.
        let whole = if text.ends_with('/') { format!("{text}>") } else { text.clone() };
        let filled = whole.strip_suffix('>').filter(|rest| rest.is_empty() || rest.ends_with('/'));
        let filled = filled.map_or(whole.clone(), |rest| format!("{rest}x"));
        let filled =
            filled.split('/').map(|level| if level == "*" { "x" } else { level.strip_suffix('*').unwrap_or(level) });
        let filled = filled.collect::<Vec<_>>().join("/");
        assert_eq!(Pattern::new(&text).is_ok(), is_topic(&filled) && whole.len() <= 252, "{text:?}");
        if let Ok(pattern) = Pattern::new(&text) {
            assert!(naive_match(&pattern, &filled));
            assert_eq!(Pattern::new(pattern.as_str()), Ok(pattern));
        }
    }
    for (length, fits) in [(250, true), (251, false)] {
        let text = "x".repeat(length);
        assert_eq!((Topic::new(&text).is_ok(), Pattern::new(&text).is_ok()), (fits, fits));
        assert_eq!(Pattern::new(&format!("{}/", &text[2..])).is_ok(), fits);
    }
}

#[test]
fn the_table_of_patterns_is_true() {
    let page = include_str!("../../docs/reference/topics.md");
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
    let rows: Vec<Vec<_>> =
        page.lines().filter(|line| line.starts_with("| `EQ")).map(|row| row.split('|').collect()).collect();
    assert_eq!(rows.len(), 5);
    for cells in rows {
        let mut filter: Filter = quoted(cells[1]).map(|text| text.parse().unwrap()).collect();
        assert!(quoted(cells[2]).all(|topic| filter.matches(topic.as_bytes())), "{cells:?}");
        assert!(!quoted(cells[3]).any(|topic| filter.matches(topic.as_bytes())), "{cells:?}");
    }
    let refused = page.lines().find(|line| line.contains("refused with a hint")).unwrap();
    assert_eq!(quoted(refused).filter(|text| Pattern::new(text).is_err()).count(), 5);
}

#[test]
fn a_filter_follows_additions_and_removals() {
    let (mut rng, mut matched) = (rng(), 0);
    let (mut filter, mut patterns) = (Filter::from_iter([]), Vec::<Pattern>::new());
    let topics: Vec<_> = (0..150).map(|_| topic(&mut rng)).collect();
    for _ in 0..150 {
        for _ in 0..rng.usize(1..3) {
            if rng.usize(..12) < patterns.len() {
                let pattern = patterns.swap_remove(rng.usize(..patterns.len()));
                assert!(filter.remove(&pattern) && !filter.remove(&pattern));
            } else {
                let pattern = pattern(&mut rng);
                let new = !patterns.contains(&pattern);
                assert_eq!(filter.add(pattern.clone()), new);
                patterns.extend(new.then_some(pattern));
            }
        }
        for topic in topics.iter().chain(&topics) {
            let expected = patterns.iter().any(|pattern| naive_match(pattern, topic));
            assert_eq!(filter.matches(topic.as_bytes()), expected, "{topic} against {patterns:?}");
            matched += usize::from(expected);
        }
        assert!(filter.matches(b""), "a watermark");
        assert_eq!(
            filter.pattern_bytes(),
            Filter::from_iter(patterns.clone()).pattern_bytes(),
            "nothing is left behind"
        );
    }
    assert!((1000..44_000).contains(&matched), "{matched} matched, so one outcome was hardly tried");
}

#[test]
fn more_topics_than_the_cache_holds_are_matched_rightly() {
    let mut rng = rng();
    let mut filter: Filter = ["*/Y*".parse().unwrap()].into_iter().collect();
    // 150,000 topics in 131,072 places must collide. Neighbours differ in one byte, at any offset up to 32.
    for round in 0..300_000 {
        let number = if round < 150_000 { round } else { rng.usize(..150_000) };
        let (name, is_wanted) = (number / 2, number % 2 == 0);
        let topic = format!("{name:0width$}/{}", if is_wanted { 'Y' } else { 'N' }, width = name % 31);
        assert_eq!(filter.matches(topic.as_bytes()), is_wanted, "{topic}");
    }
    let mut filter: Filter = ["A".parse().unwrap()].into_iter().collect();
    assert!(filter.matches(b"A") && !filter.matches(b"A\0"));
}

#[test]
fn a_subscriber_joins_the_channel_of_every_topic_that_it_matches() {
    let (mut rng, mut checked, mut spared) = (rng(), 0, 0);
    for _ in 0..300 {
        let mut prefixes: Vec<_> =
            (0..6).map(|_| levels(&mut rng, &["A", "AB", "B"]) + pick(&mut rng, &["", "/"])).collect();
        prefixes.extend(rng.bool().then(String::new));
        prefixes.sort();
        prefixes.dedup();
        rng.shuffle(&mut prefixes);
        let mut feed = Feed::default();
        let channel = |(prefix, last): (&String, u8)| {
            ChannelSpec::new(
                [([239, 255, 77, last], 7701).into()],
                &[prefix.as_str()][..usize::from(!prefix.is_empty())],
            )
        };
        feed.channels = prefixes.iter().zip(1..).map(channel).collect();
        feed.validate().unwrap();
        let patterns: Vec<_> = (0..10).map(|_| pattern(&mut rng)).collect();
        spared += patterns.iter().filter(|pattern| feed.channels_for(pattern).count() < prefixes.len()).count();
        for topic in (0..50).map(|_| topic(&mut rng)) {
            let fitting = prefixes.iter().zip(0..).filter(|(prefix, _)| topic.starts_with(*prefix));
            let route = fitting.max_by_key(|(prefix, _)| prefix.len()).map(|(_, number)| Channel(number));
            assert_eq!(feed.route(&topic), route);
            for pattern in patterns.iter().filter(|pattern| route.is_some() && naive_match(pattern, &topic)) {
                assert!(
                    feed.channels_for(pattern).any(|joined| Some(joined) == route),
                    "{topic} {pattern} {prefixes:?}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 1000 && spared > 1000, "{checked} {spared}");
}
