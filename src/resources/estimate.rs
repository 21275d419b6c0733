//! Estimates how much memory JSON takes once it is parsed. A text need not be parsed for that.

use taskgate_core::json::after_string;

use serde_json::Value;

/// Data that needs no more than this is not worth a closer estimate, a wait or a refusal.
pub(crate) const SMALL: usize = 64 << 10;
/// Each byte is held four times: in the body, the parsed value, the journal record and the tool's request.
const PER_BYTE: usize = 4;
/// The cost of a value and its key, in a container that doubles as it grows.
const PER_ITEM: usize = 256;
const PER_CONTAINER: usize = 512;

pub(crate) fn for_length(length: usize) -> usize {
    length.saturating_mul(PER_BYTE)
}

/// The most memory that one result may take once it is parsed, under this `limits.result`.
pub(crate) fn max_parsed(result_limit: usize) -> usize {
    result_limit.saturating_mul(6).max(96 << 20)
}

/// Whether a JSON document has few enough values to be parsed, under this `limits.result`.
pub(crate) fn can_parse(json: &[u8], result_limit: usize) -> bool {
    upper_bound(json) <= max_parsed(result_limit) || parsed_size(json) <= max_parsed(result_limit)
}

/// The memory that a value takes.
pub(crate) fn of_value(value: &Value) -> usize {
    of_value_up_to(value, usize::MAX)
}

/// The memory that a value's parts take, if its texts turn out to hold JSON that is parsed too.
pub(crate) fn with_embedded_json(value: &Value) -> usize {
    let parts = taskgate_core::json::children(value).map(|child| PER_ITEM / 8 + with_embedded_json(child));
    value.as_str().map_or_else(|| parts.sum(), |text| upper_bound(text.as_bytes()))
}

/// As [`of_value`], but it stops once the value is known to be large, so it is always quick.
pub(crate) fn of_value_beyond(value: &Value) -> usize {
    of_value_up_to(value, 8 * SMALL)
}

fn of_value_up_to(value: &Value, enough: usize) -> usize {
    let mut memory = PER_ITEM / 2 + value.as_str().map_or(0, str::len);
    let keys = value.as_object().into_iter().flatten().map(|(key, child)| (key.len(), child));
    for (key, child) in keys.chain(value.as_array().into_iter().flatten().map(|child| (0, child))) {
        if memory > enough {
            break;
        }
        memory += key + of_value_up_to(child, enough - memory);
    }
    memory
}

/// As [`upper_bound`], but it reads only enough to tell that a text is large, so it is always quick.
pub(crate) fn upper_bound_beyond(body: &[u8]) -> usize {
    upper_bound(body.get(..2 * SMALL).unwrap_or(body))
}

/// Counts every separator and bracket, so the result also holds for a form or for JSON inside a text.
pub(crate) fn upper_bound(body: &[u8]) -> usize {
    // A chunk's counts fit in a byte, which lets the compiler vectorize the loop.
    let structure = |chunk: &[u8]| {
        let count = |a, b| chunk.iter().fold(0u8, |n, &it| n.wrapping_add(u8::from(it == a || it == b)));
        usize::from(count(b',', b'&')) * PER_ITEM + usize::from(count(b'[', b'{')) * PER_CONTAINER
    };
    body.chunks(128).map(structure).fold(for_length(body.len()), usize::saturating_add)
}

/// A slower and closer estimate for a JSON document, which skips separators and brackets inside strings.
pub(crate) fn parsed_size(body: &[u8]) -> usize {
    let (mut memory, mut rest) = (for_length(body.len()), body);
    while let [byte, after @ ..] = rest {
        rest = if *byte == b'"' { after_string(after) } else { after };
        memory = memory.saturating_add(match byte {
            b',' => PER_ITEM,
            b'[' | b'{' => PER_CONTAINER,
            _ => 0,
        });
    }
    memory
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_json_strings_costs_only_its_bytes() {
        let body = br#"{"a":"[,\"{&\\","b":[1,2]}"#;
        assert_eq!(parsed_size(body), for_length(body.len()) + 2 * PER_CONTAINER + 2 * PER_ITEM);
        assert_eq!(upper_bound(body), for_length(body.len()) + 4 * PER_CONTAINER + 4 * PER_ITEM);
        assert_eq!(upper_bound(&[b'['; 1000]), 1000 * (PER_BYTE + PER_CONTAINER));
    }
}
