//! Encrypts the datagrams that one sender sends to one multicast group.
//!
//! A nonce never repeats under a key. The key comes from a random salt that only this value, in this process, uses, and
//! that is never stored. The nonce is the datagram's time, which rises by at least a nanosecond with each.

use std::net::SocketAddr;
use std::process;

use tickcast_wire::Timestamp;

use crate::TrustError;
use crate::cipher::{self, Cipher};
use crate::header::{ENCRYPTION_BYTES, HEADER_BYTES, Header, Salt};
use crate::keys::{Key, Keys};

/// Even of the longest datagrams, this is under half the bytes that TLS 1.3 lets AES-GCM encrypt with one key.
const DATAGRAMS_PER_SALT: u64 = 1 << 24;
/// How far the datagrams' time may be ahead of a clock that has stepped back. Any lead lengthens a recording's life.
const MAX_LEAD_NS: u64 = 1_000_000_000;

/// Encrypts datagrams for one multicast group, with the feed's first key.
///
/// ```
/// # #[cfg(feature = "key")] {
/// use tickcast_trust::{Decryptor, ENCRYPTION_BYTES, Encryptor, Keys};
/// use tickcast_wire::{Feed, Timestamp};
///
/// let (mut feed, file) = (Feed::default(), tempfile::NamedTempFile::new()?);
/// std::fs::write(&file, "5a".repeat(32))?;
/// feed.key_files.push(file.path().into());
/// let (keys, group) = (Keys::load(&feed)?, feed.channels[0].multicast[0]);
/// let mut encryptor = Encryptor::new(&keys, group)?.expect("the feed has a key");
/// let mut decryptor = Decryptor::new(&keys, group).expect("the feed has a key");
///
/// let (mut datagram, now) = ([0; 8 + ENCRYPTION_BYTES], Timestamp::now());
/// encryptor.batch(now)?.encrypt(b"frames..", &mut datagram);
/// let frames = decryptor.decrypt(&mut datagram, now)?;
/// assert_eq!(&datagram[frames], b"frames..");
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Encryptor {
    key: Key,
    group: SocketAddr,
    cipher: Cipher,
    /// The last datagram's.
    header: Header,
    /// How many the salt was used for.
    datagrams: u64,
    /// The process that took the salt. A forked child has a copy of all this, and must not go on with it.
    process: u32,
}

/// Encrypts the datagrams of one send.
pub struct EncryptorBatch<'a>(&'a mut Encryptor);

impl Encryptor {
    /// `None` if the feed has no key.
    pub fn new(keys: &Keys, group: SocketAddr) -> Result<Option<Self>, TrustError> {
        keys.first().map(|key| Ok(Self::with_salt(key.clone(), group, fresh_salt()?))).transpose()
    }

    fn with_salt(key: Key, group: SocketAddr, salt: Salt) -> Self {
        let (cipher, header) = (key.cipher(&salt, group), Header { key_id: key.id(), salt, time_ns: 0 });
        Self { key, group, cipher, header, datagrams: 0, process: process::id() }
    }

    /// Starts a send. It fails only if a new salt is due and the kernel refuses one.
    pub fn batch(&mut self, now: Timestamp) -> Result<EncryptorBatch<'_>, TrustError> {
        let is_ahead = self.header.time_ns.saturating_sub(now.0) > MAX_LEAD_NS;
        if self.datagrams >= DATAGRAMS_PER_SALT || is_ahead || self.process != process::id() {
            *self = Self::with_salt(self.key.clone(), self.group, fresh_salt()?);
        }
        self.header.time_ns = self.header.time_ns.max(now.0.saturating_sub(1));
        Ok(EncryptorBatch(self))
    }
}

impl EncryptorBatch<'_> {
    /// Writes the datagram for `frames` at the start of `out`. Returns its length, which is [`ENCRYPTION_BYTES`] more.
    pub fn encrypt(&mut self, frames: &[u8], out: &mut [u8]) -> usize {
        let Encryptor { cipher, header, datagrams, .. } = &mut *self.0;
        header.time_ns += 1;
        *datagrams += 1;
        let length = frames.len() + ENCRYPTION_BYTES;
        let (clear, rest) = out[..length].split_at_mut(HEADER_BYTES);
        let (text, tag) = rest.split_at_mut(frames.len());
        clear.copy_from_slice(&header.to_bytes());
        text.copy_from_slice(frames);
        tag.copy_from_slice(&cipher.encrypt(header.nonce(), clear, text));
        length
    }
}

fn fresh_salt() -> Result<Salt, TrustError> {
    let refused = || TrustError("the kernel gives no random bytes to encrypt with; allow the call getrandom".into());
    cipher::random_salt().ok_or_else(refused)
}

#[cfg(all(test, feature = "key"))]
mod tests;
