//! A station that does not multicast, and subscribers to it.

use std::net::TcpListener;
use std::path::Path;

use tickcast_station::{Options, Station};
use tickcast_subscriber::{Builder, Start, Subscriber, Transport};
use tickcast_wire::Feed;

pub(crate) fn station(directory: Option<&Path>) -> Station {
    let mut options = Options::default();
    (options.multicast, options.ring_bytes) = (false, Some(8 << 20));
    options.directory = directory.map(Into::into);
    // Another test may take the port between the two binds.
    let free = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    Station::open(feed(free()), &options).or_else(|_| Station::open(feed(free()), &options)).unwrap()
}

fn feed(gapfill: std::net::SocketAddr) -> Feed {
    let mut feed = Feed::default();
    feed.gapfill.push(gapfill.to_string());
    feed
}

pub(crate) fn subscriber(station: &Station, transport: Transport) -> Builder {
    Subscriber::builder(feed(station.gapfill_address().unwrap())).transport(transport).start(Start::Earliest)
}
