//! A feed's description, shared by its publisher and its subscribers: where it is, and which topics go where.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use crate::{Channel, Pattern, Topic};

/// Where a feed is. The default is one channel on the loopback interface, which never leaves the host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feed {
    /// Where multicast is sent and joined: a name, an address or a subnet. None means loopback; a second one carries
    /// line B.
    pub interfaces: Vec<String>,
    /// Gap-fill servers, as `HOST:PORT`. None means port 7702 of the interface's address.
    pub gapfill: Vec<String>,
    /// The channels, in the order of their numbers.
    pub channels: Vec<ChannelSpec>,
    /// The addresses that the feed is sent from: each line's, on every host that may publish. With any, subscribers join
    /// for those senders alone. With none, a group in 232.0.0.0/8 or ff3x::/32 is joined for those that gap-fill names.
    pub sources: Vec<IpAddr>,
    /// How many routers a datagram may cross, plus one.
    pub ttl: u8,
    /// The largest IP packet to send, from 576 to 9,000. The interface's own limit applies if it is lower.
    pub mtu: u16,
    /// The file with the shared key that encrypts every datagram. With a second, while keys are being changed, a publisher
    /// uses the first and a subscriber accepts either. It needs the feature `key` of `tickcast-trust`.
    pub key_files: Vec<PathBuf>,
    /// The directory with `ca.crt`, `tls.crt` and `tls.key`. With it, every TCP connection uses TLS, with a certificate
    /// on each side. It needs the feature `tls` of `tickcast-trust`.
    pub tls_dir: Option<PathBuf>,
}

/// One channel of a [`Feed`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelSpec {
    /// Its multicast group, or two: lines A and B.
    pub multicast: Vec<SocketAddr>,
    /// The topic prefixes that it carries; the longest match wins. With none, it takes all the rest.
    pub topics: Vec<String>,
}

/// What is wrong with a feed's description, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FeedError(String);

impl ChannelSpec {
    /// A channel on these groups, for these topic prefixes.
    pub fn new(multicast: impl IntoIterator<Item = SocketAddr>, topics: &[&str]) -> Self {
        Self { multicast: multicast.into_iter().collect(), topics: topics.iter().map(|&topic| topic.into()).collect() }
    }
}

impl Default for Feed {
    fn default() -> Self {
        let channels = vec![ChannelSpec::new([(Ipv4Addr::new(239, 255, 77, 1), 7701).into()], &[])];
        Self {
            interfaces: Vec::new(),
            gapfill: Vec::new(),
            channels,
            sources: Vec::new(),
            ttl: 1,
            mtu: 1500,
            key_files: Vec::new(),
            tls_dir: None,
        }
    }
}

impl Feed {
    /// The port of gap-fill when no server is named.
    pub const GAPFILL_PORT: u16 = 7702;
    /// The most gap-fill servers that a subscriber can name.
    pub const MAX_SERVERS: usize = 16;
    /// The most sources, which is what Linux allows a socket by default.
    pub const MAX_SOURCES: usize = 10;

    /// Reads and checks the text of a feed file. An unknown key is an error.
    #[cfg(feature = "toml")]
    pub fn from_toml(text: &str) -> Result<Self, FeedError> {
        use crate::feed_file::{ChannelTable, FeedFile, Texts, list, parse_each};

        let mut file: FeedFile = toml::from_str(text).map_err(|error| FeedError(error.to_string()))?;
        if let Some(multicast) = file.multicast {
            if !file.channel.is_empty() {
                return Err(FeedError("with [[channel]] tables, put multicast in each and not at the top".into()));
            }
            file.channel.push(ChannelTable { multicast, topics: None });
        }
        let mut channels = Vec::new();
        for table in file.channel {
            let multicast = parse_each(Some(table.multicast)).map_err(|text| {
                FeedError(format!("multicast {text:?} is not GROUP:PORT; write it like \"239.255.77.1:7701\""))
            })?;
            channels.push(ChannelSpec { multicast, topics: list(table.topics) });
        }
        // A template that came out empty must not turn the key off.
        if matches!(&file.key_file, Some(Texts::Many(files)) if files.is_empty()) {
            return Err(FeedError("key_file is empty; give a path, or leave it out".into()));
        }
        let default = Self::default();
        let feed = Self {
            interfaces: list(file.interface),
            gapfill: list(file.gapfill),
            channels: if channels.is_empty() { default.channels } else { channels },
            sources: parse_each(file.source)
                .map_err(|text| FeedError(format!("source {text:?} is not an address; write it like \"10.0.0.5\"")))?,
            ttl: file.ttl.unwrap_or(default.ttl),
            mtu: file.mtu.unwrap_or(default.mtu),
            key_files: list(file.key_file).into_iter().map(Into::into).collect(),
            tls_dir: file.tls_dir.map(Into::into),
        };
        feed.validate().map(|()| feed)
    }

    /// Checks all that can be checked without the network.
    pub fn validate(&self) -> Result<(), FeedError> {
        let refuse = |why: String| Err(FeedError(why));
        if !(1..=Channel::LIMIT).contains(&self.channels.len()) {
            return refuse(format!("a feed has 1 to {} channels, not {}", Channel::LIMIT, self.channels.len()));
        } else if self.interfaces.len() > 2 {
            return refuse("name one interface, or two: one for each of lines A and B".into());
        } else if self.gapfill.len() > Self::MAX_SERVERS {
            return refuse(format!("name at most {} gap-fill servers, not {}", Self::MAX_SERVERS, self.gapfill.len()));
        } else if self.sources.len() > Self::MAX_SOURCES {
            return refuse(format!("name at most {} sources, not {}", Self::MAX_SOURCES, self.sources.len()));
        } else if self.key_files.len() > 2 {
            return refuse("name one key file, or two while one key replaces another".into());
        } else if self.key_files.iter().chain(&self.tls_dir).any(|path| path.as_os_str().is_empty()) {
            return refuse("key_file or tls_dir is empty; give a path, or leave it out".into());
        } else if !(576..=9000).contains(&self.mtu) {
            return refuse(format!("mtu is {}; give 576 to 9000", self.mtu));
        } else if self.channels.iter().filter(|channel| channel.topics.is_empty()).count() > 1 {
            return refuse("two channels have no topics, and only one can take the rest; give the other some".into());
        }
        let (mut groups, mut prefixes) = (Vec::new(), std::collections::HashSet::new());
        for (number, channel) in self.channels.iter().enumerate() {
            if !(1..=2).contains(&channel.multicast.len()) {
                return refuse(format!("channel {number} needs one multicast group, or two for lines A and B"));
            } else if channel.multicast.len() < self.interfaces.len() {
                return refuse(format!("there are two interfaces, so channel {number} needs a second multicast group"));
            }
            for group in &channel.multicast {
                if !group.ip().is_multicast() || group.port() == 0 {
                    return refuse(format!(
                        "{group} is not a multicast group and port; use one like 239.255.77.1:7701"
                    ));
                } else if groups.contains(&group) {
                    return refuse(format!("{group} is named twice; give each channel and line its own group"));
                }
                groups.push(group);
            }
            for prefix in &channel.topics {
                if let Err(why) = Topic::new(prefix.strip_suffix('/').unwrap_or(prefix)) {
                    return refuse(format!("{prefix:?} in channel {number} is not a prefix like \"EQ/US/\": {why}"));
                } else if !prefixes.insert(prefix) {
                    return refuse(format!("the prefix {prefix:?} is named twice; give it to one channel"));
                }
            }
        }
        for (at, source) in self.sources.iter().enumerate() {
            if source.is_multicast() || source.is_unspecified() || *source == Ipv4Addr::BROADCAST {
                return refuse(format!("the source {source} is not a host's address; give the publisher's"));
            } else if groups.iter().all(|group| group.is_ipv6() != source.is_ipv6()) {
                return refuse(format!("the source {source} is not of any group's family; give both as IPv4 or IPv6"));
            } else if self.sources[..at].contains(source) {
                return refuse(format!("the source {source} is named twice; name it once"));
            }
        }
        Ok(())
    }

    /// Whether routers forward a group only to hosts that name its sender, and the feed names none.
    pub fn needs_publishers(&self, group: SocketAddr) -> bool {
        let is_source_specific = match group.ip() {
            IpAddr::V4(group) => group.octets()[0] == 232,
            IpAddr::V6(group) => matches!(group.segments(), [0xff30..=0xff3f, 0, ..]),
        };
        is_source_specific && self.sources.iter().all(|source| source.is_ipv6() != group.is_ipv6())
    }

    /// The senders for which a group is joined; none means all. `publishers` are those that gap-fill has named.
    pub fn sources_of(&self, group: SocketAddr, publishers: &[IpAddr]) -> Vec<IpAddr> {
        let sources = if self.needs_publishers(group) { publishers } else { &self.sources };
        sources.iter().copied().filter(|source| source.is_ipv6() == group.is_ipv6()).collect()
    }

    /// The interface of a line: 0 for A, 1 for B. `None` means loopback.
    pub fn interface(&self, line: usize) -> Option<&str> {
        self.interfaces.get(line).or(self.interfaces.first()).map(String::as_str)
    }

    /// The channel that carries a topic, if any does.
    pub fn route(&self, topic: &str) -> Option<Channel> {
        let matching = self.routes().filter(|(_, prefix)| topic.starts_with(prefix));
        matching.max_by_key(|(_, prefix)| prefix.len()).map(|(channel, _)| channel)
    }

    /// The channels that may carry a topic which `pattern` matches, possibly with repeats.
    pub fn channels_for<'a>(&'a self, pattern: &'a Pattern) -> impl Iterator<Item = Channel> + 'a {
        let literal = pattern.literal_prefix();
        // A prefix that every match has shadows the shorter ones.
        let certain = self.routes().map(|(_, prefix)| prefix).filter(|prefix| literal.starts_with(prefix));
        let shortest = certain.map(str::len).max().unwrap_or(0);
        let possible = self.routes().filter(move |(_, prefix)| prefix.len() >= shortest && pattern.overlaps(prefix));
        possible.map(|(channel, _)| channel)
    }

    /// A fingerprint of which topics go to which channel. A subscriber whose routing differs from its publisher's
    /// would miss topics in silence, so the two compare this.
    pub fn routing_digest(&self) -> u64 {
        let each = self.routes().map(|(channel, prefix)| xxh3_64(format!("{channel}:{prefix}").as_bytes()));
        each.fold(0, u64::wrapping_add)
    }

    /// Every prefix with its channel. The channel that takes the rest has the empty prefix.
    fn routes(&self) -> impl Iterator<Item = (Channel, &str)> {
        Channel::all(self.channels.len()).zip(&self.channels).flat_map(|(channel, spec)| {
            let prefixes = spec.topics.iter().map(String::as_str).chain(spec.topics.is_empty().then_some(""));
            prefixes.map(move |prefix| (channel, prefix))
        })
    }
}
