use tickcast_wire::{Body, Clear, Decimal, Level, Order, Quote, Side};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::naive::Naive;
use super::{Mix, SIDES, for_seeds, level, order, whole};
use crate::internal::Day;
use crate::limits::Limits;
use crate::{Book, Invalid, Oddity, PriceLevel};

fn book_of(bodies: impl IntoIterator<Item = impl Into<Body<'static>>>) -> Book {
    let mut book = Book::new();
    bodies.into_iter().for_each(|body| assert_eq!(book.apply(&body.into()).oddity, None));
    book
}

/// A body that our own constructors cannot make.
fn patched<T: FromBytes + IntoBytes + Immutable>(mut body: T, at: usize, bytes: &[u8]) -> T {
    body.as_mut_bytes()[at..at + bytes.len()].copy_from_slice(bytes);
    body
}

#[test]
fn it_equals_a_naive_book_and_says_truly_what_each_message_did() {
    for_seeds(40, |rng| {
        let (mut mix, mut book, mut naive) = (Mix::new(rng), Book::new(), Naive::default());
        for step in 0..1500 {
            // It fills and drains by turns, so that every structure grows and shrinks.
            mix.percent_removals = [10, 97][step / 500 % 2];
            let body = if rng.u16(..700) == 0 { Clear::new().into() } else { mix.draw(rng, true) };
            let id = if let Body::Order(order) = body { Some(order.id()) } else { None };
            let (top, was) = (naive.top(), id.and_then(|id| naive.order(id)));
            Book::prefetch(
                id.into_iter().flat_map(|id| [(&book, id, None), (&book, id, Some(whole(step as i64 % 99)))]),
            );
            let applied = book.apply(&body);
            naive.apply(&body);

            let now = id.and_then(|id| naive.order(id));
            assert_eq!((applied.was, applied.top_changed), (was, naive.top() != top), "{body:?}");
            assert_eq!(id.and_then(|id| book.order(id)), now);
            let mut touched: Vec<_> = was.into_iter().chain(now).map(|order| (order.side, order.price)).collect();
            if let Body::Level(level) = body {
                touched.push((level.side().unwrap(), level.price().unwrap()));
            }
            touched.dedup();
            assert_eq!(applied.levels().map(|(side, level)| (side, level.price)).collect::<Vec<_>>(), touched);
            for (side, level) in applied.levels() {
                assert_eq!(Some(level).filter(|level| level.size > Decimal::ZERO), naive.level(side, level.price));
                assert_eq!(book.level(side, level.price), naive.level(side, level.price));
            }
            if step % 20 == 0 {
                naive.assert_same(&book);
            }
        }
        assert!(book.is_valid());
    });
}

#[test]
fn the_generated_day_has_no_oddity_and_keeps_its_size() {
    let mut books = vec![Book::new(); 10];
    for (symbol, order) in Day::new(1, 10, 2_000).take(30_000) {
        let book = &mut books[symbol as usize];
        assert!(book.apply(&order.into()).oddity.is_none() && !book.is_crossed());
    }
    assert!((1_999..=2_020).contains(&books.iter().map(Book::order_count).sum::<usize>()));
}

#[test]
fn an_unknown_order_or_an_id_on_both_sides_is_named_and_leaves_the_book_valid() {
    let mut book = book_of([order(1, Side::Bid, 10, 5)]);
    assert_eq!(book.apply(&order(2, Side::Bid, 10, 0).into()).oddity, Some(Oddity::UnknownOrder));
    assert_eq!(
        book.apply(&order(3, Side::Bid, 10, 2).with_keeps_place(true).into()).oddity,
        Some(Oddity::UnknownOrder)
    );
    assert_eq!(book.apply(&order(1, Side::Ask, 9, 1).into()).oddity, Some(Oddity::DuplicateId));
    assert_eq!(SIDES.map(|side| book.best(side).unwrap().size), [whole(2), whole(1)]);
    assert!(book.is_valid() && book.is_crossed());
}

#[test]
fn a_message_that_lacks_what_it_needs_makes_the_book_invalid_until_a_whole_clear() {
    let absent = i64::MIN.to_le_bytes();
    let (an_order, a_level) = (order(1, Side::Bid, 10, 7), level(Side::Bid, 10, 7));
    let bad: [Body<'_>; 9] = [
        order(1, Side::Bid, 10, -1).into(),
        patched(an_order, 8, &absent).into(),
        patched(an_order, 16, &absent).into(),
        patched(an_order, 24, &[0]).into(),
        patched(an_order, 24, &[3]).into(),
        level(Side::Bid, 10, -1).into(),
        patched(a_level, 0, &absent).into(),
        patched(a_level, 8, &absent).into(),
        patched(level(Side::Bid, 10, 0), 24, &[0]).into(),
    ];
    for body in bad {
        let mut book = book_of([order(1, Side::Bid, 10, 5)]);
        assert_eq!(book.apply(&body).oddity, Some(Oddity::Malformed), "{body:?}");
        assert_eq!((book.why_invalid(), book.best(Side::Bid).unwrap().size), (Some(Invalid::Malformed), whole(5)));
        book.apply(&Clear::new().with_partial(true).into());
        assert_eq!((book.why_invalid(), book.is_empty()), (Some(Invalid::Partial), true));
        book.apply(&Clear::new().into());
        assert!(book.is_valid());
    }
}

#[test]
fn a_removal_needs_only_its_id_and_other_kinds_change_nothing() {
    let removal = patched(patched(order(1, Side::Bid, 10, 0), 24, &[0]), 8, &i64::MIN.to_le_bytes());
    let book = book_of([Body::from(order(1, Side::Bid, 10, 5)), Quote::new().into(), removal.into()]);
    assert!(book.is_valid() && book.is_empty());
}

#[test]
fn the_most_extreme_prices_keep_their_order() {
    let prices = [i64::MIN + 1, -1, 0, 1, i64::MAX].map(|billionths| Decimal::from_billionths(billionths).unwrap());
    for side in SIDES {
        let by_order = book_of((0..).zip(prices).map(|(id, price)| Order::new(id, side, price, Decimal::ONE)));
        let by_level = book_of(prices.map(|price| Level::new(side, price, Decimal::ONE)));
        let mut best_first = prices;
        best_first.sort_by(|a, b| if side == Side::Bid { b.cmp(a) } else { a.cmp(b) });
        assert!([by_order, by_level].iter().all(|book| book.levels(side).map(|level| level.price).eq(best_first)));
    }
}

#[test]
fn a_sum_that_would_overflow_makes_the_book_invalid_and_is_never_shown() {
    let start =
        book_of([order(1, Side::Bid, 10, 9_000_000_000), order(2, Side::Bid, 10, 1), order(3, Side::Bid, 9, 1)]);
    for (id, keeps_place) in [(2, true), (2, false), (3, false), (4, false)] {
        let mut book = start.clone();
        let applied = book.apply(&order(id, Side::Bid, 10, 1_000_000_000).with_keeps_place(keeps_place).into());
        assert_eq!((applied.oddity, book.why_invalid()), (Some(Oddity::TooLarge), Some(Invalid::TooLarge)));
        let others = u64::from(id != 2);
        let left =
            PriceLevel { price: whole(10), size: whole(9_000_000_000 + others as i64), orders: Some(1 + others) };
        assert_eq!((book.order(id), book.best(Side::Bid)), (None, Some(left)));
    }
}

#[test]
fn a_book_at_a_limit_can_change_and_cannot_grow() {
    let limits = Limits { orders: 3, levels: 2, ..Limits::STATED };
    let oddity = |book: &Book, body: Body<'_>| book.clone().apply_within(&body, &limits).oddity;
    let mut book = book_of([order(1, Side::Bid, 10, 1), order(2, Side::Bid, 9, 1)]);
    assert_eq!(oddity(&book, order(3, Side::Bid, 8, 1).into()), Some(Oddity::TooLarge));
    assert_eq!(oddity(&book, order(3, Side::Bid, 9, 1).into()), None);
    assert_eq!(oddity(&book, order(2, Side::Bid, 8, 1).into()), None);
    book.apply(&order(3, Side::Ask, 11, 1).into());
    assert_eq!(oddity(&book, order(4, Side::Ask, 11, 1).into()), Some(Oddity::TooLarge));
    assert_eq!(oddity(&book, order(3, Side::Ask, 12, 5).into()), None);

    let book = book_of([level(Side::Bid, 10, 1), level(Side::Bid, 9, 1)]);
    assert_eq!(oddity(&book, level(Side::Bid, 8, 1).into()), Some(Oddity::TooLarge));
    for fits in [level(Side::Bid, 8, 0), level(Side::Bid, 9, 2), level(Side::Ask, 11, 1)] {
        assert_eq!(oddity(&book, fits.into()), None);
    }
}
