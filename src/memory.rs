//! Estimates how much memory a JSON document will take once it is parsed, without parsing it.

/// Each byte is held four times: as it was read, parsed, recorded and sent on.
const PER_BYTE: usize = 4;
/// The cost of a value and its key, in a container that doubles as it grows.
const PER_ITEM: usize = 256;
const PER_CONTAINER: usize = 512;

/// Counts the bytes, and the separators and brackets outside strings.
pub(crate) fn parsed_size(json: &[u8]) -> usize {
    let (mut memory, mut in_string, mut escaped) = (json.len().saturating_mul(PER_BYTE), false, false);
    for &byte in json {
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
