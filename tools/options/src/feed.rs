//! The options that name a feed. Each one that is given replaces the feed file's setting.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use tickcast_host::read_feed;
use tickcast_wire::Feed;

use crate::spec::{Spec, Usage, Value};
use crate::table::options;

options! {
    /// Where a feed is, and its keys.
    FeedArgs under Some("Feed");

    /// Where multicast is sent and joined; given twice, for lines A and B [default: loopback]
    interface: Vec<String> = Spec::text("NAME|ADDRESS|SUBNET");
    /// The multicast group; given twice, lines A and B [default: 239.255.77.1:7701]
    multicast: Vec<SocketAddr> = Spec::text("GROUP:PORT"), group;
    /// Join the groups for this sender alone; repeat it for each line and standby [default: in 232.0.0.0/8 and
    /// ff3x::/32, the one that gap-fill names]
    source: Vec<IpAddr> = Spec::text("ADDRESS").named("multicast_source"), address;
    /// Where gap-fill listens; a client may name several [default: the interface's address, port 7702]
    gapfill: Vec<String> = Spec::text("HOST:PORT");
    /// The shared key that encrypts every datagram; given twice, either is accepted and the first is used to send
    key_file: Vec<PathBuf> = Spec::text("FILE"), Value::path;
    /// Require TLS on TCP, with the ca.crt, tls.crt and tls.key in this directory
    tls_dir: Option<PathBuf> = Spec::text("DIR"), Value::path;
    /// A TOML file with these settings, and channels; options override it
    feed: Option<PathBuf> = Spec::text("FILE"), Value::path;
}

fn group(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write a group and port like 239.255.77.1:7701 or [ff15::77]:7701")
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    text.parse().map_err(|_| "write an IP address like 10.0.0.5")
}

fn replace_if_given<T: Clone>(setting: &mut Vec<T>, given: &[T]) {
    if !given.is_empty() {
        *setting = given.to_vec();
    }
}

impl FeedArgs {
    /// Reads the feed file, if there is one, and checks the result.
    pub fn feed(&self) -> Result<Feed, Usage> {
        let from_file = self.feed.as_ref().map(read_feed).transpose();
        let mut feed = from_file.map_err(|cause| Usage(cause.to_string()))?.unwrap_or_default();
        replace_if_given(&mut feed.interfaces, &self.interface);
        replace_if_given(&mut feed.sources, &self.source);
        replace_if_given(&mut feed.gapfill, &self.gapfill);
        replace_if_given(&mut feed.key_files, &self.key_file);
        feed.tls_dir = self.tls_dir.clone().or(feed.tls_dir);
        if let [only] = &mut feed.channels[..] {
            replace_if_given(&mut only.multicast, &self.multicast);
        } else if !self.multicast.is_empty() {
            let name = self.name("multicast");
            return Err(Usage(format!("{name} cannot override a feed file with several channels; edit the file")));
        }
        feed.validate().map_err(|cause| Usage(cause.to_string()))?;
        Ok(feed)
    }
}
