//! Where a feed's gap-fill servers are. Names are looked up side by side, and one that fails or hangs hides no other.

use std::net::{SocketAddr, SocketAddrV6, TcpListener};
use std::time::{Duration, Instant};

use tickcast_wire::Feed;

use crate::{HostError, Interface, Resolver};

/// How long a slow name is waited for when another will do, and when none will.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(15);
const STEP: Duration = Duration::from_millis(1);

/// The feed's gap-fill servers, without waiting for their look-ups. With none named, port 7702 of its interface's address.
pub fn gapfill_servers(feed: &Feed) -> Result<Vec<Resolver>, HostError> {
    let ipv6 = feed.channels.first().and_then(|channel| channel.multicast.first()).is_some_and(SocketAddr::is_ipv6);
    if !feed.gapfill.is_empty() {
        return feed.gapfill.iter().map(|name| Resolver::new(name, ipv6)).collect();
    }
    let interface = Interface::find(feed.interface(0), ipv6)?;
    let address = match SocketAddr::new(interface.address, Feed::GAPFILL_PORT) {
        SocketAddr::V6(own) if own.ip().is_unicast_link_local() => {
            SocketAddrV6::new(*own.ip(), own.port(), 0, interface.index).into()
        }
        own => own,
    };
    Ok(vec![Resolver::new(&address.to_string(), ipv6)?])
}

/// Waits for the first look-up of each, until it has taken `timeout`.
pub fn await_lookups(servers: &mut [Resolver], timeout: Duration) {
    while servers.iter_mut().any(|server| server.is_pending() && server.age() < timeout) {
        std::thread::sleep(STEP);
    }
}

/// Every address of the feed's gap-fill servers, in order. A name that does not resolve is left out, unless all are.
pub fn gapfill_addresses(feed: &Feed) -> Result<Vec<SocketAddr>, HostError> {
    let mut servers = gapfill_servers(feed)?;
    find(&mut servers, |_| true)?;
    Ok(servers.iter_mut().flat_map(|server| server.addresses().to_vec()).collect())
}

/// The first gap-fill address that is this host's, since a feed file may list every host's. If none is, the first.
pub fn own_gapfill_address(feed: &Feed) -> Result<SocketAddr, HostError> {
    let mut servers = gapfill_servers(feed)?;
    let own = find(&mut servers, is_own_address)?;
    Ok(own.map_or_else(|| servers[0].addresses()[0], |(_, address)| address))
}

/// How the feed writes the server at this address, which is what its certificate must say.
pub fn gapfill_name(feed: &Feed, address: SocketAddr) -> String {
    let found = gapfill_servers(feed).and_then(|mut servers| find(&mut servers, |it| it == address));
    found.ok().flatten().map_or_else(|| address.to_string(), |(name, _)| name)
}

/// Whether a server on this host could listen there, if the port were free.
pub fn is_own_address(mut address: SocketAddr) -> bool {
    address.set_port(0);
    TcpListener::bind(address).is_ok()
}

/// The first address that is wanted, with its name. It fails if there is none and some name has no address.
fn find(
    servers: &mut [Resolver],
    is_wanted: impl Fn(SocketAddr) -> bool,
) -> Result<Option<(String, SocketAddr)>, HostError> {
    let began = Instant::now();
    await_lookups(servers, SHORT_WAIT);
    loop {
        let is_over = !servers.iter_mut().any(Resolver::is_pending) || began.elapsed() >= LONG_WAIT;
        for server in &mut *servers {
            if let Some(&address) = server.addresses().iter().find(|&&address| is_wanted(address)) {
                return Ok(Some((server.name().into(), address)));
            }
        }
        if is_over {
            return servers.iter_mut().find_map(Resolver::failure).map_or(Ok(None), Err);
        }
        std::thread::sleep(10 * STEP);
    }
}
