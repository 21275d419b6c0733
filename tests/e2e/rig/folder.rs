//! A temporary folder, and commands run in it.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::wait_for;

pub(super) const BINARY: &str = env!("CARGO_BIN_EXE_taskgate");

/// The working folder of a test, removed when dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs `taskgate` here to its end, with arguments split at spaces.
    pub fn run(&self, args: &str) -> Run {
        Run::of(self.taskgate().args(args.split_whitespace()))
    }

    /// `taskgate`, for a test that adds its own arguments or variables and gives it to [`Run::of`].
    pub fn taskgate(&self) -> Command {
        self.command(BINARY)
    }

    /// A program that runs here, without colour and without the developer's own `TASKGATE_…` settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TASKGATE_"))
        {
            command.env_remove(name);
        }
        command.current_dir(self.0.path()).env("NO_COLOR", "1").stdin(Stdio::null());
        command
    }

    /// The names of the journal's segments, oldest first.
    pub fn segments(&self) -> Vec<String> {
        let mut names = self.data_files();
        names.retain(|name| name.starts_with("data/journal-") && name.ends_with(".jsonl"));
        names
    }

    /// What the journal holds under each event of one kind, such as `call`, in order.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.records().iter().filter_map(|record| record["event"].get(kind).cloned()).collect()
    }

    /// Every record of the journal, in full.
    pub fn records(&self) -> Vec<Value> {
        let shown = self.run("log show data --json");
        shown.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The text of every file in the data folder. Stop the guard first, so that none is being replaced.
    pub fn stored(&self) -> String {
        self.data_files().iter().map(|name| self.read(name)).collect()
    }

    fn data_files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("data")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| format!("data/{}", entry.unwrap().file_name().display())).collect();
        names.sort();
        names
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs a command to its end. One that does not end is killed, and fails the test.
    pub fn of(command: &mut Command) -> Self {
        struct Running(std::process::Child);
        impl Drop for Running {
            fn drop(&mut self) {
                self.0.kill().ok();
                self.0.wait().ok();
            }
        }

        let output = Folder::new();
        let file = |name| fs::File::create(output.path(name)).unwrap();
        let mut child = Running(command.stdout(file("out")).stderr(file("err")).spawn().unwrap());
        let code = wait_for("a command to end", || child.0.try_wait().unwrap()).code();
        Self { code, stdout: output.read("out"), stderr: output.read("err") }
    }

    /// Requires this exit status.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Requires success, and gives standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.exits(0).stdout.parse().unwrap()
    }

    /// Requires this text on standard output or error.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let (stdout, stderr) = (&self.stdout, &self.stderr);
        assert!(stdout.contains(text) || stderr.contains(text), "no {text:?} in:\n{stdout}{stderr}");
        self
    }
}
