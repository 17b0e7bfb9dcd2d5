//! The invented market.

use std::collections::HashMap;

use tickcast_formats::{Arrivals, BookDepth, Synthetic};
use tickcast_wire::{Body, Side, Timestamp};

use crate::model::Model;
use crate::support::rng;

#[test]
fn a_seed_gives_one_market_that_is_never_crossed_and_has_busy_symbols() {
    let seed = rng().u64(..);
    let (mut market, mut twin) = (Synthetic::new(seed), Synthetic::new(seed));
    let (mut counts, mut trades) = (HashMap::<_, u32>::new(), 0);
    for time in (0..50_000).map(Timestamp) {
        let tick = market.next_tick(time);
        assert_eq!((tick, tick.time()), (twin.next_tick(time), time));
        *counts.entry(tick.topic()).or_default() += 1;
        match tick.body() {
            Body::Quote(quote) => {
                let (bid, ask) = (quote.bid().unwrap().billionths(), quote.ask().unwrap().billionths());
                assert!(0 < bid && bid < ask && bid % 10_000_000 == 0, "{tick:?}");
            }
            _ => trades += 1,
        }
    }
    assert!((4000..6000).contains(&trades) && Synthetic::topics().all(|topic| counts.contains_key(topic)));
    assert!(*counts.values().max().unwrap() > 20 * counts.values().min().unwrap());
}

#[test]
fn arrivals_keep_their_mean_rate_and_come_in_bursts() {
    for rate in [10.0, 1e9] {
        let mut arrivals = Arrivals::new(rng().u64(..), rate);
        let gaps: Vec<f64> = (0..100_000).map(|_| arrivals.next_gap().as_secs_f64() * rate).collect();
        assert!((95_000.0..105_000.0).contains(&gaps.iter().sum::<f64>()));
        assert!(gaps.iter().filter(|&&gap| gap < 0.25).count() > 70_000);
    }
}

#[test]
fn depth_adds_up_to_the_same_quotes() {
    let seed = rng().u64(..);
    for book in [BookDepth::Levels, BookDepth::Orders] {
        let (mut market, mut plain) = (Synthetic::new(seed).with_book(book), Synthetic::new(seed));
        let (mut models, mut quotes) = (HashMap::<_, Model>::new(), 0);
        for _ in 0..20_000 {
            let tick = market.next_tick(Timestamp(1));
            let model = models.entry(tick.topic()).or_default();
            match tick.body() {
                Body::Quote(quote) => {
                    assert_eq!((tick, *quote), (plain.next_tick(Timestamp(1)), model.quote()));
                    assert!(model.is_whole && !model.is_in_event);
                    assert!([Side::Bid, Side::Ask].iter().all(|&side| (10..30).contains(&model.levels(side).len())));
                    quotes += 1;
                }
                Body::Trade(_) => assert_eq!(tick, plain.next_tick(Timestamp(1))),
                depth => model.apply(depth),
            }
        }
        assert!(quotes > 2000, "{quotes}");
    }
}
