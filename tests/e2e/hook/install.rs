//! `taskgate hook install`, `uninstall` and `status`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{AGENTS, BUDGET, CLAUDE, Laptop, feed};
use crate::rig::Run;

const FILES: [&str; 3] = [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json"];
const OWN_SETTINGS: &str = r#"{
  // My theme.
  "theme": "dark",
  "hooks": {
    "SessionStart": [
      { "hooks": [{ "type": "command", "command": "echo taskgate hook codex" }] } // Mine.
    ]
  }
}
"#;

#[test]
fn install_can_be_repeated_and_uninstall_gives_the_file_back() {
    for (agent, file) in AGENTS.into_iter().zip(FILES) {
        let laptop = Laptop::new();
        laptop.folder.write(file, OWN_SETTINGS);
        laptop.run(&format!("hook install {agent} --dry-run")).exits(0).says("+ ");
        assert_eq!(laptop.folder.read(file), OWN_SETTINGS);
        let first = laptop.run(&format!("hook install {agent}"));
        assert_eq!(first.exits(0).says("+ ").stdout.contains("/hooks, and trust"), agent == "codex");
        let installed = laptop.folder.read(file);
        laptop.run(&format!("hook install {agent}")).exits(0).says("already");
        assert_eq!(laptop.folder.read(file), installed);
        laptop.run(&format!("hook install {agent} --task coding")).exits(0);
        assert_eq!(laptop.folder.read(file).replace(" --task coding", ""), installed);
        laptop.run(&format!("hook uninstall {agent}")).exits(0).says("- ");
        assert_eq!(laptop.folder.read(file), OWN_SETTINGS);
        laptop.run(&format!("hook uninstall {agent}")).exits(0).says("is not in");
    }
}

#[test]
fn the_installed_command_fails_closed_only_before_a_tool() {
    for (agent, file) in AGENTS.into_iter().zip(FILES) {
        let laptop = Laptop::new();
        laptop.run(&format!("hook install {agent}")).exits(0);
        let settings: Value = laptop.folder.read(file).parse().unwrap();
        let entry = |event: &str| settings["hooks"][event][0]["hooks"][0].clone();
        let (before, start) =
            (entry(if agent == "gemini" { "BeforeTool" } else { "PreToolUse" }), entry("SessionStart"));
        let expected = if agent == "gemini" { json!([30_000, null]) } else { json!([30, "block"]) };
        assert_eq!(json!([before["timeout"], before["onFailure"]]), expected);
        assert_eq!(start["onFailure"], Value::Null);

        let conversation = laptop.conversation(agent, "one");
        let call = json!({ "tool_name": conversation.shell_tool(), "tool_input": { "command": "cat .env" } });
        let run = |entry: &Value, program: &str| {
            let command = entry["command"].as_str().unwrap().replace(env!("CARGO_BIN_EXE_taskgate"), program);
            let event = conversation.event("PreToolUse", call.clone()).to_string();
            feed(laptop.command("/bin/sh").env_clear().args(["-c", &command]), event)
        };
        run(&before, env!("CARGO_BIN_EXE_taskgate")).is_refused("argument_not_allowed");
        assert_eq!(laptop.events("call").len(), 1);
        run(&before, "/missing").is_refused("/missing");
        run(&start, "/missing").exits(0);
    }
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    let laptop = Laptop::new();
    for (text, why) in [
        ("{\"a\": 1", "not valid JSON"),
        ("[]", "JSON object"),
        (r#"{"hooks": []}"#, "not an object"),
        (r#"{"hooks": {"PreToolUse": {}}}"#, "not a list"),
        (r#"{"hooks": {}, "hooks": {}}"#, "twice"),
    ] {
        laptop.folder.write(FILES[0], text);
        laptop.run("hook install claude-code").exits(2).says(why);
        assert_eq!(laptop.folder.read(FILES[0]), text);
    }
}

#[test]
fn moved_and_linked_settings_are_edited_where_they_are() {
    let laptop = Laptop::new();
    laptop.folder.write("dotfiles/claude.json", "");
    fs::set_permissions(laptop.path("dotfiles/claude.json"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(laptop.path("moved")).unwrap();
    symlink("../dotfiles/claude.json", laptop.path("moved/settings.json")).unwrap();
    Run::of(
        laptop.taskgate().args(["hook", "install", CLAUDE]).env("CLAUDE_CONFIG_DIR", laptop.path("moved")),
    )
    .exits(0);
    assert!(laptop.folder.read("dotfiles/claude.json").contains("hook claude-code"));
    assert!(fs::symlink_metadata(laptop.path("moved/settings.json")).unwrap().is_symlink());
    assert_eq!(
        fs::metadata(laptop.path("dotfiles/claude.json")).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn status_says_what_keeps_the_guard_from_being_in_force() {
    let laptop = Laptop::with_policy(BUDGET);
    laptop.run("hook status").exits(1).says("Claude Code: not installed");
    for agent in AGENTS {
        laptop.run(&format!("hook install {agent} --policy ../policy.yaml")).exits(0);
    }
    laptop.run("hook status").exits(1).says("Claude Code: in force").says("until you trust it");
    laptop.folder.write("project/.codex/config.toml", "[features]\nhooks = false");
    laptop.run("hook status codex").exits(1).says("with `features.hooks`");
    laptop.run("hook status gemini").exits(0).says(&laptop.path("policy.yaml"));
    laptop.run("hook uninstall codex").exits(0);
    laptop.run("hook status").exits(0).says("Gemini CLI: in force").says("could turn it off");

    let edited = |file, old, new| laptop.folder.read(file).replace(old, new);
    for (file, text, problem) in [
        (
            "project/.claude/settings.local.json",
            r#"{"disableAllHooks": true}"#.to_owned(),
            "with `disableAllHooks`",
        ),
        (
            ".gemini/trustedFolders.json",
            json!({ laptop.path("project"): "DO_NOT_TRUST" }).to_string(),
            "does not trust",
        ),
        (
            "project/.gemini/settings.json",
            r#"{"hooksConfig": {"enabled": false}}"#.to_owned(),
            "with `hooksConfig.enabled`",
        ),
        ("policy.yaml", "version: 2".to_owned(), "every call is refused"),
        (FILES[0], edited(FILES[0], "\"PreToolUse\"", "\"Other\""), "PreToolUse is missing"),
        (FILES[2], edited(FILES[2], "30000", "30"), "has been changed"),
        (
            FILES[2],
            edited(FILES[2], env!("CARGO_BIN_EXE_taskgate"), "/missing/taskgate"),
            "full path of a program",
        ),
    ] {
        let before = fs::read(laptop.path(file)).unwrap_or_default();
        laptop.folder.write(file, text);
        laptop.run("hook status").exits(1).says("NOT in force").says(problem);
        laptop.folder.write(file, before);
    }
}
