//! A SHA-256 hash, which is displayed and stored as hexadecimal text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, de};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the digest of a value's JSON text and the length of that text, which is never held in memory.
    pub(crate) fn of_json(value: &impl Serialize) -> (Self, usize) {
        let mut writer = Hasher::default();
        // This writer never fails, and every JSON value can be written.
        let _ = serde_json::to_writer(&mut writer, value);
        (Self(writer.hasher.finalize().into()), writer.length)
    }

    /// Returns the next link of a hash chain: the digest of this one's hexadecimal text followed by `bytes`.
    pub fn chain(&self, bytes: &[u8]) -> Self {
        self.chain_parts([bytes])
    }

    /// As [`Self::chain`], for bytes that are in several pieces.
    pub fn chain_parts<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new().chain_update(self.hex().as_str());
        parts.into_iter().for_each(|part| hasher.update(part));
        Self(hasher.finalize().into())
    }

    /// The first half of the digest, for use as a key.
    pub fn start(&self) -> [u8; 16] {
        self.0.first_chunk().copied().unwrap_or_default()
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn hex(&self) -> const_hex::Buffer<32> {
        let mut buffer = const_hex::Buffer::new();
        buffer.format(&self.0);
        buffer
    }
}

/// Makes the digest of bytes that arrive in pieces.
#[derive(Default)]
pub struct Hasher {
    hasher: Sha256,
    length: usize,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.length += bytes.len();
    }

    pub fn finish(self) -> Digest {
        Digest(self.hasher.finalize().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.hex().as_str())
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const_hex::decode_to_array(text).map(Self).map_err(|_| "a hash is 64 hexadecimal digits")
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.hex().as_str())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
