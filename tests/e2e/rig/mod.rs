//! Runs `taskgate serve` in a temporary folder, in front of a tool server that records what it gets.
//!
//! ```ignore
//! let rig = Rig::start(POLICY); // the policy reaches `rig.tool` as ${TOOL_URL}
//! let task = rig.open("hours");
//! task.call("lookup", json!("library-hours")).completed();
//! task.refused("export", json!("contacts"), "permission", "action_not_allowed");
//! assert_eq!(rig.tool.lines(), ["GET /pages/library-hours"]);
//! ```

mod client;
mod folder;
mod history;
mod library;
mod pki;
mod setup;
mod task;
mod tool;
mod wire;

use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::client::{Request, Response, connect};
pub use self::folder::{Folder, Run};
pub use self::history::changes;
pub use self::library::LIBRARY;
pub use self::pki::Authority;
pub use self::setup::Setup;
pub use self::task::Task;
pub use self::tool::{Answer, DeadPort, Latch, ToolServer};

/// The control token, unless a test replaces it.
pub const CONTROL_TOKEN: &str = "control-token-of-the-tests";

/// How long anything may take before a test fails. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// The guard's standard output and error, over all its runs.
const LOG: &str = "guard.log";

/// A guard, its folder and its tool server. Dropping it kills the guard.
pub struct Rig {
    /// Holds `policy.yaml`, the test's other files and the data folder `data`.
    pub folder: Folder,
    /// The server at `${TOOL_URL}`.
    pub tool: ToolServer,
    serve: Mutex<Command>,
    process: Mutex<Option<Child>>,
    addresses: Mutex<Value>,
}

impl Rig {
    /// Starts a guard with default settings.
    pub fn start(policy: &str) -> Self {
        Self::with(policy).start()
    }

    /// Prepares a guard that needs files, flags or variables.
    pub fn with(policy: &str) -> Setup {
        Setup::new(policy)
    }

    /// Opens a task that needs nothing but its kind.
    #[track_caller]
    pub fn open(&self, kind: &str) -> Task<'_> {
        self.open_with(json!({ "kind": kind }))
    }

    /// Opens a task with this body for `POST /v1/tasks`.
    #[track_caller]
    pub fn open_with(&self, body: Value) -> Task<'_> {
        Task::new(self, &self.control("POST /v1/tasks").json(&body).send().expect(201))
    }

    /// A request to the agents' listener, with no token.
    pub fn agent(&self, line: &str) -> Request {
        Request::new(self.address("agent"), line)
    }

    /// A request to the control listener, with the control token.
    pub fn control(&self, line: &str) -> Request {
        Request::new(self.address("control"), line).bearer(CONTROL_TOKEN)
    }

    /// Where the `agent` or `control` listener is. It moves at each restart.
    pub fn address(&self, listener: &str) -> SocketAddr {
        self.try_address(listener).unwrap()
    }

    /// Returns `None` while the guard is restarting.
    pub fn try_address(&self, listener: &str) -> Option<SocketAddr> {
        self.addresses.lock()[listener].as_str()?.split_once("://")?.1.parse().ok()
    }

    /// The sum of the metric's samples that carry all these labels; 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let page = self.control("GET /metrics").send().text();
        page.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|(label, value)| line.contains(&format!("{label}=\"{value}\""))))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Everything that the guard has printed.
    pub fn log(&self) -> String {
        self.folder.read(LOG)
    }

    pub fn process_id(&self) -> u32 {
        self.process.lock().as_ref().expect("the guard is not running").id()
    }

    /// Sends a signal, named as for `kill -s`, to the guard.
    pub fn signal(&self, name: &str) {
        let id = self.process_id();
        assert!(Command::new("sh").arg("-c").arg(format!("kill -s {name} {id}")).status().unwrap().success());
    }

    /// Waits for the guard to end by itself.
    pub fn wait(&self) -> ExitStatus {
        wait_for("the guard to exit", || self.exited())
    }

    /// Stops the guard with SIGTERM, and requires a clean exit.
    #[track_caller]
    pub fn stop(&self) {
        self.signal("TERM");
        assert!(self.wait().success(), "the guard did not stop cleanly");
    }

    /// Ends the guard as a crash would.
    pub fn kill(&self) {
        if let Some(mut child) = self.process.lock().take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Starts the guard again on the same data, killing it first if it still runs.
    #[track_caller]
    pub fn restart(&self) {
        self.try_restart().expect("the guard did not start");
    }

    /// Like [`Self::restart`], but a guard that refuses to start gives its exit status and output.
    pub fn try_restart(&self) -> Result<(), Run> {
        self.kill();
        let addresses = self.folder.path("data/addresses.json");
        fs::remove_file(&addresses).ok();
        let log = fs::File::options().create(true).append(true).open(self.folder.path(LOG)).unwrap();
        let earlier = self.log().len();
        let child = self.serve.lock().stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        *self.process.lock() = Some(child);
        *self.addresses.lock() = wait_for("the guard to listen", || match self.exited() {
            Some(status) => Some(Err(Run {
                code: status.code(),
                stdout: String::new(),
                stderr: self.log().split_off(earlier),
            })),
            None => serde_json::from_slice(&fs::read(&addresses).ok()?).ok().map(Ok),
        })?;
        Ok(())
    }

    fn exited(&self) -> Option<ExitStatus> {
        let mut process = self.process.lock();
        let status = process.as_mut().expect("the guard is not running").try_wait().unwrap()?;
        *process = None;
        Some(status)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- the guard's log ---\n{}", self.log());
        }
    }
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Runs `job` on `count` threads that start together, and gives the results in order.
pub fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, job) = (&std::sync::Barrier::new(count), &job);
    thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                start.wait();
                job(index)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
