//! Server-sent events, read from bytes that arrive cut anywhere.

use std::collections::VecDeque;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Event {
    pub(crate) name: Option<String>,
    pub(crate) data: Vec<u8>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an event is larger than the limit")]
pub(crate) struct TooLarge;

#[derive(Default)]
pub(crate) struct Decoder {
    line: Vec<u8>,
    after_cr: bool,
    event: Event,
    ready: VecDeque<Event>,
    /// What a reconnection sends as `Last-Event-ID`.
    pub(crate) last_id: Option<String>,
    /// How long the server asks a reconnection to wait.
    pub(crate) retry_ms: Option<u64>,
}

impl Decoder {
    pub(crate) fn feed(&mut self, bytes: &[u8], limit: usize) -> Result<(), TooLarge> {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let was_after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
            if self.line.len() + self.event.data.len() + piece.len() > limit {
                return Err(TooLarge);
            }
            match piece {
                b"\n" if was_after_cr => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    self.end_line();
                }
                text => self.line.extend_from_slice(text),
            }
        }
        Ok(())
    }

    /// A decoder for the stream that goes on where this one broke off.
    pub(crate) fn resumed(&self) -> Self {
        Self { last_id: self.last_id.clone(), retry_ms: self.retry_ms, ..Self::default() }
    }

    /// The next whole event that has data.
    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.ready.pop_front()
    }

    fn end_line(&mut self) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            b"data" => self.event.data.extend(value.iter().chain(b"\n")),
            b"event" => self.event.name = Some(text()),
            b"id" => self.last_id = Some(text()),
            b"retry" => self.retry_ms = text().parse().ok(),
            _ if line.is_empty() => {
                let mut event = std::mem::take(&mut self.event);
                event.data.pop();
                self.ready.extend((!event.data.is_empty()).then_some(event));
            }
            _ => {}
        }
        self.line.clear();
    }
}

/// One event on the wire. `data` holds no line break.
pub(crate) fn frame(name: Option<&str>, data: &[u8]) -> bytes::Bytes {
    let name = name.map_or(String::new(), |name| format!("event: {name}\n"));
    [name.as_bytes(), b"data: ", data, b"\n\n"].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_the_same_wherever_it_is_cut() {
        let stream =
            ": hi\r\nid: 7\r\ndata:\r\n\r\nevent: message\rdata: a\ndata:é\r\n\r\ndata: cut off".as_bytes();
        for cut in 0..stream.len() {
            let mut decoder = Decoder::default();
            decoder.feed(&stream[..cut], 99).and_then(|()| decoder.feed(&stream[cut..], 99)).unwrap();
            assert_eq!(decoder.pop(), Some(Event { name: Some("message".into()), data: "a\né".into() }));
            assert_eq!((decoder.pop(), decoder.last_id.as_deref()), (None, Some("7")));
        }
        assert_eq!(Decoder::default().feed(b"data: 123\ndata: 456\n", 12), Err(TooLarge));
    }
}
