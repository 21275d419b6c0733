//! The guard in the background, and a conversation that outlasts it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{BUDGET, CLAUDE, Laptop};
use crate::rig::{wait_for, wait_until};

/// Starts the guard as an event would, but as this test's child.
fn own_guard(laptop: &Laptop, flags: &[&str]) -> Child {
    let mut command = laptop.hook("guard");
    let mut guard = command.args(flags).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let first_line = BufReader::new(guard.stdout.take().unwrap()).lines().next();
    assert_eq!(first_line.unwrap().unwrap(), "ready");
    guard
}

#[test]
fn parallel_hooks_are_exact_on_a_budget_even_with_two_policies() {
    let laptop = Laptop::with_policy(BUDGET);
    laptop.folder.write("copy.yaml", BUDGET);
    let codex = laptop.conversation("codex", "one");
    let runs: Vec<_> = std::thread::scope(|scope| {
        let call = |number: usize| {
            let mut hook = laptop.taskgate();
            let policy = laptop.path(if number.is_multiple_of(8) { "copy.yaml" } else { "policy.yaml" });
            let call = json!({ "tool_name": "Bash", "tool_input": { "command": format!("echo {number}") } });
            super::feed(
                hook.args(["hook", "codex", "--policy", &policy]),
                codex.event("PreToolUse", call).to_string(),
            )
        };
        let threads: Vec<_> = (0..24).map(|number| scope.spawn(move || call(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (passed, refused): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.code == Some(0));
    for run in refused {
        run.is_refused("budget");
    }
    assert_eq!((passed.len(), laptop.events("open").len()), (5, 1));
}

#[test]
fn a_conversation_keeps_its_budget_through_a_kill_an_exit_and_a_resume() {
    let laptop = Laptop::with_policy(BUDGET);
    let mut guard = own_guard(&laptop, &[]);
    let claude = laptop.start(CLAUDE);
    assert_eq!(fs::metadata(laptop.data("hook.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    (0..4).for_each(|_| claude.shell("ls").passes());
    guard.kill().unwrap();
    guard.wait().unwrap();
    claude.send("SessionEnd", json!({})).passes();
    for source in ["resume", "compact", "startup"] {
        claude.send("SessionStart", json!({ "source": source })).passes();
    }
    claude.shell("ls").passes();
    claude.shell("ls").is_refused("budget");
    claude.before("send", json!({})).passes();
    laptop.conversation(CLAUDE, "another").shell("ls").passes();
}

#[test]
fn a_conversation_whose_history_the_guard_lacks_starts_with_every_label() {
    let laptop = Laptop::with_policy(BUDGET);
    let fork = laptop.conversation(CLAUDE, "fork");
    fork.send("SessionStart", json!({ "source": "resume" })).passes();
    fork.before("send", json!({})).is_refused("flow_not_allowed");

    let abandoned = laptop.start(CLAUDE);
    abandoned.before("send", json!({})).passes();
    laptop.restart_guard();
    for calls in fs::read_dir(laptop.data("calls")).unwrap() {
        let long_ago = SystemTime::now() - Duration::from_secs(31 * 86_400);
        File::open(calls.unwrap().path()).unwrap().set_modified(long_ago).unwrap();
    }
    abandoned.shell("ls").passes();
    abandoned.before("send", json!({})).is_refused("flow_not_allowed");
    assert_eq!(laptop.events("close").len(), 2);
    laptop.run("replay --fail-on-change").exits(0);
}

#[test]
fn a_change_to_an_included_file_applies_to_the_next_call() {
    let policy = BUDGET.replace("args: any, max_calls: 5", "args: { command: { rule: fine } }");
    let laptop = Laptop::with_policy(&format!("{policy}include: [./rules.yaml]"));
    laptop.folder.write("rules.yaml", "rules: { fine: { is: ls } }");
    let claude = laptop.start(CLAUDE);
    claude.shell("ls").passes();
    laptop.folder.write("rules.yaml", "rules: { fine: { is: pwd } }");
    claude.shell("ls").is_refused("argument_not_allowed");
}

#[test]
fn the_guard_leaves_when_it_is_idle_or_its_folder_is_gone() {
    let laptop = Laptop::with_policy(BUDGET);
    let mut idle = own_guard(&laptop, &["--idle-seconds", "0"]);
    assert!(wait_for("the idle guard to leave", || idle.try_wait().unwrap()).success());
    let mut guard = own_guard(&laptop, &[]);
    fs::rename(laptop.path(".local"), laptop.path("gone")).unwrap();
    assert!(wait_for("the guard to leave", || guard.try_wait().unwrap()).success());
}

#[test]
fn a_long_path_with_spaces_serves_as_the_data_folder() {
    let mut laptop = Laptop::new();
    laptop.flags = vec!["--data".into(), laptop.path(&"a long name/".repeat(20))];
    let codex = laptop.start("codex");
    codex.shell("ls").passes();
    let refusal = codex.shell("rm ../a");
    let command = refusal.asks().stderr.lines().find(|line| line.contains("approvals approve")).unwrap();
    crate::rig::Run::of(laptop.command("sh").args(["-c", command])).exits(0);
    codex.shell("rm ../a").passes();
}

#[test]
fn calls_are_refused_while_serve_has_the_folder() {
    let laptop = Laptop::with_policy(BUDGET);
    let mut serve = laptop.taskgate();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0", "--data", &laptop.data("")]);
    let mut serve = serve.args(&laptop.flags).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the guard to listen", || fs::exists(laptop.data("addresses.json")).unwrap());
    let claude = laptop.conversation(CLAUDE, "one");
    let meanwhile = claude.shell("ls");
    serve.kill().unwrap();
    serve.wait().unwrap();
    meanwhile.is_refused("`taskgate serve` is using");
    claude.shell("ls").passes();
}
