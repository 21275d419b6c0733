//! Short hashes of the words in a result, in the form that the journal holds them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Serialize, de};

/// These are stored as one text in base64, with four bytes for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprints(pub Vec<u32>);

impl Fingerprints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Fingerprints {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(&BASE64.encode(self.0.iter().flat_map(|it| it.to_be_bytes()).collect::<Vec<_>>()))
    }
}

impl<'de> Deserialize<'de> for Fingerprints {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()))
    }
}
