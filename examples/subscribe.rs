//! Prints NYSE quotes until the publisher ends: `cargo run --example subscribe`.

use tickcast_subscriber::{Body, Event, Feed, Source, Subscriber};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut subscriber = Subscriber::builder(Feed::default()).pattern("EQ/US/NYSE/".parse()?).until_end(true).open()?;
    while let Some(event) = subscriber.next_event()? {
        match event {
            Event::Message(message) => {
                if let Body::Quote(quote) = message.body() {
                    println!("{} {:?} {:?}", message.topic(), quote.bid(), quote.ask());
                }
            }
            Event::Notice(notice) => println!("{notice:?}"), // Such as `Lost`: never ignore these.
        }
    }
    Ok(())
}
