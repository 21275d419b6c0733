//! An HTTP client that sends exactly what it is told to, however odd.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::ops::Deref;

use serde_json::Value;

use super::PATIENCE;
use super::wire::{Message, chunks};

/// A request that will go out on a connection of its own.
#[must_use]
pub struct Request {
    to: SocketAddr,
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    chunked: bool,
}

impl Request {
    /// `line` is a method and a target, such as `GET /healthz`.
    pub fn new(to: SocketAddr, line: &str) -> Self {
        Self { to, line: line.into(), headers: Vec::new(), body: Vec::new(), chunked: false }
            .header("Host", &to.to_string())
    }

    /// Adds a header, even if there is one of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Removes the headers of this name.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(found, _)| !found.eq_ignore_ascii_case(name));
        self
    }

    /// Sets the only token.
    pub fn bearer(self, token: &str) -> Self {
        self.without("Authorization").header("Authorization", &format!("Bearer {token}"))
    }

    pub fn body(mut self, content_type: &str, body: impl AsRef<[u8]>) -> Self {
        self.body = body.as_ref().into();
        self.header("Content-Type", content_type)
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// Sends the body in chunks, so that its length is not announced.
    pub fn chunked(mut self) -> Self {
        self.chunked = true;
        self
    }

    #[track_caller]
    pub fn send(self) -> Response {
        self.begin().finish().expect("no response")
    }

    /// Sends the request without waiting for the response.
    #[track_caller]
    pub fn begin(self) -> InFlight {
        let mut stream = connect(self.to);
        // A server may answer and close before it has read a body that it refuses.
        stream.write_all(&self.bytes()).ok();
        InFlight(stream)
    }

    /// Sends the request on a connection that the test keeps, or may lose.
    pub fn send_on(self, stream: &mut (impl Read + Write)) -> io::Result<Response> {
        stream.write_all(&self.bytes())?;
        Response::read(stream)
    }

    /// The request as it goes on the wire.
    pub fn bytes(self) -> Vec<u8> {
        let (framing, body) = if self.chunked {
            ("Transfer-Encoding: chunked".into(), chunks(&self.body))
        } else {
            (format!("Content-Length: {}", self.body.len()), self.body)
        };
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{} HTTP/1.1\r\n{headers}{framing}\r\n\r\n", self.line);
        [head.as_bytes(), &body].concat()
    }
}

/// A connection on which no read waits for ever.
#[track_caller]
pub fn connect(to: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(to).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// A request that was sent. Dropping it is a client that leaves.
pub struct InFlight(TcpStream);

impl InFlight {
    /// Leaves, and waits until the server has noticed.
    pub fn hang_up(mut self) {
        self.0.shutdown(Shutdown::Write).unwrap();
        io::copy(&mut self.0, &mut io::sink()).unwrap();
    }

    pub fn finish(self) -> io::Result<Response> {
        Response::read(self.0)
    }
}

/// A response. The methods named after outcomes are assertions.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    message: Message,
}

impl Response {
    pub fn read(stream: impl Read) -> io::Result<Self> {
        let message = Message::read(&mut BufReader::new(stream))?;
        Ok(Self { status: message.start.split(' ').nth(1).unwrap().parse().unwrap(), message })
    }

    /// Requires the refusal of a guard that is at a limit, which says when to try again.
    #[track_caller]
    pub fn busy(&self, status: u16, error: &str) {
        assert_eq!(self.expect(status)["error"], error);
        assert_eq!(self.header("retry-after"), Some("1"));
    }

    /// Requires this status, and gives the JSON body.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:?}", self.message);
        self.json()
    }

    /// Requires an error with this status, a code and a message, and gives the message.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        let body = self.expect(status);
        assert!(body["error"].is_string(), "{body}");
        body["message"].as_str().expect("an error has a message").into()
    }

    /// Requires a completed call, and gives the whole reply.
    #[track_caller]
    pub fn completed(&self) -> Value {
        self.outcome(200, "completed")
    }

    /// Requires a failed call, and gives the whole reply.
    #[track_caller]
    pub fn failed(&self) -> Value {
        self.outcome(502, "failed")
    }

    /// Requires a call that may have run, and gives the whole reply.
    #[track_caller]
    pub fn unknown(&self) -> Value {
        self.outcome(504, "unknown")
    }

    /// Requires this refusal with the status that belongs to it, and gives the whole reply.
    /// `gate` is empty for a refusal that no gate made.
    #[track_caller]
    pub fn blocked(&self, gate: &str, reason: &str) -> Value {
        let status = match (gate, reason) {
            ("parse", "too_large") => 413,
            ("parse", _) => 400,
            _ => 403,
        };
        let body = self.outcome(status, "blocked");
        let found = (body["gate"].as_str().unwrap_or_default(), body["reason"].as_str().unwrap_or_default());
        assert_eq!(found, (gate, reason), "{body}");
        body
    }

    #[track_caller]
    fn outcome(&self, status: u16, outcome: &str) -> Value {
        let body = self.expect(status);
        assert_eq!(body["outcome"], outcome, "{body}");
        body
    }
}

impl Deref for Response {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}
