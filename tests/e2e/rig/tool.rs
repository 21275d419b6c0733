//! A scriptable tool server that records what it receives.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::wait_until;
use super::wire::{Message, chunks};

type Script = Arc<dyn Fn(&Received) -> Answer + Send + Sync>;

/// An HTTP/1.1 server on a free loopback port. Unless scripted, it answers `{"ok": true}`.
pub struct ToolServer {
    scheme: &'static str,
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    scripts: Mutex<Vec<(String, Script)>>,
    received: Mutex<Vec<Received>>,
    closed: AtomicUsize,
    stopped: AtomicBool,
}

impl ToolServer {
    pub fn http() -> Self {
        Self::start(None)
    }

    /// See [`super::Authority::server`].
    pub fn https(config: ServerConfig) -> Self {
        Self::start(Some(Arc::new(config)))
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// Answers requests whose line starts with `prefix`, such as `GET /pages/`. The latest script wins.
    pub fn on(&self, prefix: &str, answer: Answer) {
        self.script(prefix, move |_| answer.clone());
    }

    /// [`Self::on`] with an answer that depends on the request.
    pub fn script(&self, prefix: &str, script: impl Fn(&Received) -> Answer + Send + Sync + 'static) {
        self.state.scripts.lock().push((prefix.into(), Arc::new(script)));
    }

    /// Every request so far. Each is recorded before it is answered.
    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().clone()
    }

    /// The method and target of every request so far.
    pub fn lines(&self) -> Vec<String> {
        self.received().into_iter().map(|request| request.line).collect()
    }

    pub fn count(&self) -> usize {
        self.state.received.lock().len()
    }

    #[track_caller]
    pub fn last(&self) -> Received {
        self.state.received.lock().last().expect("the tool received nothing").clone()
    }

    /// Waits until this many requests have arrived in all.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        wait_until("requests to reach the tool", || self.count() >= count);
    }

    /// How many connections have ended.
    pub fn closed_connections(&self) -> usize {
        self.state.closed.load(SeqCst)
    }

    fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = Self { scheme, address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            let streams = listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst));
            for (connection, stream) in streams.enumerate() {
                let (state, tls) = (state.clone(), tls.clone());
                thread::spawn(move || {
                    // An error is the end of the connection, or a handshake that a test wants to fail.
                    match tls.map(|config| ServerConnection::new(config).unwrap()) {
                        Some(tls) => state.serve(connection, StreamOwned::new(tls, stream)).ok(),
                        None => state.serve(connection, stream).ok(),
                    };
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        server
    }
}

impl Drop for ToolServer {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // Wakes the accepting thread.
        TcpStream::connect(self.address).ok();
    }
}

impl State {
    fn serve(&self, connection: usize, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let message = Message::read(&mut stream)?;
            let line = message.start.trim_end_matches(" HTTP/1.1").to_owned();
            let request = Received { line, connection, message };
            let script =
                self.scripts.lock().iter().rfind(|(prefix, _)| request.line.starts_with(prefix)).cloned();
            self.received.lock().push(request.clone());
            let answer = script.map_or_else(|| Answer::json(json!({ "ok": true })), |(_, run)| run(&request));
            if let Some(latch) = &answer.latch {
                latch.wait();
            }
            stream.get_mut().write_all(&answer.bytes())?;
            stream.get_mut().flush()?;
            while let Some((piece, pause)) = &answer.endless {
                stream.get_mut().write_all(piece)?;
                thread::sleep(*pause);
            }
            if answer.close {
                return Ok(());
            }
        }
    }
}

/// A request that reached a tool server.
#[derive(Clone, Debug)]
pub struct Received {
    /// The method and the target, still percent-encoded.
    pub line: String,
    /// Which connection brought it, counted from 0.
    pub connection: usize,
    message: Message,
}

impl Deref for Received {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

/// What a tool server does with a request.
#[derive(Clone, Default)]
pub struct Answer {
    status: u16,
    headers: String,
    body: Vec<u8>,
    chunked: bool,
    raw: bool,
    close: bool,
    latch: Option<Arc<OnceLock<()>>>,
    endless: Option<(Vec<u8>, Duration)>,
}

impl Answer {
    pub fn json(body: Value) -> Self {
        Self::body("application/json", body.to_string())
    }

    pub fn body(content_type: &str, body: impl AsRef<[u8]>) -> Self {
        Self { status: 200, body: body.as_ref().into(), ..Self::default() }
            .header("Content-Type", content_type)
    }

    /// This status with no body.
    pub fn empty(status: u16) -> Self {
        Self::default().status(status)
    }

    /// These bytes, HTTP or not, and then the end of the connection.
    pub fn raw(bytes: &str) -> Self {
        Self { raw: true, body: bytes.into(), ..Self::default() }.then_close()
    }

    /// A body that goes on until the guard hangs up: `size` bytes, and then a pause, again and again.
    pub fn endless(size: usize, pause: Duration) -> Self {
        Self { endless: Some((vec![b'x'; size], pause)), ..Self::raw("HTTP/1.1 200 Scripted\r\n\r\n") }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    /// Sends the body in chunks, so that its length is not announced.
    pub fn chunked(self) -> Self {
        Self { chunked: true, ..self }
    }

    /// Closes the connection afterwards, without warning.
    pub fn then_close(self) -> Self {
        Self { close: true, ..self }
    }

    /// Holds the answer back until the latch is released.
    pub fn after(self, latch: &Latch) -> Self {
        Self { latch: Some(latch.0.clone()), ..self }
    }

    fn bytes(&self) -> Vec<u8> {
        let Self { status, headers, body, .. } = self;
        let head = |framing: &str| format!("HTTP/1.1 {status} Scripted\r\n{headers}{framing}\r\n\r\n");
        if self.raw {
            body.clone()
        } else if self.chunked {
            [head("Transfer-Encoding: chunked").as_bytes(), &chunks(body)].concat()
        } else {
            [head(&format!("Content-Length: {}", body.len())).as_bytes(), body].concat()
        }
    }
}

/// Keeps calls in flight until it is released or dropped.
#[derive(Default)]
pub struct Latch(Arc<OnceLock<()>>);

impl Latch {
    pub fn release(&self) {
        self.0.get_or_init(|| ());
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        self.release();
    }
}

/// A loopback port that refuses connections: bound, so that nothing else takes it, but not listening.
pub struct DeadPort(tokio::net::TcpSocket);

impl DeadPort {
    pub fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }
}
