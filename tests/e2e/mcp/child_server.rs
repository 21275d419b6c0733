//! A bash server with one thread, whose tools misbehave in the ways that a child process can.

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Folder, Rig, Setup, Task, wait_until};

pub(super) const POLICY: &str = r#"version: 1
upstreams:
  child:
    command: [bash, server.sh]
    timeout: ${TIMEOUT:-30s}
tools:
  "*": { upstream: child }
  "*/*": { upstream: child }
tasks:
  work:
    max_blocked: none
    allow: { "*": { args: any }, "*/*": { args: any } }
"#;

/// Notes its starts and what it is sent in files. Most tools answer with the server's process id.
const SERVER: &str = r#"
echo $$ >> starts
tools=
for name in pid ignore hang block long long_id_first zeros log ask changes flood spawn; do
  tools+="${tools:+,}{\"name\":\"$name\",\"inputSchema\":{}}"
done
notify() { echo "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/$1\",\"params\":$2}"; }
repeat() { yes "$1" | head -n "$2" | tr -d '\n'; }
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]} result="{\"content\":[{\"type\":\"text\",\"text\":\"$$\"}]}"
  [[ $line =~ \"(initialize|tools/list)\" ]] || echo "$line" >> calls
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"logging":{}}}' ;;
    *'"tools/list"'*)
      result="{\"tools\":[$tools]}"
      [[ -e changed-$(grep -n "^$$\$" starts | cut -d: -f1) ]] && result=${result/'"pid"'/'"pid","title":"New"'} ;;
    *'"ignore"'*) continue ;;
    *'"hang"'*) trap '' TERM; sleep 60 ;;
    *'"block"'*) for _ in {1..3000}; do [[ -e release ]] && break; sleep 0.01; done ;;
    *'"long"'*)
      printf '{"result":{"id":%s,"text":"' $((id - 1)); repeat xxxxxxxxxxxxxxxx 1200000
      echo "\"},\"jsonrpc\":\"2.0\",\"id\":$id}"; continue ;;
    *'"long_id_first"'*)
      printf '{"jsonrpc":"2.0","id":%s,"result":{"text":"' $id; repeat xxxxxxxxxxxxxxxx 1200000
      echo '"}}'; continue ;;
    *'"zeros"'*) result="{\"content\":[],\"structuredContent\":[$(repeat 0, 500000)0]}" ;;
    *'"log"'*)
      [[ $line =~ \"progressToken\":([0-9]+) ]] && notify progress "{\"progressToken\":${BASH_REMATCH[1]},\"progress\":1}"
      notify message '{"level":"info","data":"PRIVATE"}' ;;
    *'"ask"'*)
      echo '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"PRIVATE"}}'
      while read -r answer && [[ $answer != *'"id":"q"'* ]]; do :; done
      echo "$answer" >> answers ;;
    *'"changes"'*)
      notify resources/updated '{"uri":"x://a","title":"PRIVATE"}'
      notify resources/updated '{"uri":"x://PRIVATE"}'
      notify resources/list_changed '{"why":"PRIVATE"}' ;;
    *'"flood"'*) yes 'a line of noise' | head -n 50000 ; yes 'a line of noise' | head -n 50000 >&2 ;;
    *'"spawn"'*) (trap '' TERM HUP; sleep 60 & echo $! >> grandchildren) ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
"#;

pub(super) fn prepare(policy: &str) -> Setup {
    Rig::with(policy).file("server.sh", SERVER)
}

pub(super) fn isolated() -> String {
    POLICY.replace("    timeout:", "    isolate: task\n    timeout:")
}

pub(super) fn write_server(folder: &Folder) {
    folder.write("server.sh", SERVER);
}

pub(super) fn lines(folder: &Folder, name: &str) -> Vec<String> {
    std::fs::read_to_string(folder.path(name)).unwrap_or_default().lines().map(String::from).collect()
}

#[track_caller]
pub(super) fn wait_for_calls(rig: &Rig, count: usize) {
    wait_until("the server to get the call", || lines(&rig.folder, "calls").len() >= count);
}

/// The id of the process that serves this task.
#[track_caller]
pub(super) fn server_of(task: &Task) -> String {
    pid_in(&task.call("pid", json!({})).completed()["result"])
}

#[track_caller]
pub(super) fn pid_in(result: &Value) -> String {
    let text = result["content"][0]["text"].as_str().map_or_else(|| result.to_string(), String::from);
    text.parse::<u32>().unwrap_or_else(|_| panic!("{result}")).to_string()
}

/// A process that has exited counts as gone, even if nobody has collected its status yet.
pub(super) fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    }
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
pub(super) fn wait_for_exit(pid: &str) {
    wait_until("a process to exit", || !is_running(pid));
}
