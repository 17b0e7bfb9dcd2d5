//! The options that name a feed, for every command that uses the network.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use tickcast_host::read_feed;
use tickcast_wire::Feed;

use crate::exit::Usage;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Feed")]
pub(crate) struct FeedArgs {
    /// Where multicast is sent and joined; given twice, for lines A and B [default: loopback]
    #[arg(long, value_name = "NAME|ADDRESS|SUBNET")]
    pub(crate) interface: Vec<String>,
    /// The multicast group; given twice, lines A and B [default: 239.255.77.1:7701]
    #[arg(long, value_name = "GROUP:PORT", value_parser = group)]
    pub(crate) multicast: Vec<SocketAddr>,
    /// Join the groups for this sender alone; repeat it for each line and standby [default: in 232.0.0.0/8 and ff3x::/32,
    /// the one that gap-fill names]
    #[arg(long = "source", value_name = "ADDRESS")]
    pub(crate) sources: Vec<IpAddr>,
    /// Where gap-fill listens; a client may name several [default: the interface's address, port 7702]
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) gapfill: Vec<String>,
    /// The shared key that tags every datagram; given twice, either is accepted and the first is used to send
    #[arg(long, value_name = "FILE")]
    pub(crate) key_file: Vec<PathBuf>,
    /// Require TLS on TCP, with the ca.crt, tls.crt and tls.key in this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) tls_dir: Option<PathBuf>,
    /// A TOML file with these settings, and channels; options override it
    #[arg(long, value_name = "FILE")]
    pub(crate) feed: Option<PathBuf>,
}

fn group(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write a group and port like 239.255.77.1:7701 or [ff15::77]:7701")
}

impl FeedArgs {
    pub(crate) fn feed(&self) -> Result<Feed, Usage> {
        let mut feed = match &self.feed {
            Some(path) => read_feed(path).map_err(|cause| Usage(cause.to_string()))?,
            None => Feed::default(),
        };
        if !self.interface.is_empty() {
            feed.interfaces.clone_from(&self.interface);
        }
        if !self.sources.is_empty() {
            feed.sources.clone_from(&self.sources);
        }
        if !self.gapfill.is_empty() {
            feed.gapfill.clone_from(&self.gapfill);
        }
        if !self.key_file.is_empty() {
            feed.key_files.clone_from(&self.key_file);
        }
        feed.tls_dir = self.tls_dir.clone().or(feed.tls_dir);
        match &mut feed.channels[..] {
            _ if self.multicast.is_empty() => {}
            [only] => only.multicast.clone_from(&self.multicast),
            _ => {
                return Err(Usage(
                    "--multicast cannot override a feed file with several channels; edit the file".into(),
                ));
            }
        }
        feed.validate().map_err(|cause| Usage(cause.to_string()))?;
        Ok(feed)
    }
}
