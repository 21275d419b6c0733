//! Reads and writes server-sent events. The input may be split into chunks at any byte.

use std::collections::VecDeque;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct SseEvent {
    pub(crate) name: Option<String>,
    pub(crate) data: Vec<u8>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an event is larger than the limit")]
pub(crate) struct EventTooLarge;

#[derive(Default)]
pub(crate) struct SseDecoder {
    line: Vec<u8>,
    after_cr: bool,
    event: SseEvent,
    ready: VecDeque<SseEvent>,
    /// The value to send as `Last-Event-ID` when reconnecting.
    pub(crate) last_id: Option<String>,
    /// How long the server asks its client to wait before reconnecting.
    pub(crate) retry_ms: Option<u64>,
}

impl SseDecoder {
    /// Fails if an event is larger than `limit`, and keeps the part of it that fits.
    pub(crate) fn feed(&mut self, bytes: &[u8], limit: usize) -> Result<(), EventTooLarge> {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let was_after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
            let room = limit.saturating_sub(self.line.len() + self.event.data.len());
            if piece.len() > room {
                self.line.extend(piece.iter().take(room));
                return Err(EventTooLarge);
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

    /// How many bytes of an unfinished event have arrived.
    pub(crate) fn buffered(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    /// Returns a decoder for a new stream that continues this one.
    pub(crate) fn resumed(&self) -> Self {
        Self { last_id: self.last_id.clone(), retry_ms: self.retry_ms, ..Self::default() }
    }

    /// Returns the next complete event. Events without data are skipped.
    pub(crate) fn pop(&mut self) -> Option<SseEvent> {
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

/// Encodes one event. `data` must not contain a line break.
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
            let mut decoder = SseDecoder::default();
            decoder.feed(&stream[..cut], 99).and_then(|()| decoder.feed(&stream[cut..], 99)).unwrap();
            assert_eq!(decoder.pop(), Some(SseEvent { name: Some("message".into()), data: "a\né".into() }));
            assert_eq!((decoder.pop(), decoder.last_id.as_deref()), (None, Some("7")));
        }
        assert_eq!(SseDecoder::default().feed(b"data: 123\ndata: 456\n", 12), Err(EventTooLarge));
    }
}
