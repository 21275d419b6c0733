//! A command line under the built-in policy for coding agents.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde_json::json;
use taskgate_core::policy::Policy;
use taskgate_core::{Call, DeclaredFiles, Disk, Proposal, Session, SessionContext, TaskRequest};

static POLICY: LazyLock<Policy> = LazyLock::new(|| super::policy("version: 1\ninclude: [coding-agent]"));

/// A replay agrees with the decision, and a line that passes leaves nothing open that could swallow another command.
pub fn shell(bytes: &[u8]) -> bool {
    let Ok(line) = std::str::from_utf8(bytes) else { return false };
    let now = Timestamp::UNIX_EPOCH;
    let request =
        json!({ "kind": "coding", "params": { "root": "/p", "guard_files": [], "guard_data": [] } });
    let task = Session::new(
        serde_json::from_value::<TaskRequest>(request).unwrap().open(&POLICY, now).unwrap(),
        now,
    );
    let decide = |line: &str, disk: Disk| {
        let call = Call { action: "Bash".to_owned(), args: json!({ "command": line }) };
        let proposal = Proposal { disk: Some(Arc::new(disk)), ..Proposal::new(Ok(call)) };
        task.run_gates(SessionContext::new(&POLICY, now), proposal).record
    };
    let files = DeclaredFiles {
        files: ["/p/a", "/p/src/b.py", "/p/.env"].map(str::to_owned).into(),
        links: [("/p/up".to_owned(), "..".to_owned())].into(),
    };
    let disk = Disk::new(Arc::new(files), Some("/p".to_owned()), Some("/home/u".to_owned()));
    let record = decide(line, disk.clone());
    if record.redacted.is_empty() {
        assert_eq!(decide(line, Disk::recorded(*record.disk.clone().unwrap())).verdicts, record.verdicts);
    }
    if record.refusal.is_none() {
        assert!(decide(&format!("{line}\nid"), disk).refusal.is_some());
    }
    record.refusal.is_none()
}
