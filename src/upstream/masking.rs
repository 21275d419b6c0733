//! Blanks out a task's secrets where an upstream repeats them, as some do in an error message.
//!
//! Each byte becomes a `*`, so a response keeps its length.

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::header::HeaderValue;

/// A shorter secret would be found in ordinary text too.
const MIN_SECRET_BYTES: usize = 8;
/// JSON inside JSON doubles each backslash, and adds one for a quote.
const MAX_BACKSLASHES: usize = 4;

#[derive(Clone, Default)]
pub(super) struct SecretMask {
    /// The longest comes first, since it may hold another.
    secrets: Vec<String>,
    /// The end of the last chunk, if it could be the start of a secret.
    held_back: Vec<u8>,
}

impl SecretMask {
    /// Returns `None` if there is nothing to look for.
    pub(super) fn of(secrets: &[String]) -> Option<Box<Self>> {
        let mut mask = Self::default();
        secrets.iter().for_each(|secret| mask.add(secret));
        (!mask.secrets.is_empty()).then(|| Box::new(mask))
    }

    pub(super) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_BYTES {
            return;
        }
        // Without the zero at either end, this is found in both byte orders.
        let in_utf16 = secret.chars().flat_map(|c| ['\0', c]).skip(1).collect();
        self.secrets.extend([secret.to_owned(), in_utf16]);
        self.secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.secrets.dedup();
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
        let unfinished = self.mask(&mut bytes);
        self.held_back = bytes.split_off(unfinished);
        bytes.into()
    }

    /// Returns what is left at the end of the body.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        self.holds_bytes().then(|| std::mem::take(&mut self.held_back).into())
    }

    pub(super) fn holds_bytes(&self) -> bool {
        !self.held_back.is_empty()
    }

    /// Returns the position from which the bytes could still become a secret.
    fn mask(&self, bytes: &mut [u8]) -> usize {
        let mut unfinished = bytes.len();
        for secret in &self.secrets {
            let (first, mut start) = (secret.bytes().next().unwrap_or_default(), 0);
            while let Some(skipped) =
                bytes.get(start..).and_then(|rest| memchr::memchr3(first, b'\\', b'%', rest))
            {
                start += skipped;
                let mut reader =
                    SpellingReader { bytes: bytes.get(start..).unwrap_or_default(), ran_out: false };
                match reader.length_of(secret) {
                    Some(length) => bytes.get_mut(start..start + length).unwrap_or_default().fill(b'*'),
                    None if reader.ran_out => unfinished = unfinished.min(start),
                    None => {}
                }
                start += 1;
            }
        }
        unfinished
    }
}

/// Reads a text at the start of some bytes. Each character may be written plainly, or escaped as in JSON or a URL,
/// because every library escapes a different set of them.
struct SpellingReader<'a> {
    bytes: &'a [u8],
    /// Whether the bytes ended while they still agreed with the text.
    ran_out: bool,
}

impl SpellingReader<'_> {
    fn length_of(&mut self, text: &str) -> Option<usize> {
        // Only a backslash or a percent sign in the text can be read in several ways, and then the longest counts.
        let mut chars = text.chars().peekable();
        let mut end = 0;
        while let Some(c) = chars.next() {
            let mut count = 1;
            while c == '\\' && chars.next_if_eq(&c).is_some() {
                count += 1;
            }
            end = self
                .escaped(end, c, count)
                .or_else(|| self.plain(end, c.encode_utf8(&mut [0; 4]).as_bytes()))?;
        }
        Some(end)
    }

    /// Reads `count` escaped copies of a character, and returns where they end.
    fn escaped(&mut self, start: usize, c: char, count: usize) -> Option<usize> {
        match self.byte(start)? {
            b'%' => c.to_string().repeat(count).bytes().try_fold(start, |at, byte| {
                let digits = self.plain(at, b"%")?;
                self.hex(digits, byte.into(), 2)
            }),
            b'+' if c == ' ' => Some(start + 1),
            b'\\' if c == '\\' => Some(self.backslashes(start, count * MAX_BACKSLASHES)),
            b'\\'
                if matches!(c, '"' | '/')
                    && let Some(end) = self.after_backslashes(start, &[c as u8]) =>
            {
                Some(end)
            }
            b'\\' => c.encode_utf16(&mut [0; 2]).iter().try_fold(start, |at, unit| {
                let digits = self.after_backslashes(at, b"u")?;
                self.hex(digits, *unit, 4)
            }),
            _ => None,
        }
    }

    fn after_backslashes(&mut self, start: usize, expected: &[u8]) -> Option<usize> {
        let end = self.backslashes(start, MAX_BACKSLASHES);
        self.plain(end, expected).filter(|_| end > start)
    }

    fn backslashes(&mut self, start: usize, most: usize) -> usize {
        start + (start..start + most).take_while(|at| self.byte(*at) == Some(b'\\')).count()
    }

    fn hex(&mut self, start: usize, number: u16, digits: usize) -> Option<usize> {
        (0..digits).rev().try_fold(start, |at, place| {
            let digit = char::from(self.byte(at)?).to_digit(16)?;
            (digit == u32::from(number >> (4 * place) & 15)).then_some(at + 1)
        })
    }

    fn plain(&mut self, start: usize, expected: &[u8]) -> Option<usize> {
        expected.iter().try_fold(start, |at, byte| (self.byte(at)? == *byte).then_some(at + 1))
    }

    fn byte(&mut self, at: usize) -> Option<u8> {
        self.ran_out |= at >= self.bytes.len();
        self.bytes.get(at).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_whichever_of_its_characters_are_escaped() {
        for (secret, spelling) in [
            ("sk+12345=", r"sk\u002B12345\u003d"),
            ("sk+12345=", r"\u0073k\\u002b12345%3D"),
            ("é😀 \"12345", r#"\u00e9\ud83d\ude00+\\\"12345"#),
            (r"a\\b%1234", r"a\\\\b%251234"),
            (r"a\\b%1234", r"a\\b%1234"),
        ] {
            let body = format!("<{spelling}>");
            for size in 1..body.len() {
                let mut mask = SecretMask::of(&[secret.to_owned()]).unwrap();
                let out: Vec<u8> = body.as_bytes().chunks(size).flat_map(|chunk| mask.push(chunk)).collect();
                assert_eq!(
                    String::from_utf8_lossy(&out),
                    format!("<{}>", "*".repeat(spelling.len())),
                    "{spelling}"
                );
            }
        }
    }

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
