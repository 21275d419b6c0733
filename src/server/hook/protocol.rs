//! What a hook process and its guard say to each other: one line of JSON each way.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
}

impl Agent {
    pub(crate) const ALL: [Self; 3] = [Self::ClaudeCode, Self::Codex, Self::Gemini];

    /// Its name on the command line.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }
}

/// What a guard is started with. Paths are absolute, apart from the name of the built-in policy.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GuardSetup {
    pub(crate) policy: PathBuf,
    pub(crate) approvers: Option<PathBuf>,
}

impl GuardSetup {
    /// A value that differs for another setup, and for another build of the program.
    pub(crate) fn identity(&self, program: &Path) -> Digest {
        Digest::of(format!("{:?} {:?} {:?}", self.policy, self.approvers, file_version(program)))
    }
}

/// A value that changes whenever a file does. It is `None` if there is no such file.
pub(super) type FileVersion = Option<(u64, u64, i64, i64)>;

pub(super) fn file_version(path: &Path) -> FileVersion {
    path.metadata().ok().map(|file| (file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
}

/// Every version of the program must be able to read this, so that an old guard makes way for a new one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request<Event> {
    /// The [identity](GuardSetup::identity) of the guard that may answer.
    pub(crate) guard: Digest,
    /// Whether any other guard is to stop.
    pub(crate) replace: bool,
    /// Without this, the guard only says that it is there.
    pub(crate) event: Option<Event>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    /// The guard has nothing against it.
    Proceed,
    /// The same, with something to tell the user.
    Notice(String),
    /// The agent is to ask its user, and show this reason.
    Ask(String),
    Refuse(String),
    Failed(String),
    /// This guard has another policy or version, or is stopping. It has done nothing with the event.
    Outdated,
}

/// One event, in the same form for every agent.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentEvent {
    pub(crate) agent: Agent,
    pub(crate) session: String,
    pub(crate) surroundings: Surroundings,
    pub(crate) kind: EventKind,
}

impl AgentEvent {
    /// A name for its conversation that can be a file's name.
    pub(super) fn conversation(&self) -> String {
        format!("{}-{}", self.agent.name(), const_hex::encode(Digest::of(&self.session).start()))
    }
}

/// What the hook process knows, and the guard in the background does not.
#[derive(Serialize, Deserialize)]
pub(crate) struct Surroundings {
    pub(crate) task_kind: Option<String>,
    /// The folder in which the conversation began, as far as this event tells.
    pub(crate) project: Option<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    /// The agents' settings, wherever variables have put them.
    pub(crate) settings: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum EventKind {
    Start {
        /// Whether the agent's model already has a history.
        is_continued: bool,
        is_new_process: bool,
    },
    /// The part of a prompt that its user wrote. Piped input is joined only to a process's first prompt.
    Prompt {
        if_first: String,
        otherwise: String,
    },
    BeforeTool {
        call: ToolCall,
        /// Whether the agent can put a question to its user.
        can_ask: bool,
    },
    AfterTool {
        call: ToolCall,
        ok: bool,
        result: Value,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ToolCall {
    /// The agent's id for it, if it gives one.
    pub(crate) id: Option<String>,
    pub(crate) name: String,
    /// The arguments as JSON, which the guard parses within the policy's limits.
    pub(crate) input: String,
    /// Where its relative paths start, or why the call cannot be checked.
    pub(crate) folder: Result<PathBuf, String>,
}
