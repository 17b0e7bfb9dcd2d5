//! A book's memory follows its size, and a steady market asks for none.

mod allocator;

use tickcast_book::Book;
use tickcast_book::internal::Day;
use tickcast_wire::{Body, Clear, Decimal, Level, Order, Side};

#[test]
fn a_steady_market_hardly_allocates() {
    let (mut day, mut books) = (Day::new(1, 20, 10_000), vec![Book::new(); 20]);
    let mut apply = |count| {
        let before = allocator::on_thread();
        day.by_ref()
            .take(count)
            .for_each(|(symbol, order)| assert!(books[symbol as usize].apply(&order.into()).oddity.is_none()));
        allocator::on_thread() - before
    };
    assert!(apply(100_000) > 100);
    let allocations = apply(100_000);
    assert!(allocations < 100, "{allocations}");
}

#[test]
fn a_source_that_clears_its_book_for_every_event_does_not_allocate() {
    let levels: Vec<Body<'_>> = (0..25).map(|price| Level::new(Side::Bid, price.into(), Decimal::ONE).into()).collect();
    let orders: Vec<Body<'_>> =
        (0..25).map(|id| Order::new(id.into(), Side::Bid, id.into(), Decimal::ONE).into()).collect();
    for bodies in [levels, orders] {
        let mut book = Book::new();
        let counts = [(); 3].map(|()| {
            book.apply(&Clear::new().into());
            assert!(bodies.iter().all(|body| book.apply(body).top_changed));
            allocator::on_thread()
        });
        assert_eq!(counts[0], counts[2]);
    }
}

#[test]
fn removals_and_a_clear_give_memory_back() {
    let order: fn(u32, Decimal) -> Body<'static> =
        |at, size| Order::new(at.into(), Side::Ask, (at / 2).into(), size).into();
    let level: fn(u32, Decimal) -> Body<'static> = |at, size| Level::new(Side::Ask, at.into(), size).into();
    for (body, clears) in [(order, false), (order, true), (level, false), (level, true)] {
        let (mut book, before) = (Book::new(), allocator::bytes_held());
        (0..50_000).for_each(|at| assert!(book.apply(&body(at, Decimal::ONE)).oddity.is_none()));
        assert!(allocator::bytes_held() - before > 1_000_000);
        if clears {
            book.apply(&Clear::new().into());
        } else {
            (3..50_000).for_each(|at| assert!(book.apply(&body(at, Decimal::ZERO)).oddity.is_none()));
        }
        assert!(allocator::bytes_held() - before < 10_000, "{}", allocator::bytes_held() - before);
    }
}
