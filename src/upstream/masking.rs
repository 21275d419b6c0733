//! Blanks out a task's secrets where an upstream repeats them, as some do in an error message.
//!
//! Each byte becomes a `*`, so a response keeps its length.

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter secret would be found in ordinary text too.
const MIN_SECRET_BYTES: usize = 8;
const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Default)]
pub(super) struct SecretMask {
    /// Each secret as it is, and as JSON, URLs and UTF-16 spell it.
    spellings: Vec<String>,
    /// The end of the last chunk, if it could be the start of a secret.
    held_back: Vec<u8>,
}

impl SecretMask {
    /// Returns `None` if there is nothing to look for.
    pub(super) fn of(secrets: &[String]) -> Option<Box<Self>> {
        let mut mask = Self::default();
        secrets.iter().for_each(|secret| mask.add(secret));
        (!mask.spellings.is_empty()).then(|| Box::new(mask))
    }

    pub(super) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_BYTES {
            return;
        }
        let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
        let in_url = utf8_percent_encode(secret, IN_A_URL).to_string();
        // Without the zero at either end, this is found in both byte orders.
        let in_utf16 = secret.chars().flat_map(|c| ['\0', c]).skip(1).collect();
        self.spellings.extend([secret.to_owned(), in_json.replace('/', "\\/"), in_json, in_url, in_utf16]);
        // A secret that holds another is blanked out first.
        self.spellings.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.spellings.dedup();
    }

    pub(super) fn mask_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.mask(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// Returns as much of the body as can be passed on now.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut bytes = std::mem::take(&mut self.held_back);
        bytes.extend_from_slice(chunk);
        self.mask(&mut bytes);
        let longest = self.spellings.first().map_or(0, String::len);
        let starts_a_secret = |start: &usize| {
            let end = bytes.get(*start..).unwrap_or_default();
            self.spellings.iter().any(|secret| secret.as_bytes().starts_with(end))
        };
        let start = (bytes.len().saturating_sub(longest)..bytes.len()).find(starts_a_secret);
        self.held_back = bytes.split_off(start.unwrap_or(bytes.len()));
        bytes.into()
    }

    /// Returns what is left at the end of the body.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        self.holds_bytes().then(|| std::mem::take(&mut self.held_back).into())
    }

    pub(super) fn holds_bytes(&self) -> bool {
        !self.held_back.is_empty()
    }

    fn mask(&self, bytes: &mut [u8]) {
        for secret in &self.spellings {
            for start in Vec::from_iter(memmem::find_iter(bytes, secret)) {
                bytes.get_mut(start..start + secret.len()).unwrap_or_default().fill(b'*');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_wherever_the_chunks_are_cut() {
        let body = br#"{"a":"sk/1234+5678","b":"sk\/1234+5678","c":"?t=sk%2F1234%2B5678","d":"sk/12"#;
        let masked = br#"{"a":"************","b":"*************","c":"?t=****************","d":"sk/12"#;
        for size in 1..body.len() {
            let mut mask = SecretMask::of(&["sk/1234+5678".to_owned()]).unwrap();
            let mut out: Vec<u8> = body.chunks(size).flat_map(|chunk| mask.push(chunk)).collect();
            out.extend(mask.finish().unwrap());
            assert_eq!(String::from_utf8_lossy(&out), String::from_utf8_lossy(masked), "{size}");
        }
    }
}
