//! The trailer that ends each datagram of a feed with a shared key. Nothing in a datagram is used until its tag passes.
//!
//! ```text
//! | frames, padding | key's id: 4 | magic: 4 | time: 8 | tag of all before it: 16 |
//! ```
//!
//! Each multicast group has its own key, derived from the shared one, so a datagram is valid only where it was sent.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use tickcast_wire::{Feed, Timestamp};

use crate::{TrustError, file};

/// It lies at the same offset as a frame's magic, so a trailer is never taken for a frame.
const MAGIC: [u8; 4] = *b"TAG1";
const TAG_BYTES: usize = 16;
/// A recording is refused once it is this old. Clocks may differ by nearly as much.
const MAX_AGE_NS: u64 = 60_000_000_000;

#[derive(Clone)]
struct Key {
    id: [u8; 4],
    secret: [u8; 32],
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({:08x})", u32::from_be_bytes(self.id))
    }
}

/// A feed's shared keys: none, one, or two while one replaces the other.
#[derive(Clone, Debug, Default)]
pub struct Keys(Vec<Key>);

/// Tags and checks the datagrams of one multicast group.
///
/// ```
/// # #[cfg(feature = "key")] {
/// use tickcast_trust::{Keys, Rejection};
/// use tickcast_wire::{Feed, Timestamp};
///
/// let (mut feed, file) = (Feed::default(), tempfile::NamedTempFile::new()?);
/// std::fs::write(&file, "5a".repeat(32))?;
/// feed.key_files.push(file.path().into());
/// let tags = Keys::load(&feed)?.for_group(feed.channels[0].multicast[0]).expect("the feed has a key");
///
/// let (mut datagram, now) = ([0; 40], Timestamp::now());
/// tags.write(b"frames..", now, &mut datagram);
/// assert_eq!(tags.check(&datagram, now), Ok(&b"frames.."[..]));
/// datagram[0] ^= 1;
/// assert_eq!(tags.check(&datagram, now), Err(Rejection::Forged));
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tags(Vec<Key>);

/// Why a datagram is rejected. The text gives the cause and the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rejection {
    #[error("they are tagged with a key, and the subscriber has none; give it the publisher's key file (--key-file)")]
    NoKey,
    #[error("they have no tag, so their sender has no key; if it is the publisher, give it the key file (--key-file)")]
    Untagged,
    #[error("they are tagged with another key; give publisher and subscriber the same key file (--key-file)")]
    OtherKey,
    #[error(
        "their tags do not match the key: they were forged, altered, or first sent to another group; find the sender"
    )]
    Forged,
    #[error(
        "they were tagged with the key over a minute ago: they are a recording, or waited that long to be read, or \
         the hosts' clocks differ; check the clocks"
    )]
    Old,
}

impl Keys {
    /// Reads the feed's key files, with a warning for any that other users can read.
    pub fn load(feed: &Feed) -> Result<Self, TrustError> {
        feed.key_files.iter().map(|path| Key::read(path)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the feed has no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The public id of the key that a sender uses.
    pub fn id(&self) -> Option<u32> {
        self.0.first().map(|key| u32::from_be_bytes(key.id))
    }

    /// `None` if the feed has no key.
    pub fn for_group(&self, group: SocketAddr) -> Option<Tags> {
        let address = match group.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        let name = [b"tickcast group", &address.octets()[..], &group.port().to_le_bytes()].concat();
        let derive = |key: &Key| Key { id: key.id, secret: hash(&key.secret, &name) };
        (!self.is_empty()).then(|| Tags(self.0.iter().map(derive).collect()))
    }
}

impl Key {
    fn read(path: &Path) -> Result<Self, TrustError> {
        if !cfg!(feature = "key") {
            return Err(TrustError::not_built("a key", "key"));
        }
        let text = file::read(path, true)?;
        let digits = text.trim_ascii().iter().map(|&digit| char::from(digit).to_digit(16));
        let Some(digits) = digits.collect::<Option<Vec<_>>>().filter(|digits| digits.len() == 64) else {
            return Err(TrustError(format!(
                "{path:?} is not a key file, which holds 64 hexadecimal digits; name the feed.key that `tickcast \
                 keygen` made"
            )));
        };
        let secret = std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8);
        let [a, b, c, d, ..] = hash(&secret, b"tickcast key id");
        Ok(Self { id: [a, b, c, d], secret })
    }
}

impl Tags {
    /// What a trailer adds to a datagram.
    pub const TRAILER_BYTES: usize = 32;

    /// Whether `bytes`, which follow a datagram's frames and padding, start with a trailer. It may yet be forged.
    #[inline]
    pub fn is_trailer(bytes: &[u8]) -> bool {
        bytes.len() >= Self::TRAILER_BYTES && bytes[4..8] == MAGIC
    }

    /// Writes `frames` at the start of `out`, and then their trailer, made with the first key. Returns the length.
    pub fn write(&self, frames: &[u8], now: Timestamp, out: &mut [u8]) -> usize {
        let (key, mut end) = (&self.0[0], 0);
        for part in [frames, &key.id, &MAGIC, &now.0.to_le_bytes()] {
            out[end..][..part.len()].copy_from_slice(part);
            end += part.len();
        }
        let tag = hash(&key.secret, &out[..end]);
        out[end..][..TAG_BYTES].copy_from_slice(&tag[..TAG_BYTES]);
        end + TAG_BYTES
    }

    /// What comes before the trailer, if a holder of any of the keys recently sent exactly these bytes to this group.
    pub fn check<'a>(&self, datagram: &'a [u8], now: Timestamp) -> Result<&'a [u8], Rejection> {
        let split = datagram.split_last_chunk::<{ Self::TRAILER_BYTES }>();
        let (frames, trailer) = split.filter(|(_, trailer)| Self::is_trailer(*trailer)).ok_or(Rejection::Untagged)?;
        let (tagged, tag) = datagram.split_at(datagram.len() - TAG_BYTES);
        let mut keys = self.0.iter().filter(|key| trailer.starts_with(&key.id)).peekable();
        keys.peek().ok_or(Rejection::OtherKey)?;
        if !keys.any(|key| starts_with_in_constant_time(hash(&key.secret, tagged), tag)) {
            return Err(Rejection::Forged);
        }
        let sent_ns = u64::from_le_bytes(trailer.as_chunks().0[1]);
        if now.0.saturating_sub(sent_ns) > MAX_AGE_NS { Err(Rejection::Old) } else { Ok(frames) }
    }
}

#[cfg(feature = "key")]
fn hash(secret: &[u8; 32], bytes: &[u8]) -> [u8; 32] {
    blake3::keyed_hash(secret, bytes).into()
}

/// A `Hash` compares in constant time, so the tag is made into one.
#[cfg(feature = "key")]
fn starts_with_in_constant_time(hash: [u8; 32], tag: &[u8]) -> bool {
    let mut claimed = hash;
    claimed[..TAG_BYTES].copy_from_slice(tag);
    blake3::Hash::from(hash) == blake3::Hash::from(claimed)
}

#[cfg(not(feature = "key"))]
fn hash(_: &[u8; 32], _: &[u8]) -> [u8; 32] {
    unreachable!("without the feature no key is ever read")
}

#[cfg(not(feature = "key"))]
fn starts_with_in_constant_time(_: [u8; 32], _: &[u8]) -> bool {
    false
}
