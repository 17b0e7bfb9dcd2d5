//! The keys of a feed file, as TOML has them. `Feed::from_toml` gives them their meaning.

use std::str::FromStr;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FeedFile {
    pub(crate) interface: Option<Texts>,
    pub(crate) gapfill: Option<Texts>,
    pub(crate) multicast: Option<Texts>,
    pub(crate) source: Option<Texts>,
    pub(crate) ttl: Option<u8>,
    pub(crate) mtu: Option<u16>,
    pub(crate) key_file: Option<Texts>,
    pub(crate) tls_dir: Option<String>,
    #[serde(default)]
    pub(crate) channel: Vec<ChannelTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChannelTable {
    pub(crate) multicast: Texts,
    pub(crate) topics: Option<Texts>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text in quotes, or a list of them")]
pub(crate) enum Texts {
    One(String),
    Many(Vec<String>),
}

pub(crate) fn list(texts: Option<Texts>) -> Vec<String> {
    match texts {
        None => Vec::new(),
        Some(Texts::One(text)) => vec![text],
        Some(Texts::Many(texts)) => texts,
    }
}

/// Parses each text. The error is the first that cannot be parsed.
pub(crate) fn parse_each<T: FromStr>(texts: Option<Texts>) -> Result<Vec<T>, String> {
    list(texts).into_iter().map(|text| text.parse().map_err(|_| text)).collect()
}
