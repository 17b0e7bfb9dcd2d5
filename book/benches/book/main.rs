//! `cargo bench -p tickcast-book -- [day|shapes]`: `Book` beside a plain one, as docs/reference/benchmarks.md describes.

mod plain;

use std::hint::black_box;
use std::time::Instant;

use tickcast_book::internal::Day;
use tickcast_book::{Book, Books};
use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{Body, Channel, Clear, Decimal, Event, Order, Seq, Session, Side, Tick, Timestamp, Via};

use plain::Plain;

const ROUNDS: usize = 7;
const ROUND_MESSAGES: usize = 500_000;
const PREFETCH_BATCH: usize = 32;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    // Memory is read from the process's size, so that case comes before any has been freed.
    for (name, case) in [("day", day as fn()), ("shapes", shapes)] {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            case();
        }
    }
}

fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Messages as a subscriber has them.
fn frames(ticks: impl Iterator<Item = (String, Body<'static>)>) -> Vec<Vec<u8>> {
    let (mut frames, mut buffer) = (Vec::new(), [0; 1440]);
    let mut builder = FrameBuilder::new(Session(1), Channel(0), Seq::FIRST);
    for (topic, body) in ticks {
        let tick = Tick::new(&topic, Timestamp(1), body).unwrap();
        while !builder.push(&mut buffer, &tick, 0) {
            let length = builder.seal(&mut buffer, Timestamp(1));
            frames.push(buffer[..length].to_vec());
        }
    }
    let length = builder.seal(&mut buffer, Timestamp(1));
    frames.push(buffer[..length].to_vec());
    frames
}

fn apply_frames(books: &mut Books, frames: &[Vec<u8>]) {
    for frame in frames {
        for message in Frame::parse(frame).unwrap().messages(Via::Live) {
            black_box(books.apply(&Event::Message(message)).next());
        }
    }
}

/// The same market, kept four ways.
struct Markets {
    plain: Vec<Plain>,
    single: Vec<Book>,
    prefetched: Vec<Book>,
    by_topic: Books,
}

impl Markets {
    const NAMES: [&str; 4] = ["HashMap and BTreeMap", "Book", "Book, with prefetch", "Books, from frames"];

    /// Returns the seconds that it took.
    fn apply(&mut self, which: usize, orders: &[(u32, Order)], frames: &[Vec<u8>]) -> f64 {
        let began = Instant::now();
        let apply = |books: &mut [Book], orders: &[(u32, Order)]| {
            for &(symbol, order) in orders {
                black_box(books[symbol as usize].apply(&order.into()).top_changed);
            }
        };
        match which {
            0 => orders.iter().for_each(|(symbol, order)| self.plain[*symbol as usize].apply(order).unwrap()),
            1 => apply(&mut self.single, orders),
            2 => {
                for batch in orders.chunks(PREFETCH_BATCH) {
                    Book::prefetch(batch.iter().map(|(symbol, order)| {
                        let is_new = order.size() != Some(Decimal::ZERO) && !order.keeps_place();
                        (&self.prefetched[*symbol as usize], order.id(), order.price().filter(|_| is_new))
                    }));
                    apply(&mut self.prefetched, batch);
                }
            }
            _ => apply_frames(&mut self.by_topic, frames),
        }
        began.elapsed().as_secs_f64()
    }

    fn assert_alike(&self, orders: &[(u32, Order)]) {
        let books = |symbol: u32| {
            let by_topic = self.by_topic.get(&Day::topic(symbol)).unwrap();
            [&self.single[symbol as usize], &self.prefetched[symbol as usize], by_topic]
        };
        for (symbol, side) in (0..Day::SYMBOLS).flat_map(|symbol| [(symbol, Side::Bid), (symbol, Side::Ask)]) {
            let levels = self.plain[symbol as usize].levels(side);
            assert!(books(symbol).iter().all(|book| book.is_valid() && book.levels(side).eq(levels.iter().copied())));
        }
        for &(symbol, order) in orders.iter().step_by(20) {
            let place = self.plain[symbol as usize].place(order.id());
            assert!(books(symbol).iter().all(|book| book.place(order.id()) == place));
        }
    }
}

fn day() {
    let mut day = Day::new(1, Day::SYMBOLS, Day::RESTING);
    let mut take = |count| {
        let mut orders: Vec<_> = day.by_ref().take(count).collect();
        orders.extend(day.by_ref().take(usize::from(!orders[count - 1].1.last())));
        let frames = frames(orders.iter().map(|&(symbol, order)| (Day::topic(symbol), order.into())));
        (orders, frames)
    };
    let books = || vec![Book::new(); Day::SYMBOLS as usize];
    let plain = (0..Day::SYMBOLS).map(|_| Plain::default()).collect();
    let mut markets = Markets { plain, single: books(), prefetched: books(), by_topic: Books::new() };
    markets.by_topic.begin(Channel(0), true);

    let opening = take(Day::RESTING + ROUND_MESSAGES);
    let bytes = [0, 1, 2, 3].map(|which| {
        let before = resident_bytes();
        markets.apply(which, &opening.0, &opening.1);
        resident_bytes() - before
    });
    let resting = markets.single.iter().map(Book::order_count).sum::<usize>() as f64;
    let mut seconds = [[0.0; 4]; ROUNDS];
    for (round, seconds) in seconds.iter_mut().enumerate() {
        let (orders, frames) = take(ROUND_MESSAGES);
        for which in (round..round + 4).map(|turn| turn % 4) {
            seconds[which] = markets.apply(which, &orders, &frames);
        }
        if round + 1 == ROUNDS {
            markets.assert_alike(&orders);
        }
    }
    println!("{} symbols, {resting} resting orders", Day::SYMBOLS);
    println!("{:22} {:>10} {:>8} {:>14}", "", "million/s", "ratio", "bytes an order");
    for (which, name) in Markets::NAMES.iter().enumerate() {
        let rate = median(seconds.iter().map(|round| ROUND_MESSAGES as f64 / round[which] / 1e6));
        let ratio = median(seconds.iter().map(|round| round[0] / round[which]));
        println!("{name:22} {rate:10.1} {ratio:8.2} {:14.0}", bytes[which] / resting);
    }

    const EMPTY_BOOKS: usize = 1_500_000;
    let clears = frames((0..EMPTY_BOOKS).map(|at| (format!("OPT/US/OPRA/AAPL260717C{at:08}"), Clear::new().into())));
    let (before, mut books) = (resident_bytes(), Books::new());
    apply_frames(&mut books, &clears);
    let each = (resident_bytes() - before) / books.iter().count() as f64;
    println!("{EMPTY_BOOKS} empty books: {each:.0} bytes each, with a topic of 31\n");
}

/// One book, filled and then emptied in ways that would be quadratic for an array, a queue or a weak hash.
fn shapes() {
    type Shape = fn(u32) -> (u64, u32);
    let shapes: [(&str, Shape); 4] = [
        ("each at a better price", |at| (at.into(), at)),
        ("each at a worse price", |at| (at.into(), u32::MAX - at)),
        ("all at one price", |at| (at.into(), 1)),
        ("ids 2^32 apart", |at| (u64::from(at) << 32, at % 100)),
    ];
    println!("{:22} {:>10} {:>10} {:>8}", "ns a message", "100,000", "1,000,000", "ratio");
    for (name, shape) in shapes {
        let cost = |count: u32| {
            let (began, mut book) = (Instant::now(), Book::new());
            // 7,919 is prime, so the second pass takes every order, from all over the book.
            let scattered = (0..count).map(|at| ((u64::from(at) * 7_919 % u64::from(count)) as u32, Decimal::ZERO));
            for (at, size) in (0..count).map(|at| (at, Decimal::ONE)).chain(scattered) {
                let (id, price) = shape(at);
                assert!(book.apply(&Order::new(id, Side::Bid, price.into(), size).into()).oddity.is_none());
            }
            assert!(book.is_empty());
            began.elapsed().as_secs_f64() * 1e9 / f64::from(2 * count)
        };
        let rounds = [(); 3].map(|()| [100_000, 1_000_000].map(cost));
        let [small, large] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at])));
        println!("{name:22} {small:10.0} {large:10.0} {:8.2}", large / small);
    }
}
