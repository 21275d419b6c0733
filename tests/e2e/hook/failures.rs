//! A failure of the guard refuses a call, and disturbs no other event.

use std::fs;

use serde_json::json;

use super::{AGENTS, BUDGET, CLAUDE, Laptop, feed};
use crate::rig::Run;

#[test]
fn bad_input_is_refused_with_a_sentence() {
    let laptop = Laptop::new();
    let good = laptop
        .start(CLAUDE)
        .event("PreToolUse", json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } }));
    let without = |field: &str| good.to_string().replace(&format!("\"{field}\""), "\"other\"");
    let with_command = |text: &str| good.to_string().replace("\"ls\"", text);
    for agent in AGENTS {
        for (input, why) in [
            (String::new(), "not a hook's event"),
            ("[\"Stop\"]".to_owned(), "not a hook's event"),
            (good.to_string()[..40].to_owned(), "not a hook's event"),
            (without("hook_event_name"), "not a hook's event"),
            (without("session_id"), "`session_id`"),
            (without("tool_name"), "`tool_name`"),
            (without("tool_input"), "`tool_input`"),
            (without("cwd"), "`cwd`"),
            (with_command(r#""ls","command":"id""#), "not strict JSON"),
            (with_command(&format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))), "not strict JSON"),
        ] {
            feed(&mut laptop.hook(agent), input).is_refused(why);
        }
    }
    feed(&mut laptop.hook(CLAUDE), with_command(&format!("\"{}\"", "x".repeat(5 << 20))))
        .is_refused("too_large");
}

#[test]
fn a_result_that_is_not_well_formed_still_says_that_its_call_ran() {
    for result in [r#""cut \ud83d""#.to_owned(), format!("{}{}", "[".repeat(500), "]".repeat(500))] {
        let laptop = Laptop::with_policy(BUDGET);
        let claude = laptop.start(CLAUDE);
        claude.before("pay", json!({})).asks();
        let after = claude
            .event("PostToolUse", json!({ "tool_name": "pay", "tool_input": {}, "tool_response": "R" }));
        feed(&mut laptop.hook(CLAUDE), after.to_string().replace("\"R\"", &result)).passes();
        assert_eq!(laptop.events("approval").len(), 1);
    }
}

#[test]
fn a_broken_policy_refuses_calls_and_the_events_meanwhile_count_later() {
    let laptop = Laptop::with_policy(BUDGET);
    let claude = laptop.start(CLAUDE);
    claude.before("pay", json!({})).asks();
    laptop.folder.write("policy.yaml", BUDGET.replace("max_calls", "max_call"));
    claude.shell("ls").is_refused("max_call");
    for run in [
        claude.send("SessionStart", json!({ "source": "compact" })),
        claude.send("UserPromptSubmit", json!({ "prompt": "Go on." })),
        claude.after("pay", json!({}), json!("paid")),
    ] {
        assert_eq!(run.exits(0).says("could not record").stdout, "");
    }
    claude.send("Stop", json!({})).passes();
    laptop.folder.write("policy.yaml", BUDGET);
    claude.before("send", json!({})).is_refused("flow_not_allowed");
    assert_eq!(laptop.events("prompt")[0]["text"], "Go on.");
}

#[test]
fn after_an_event_that_could_not_even_be_kept_the_task_has_every_label() {
    let laptop = Laptop::with_policy(BUDGET);
    let claude = laptop.start(CLAUDE);
    laptop.folder.write("policy.yaml", "{");
    claude.after("pay", json!({}), json!("paid")).exits(0);
    // This is what a full disk leaves of it.
    let kept = fs::read_dir(laptop.data("missed")).unwrap().next().unwrap().unwrap();
    fs::write(kept.path(), "").unwrap();
    laptop.folder.write("policy.yaml", BUDGET);
    claude.before("send", json!({})).is_refused("flow_not_allowed");
    claude.shell("ls").passes();
}

#[test]
fn a_journal_that_cannot_grow_refuses_calls() {
    let laptop = Laptop::new();
    let claude = laptop.conversation(CLAUDE, "one");
    // The guard that this event starts can write no file past 32 KiB.
    let mut limited = laptop.command("bash");
    limited.args(["-c", "ulimit -f 32; exec \"$0\" hook claude-code", env!("CARGO_BIN_EXE_taskgate")]);
    feed(&mut limited, claude.event("SessionStart", json!({})).to_string()).passes();
    let write = json!({ "file_path": laptop.path("project/a.txt"), "content": "x".repeat(64 << 10) });
    claude.before("Write", write).is_refused("could not be recorded");
}

#[test]
fn a_data_folder_that_cannot_be_made_refuses_calls_and_nothing_else() {
    let laptop = Laptop::new();
    laptop.folder.write(".local", "a file");
    for agent in AGENTS {
        let conversation = laptop.conversation(agent, "one");
        conversation.shell("ls").is_refused("cannot be written");
        assert_eq!(conversation.send("UserPromptSubmit", json!({ "prompt": "Go." })).exits(0).stdout, "");
    }
}

#[test]
fn a_kind_of_task_that_a_hook_cannot_open_is_named() {
    let laptop =
        Laptop::with_policy(&BUDGET.replace("max_blocked: none", "params: { customer: { type: string } }"));
    laptop.conversation(CLAUDE, "one").shell("ls").is_refused("the parameter `customer`");
    Run::of(laptop.taskgate().args(["hook", "install", CLAUDE]).args(&laptop.flags))
        .exits(2)
        .says("`customer`");
}
