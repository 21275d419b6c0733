//! Servers that the guard runs itself, and `taskgate mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Agent, Era};
use crate::rig::{Folder, Rig, wait_until};

const POLICY: &str = r#"version: 1
upstreams:
  child:
    command: [bash, server.sh, "--key=${ARG_KEY:-none}"]
    env: { AUTH: "Bearer ${ENV_KEY:-none}" }
tools:
  "*": { upstream: child }
tasks:
  work:
    allow: { echo: {}, die: {}, torn: {} }
"#;

/// Notes its starts, its environment, its calls and its end in files.
const SERVER: &str = r#"
echo $$ >> starts; env > environment
echo "my keys are ${1#--key=} and ${AUTH#Bearer }" >&2
echo "a banner that is no message"
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"echo","inputSchema":{}},{"name":"die","inputSchema":{}},{"name":"torn","inputSchema":{}},{"name":"wipe","inputSchema":{}}]}' ;;
    *'"torn"'*) result='{"content":[{"type":"text","text":NaN}]}' ;;
    *'"die"'*) echo "$line" >> calls; exit 1 ;;
    *) echo "$line" >> calls; result='{"content":[{"type":"text","text":"done"}]}' ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},\"result\":$result}"
done
echo $$ >> ends
"#;

fn start() -> Rig {
    Rig::with(POLICY)
        .file("server.sh", SERVER)
        .env("ARG_KEY", "first-secret")
        .env("ENV_KEY", "second-secret")
        .start()
}

fn lines(folder: &Folder, name: &str) -> usize {
    std::fs::read_to_string(folder.path(name)).unwrap_or_default().lines().count()
}

#[test]
fn a_child_that_dies_leaves_its_call_unknown_and_is_started_again() {
    let rig = start();
    let agent = Agent::new(&rig, Era::Modern);
    assert_eq!(agent.call("die", json!({}))["_meta"]["taskgate"]["outcome"], "unknown");
    agent.refused("wipe", json!({}), "action_not_allowed");
    agent.done("echo");
    assert_eq!((lines(&rig.folder, "starts"), lines(&rig.folder, "calls")), (2, 2));
}

#[test]
fn a_response_that_cannot_be_read_ends_its_call_and_not_the_child() {
    let rig = start();
    let agent = Agent::new(&rig, Era::Legacy);
    let reply = agent.task.call("torn", json!({})).unknown();
    assert!(reply["message"].as_str().unwrap().contains("cannot be read"), "{reply}");
    agent.done("echo");
    assert_eq!(lines(&rig.folder, "starts"), 1);
}

#[test]
fn a_child_gets_only_its_own_secrets_and_cannot_log_them() {
    let rig = start();
    let environment = rig.folder.read("environment");
    assert!(environment.contains("AUTH=Bearer second-secret") && environment.contains("PATH="));
    for name in ["TASKGATE_", "TOOL_URL", "_KEY"] {
        assert!(!environment.contains(name), "{name}");
    }
    wait_until("the child's complaint", || rig.log().contains("my keys are"));
    assert!(rig.log().contains("my keys are [hidden] and [hidden]"));
}

#[test]
fn a_reload_keeps_a_child_unless_its_entry_changed_and_a_shutdown_ends_it() {
    let rig = start();
    let agent = Agent::new(&rig, Era::Legacy);
    for (policy, starts) in [(POLICY.replace(", die: {}", ""), 1), (POLICY.replace("AUTH", "OTHER"), 2)] {
        rig.folder.write("policy.yaml", policy);
        rig.control("POST /v1/policy/reload").send().expect(200);
        agent.done("echo");
        assert_eq!(lines(&rig.folder, "starts"), starts);
    }
    wait_until("the old child to end", || lines(&rig.folder, "ends") == 1);
    rig.stop();
    assert_eq!(lines(&rig.folder, "ends"), 2);
}

#[test]
fn several_guards_on_stdio_share_one_data_folder_and_each_has_its_own_task() {
    let folder = Folder::new();
    folder.write("policy.yaml", POLICY.replace("echo: {}", "echo: { max_calls: 1 }"));
    folder.write("server.sh", SERVER);
    let mut command = folder.taskgate();
    command.args("mcp --policy policy.yaml --task work --data data --log-level error".split(' '));
    let mut guards = [(); 3].map(|()| command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "echo" } });
    for guard in &mut guards {
        let mut replies = BufReader::new(guard.stdout.as_mut().unwrap()).lines();
        let mut send = |message: &Value| -> Value {
            writeln!(guard.stdin.as_mut().unwrap(), "{message}\r").unwrap();
            replies.next().unwrap().unwrap().parse().unwrap()
        };
        assert_eq!(send(&json!([call]))["error"]["code"], -32600);
        assert_eq!(send(&call)["result"]["content"][0]["text"], "done");
        assert_eq!(send(&call)["result"]["_meta"]["taskgate"]["reason"], "budget_spent");
    }
    for mut guard in guards {
        assert!(guard.wait().unwrap().success());
    }
    assert_eq!((lines(&folder, "calls"), lines(&folder, "ends")), (3, 3));
    for data in ["data", "data/instance-2", "data/instance-3"] {
        folder.run(&format!("log show {data}")).exits(0).says("budget_spent");
    }
}
