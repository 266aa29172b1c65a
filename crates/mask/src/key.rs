//! The secret behind the keyed masks.

use sha2::{Digest, Sha256};
use siphasher::sip128::SipHasher24;

/// Neither `Debug` nor `Serialize`, so that it cannot be written anywhere.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key([u8; 16]);

impl Key {
    pub fn new(secret: &str) -> Self {
        let mut key = [0; 16];
        key.copy_from_slice(&Sha256::digest(secret)[..16]);
        Self(key)
    }

    /// Tells two keys apart, and reveals no more of one than a masked value does.
    pub fn check_value(&self) -> String {
        format!("{:08x}", self.hash(&[0xFF]) as u32)
    }

    pub(crate) fn hash(&self, bytes: &[u8]) -> u128 {
        SipHasher24::new_with_key(&self.0).hash(bytes).as_u128()
    }
}
