//! The layout of an encrypted datagram, which `docs/reference/wire.md` specifies.
//!
//! ```text
//! | key's id: 4 | magic: 4 | salt: 16 | time: 8 | frames and padding, encrypted | tag: 16 |
//! ```

/// It lies where a frame has its magic and version, so that any decoder refuses it as a version that it does not know.
const MAGIC: [u8; 4] = *b"TK\x81\0";
pub(crate) const HEADER_BYTES: usize = 32;
pub(crate) const TAG_BYTES: usize = 16;
/// What encryption adds to a datagram.
pub const ENCRYPTION_BYTES: usize = HEADER_BYTES + TAG_BYTES;

pub(crate) type KeyId = [u8; 4];
pub(crate) type Salt = [u8; 16];

/// Whether `bytes` start as an encrypted datagram does. It may yet be forged.
#[inline]
pub fn is_encrypted(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(&MAGIC)
}

/// What a datagram carries in the clear. The tag covers it.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) key_id: KeyId,
    pub(crate) salt: Salt,
    /// When it was sent. No two datagrams with one salt have the same.
    pub(crate) time_ns: u64,
}

impl Header {
    pub(crate) fn from_bytes(bytes: &[u8; HEADER_BYTES]) -> Self {
        Self {
            key_id: bytes.as_chunks().0[0],
            salt: bytes[8..].as_chunks().0[0],
            time_ns: u64::from_le_bytes(bytes.as_chunks().0[3]),
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.key_id);
        bytes[4..8].copy_from_slice(&MAGIC);
        bytes[8..24].copy_from_slice(&self.salt);
        bytes[24..].copy_from_slice(&self.time_ns.to_le_bytes());
        bytes
    }

    pub(crate) fn nonce(&self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.time_ns.to_le_bytes());
        nonce
    }
}
