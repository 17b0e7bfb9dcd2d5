use std::collections::HashSet;

use tickcast_wire::internal::Filter;
use tickcast_wire::{Quote, Tick, Timestamp};

use super::*;

#[test]
fn topics_differ_and_match_the_patterns_and_make_quotes_of_64_bytes() {
    for (topics, patterns) in [(1, 1), (1000, 1), (20_000, 10_000), (20_000, 2), (10, 500), (40_000, 1)] {
        let workload = Workload { topics, patterns, ..Workload::default() };
        let mut filter: Filter = Market::patterns(&workload).iter().map(|text| text.parse().unwrap()).collect();
        let names: HashSet<_> = Market::new(&workload).topics().collect();
        assert_eq!((names.len(), filter.patterns().len()), (topics as usize, patterns as usize));
        for name in &names {
            assert!(filter.matches(name.as_bytes()), "{name}");
            assert_eq!(Tick::new(name, Timestamp(0), Quote::new()).unwrap().encoded_len(), Record::BYTES);
        }
        assert!(!filter.matches(b"FX/EUR/USD"));
    }
}

#[test]
fn every_channel_carries_topics_and_order_is_checked_where_the_feed_routes_them() {
    let workload = Workload { channels: 64, ..Workload::default() };
    let (market, streams) = (Market::new(&workload), Market::streams(&workload));
    let prefixes = market.prefixes(64);
    for (topic, &stream) in market.topics().zip(&streams) {
        let carriers = (0..64).filter(|&channel| prefixes[channel].iter().any(|prefix| topic.starts_with(prefix)));
        assert_eq!(carriers.collect::<Vec<_>>(), [stream as usize], "{topic}");
    }
    assert_eq!(streams.iter().collect::<HashSet<_>>().len(), 64);
}
