//! A feed's shared keys, and the keys that are derived from them.
//!
//! A shared key never encrypts anything itself. Each salt and multicast group gives another key, so a datagram is valid
//! only where it was sent, and senders need not agree on nonces.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use tickcast_wire::Feed;

use crate::cipher::{self, Cipher};
use crate::header::{KeyId, Salt};
use crate::{TrustError, file};

/// A feed's shared keys: none, one, or two while one replaces the other.
#[derive(Clone, Debug, Default)]
pub struct Keys(Vec<Key>);

impl Keys {
    /// Reads the feed's key files, with a warning for any that other users can read.
    pub fn load(feed: &Feed) -> Result<Self, TrustError> {
        feed.key_files.iter().map(|path| Key::read(path)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the feed has no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The public id of the key that encrypts, which is the first.
    pub fn id(&self) -> Option<u32> {
        self.first().map(|key| u32::from_be_bytes(key.id))
    }

    pub(crate) fn first(&self) -> Option<&Key> {
        self.0.first()
    }

    pub(crate) fn find(&self, id: KeyId) -> Option<&Key> {
        self.0.iter().find(|key| key.id == id)
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    id: KeyId,
    secret: [u8; 32],
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({:08x})", u32::from_be_bytes(self.id))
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
        Ok(Self::new(std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8)))
    }

    pub(crate) fn new(secret: [u8; 32]) -> Self {
        let [a, b, c, d, ..] = cipher::derive(&secret, &[], b"tickcast key id");
        Self { id: [a, b, c, d], secret }
    }

    pub(crate) fn id(&self) -> KeyId {
        self.id
    }

    /// For the datagrams that are sent to `group` with this salt.
    pub(crate) fn cipher(&self, salt: &Salt, group: SocketAddr) -> Cipher {
        let address = match group.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        let mut info = [0; 32];
        info[..14].copy_from_slice(b"tickcast group");
        info[14..30].copy_from_slice(&address.octets());
        info[30..].copy_from_slice(&group.port().to_le_bytes());
        Cipher::new(&cipher::derive(&self.secret, salt, &info))
    }
}
