//! Changing a guard's policy, and deciding its journal again.

use serde_json::{Value, json};

use super::{Rig, Task};

impl Rig {
    /// Puts this policy in force.
    #[track_caller]
    pub fn adopt(&self, policy: &str) {
        self.folder.write("policy.yaml", policy);
        self.control("POST /v1/policy/reload").send().expect(200);
    }

    /// Replays `data` under this policy.
    #[track_caller]
    pub fn replay(&self, policy: &str, flags: &str) -> Value {
        self.folder.write("other.yaml", policy);
        self.folder.run(&format!("replay data --policy other.yaml --json {flags}")).json()
    }

    /// Requires that replay and ablation give the outcomes of these tasks, which are all that there are.
    #[track_caller]
    pub fn replays_as_it_ran(&self, tasks: &[&Task]) {
        let live: Value = tasks.iter().map(|task| task.outcome()).collect();
        let replay = self.folder.run("replay data --policy policy.yaml --json").json();
        let ablation = self.folder.run("ablate data --policy policy.yaml --json").json();
        for run in [&replay, &ablation["runs"][0]] {
            assert_eq!([&run["changed"], &run["undecided"], &run["tasks"]], [&json!([]), &json!([]), &live]);
        }
    }
}

/// Each change of a replay as `call was>now gate`.
pub fn changes(run: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {}>{} {}", it["call"], it["was"]["outcome"], it["now"]["outcome"], it["gate"])
    };
    run["changed"].as_array().unwrap().iter().map(|change| line(change).replace('"', "")).collect()
}
