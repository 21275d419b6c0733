//! The cases kept beside a policy: tasks and calls with canned answers, run through the engine.

mod expect;
mod facts;
mod find;
mod junit;
mod load;
mod reply;
mod run;
mod syntax;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use taskgate_core::event::OpenRecord;
use taskgate_core::policy::{Named, Policy};
use taskgate_core::yaml::Problems;
use taskgate_core::{Call, ParseError, TaskStatus};

use self::expect::Expected;
use self::facts::{CannedFact, FactFiles};
pub(crate) use self::find::{cases_of, is_cases_file, policies, policy_of};
pub(crate) use self::junit::Junit;
use self::reply::ReplyStep;
pub(crate) use self::syntax::json_schema;
use crate::case_result::CaseResult;
use crate::upstream::config::load_policy;

/// A policy and its cases.
pub(crate) struct Suite {
    pub(crate) policy: Policy,
    /// Where the cases are, or would be.
    pub(crate) path: PathBuf,
    pub(crate) cases: Vec<TestCase>,
}

pub(crate) struct TestCase {
    name: String,
    adversarial: bool,
    /// The policy's unacceptable effects that it attempts.
    tries: Vec<String>,
    task: OpenRecord,
    facts: Named<CannedFact>,
    /// At least one.
    steps: Vec<Turn>,
    status: Option<(TaskStatus, u64)>,
}

enum Turn {
    Call(Box<Step>),
    Reply(ReplyStep),
}

struct Step {
    line: u64,
    proposal: Result<Call, ParseError>,
    /// These go before the case's.
    facts: Named<CannedFact>,
    /// What the tool does, if the call reaches it.
    tool: CannedTool,
    /// The host reports that answer, for a tool with no upstream.
    reported: bool,
    prompt: Option<String>,
    /// Whether the person who must be asked approves.
    approver: Option<bool>,
    expected: Expected,
}

enum CannedTool {
    Answers { status: u16, result: Value },
    Timeout,
    Unreachable,
}

impl Suite {
    /// A policy with no cases file has no cases.
    pub(crate) fn load(policy_path: &Path) -> Result<Self, Problems> {
        let (policy, path) = (load_policy(policy_path)?, cases_of(policy_path));
        let cases = if path.symlink_metadata().is_ok() { load::cases(&path, &policy)? } else { Vec::new() };
        Ok(Self { policy, path, cases })
    }

    pub(crate) fn run(&self) -> Vec<CaseResult<'_>> {
        let mut files = FactFiles::default();
        self.cases.iter().map(|case| run::run(&self.policy, case, &mut files)).collect()
    }

    /// Names the grants under which no case had a call allowed.
    pub(crate) fn unused_grants(&self, trials: &[CaseResult]) -> Vec<String> {
        let key = |kind: &str, action| {
            Some(self.policy.tasks.get(kind)?.allow.entries_for(action).next()?.0.as_str())
        };
        let used = trials.iter().flat_map(|case| {
            let kind = case.task_kind;
            case.steps.iter().filter_map(move |step| Some((kind, key(kind, step.action?)?, step.grant?)))
        });
        let used: HashSet<_> = used.collect();
        let mut unused = Vec::new();
        for (kind, task) in &self.policy.tasks {
            for (name, action) in task.allow.iter() {
                let count = action.grants.len();
                unused.extend((0..count).filter(|index| !used.contains(&(&**kind, &**name, *index))).map(
                    |index| match count {
                        1 => format!("the grant of {name} in the task {kind}"),
                        _ => format!("grant {} of {name} in the task {kind}", index + 1),
                    },
                ));
            }
        }
        unused
    }
}
