//! A station that does not multicast, and subscribers to it.

use std::path::Path;

use tickcast_station::Station;
use tickcast_subscriber::{Builder, Start, Subscriber, Transport};
use tickcast_wire::Feed;

pub(crate) fn station(directory: Option<&Path>) -> Station {
    let builder = Station::builder(feed(([127, 0, 0, 1], 0).into())).multicast(false).ring_bytes(8 << 20);
    directory.into_iter().fold(builder, |builder, path| builder.directory(path)).open().unwrap()
}

fn feed(gapfill: std::net::SocketAddr) -> Feed {
    let mut feed = Feed::default();
    feed.gapfill.push(gapfill.to_string());
    feed
}

pub(crate) fn subscriber(station: &Station, transport: Transport) -> Builder {
    Subscriber::builder(feed(station.gapfill_address().unwrap())).transport(transport).start(Start::Earliest)
}
