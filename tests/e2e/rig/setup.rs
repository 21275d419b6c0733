//! What a guard is started with.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::folder::BINARY;
use super::{CONTROL_TOKEN, Folder, Rig, Run, ToolServer};

/// A guard that has not started yet. Restarts use the same settings.
pub struct Setup {
    folder: Folder,
    tool: ToolServer,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    shell: Option<String>,
}

impl Setup {
    pub(super) fn new(policy: &str) -> Self {
        let setup = Self {
            folder: Folder::new(),
            tool: ToolServer::http(),
            args: Vec::new(),
            env: BTreeMap::new(),
            shell: None,
        };
        setup
            .file("policy.yaml", policy)
            .flags("--policy policy.yaml --data data --listen 127.0.0.1:0 --control 127.0.0.1:0")
            .env("TASKGATE_CONTROL_TOKEN", CONTROL_TOKEN)
    }

    /// Writes a file beside the policy.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.folder.write(name, content);
        self
    }

    /// Adds flags to `taskgate serve`, split at spaces.
    pub fn flags(mut self, flags: &str) -> Self {
        self.args.extend(flags.split_whitespace().map(String::from));
        self
    }

    /// Drops every flag so far, the rig's own too. The data folder must still be `data`.
    pub fn without_flags(mut self) -> Self {
        self.args.clear();
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Unsets a variable that the rig sets.
    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    /// Replaces the server at `${TOOL_URL}`.
    pub fn tool(mut self, tool: ToolServer) -> Self {
        self.tool = tool;
        self
    }

    /// Runs shell commands, such as `ulimit`, in the process that then becomes the guard.
    pub fn after_shell(mut self, commands: &str) -> Self {
        self.shell = Some(format!("{commands}; exec \"$0\" \"$@\""));
        self
    }

    /// Starts the guard and waits until it listens.
    #[track_caller]
    pub fn start(self) -> Rig {
        let rig = self.build();
        rig.restart();
        rig
    }

    /// Requires that the guard refuses to start, and gives what it said.
    #[track_caller]
    pub fn start_fails(self) -> Run {
        let run = self.build().try_restart().expect_err("the guard started");
        assert!(matches!(run.code, Some(1 | 2)), "{run:#?}");
        run
    }

    fn build(self) -> Rig {
        let mut serve = self.folder.command(if self.shell.is_some() { "sh" } else { BINARY });
        if let Some(script) = &self.shell {
            serve.args(["-c", script, BINARY]);
        }
        serve.arg("serve").args(self.args).env("TOOL_URL", self.tool.url()).envs(self.env);
        Rig {
            folder: self.folder,
            tool: self.tool,
            serve: Mutex::new(serve),
            process: Mutex::default(),
            addresses: Mutex::default(),
        }
    }
}
