//! Reads a feed file from disk.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use tickcast_wire::Feed;

use crate::HostError;

const MAX_BYTES: u64 = 4 << 20;

/// Reads and checks a feed file of at most 4 MiB. Its relative paths are taken from its own directory.
pub fn read_feed(path: impl AsRef<Path>) -> Result<Feed, HostError> {
    let path = path.as_ref();
    let read = || -> Result<Feed, Box<dyn std::error::Error>> {
        let file = DecodeReaderBytes::new(std::fs::File::open(path)?);
        let text = io::read_to_string(file.take(MAX_BYTES + 1))?;
        if text.len() as u64 > MAX_BYTES {
            return Err("it is longer than 4 MiB; is it the right file?".into());
        }
        let mut feed = Feed::from_toml(&text)?;
        for named in feed.key_files.iter_mut().chain(&mut feed.tls_dir) {
            *named = std::path::absolute(path)?.with_file_name(&*named);
        }
        Ok(feed)
    };
    read().map_err(|cause| HostError(format!("feed file {}: {cause}", path.display())))
}
