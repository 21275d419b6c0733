//! `taskgate hook`, driven with the events that the coding agents send.

mod approvals;
mod failures;
mod install;
mod lifetime;
mod prompts;

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Folder, Run};

const CLAUDE: &str = "claude-code";
const AGENTS: [&str; 3] = [CLAUDE, "codex", "gemini"];
const BUDGET: &str = "
version: 1
tools: { Bash: {}, pay: { labels: [paid] }, send: {} }
flows: [{ after: paid, to: send, then: refuse }]
tasks:
  work:
    max_blocked: none
    allow:
      Bash: { args: any, max_calls: 5 }
      pay: { args: any, approve: true, max_calls: 1 }
      send: { args: any }
";

/// A home folder with a project in it. The guard leaves by itself once the folder is gone.
struct Laptop {
    folder: Folder,
    flags: Vec<String>,
}

impl Laptop {
    fn new() -> Self {
        let folder = Folder::new();
        folder.write("project/src/app.py", "print('helo')\n");
        folder.write("project/.env", "KEY=secret\n");
        Self { folder, flags: Vec::new() }
    }

    fn with_policy(text: &str) -> Self {
        let mut laptop = Self::new();
        laptop.folder.write("policy.yaml", text);
        laptop.flags = vec!["--policy".into(), laptop.path("policy.yaml")];
        laptop
    }

    fn path(&self, name: &str) -> String {
        self.folder
            .path("")
            .canonicalize()
            .unwrap()
            .join(name)
            .display()
            .to_string()
            .trim_end_matches('/')
            .into()
    }

    fn data(&self, name: &str) -> String {
        self.path(&format!(".local/state/taskgate/hook/{name}"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.folder.command(program);
        command.env_clear().env("HOME", self.path("")).env("PATH", std::env::var("PATH").unwrap());
        command.current_dir(self.path("project"));
        command
    }

    fn taskgate(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_taskgate"))
    }

    fn run(&self, args: &str) -> Run {
        Run::of(self.taskgate().args(args.split_whitespace()))
    }

    fn hook(&self, agent: &str) -> Command {
        let mut command = self.taskgate();
        command.args(["hook", agent]).args(&self.flags);
        command
    }

    /// The events of one kind in the hook's journal.
    fn events(&self, kind: &str) -> Vec<Value> {
        let run = self.run("log show --json");
        let records = run.exits(0).stdout.lines().map(|line| line.parse::<Value>().unwrap());
        records.filter_map(|record| record["event"].get(kind).cloned()).collect()
    }

    fn conversation(&self, agent: &'static str, id: &str) -> Conversation<'_> {
        Conversation { laptop: self, agent, id: id.to_owned(), cwd: self.path("project") }
    }

    fn start(&self, agent: &'static str) -> Conversation<'_> {
        let conversation = self.conversation(agent, "one");
        conversation.send("SessionStart", json!({ "source": "startup" })).passes();
        conversation
    }

    fn restart_guard(&self) {
        self.run("hook stop").exits(0).says("has stopped");
    }
}

#[derive(Clone)]
struct Conversation<'l> {
    laptop: &'l Laptop,
    agent: &'static str,
    id: String,
    cwd: String,
}

impl Conversation<'_> {
    /// `name` is Claude Code's name for the event.
    fn event(&self, name: &str, mut fields: Value) -> Value {
        let name = match (self.agent, name) {
            ("gemini", "UserPromptSubmit") => "BeforeAgent",
            ("gemini", "PreToolUse") => "BeforeTool",
            ("gemini", "PostToolUse") => "AfterTool",
            _ => name,
        };
        (fields["hook_event_name"], fields["session_id"]) = (name.into(), self.id.clone().into());
        fields["cwd"] = self.cwd.clone().into();
        if self.agent != "gemini" && fields.get("tool_name").is_some() {
            let id = taskgate_core::Digest::of(fields["tool_input"].to_string());
            fields["tool_use_id"] = id.to_string().into();
        }
        fields
    }

    fn send(&self, name: &str, fields: Value) -> Run {
        feed(&mut self.laptop.hook(self.agent), self.event(name, fields).to_string())
    }

    fn say(&self, prompt: &str) {
        self.send("UserPromptSubmit", json!({ "prompt": prompt })).passes();
    }

    fn before(&self, tool: &str, input: Value) -> Run {
        self.send("PreToolUse", json!({ "tool_name": tool, "tool_input": input }))
    }

    fn after(&self, tool: &str, input: Value, response: Value) -> Run {
        self.send("PostToolUse", json!({ "tool_name": tool, "tool_input": input, "tool_response": response }))
    }

    fn shell_tool(&self) -> &'static str {
        if self.agent == "gemini" { "run_shell_command" } else { "Bash" }
    }

    fn shell(&self, command: &str) -> Run {
        self.before(self.shell_tool(), json!({ "command": command }))
    }

    fn in_folder(&self, name: &str) -> Self {
        Self { cwd: self.laptop.path(name), ..self.clone() }
    }
}

fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let folder = Folder::new();
    folder.write("event", input);
    Run::of(command.stdin(File::open(folder.path("event")).unwrap()))
}

impl Run {
    #[track_caller]
    fn passes(&self) {
        assert_eq!((self.code, &*self.stdout, &*self.stderr), (Some(0), "", ""));
    }

    #[track_caller]
    fn is_refused(&self, why: &str) -> &Self {
        assert_eq!(self.exits(2).stdout, "");
        self.says(why)
    }

    /// Requires that a person is asked, in either of the two ways.
    #[track_caller]
    fn asks(&self) -> &Self {
        if self.code == Some(0) {
            assert!(!self.stdout.is_empty(), "the call passed");
            assert_eq!(self.json()["hookSpecificOutput"]["permissionDecision"], "ask");
            return self;
        }
        self.is_refused("approvals approve")
    }
}

#[test]
fn work_in_the_project_passes_and_a_secret_is_refused() {
    for agent in AGENTS {
        let laptop = Laptop::new();
        let conversation = laptop.start(agent);
        conversation.say("Fix the greeting.");
        conversation.shell("python3 src/app.py").passes();
        conversation.in_folder("project/src").shell("cat app.py").passes();
        conversation.in_folder("project/src").shell("cat ../.env").is_refused("argument_not_allowed");
        // A call's own folder never becomes the root.
        conversation.in_folder("elsewhere").shell("cat app.py").asks();
        conversation.before("SomeNewTool", json!({})).asks();
        conversation.send("Stop", json!({})).passes();
        conversation.send("SessionEnd", json!({})).passes();
        assert_eq!(laptop.events("open")[0]["params"]["root"], laptop.path("project"));
        laptop.run("replay --fail-on-change").exits(0);
        laptop.run("log verify").exits(0);
    }
}

#[test]
fn a_link_is_followed_and_replay_needs_no_disk() {
    let laptop = Laptop::new();
    std::os::unix::fs::symlink(".env", laptop.path("project/notes.txt")).unwrap();
    let refused = laptop.start(CLAUDE).shell("cat notes.txt");
    let call = refused.is_refused("argument_not_allowed").stderr.split(' ').nth(3).unwrap();
    fs::remove_file(laptop.path("project/notes.txt")).unwrap();
    laptop.run("replay --fail-on-change").exits(0);
    laptop.run(&format!("explain {call}")).exits(0).says("argument_not_allowed");
}

#[test]
fn a_gemini_command_starts_in_its_dir_path() {
    let laptop = Laptop::new();
    let gemini = laptop.start("gemini");
    let run = |folder: Value| {
        gemini.before("run_shell_command", json!({ "command": "cat config", "dir_path": folder }))
    };
    run("src".into()).passes();
    run("src/../..".into()).asks();
    run("../.ssh".into()).is_refused("argument_not_allowed");
    for rewritten in [json!("%2E%2E"), json!("@../x"), json!("file:///etc"), json!(["src"])] {
        run(rewritten).is_refused("`dir_path`");
    }
}

#[test]
fn without_a_start_event_the_root_is_the_agents_project_folder() {
    for (agent, variable) in
        [(CLAUDE, "CLAUDE_PROJECT_DIR"), ("gemini", "GEMINI_PROJECT_DIR"), ("codex", "UNUSED")]
    {
        let laptop = Laptop::new();
        let conversation = laptop.conversation(agent, "one").in_folder("elsewhere");
        let call = json!({ "tool_name": conversation.shell_tool(), "tool_input": { "command": "cat a" } });
        let event = conversation.event("PreToolUse", call).to_string();
        feed(laptop.hook(agent).env(variable, laptop.path("project")), event).asks();
        assert_eq!(laptop.events("open")[0]["params"]["root"], laptop.path("project"));
    }
}

#[test]
fn the_home_folder_and_the_folders_above_it_are_no_project() {
    let laptop = Laptop::new();
    for folder in [laptop.path(""), "/".to_owned()] {
        let conversation = Conversation { cwd: folder.clone(), ..laptop.conversation(CLAUDE, &folder) };
        let notice = conversation.send("SessionStart", json!({ "source": "startup" })).json();
        assert!(notice["systemMessage"].as_str().unwrap().contains("did not start in a project"));
        conversation.before("Read", json!({ "file_path": laptop.path("letters/bank.txt") })).asks();
    }
}

#[test]
fn the_guards_own_files_and_moved_settings_are_protected_inside_the_project() {
    let mut laptop = Laptop::new();
    laptop.folder.write("project/guard.yaml", "version: 1\ninclude: [coding-agent, ./rules.yaml]\n");
    laptop.folder.write("project/rules.yaml", "rules: {}\n");
    laptop.flags = ["--policy", "guard.yaml", "--data", "journal"].map(String::from).into();
    let claude = laptop.conversation(CLAUDE, "one");
    let start = claude.event("SessionStart", json!({})).to_string();
    feed(laptop.hook(CLAUDE).env("CODEX_HOME", laptop.path("project/moved")), start).passes();
    let write =
        |name| claude.before("Write", json!({ "file_path": laptop.path(&format!("project/{name}")) }));
    write("notes.md").passes();
    for name in ["guard.yaml", "rules.yaml", "guard.lock.json", "journal/head.json", "moved/rules/a.rules"] {
        write(name).is_refused("argument_not_allowed");
    }
    claude.shell("cat journal/control-token").is_refused("argument_not_allowed");
}

#[test]
fn a_granted_mcp_tool_counts_as_the_web_unless_the_policy_takes_its_labels_away() {
    let policy = "
version: 1
include: [coding-agent]
tools: { mcp__own__*: { labels: [] } }
tasks: { coding: { allow: { mcp__own__*: { args: any }, mcp__mail__*: { args: any } } } }
";
    let laptop = Laptop::with_policy(policy);
    let claude = laptop.start(CLAUDE);
    for tool in ["mcp__own__read", "mcp__mail__read", "mcp__own__read"] {
        claude.before(tool, json!({})).passes();
    }
    claude.before("mcp__mail__send", json!({})).asks().says("labelled `web`");
}

#[test]
fn results_reach_the_task_with_or_without_an_id() {
    let policy = "
version: 1
tools:
  mcp_db_find: { trusts: { customer: $.email } }
  send: {}
tasks:
  work:
    max_blocked: none
    allow: { mcp_db_find: { args: any }, send: { args: { to: { seen: customer } } } }
";
    let found = r#"{"email":"a@example.com"}"#;
    let content = json!([{ "type": "text", "text": found }]);
    let responses =
        [content.clone(), json!({ "content": content }), json!({ "llmContent": [{ "text": found }] })];
    for (agent, response) in AGENTS.into_iter().zip(responses) {
        let laptop = Laptop::with_policy(policy);
        let (conversation, to) = (laptop.start(agent), json!({ "to": "a@example.com" }));
        // The result of a call that the guard never admitted vouches for nothing.
        conversation.after("mcp_db_find", json!({ "id": 0 }), response.clone()).passes();
        conversation.before("mcp_db_find", json!({ "id": 1 })).passes();
        conversation.before("mcp_db_find", json!({ "id": 2 })).passes();
        conversation.before("send", to.clone()).is_refused("argument_not_allowed");
        laptop.restart_guard();
        conversation.after("mcp_db_find", json!({ "id": 1 }), response).passes();
        conversation.before("send", to).passes();
        assert_eq!(laptop.events("report")[0]["n"], 2);
    }
}

#[test]
#[ignore = "needs ../shared/data/hook-events"]
fn the_agents_recorded_events_are_understood() {
    let recordings = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/hook-events");
    for (agent, asked) in AGENTS.into_iter().zip([
        &["WebFetch", "mcp__db__query"][..],
        &["Bash", "mcp__db__query"],
        &["web_fetch", "mcp_db_query"],
    ]) {
        let (laptop, mut not_passed) = (Laptop::new(), Vec::new());
        let project = laptop.path("project");
        for line in fs::read_to_string(recordings.join(format!("{agent}.jsonl"))).unwrap().lines() {
            let mut hook = laptop.hook(agent);
            hook.env("CLAUDE_PROJECT_DIR", &project).env("GEMINI_PROJECT_DIR", &project);
            let run = feed(&mut hook, line.replace("\"/project", &format!("\"{project}")));
            if (run.code, &*run.stdout, &*run.stderr) != (Some(0), "", "") {
                run.asks();
                not_passed.push(line.parse::<Value>().unwrap()["tool_name"].clone());
            }
        }
        assert_eq!(not_passed, asked);
        let prompts: Vec<_> = laptop.events("prompt").iter().map(|it| it["text"].clone()).collect();
        assert_eq!(prompts, ["Fix the greeting in src/app.py and run the tests."]);
    }
}
