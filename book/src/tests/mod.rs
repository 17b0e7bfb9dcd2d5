//! Inside the crate, where limits can be lowered and where the sizes at which a structure changes shape are small.

mod book;
mod books;
mod kept_book;
mod naive;

use fastrand::Rng;
use tickcast_wire::{Body, Decimal, Level, Order, Side};

const SIDES: [Side; 2] = [Side::Bid, Side::Ask];

/// Runs a property for some seeds, or for the one in `TICKCAST_SEED`.
fn for_seeds(count: u64, mut property: impl FnMut(&mut Rng)) {
    let chosen = std::env::var("TICKCAST_SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in chosen.map_or(0..count, |seed| seed..seed + 1) {
        println!("TICKCAST_SEED={seed}");
        property(&mut Rng::with_seed(seed));
    }
}

fn whole(number: i64) -> Decimal {
    Decimal::new(number, 0).unwrap()
}

fn order(id: u64, side: Side, price: i64, size: i64) -> Order {
    Order::new(id, side, whole(price), whole(size))
}

fn level(side: Side, price: i64, size: i64) -> Level {
    Level::new(side, whole(price), whole(size))
}

/// Draws messages from few enough ids and prices that they often meet.
#[derive(Clone, Copy)]
struct Mix {
    ids: u64,
    prices: i64,
    percent_levels: u8,
    percent_removals: u8,
}

impl Mix {
    fn new(rng: &mut Rng) -> Self {
        Self {
            ids: [3, 30, 300][rng.usize(..3)],
            prices: [1, 5, 100][rng.usize(..3)],
            percent_levels: [0, 0, 30, 100][rng.usize(..4)],
            percent_removals: 40,
        }
    }

    fn draw(self, rng: &mut Rng, is_last: bool) -> Body<'static> {
        let size = if rng.u8(..100) < self.percent_removals { 0 } else { rng.i64(1..4) };
        let id = rng.u64(..self.ids);
        // Most messages for an id have the same side and price, so that it can keep its place.
        let mut own = Rng::with_seed(if rng.u8(..3) == 0 { rng.u64(..) } else { id });
        let (side, price) = (SIDES[own.usize(..2)], own.i64(-self.prices..self.prices));
        if rng.u8(..100) < self.percent_levels {
            return level(side, price, size).with_orders(rng.u64(..3)).with_last(is_last).into();
        }
        order(id.wrapping_sub(1), side, price, size).with_keeps_place(rng.bool()).with_last(is_last).into()
    }
}
