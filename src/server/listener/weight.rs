//! How much memory a request's body takes once it is parsed, judged without parsing it.

/// A body that weighs no more than this is not counted; the limit on connections bounds those.
pub(in crate::server) const FREE: usize = 64 << 10;
/// The body, its parsed text, its record and the request to the tool.
const BYTE: usize = 4;
/// A value and its key, in a container that doubles as it grows.
const ITEM: usize = 256;
/// A container's first allocation.
const CONTAINER: usize = 512;

pub(in crate::server) fn of_bytes(length: usize) -> usize {
    length.saturating_mul(BYTE)
}

/// Takes every mark for structure, so it holds for a form, and for JSON anywhere in a text.
pub(in crate::server) fn at_most(body: &[u8]) -> usize {
    // Counts that fit a byte let the compiler look at many bytes at once.
    let marks = |chunk: &[u8]| {
        let count = |a, b| chunk.iter().fold(0u8, |n, &it| n.wrapping_add(u8::from(it == a || it == b)));
        usize::from(count(b',', b'&')) * ITEM + usize::from(count(b'[', b'{')) * CONTAINER
    };
    body.chunks(128).map(marks).fold(of_bytes(body.len()), usize::saturating_add)
}

/// For a body that is read as one JSON text, in whose strings a mark is only a character.
pub(in crate::server) fn of_json(body: &[u8]) -> usize {
    let (mut weight, mut in_string, mut escaped) = (of_bytes(body.len()), false, false);
    for &byte in body {
        if in_string {
            in_string = escaped || byte != b'"';
            escaped = !escaped && byte == b'\\';
        } else {
            in_string = byte == b'"';
            weight = weight.saturating_add(match byte {
                b',' => ITEM,
                b'[' | b'{' => CONTAINER,
                _ => 0,
            });
        }
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_in_json_strings_are_only_bytes() {
        let body = br#"{"a":"[,\"{&\\","b":[1,2]}"#;
        assert_eq!(of_json(body), of_bytes(body.len()) + 2 * CONTAINER + 2 * ITEM);
        assert_eq!(at_most(body), of_bytes(body.len()) + 4 * CONTAINER + 4 * ITEM);
        assert_eq!(at_most(&[b'['; 1000]), 1000 * (BYTE + CONTAINER));
    }
}
