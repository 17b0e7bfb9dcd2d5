//! The TOML form of a [`Feed`].

use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

use crate::{ChannelSpec, Feed, FeedError};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedFile {
    interface: Option<Texts>,
    gapfill: Option<Texts>,
    multicast: Option<Texts>,
    source: Option<Texts>,
    ttl: Option<u8>,
    mtu: Option<u16>,
    key_file: Option<Texts>,
    tls_dir: Option<String>,
    #[serde(default)]
    channel: Vec<ChannelTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChannelTable {
    multicast: Texts,
    topics: Option<Texts>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text in quotes, or a list of them")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

fn list(texts: Option<Texts>) -> Vec<String> {
    match texts {
        None => Vec::new(),
        Some(Texts::One(text)) => vec![text],
        Some(Texts::Many(texts)) => texts,
    }
}

fn channel(table: ChannelTable) -> Result<ChannelSpec, FeedError> {
    let group = |text: String| {
        let wrong = |_| FeedError(format!("multicast {text:?} is not GROUP:PORT; write it like \"239.255.77.1:7701\""));
        text.parse::<SocketAddr>().map_err(wrong)
    };
    let multicast = list(Some(table.multicast)).into_iter().map(group).collect::<Result<_, _>>()?;
    Ok(ChannelSpec { multicast, topics: list(table.topics) })
}

fn source(text: String) -> Result<IpAddr, FeedError> {
    text.parse().map_err(|_| FeedError(format!("source {text:?} is not an address; write it like \"10.0.0.5\"")))
}

impl Feed {
    /// Reads and checks the text of a feed file. An unknown key is an error.
    pub fn from_toml(text: &str) -> Result<Self, FeedError> {
        let mut file: FeedFile = toml::from_str(text).map_err(|error| FeedError(error.to_string()))?;
        if let Some(multicast) = file.multicast {
            if !file.channel.is_empty() {
                return Err(FeedError("with [[channel]] tables, put multicast in each and not at the top".into()));
            }
            file.channel.push(ChannelTable { multicast, topics: None });
        }
        let channels: Vec<_> = file.channel.into_iter().map(channel).collect::<Result<_, _>>()?;
        // A template that came out empty must not turn the key off.
        if matches!(&file.key_file, Some(Texts::Many(files)) if files.is_empty()) {
            return Err(FeedError("key_file is empty; give a path, or leave it out".into()));
        }
        let default = Self::default();
        let feed = Self {
            interfaces: list(file.interface),
            gapfill: list(file.gapfill),
            channels: if channels.is_empty() { default.channels } else { channels },
            sources: list(file.source).into_iter().map(source).collect::<Result<_, _>>()?,
            ttl: file.ttl.unwrap_or(default.ttl),
            mtu: file.mtu.unwrap_or(default.mtu),
            key_files: list(file.key_file).into_iter().map(Into::into).collect(),
            tls_dir: file.tls_dir.map(Into::into),
        };
        feed.validate().map(|()| feed)
    }
}
