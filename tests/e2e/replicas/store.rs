//! A Valkey of a test's own, and a line to it that can lose an answer.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::rig::{Authority, Folder, wait_until};

pub(crate) struct Store {
    pub(crate) port: u16,
    folder: Folder,
    flags: String,
    process: Mutex<Option<Child>>,
}

impl Store {
    pub(crate) fn start(flags: &str) -> Self {
        Self::launch(Folder::new(), |port| format!("--port {port} {flags}"))
    }

    pub(crate) fn with_tls(authority: &Authority, password: &str) -> Self {
        let (folder, (certificate, key)) = (Folder::new(), authority.certify("127.0.0.1"));
        folder.write("pair.pem", certificate + &key);
        let tls = "--tls-cert-file pair.pem --tls-key-file pair.pem --tls-auth-clients no";
        Self::launch(folder, |port| format!("--port 0 --tls-port {port} {tls} --requirepass {password}"))
    }

    fn launch(folder: Folder, flags: impl Fn(u16) -> String) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let store = Self { port, folder, flags: flags(port), process: Mutex::default() };
        store.restart();
        store
    }

    pub(crate) fn restart(&self) {
        self.kill();
        self.folder.write("log", "");
        let mut server = self.folder.command("valkey-server");
        server.args("--bind 127.0.0.1 --appendonly yes --logfile log".split(' '));
        server.args(self.flags.split_whitespace()).stdout(Stdio::null());
        *self.process.lock() = Some(server.spawn().expect("valkey-server is not on the PATH"));
        wait_until("the store to start", || self.folder.read("log").contains("Ready to accept"));
    }

    pub(crate) fn kill(&self) {
        if let Some(mut child) = self.process.lock().take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn ask<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    /// Every task's events.
    pub(crate) fn dump(&self) -> Value {
        let keys: Vec<String> = self.ask(&["KEYS", "taskgate:v1:task:*"]);
        keys.iter().map(|key| json!(self.ask::<Vec<String>>(&["LRANGE", key, "0", "-1"]))).collect()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Passes bytes between a guard and its store.
pub(crate) struct Line {
    pub(crate) url: String,
    /// The text at which the line breaks.
    armed: Arc<Mutex<Option<&'static str>>>,
    broken: Arc<AtomicBool>,
}

impl Line {
    pub(crate) fn to(store: &Store) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), store.port);
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let line = Self { url, armed: Arc::default(), broken: Arc::default() };
        let (armed, broken) = (line.armed.clone(), line.broken.clone());
        thread::spawn(move || {
            for guard in listener.incoming().flatten().filter(|_| !broken.load(Ordering::SeqCst)) {
                let Ok(store) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (mut answers, mut back) = (store.try_clone().unwrap(), guard.try_clone().unwrap());
                thread::spawn(move || std::io::copy(&mut answers, &mut back));
                let (armed, broken) = (armed.clone(), broken.clone());
                thread::spawn(move || forward(guard, store, &armed, &broken));
            }
        });
        line
    }

    /// The next call reaches the store, and then the line breaks before the answer.
    pub(crate) fn break_at_next_call(&self) {
        *self.armed.lock() = Some(r#"{"call":"#);
    }

    pub(crate) fn break_at_next_decision(&self) {
        *self.armed.lock() = Some(r#"{"approval":"#);
    }

    pub(crate) fn mend(&self) {
        self.broken.store(false, Ordering::SeqCst);
    }
}

fn forward(mut guard: TcpStream, mut store: TcpStream, armed: &Mutex<Option<&str>>, broken: &AtomicBool) {
    let mut bytes = vec![0; 64 << 10];
    while let Ok(count @ 1..) = guard.read(&mut bytes) {
        let text = String::from_utf8_lossy(&bytes[..count]);
        if armed.lock().take_if(|mark| text.contains(*mark)).is_some() {
            broken.store(true, Ordering::SeqCst);
            guard.shutdown(Shutdown::Both).unwrap();
        }
        store.write_all(&bytes[..count]).ok();
    }
    store.shutdown(Shutdown::Write).ok();
}
