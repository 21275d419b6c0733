//! Finds the id of a JSON-RPC message that is too large or too broken to parse.

use serde_json::Value;

/// This is room for any real id. The rest of a longer member is not kept.
const MAX_MEMBER_LENGTH: usize = 256;

/// Takes one message in pieces, and uses the same small amount of memory however long it is.
#[derive(Default)]
pub(crate) struct EnvelopeScanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    is_finished: bool,
    /// The start of the current member of the outermost object, without the spaces between its tokens.
    member: Vec<u8>,
    id: Option<Value>,
    has_version: bool,
    has_method: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Envelope {
    Request { id: Value },
    Response { id: Value },
}

impl EnvelopeScanner {
    pub(crate) fn feed(&mut self, piece: &[u8]) {
        for &byte in piece {
            if self.is_finished {
                return;
            }
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                continue;
            }
            match (byte, self.depth) {
                _ if byte.is_ascii_whitespace() => {}
                (b'{', 0) => self.depth = 1,
                (_, 0) => self.is_finished = true,
                (b',' | b'}' | b']', 1) => {
                    self.end_member();
                    self.is_finished = byte != b',';
                }
                (b'{' | b'[', _) => self.depth += 1,
                (b'}' | b']', _) => self.depth -= 1,
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    /// Returns `None` for a notification, and for output that is not a JSON-RPC message.
    pub(crate) fn finish(self) -> Option<Envelope> {
        let id = self.id.filter(|_| self.has_version)?;
        Some(if self.has_method { Envelope::Request { id } } else { Envelope::Response { id } })
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.member.len() < MAX_MEMBER_LENGTH {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        if let Some(id) = self.member.strip_prefix(br#""id":"#) {
            self.id = serde_json::from_slice(id).ok();
        }
        self.has_version |= self.member.starts_with(br#""jsonrpc":"#);
        self.has_method |= self.member.starts_with(br#""method":""#);
        self.member.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_id_counts_wherever_it_stands() {
        let response = || Some(Envelope::Response { id: 7.into() });
        for (text, expected) in [
            (r#"{"jsonrpc":"2.0","id":7,"result":{"id":8,"method":"x"}}"#, response()),
            (r#" { "result" : [{"id":8}, "\\"], "jsonrpc" : "2.0", "id" : 7 } "#, response()),
            (r#"{"result":"\",\"id\":8,}","id":7,"a":"\"id\":9","jsonrpc":"2.0"}"#, response()),
            (r#"{"jsonrpc":"2.0","id":7,"result":{"text":"cut o"#, response()),
            (r#"{"jsonrpc":"2.0","id":"a b","method":"x"}"#, Some(Envelope::Request { id: "a b".into() })),
            (r#"{"jsonrpc":"2.0","method":"x","params":{"id":7}}"#, None),
            (r#"{"id":7,"level":"debug"}"#, None),
            (r#"sent {"jsonrpc":"2.0","id":7,"result":{}}"#, None),
            (r#"[{"jsonrpc":"2.0","id":7,"result":{}}]"#, None),
        ] {
            for length in [1, 5, text.len()] {
                let mut scanner = EnvelopeScanner::default();
                text.as_bytes().chunks(length).for_each(|piece| scanner.feed(piece));
                assert_eq!(scanner.finish(), expected, "{text}");
            }
        }
    }
}
