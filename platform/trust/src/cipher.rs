//! All the cryptography of a shared key: HKDF-SHA256, AES-256-GCM and random salts.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{self, HKDF_SHA256};
use ring::rand::{SecureRandom, SystemRandom};

/// AES-256-GCM under one key.
pub(crate) struct Cipher(LessSafeKey);

impl Cipher {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("the key has 256 bits")))
    }

    /// Returns the tag. No nonce may be given twice.
    pub(crate) fn encrypt(&self, nonce: [u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        let tag = self.0.seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::from(associated), text);
        tag.expect("a datagram is far shorter than GCM's limit").as_ref().try_into().expect("a tag has 128 bits")
    }

    /// Whether the tag matches. If it does not, the text is left unspecified.
    pub(crate) fn decrypt(&self, nonce: [u8; 12], associated: &[u8], text_and_tag: &mut [u8]) -> bool {
        self.0.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(associated), text_and_tag).is_ok()
    }
}

pub(crate) fn derive(secret: &[u8; 32], salt: &[u8], info: &[u8]) -> [u8; 32] {
    let (extracted, mut key) = (hkdf::Salt::new(HKDF_SHA256, salt).extract(secret), [0; 32]);
    extracted.expand(&[info], HKDF_SHA256).and_then(|it| it.fill(&mut key)).expect("SHA-256 gives 32 bytes");
    key
}

/// From the kernel each time, so that a forked child gets other bytes than its parent.
pub(crate) fn random_salt() -> Option<[u8; 16]> {
    let mut salt = [0; 16];
    SystemRandom::new().fill(&mut salt).ok().map(|()| salt)
}
