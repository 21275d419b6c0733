//! Estimates how much memory a request's body will take once it is parsed, without parsing it.

/// A body that needs no more than this is not counted. The limit on connections bounds their sum.
pub(super) const UNCOUNTED: usize = 64 << 10;
/// Each byte is held four times: in the body, the parsed value, the journal record and the tool's request.
const PER_BYTE: usize = 4;
/// The cost of a value and its key, in a container that doubles as it grows.
const PER_ITEM: usize = 256;
const PER_CONTAINER: usize = 512;

pub(super) fn for_length(length: usize) -> usize {
    length.saturating_mul(PER_BYTE)
}

/// Counts every separator and bracket, so the result also holds for a form or for JSON inside a text.
pub(super) fn upper_bound(body: &[u8]) -> usize {
    // A chunk's counts fit in a byte, which lets the compiler vectorize the loop.
    let structure = |chunk: &[u8]| {
        let count = |a, b| chunk.iter().fold(0u8, |n, &it| n.wrapping_add(u8::from(it == a || it == b)));
        usize::from(count(b',', b'&')) * PER_ITEM + usize::from(count(b'[', b'{')) * PER_CONTAINER
    };
    body.chunks(128).map(structure).fold(for_length(body.len()), usize::saturating_add)
}

/// A slower and closer estimate for a JSON document, which skips separators and brackets inside strings.
pub(super) fn for_json(body: &[u8]) -> usize {
    let (mut memory, mut in_string, mut escaped) = (for_length(body.len()), false, false);
    for &byte in body {
        if in_string {
            in_string = escaped || byte != b'"';
            escaped = !escaped && byte == b'\\';
        } else {
            in_string = byte == b'"';
            memory = memory.saturating_add(match byte {
                b',' => PER_ITEM,
                b'[' | b'{' => PER_CONTAINER,
                _ => 0,
            });
        }
    }
    memory
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_json_strings_costs_only_its_bytes() {
        let body = br#"{"a":"[,\"{&\\","b":[1,2]}"#;
        assert_eq!(for_json(body), for_length(body.len()) + 2 * PER_CONTAINER + 2 * PER_ITEM);
        assert_eq!(upper_bound(body), for_length(body.len()) + 4 * PER_CONTAINER + 4 * PER_ITEM);
        assert_eq!(upper_bound(&[b'['; 1000]), 1000 * (PER_BYTE + PER_CONTAINER));
    }
}
