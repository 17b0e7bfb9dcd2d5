//! Checks and decrypts the datagrams that arrive at one multicast group. Nothing in one is used until its tag passes.
//!
//! Each sender has its own salt, and so its own key. The keys of the last few are kept. Only a datagram that is genuine
//! and recent changes which, so any other costs at most one derivation and one decryption, and leaves no trace.

use std::net::SocketAddr;
use std::ops::Range;

use tickcast_wire::Timestamp;

use crate::cipher::Cipher;
use crate::header::{ENCRYPTION_BYTES, HEADER_BYTES, Header, KeyId, Salt, TAG_BYTES, is_encrypted};
use crate::keys::Keys;

/// A recording is refused once it is this old. Clocks may differ by nearly as much.
const MAX_AGE_NS: u64 = 60_000_000_000;
/// A publisher and its gap-fill, and their successors. Beyond it, the one that was heard longest ago is forgotten.
const MAX_SENDERS: usize = 4;

/// Why a datagram is rejected. The text gives the cause and the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rejection {
    #[error(
        "they are encrypted with a key, and the subscriber has none; give it the publisher's key file (--key-file)"
    )]
    NoKey,
    #[error(
        "they are not encrypted and have no tag, so their sender has no key; if it is the publisher, give it the key \
         file (--key-file)"
    )]
    Unencrypted,
    #[error("they are tagged but not encrypted, so their sender is of release 0.1.0; upgrade the publisher")]
    OnlyTagged,
    #[error("they are encrypted with another key; give publisher and subscriber the same key file (--key-file)")]
    OtherKey,
    #[error(
        "their tags do not match the key: they were forged, altered, or first sent to another group; find the sender"
    )]
    Forged,
    #[error(
        "they were encrypted with the key over a minute ago: they are a recording, or waited that long to be read, or \
         the hosts' clocks differ; check the clocks"
    )]
    Old,
}

/// Decrypts the datagrams of one multicast group, with any of the feed's keys. [`Encryptor`](crate::Encryptor) has an
/// example.
pub struct Decryptor {
    keys: Keys,
    group: SocketAddr,
    /// The one that was heard last comes first.
    senders: Vec<Sender>,
}

struct Sender {
    key_id: KeyId,
    salt: Salt,
    cipher: Cipher,
}

impl Decryptor {
    /// `None` if the feed has no key.
    pub fn new(keys: &Keys, group: SocketAddr) -> Option<Self> {
        (!keys.is_empty()).then(|| Self { keys: keys.clone(), group, senders: Vec::with_capacity(MAX_SENDERS) })
    }

    /// Decrypts in place, if a holder of a key recently sent exactly these bytes to this group. Returns where the frames
    /// lie. An encrypted datagram that is rejected may be left changed.
    pub fn decrypt(&mut self, datagram: &mut [u8], now: Timestamp) -> Result<Range<usize>, Rejection> {
        if !is_encrypted(datagram) {
            let has_trailer = datagram.last_chunk::<28>().is_some_and(|end| end.starts_with(b"TAG1"));
            return Err(if has_trailer { Rejection::OnlyTagged } else { Rejection::Unencrypted });
        }
        let length = datagram.len();
        let split = datagram.split_first_chunk_mut().filter(|_| length >= ENCRYPTION_BYTES);
        let (clear, text_and_tag) = split.ok_or(Rejection::Forged)?;
        let header @ Header { key_id, salt, .. } = Header::from_bytes(clear);
        let mut check = |cipher: &Cipher| match cipher.decrypt(header.nonce(), clear, text_and_tag) {
            false => Err(Rejection::Forged),
            true if now.0.saturating_sub(header.time_ns) > MAX_AGE_NS => Err(Rejection::Old),
            true => Ok(()),
        };
        if let Some(at) = self.senders.iter().position(|sender| sender.salt == salt && sender.key_id == key_id) {
            check(&self.senders[at].cipher)?;
            if at > 0 {
                self.senders[..=at].rotate_right(1);
            }
        } else {
            let cipher = self.keys.find(key_id).ok_or(Rejection::OtherKey)?.cipher(&salt, self.group);
            check(&cipher)?;
            self.senders.truncate(MAX_SENDERS - 1);
            self.senders.insert(0, Sender { key_id, salt, cipher });
        }
        Ok(HEADER_BYTES..length - TAG_BYTES)
    }
}

#[cfg(all(test, feature = "key"))]
mod tests;
