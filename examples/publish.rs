//! Publishes a hundred quotes on loopback, with gap-fill: `cargo run --example publish`.

use std::time::Duration;

use tickcast_station::{Decimal, Feed, Linger, Quote, Station, Timestamp};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut station = Station::builder(Feed::default()).open()?;
    for cents in 18_100..18_200 {
        let (bid, ask, size) = (Decimal::new(cents, 2)?, Decimal::new(cents + 3, 2)?, Decimal::from(100));
        station.publish("EQ/US/NYSE/IBM", Timestamp::now(), Quote::new().with_bid(bid, size).with_ask(ask, size))?;
        station.wait(Duration::from_millis(20))?; // Sends, and keeps up the heartbeats.
    }
    station.finish(Linger::UntilSettled)?;
    Ok(())
}
