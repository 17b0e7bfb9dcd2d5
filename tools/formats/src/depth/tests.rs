use tickcast_book::RestingOrder;
use tickcast_wire::{Side, Timestamp};

use super::{Depth, MAX_RESTING, NewBook};
use crate::BookDepth;
use crate::batch::Batch;

#[test]
fn past_the_limit_on_all_books_only_one_that_grows_is_partial() {
    let (mut depth, out, time) = (Depth::new(BookDepth::Orders), &mut Batch::default(), Timestamp(1));
    let [large, small] = [b"A", b"B"]
        .map(|topic| depth.find_or_add(topic, NewBook { topic, has_orders: true, is_whole: true, line: 0 }).unwrap());
    let order = |id| RestingOrder { id, side: Side::Bid, price: 1.into(), size: 5.into() };
    depth.add_order(small, order(0), time, out);
    (0..MAX_RESTING as u64).for_each(|id| depth.add_order(large, order(id), time, out));
    depth.reduce_order(small, order(0), 1.into(), time, out);
    assert_eq!((depth.is_whole(large), depth.book(large).order_count()), (false, MAX_RESTING - 1));

    depth.clear(large, time, out);
    depth.add_order(small, order(1), time, out);
    assert_eq!((depth.is_whole(small), depth.book(small).order_count()), (true, 2));
}
