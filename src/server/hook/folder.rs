//! The files that the hook keeps in its data folder, beside the journal. The guard may stop between any two events,
//! so whatever links one event to a later one is here.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Digest;

use super::protocol::{Agent, AgentEvent, GuardSetup};
use crate::files::temp_file_in;

const SETUP: &str = "hook.json";
/// An empty file for each conversation that has ever had a task.
const CONVERSATIONS: &str = "conversations";
/// A folder for each open task, with the calls whose after-event has not come.
const CALLS: &str = "calls";
/// The events that the guard could not take when they happened.
const MISSED: &str = "missed";
/// How many equal calls without an id may wait for their after-events.
const MAX_EQUAL_CALLS: usize = 64;

#[derive(Clone)]
pub(crate) struct HookFolder(PathBuf);

/// What the guard answered to a call whose after-event has not come.
#[derive(Serialize, Deserialize)]
pub(super) enum OpenCall {
    Allowed {
        n: u64,
    },
    /// The agent was told to ask its user about request `n`.
    Asked {
        n: u64,
        call: Digest,
        /// The after-event of a command with `cd` has another folder.
        folder: PathBuf,
    },
}

impl HookFolder {
    pub(crate) const SOCKET: &str = "hook.sock";

    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        let create = |name| fs::DirBuilder::new().recursive(true).mode(0o700).create(self.0.join(name));
        [CONVERSATIONS, CALLS, MISSED].into_iter().try_for_each(create)
    }

    /// What its guard was last started with. It is `None` for any folder that is not a hook's.
    pub(crate) fn setup(&self) -> Option<GuardSetup> {
        serde_json::from_slice(&fs::read(self.0.join(SETUP)).ok()?).ok()
    }

    pub(super) fn set_setup(&self, setup: &GuardSetup) -> io::Result<()> {
        if self.setup().as_ref() == Some(setup) {
            return Ok(());
        }
        let mut file = temp_file_in(&self.0, 0o600)?;
        file.write_all(&serde_json::to_vec(setup)?)?;
        file.persist(self.0.join(SETUP)).map(drop).map_err(|failure| failure.error)
    }

    pub(super) fn knows(&self, conversation: &str) -> bool {
        self.0.join(CONVERSATIONS).join(conversation).exists()
    }

    pub(super) fn add_conversation(&self, conversation: &str, task: &str) -> io::Result<()> {
        File::create(self.0.join(CONVERSATIONS).join(conversation))?;
        fs::create_dir_all(self.0.join(CALLS).join(task))
    }

    /// When this agent last began a conversation.
    pub(crate) fn last_conversation(&self, agent: Agent) -> Option<SystemTime> {
        self.files(CONVERSATIONS, agent.name()).iter().filter_map(|path| modified(path)).max()
    }

    /// When the task last made a call. It is `None` for a task that is not a conversation's.
    pub(super) fn last_call(&self, task: &str) -> Option<SystemTime> {
        modified(&self.0.join(CALLS).join(task))
    }

    pub(super) fn remove_calls(&self, task: &str) {
        let _ = fs::remove_dir_all(self.0.join(CALLS).join(task));
    }

    pub(super) fn push_call(&self, task: &str, key: Digest, call: OpenCall) -> io::Result<()> {
        let (path, mut calls) = self.calls(task, key);
        calls.drain(..calls.len().saturating_sub(MAX_EQUAL_CALLS - 1));
        calls.push(call);
        let text = serde_json::to_vec(&calls)?;
        fs::write(&path, &text).or_else(|_| {
            fs::create_dir_all(self.0.join(CALLS).join(task))?;
            fs::write(&path, &text)
        })
    }

    /// Takes the newest, since an older one may be a call that never ran.
    pub(super) fn pop_call(&self, task: &str, key: Digest) -> io::Result<Option<OpenCall>> {
        let (path, mut calls) = self.calls(task, key);
        let Some(call) = calls.pop() else { return Ok(None) };
        if calls.is_empty() { fs::remove_file(path) } else { fs::write(path, serde_json::to_vec(&calls)?) }?;
        Ok(Some(call))
    }

    /// A damaged file counts as empty. Its call is then recorded as one that the guard did not admit.
    fn calls(&self, task: &str, key: Digest) -> (PathBuf, Vec<OpenCall>) {
        let path = self.0.join(CALLS).join(task).join(const_hex::encode(key.start()));
        let calls = fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok());
        (path, calls.unwrap_or_default())
    }

    /// Keeps an event for later. On a full disk it leaves an empty file, which still says that one was lost.
    pub(crate) fn add_missed(&self, event: &AgentEvent) -> io::Result<()> {
        let _ = self.create();
        let name = format!("{}-{:020}", event.conversation(), Timestamp::now().as_nanosecond());
        File::create(self.0.join(MISSED).join(name))?.write_all(&serde_json::to_vec(event)?)
    }

    /// The files of a conversation's missed events, oldest first.
    pub(super) fn missed(&self, conversation: &str) -> Vec<PathBuf> {
        let mut files = self.files(MISSED, conversation);
        files.sort();
        files
    }

    pub(super) fn remove_missed_before(&self, time: SystemTime) {
        let files = self.files(MISSED, "");
        let old = files.iter().filter(|path| modified(path).is_some_and(|it| it < time));
        old.for_each(|path| drop(fs::remove_file(path)));
    }

    fn files(&self, folder: &str, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        let chosen = entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        chosen.map(|entry| entry.path()).collect()
    }

    /// Removes the socket that a guard has left behind. Only the holder of the folder's lock may do this.
    pub(super) fn remove_socket(&self) -> io::Result<()> {
        match fs::remove_file(self.0.join(Self::SOCKET)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}
