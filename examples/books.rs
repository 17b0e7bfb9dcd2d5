//! One strategy on order books, run on an archive or on the live feed: `cargo run --example books [DIR]`.

use tickcast_gapfill::Replay;
use tickcast_subscriber::{BookReader, BookSource, Feed, Side, Subscriber};

fn print_tops(mut source: impl BookSource) -> Result<(), Box<dyn std::error::Error>> {
    while let Some(update) = source.next_update()? {
        for book in update.changed {
            match book.why_invalid() {
                None => println!("{} {:?} {:?}", book.topic(), book.best(Side::Bid), book.best(Side::Ask)),
                Some(why) => println!("{}: do not trade, since {why}", book.topic()),
            }
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match std::env::args_os().nth(1) {
        Some(directory) => print_tops(BookReader::new(Replay::of_directory(directory).open()?)),
        None => print_tops(Subscriber::builder(Feed::default()).until_end(true).open_books()?),
    }
}
