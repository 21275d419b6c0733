//! Reads HTTP/1.1 messages, for the client and the tool server alike.

use std::io::{self, BufRead};

/// A request or a response, as it was on the wire.
#[derive(Clone)]
pub struct Message {
    /// The request line or the status line.
    pub start: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    /// Reads one message. With neither a length nor chunks, it has no body.
    pub(super) fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut message = Self { start: read_line(stream)?, headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = read_line(stream)?.split_once(':') {
            message.headers.push((name.to_ascii_lowercase(), value.trim().into()));
        }
        if message.header("transfer-encoding") == Some("chunked") {
            loop {
                let length = usize::from_str_radix(&read_line(stream)?, 16).unwrap();
                message.read_body(stream, length)?;
                read_line(stream)?;
                if length == 0 {
                    break;
                }
            }
        } else if let Some(length) = message.header("content-length") {
            message.read_body(stream, length.parse().unwrap())?;
        }
        Ok(message)
    }

    /// The first header of this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self:?}"),
        }
    }

    fn read_body(&mut self, stream: &mut impl BufRead, length: usize) -> io::Result<()> {
        let start = self.body.len();
        self.body.resize(start + length, 0);
        stream.read_exact(&mut self.body[start..])
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:.2000}", self.start, String::from_utf8_lossy(&self.body))
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    line.strip_suffix("\r\n").map(String::from).ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// `body` in the chunked transfer coding.
pub(super) fn chunks(body: &[u8]) -> Vec<u8> {
    let framed = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
    body.chunks(256).chain([&[][..]]).flat_map(framed).collect()
}
