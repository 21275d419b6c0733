//! Encrypts what is stored for a task, under a key that is derived from the task's token.
//!
//! The journal has a plain hash of the token, which says nothing about such a key.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;

/// This starts the stored text, and names its format.
const VERSION: &str = "v1.";

pub(crate) struct SealingKey(LessSafeKey);

impl SealingKey {
    /// Each purpose has a key of its own.
    pub(crate) fn new(purpose: &str, token: &str) -> Option<Self> {
        let secret = Salt::new(HKDF_SHA256, purpose.as_bytes()).extract(token.as_bytes());
        Some(Self(LessSafeKey::new(UnboundKey::from(secret.expand(&[], &AES_256_GCM).ok()?))))
    }

    /// Returns `None` if the system gives no random numbers.
    pub(crate) fn seal(&self, mut bytes: Vec<u8>) -> Option<String> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).ok()?;
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .ok()?;
        Some(format!("{VERSION}{}", BASE64.encode([&nonce[..], &bytes].concat())))
    }

    pub(crate) fn unseal(&self, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64.decode(sealed.strip_prefix(VERSION)?).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        Some(self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?.to_vec())
    }
}
