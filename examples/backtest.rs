//! One strategy, run on an archive or on the live feed: `cargo run --example backtest [DIR]`.

use tickcast_gapfill::Replay;
use tickcast_subscriber::{Body, Event, Feed, Source, Subscriber};

fn count_trades(mut source: impl Source) -> Result<u64, Box<dyn std::error::Error>> {
    let mut trades = 0;
    while let Some(event) = source.next_event()? {
        match event {
            Event::Message(message) => trades += u64::from(matches!(message.body(), Body::Trade(_))),
            Event::Notice(notice) if notice.is_loss() => return Err(format!("incomplete: {notice:?}").into()),
            Event::Notice(_) => {}
        }
    }
    Ok(trades)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trades = match std::env::args_os().nth(1) {
        Some(directory) => count_trades(Replay::of_directory(directory).open()?)?,
        None => count_trades(Subscriber::builder(Feed::default()).until_end(true).open()?)?,
    };
    println!("{trades} trades");
    Ok(())
}
