//! Takes the place of `cipher.rs` without the feature `key`. No key is then ever read, so nothing here is called.

pub(crate) struct Cipher;

impl Cipher {
    pub(crate) fn new(_: &[u8; 32]) -> Self {
        unreachable!("no key was read")
    }

    pub(crate) fn encrypt(&self, _: [u8; 12], _: &[u8], _: &mut [u8]) -> [u8; 16] {
        unreachable!("no key was read")
    }

    pub(crate) fn decrypt(&self, _: [u8; 12], _: &[u8], _: &mut [u8]) -> bool {
        unreachable!("no key was read")
    }
}

pub(crate) fn derive(_: &[u8; 32], _: &[u8], _: &[u8]) -> [u8; 32] {
    unreachable!("no key was read")
}

pub(crate) fn random_salt() -> Option<[u8; 16]> {
    None
}
