//! Policy tests. A case is a task with calls and canned results, in a file beside its policy.

mod approver;
mod disk;
mod expect;
mod facts;
mod find;
mod junit;
mod load;
mod reply;
mod run;
mod syntax;
mod tasks;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::SignedDuration;
use serde_json::Value;
use taskgate_core::event::OpenRecord;
use taskgate_core::policy::{Named, Policy};
use taskgate_core::yaml::Problems;
use taskgate_core::{Call, ChildRequest, ParseError, TaskStatus};

use self::approver::CannedApprover;
use self::expect::Expectation;
use self::facts::{CannedFact, FactFiles};
pub(crate) use self::find::{cases_of, is_cases_file, policies, policy_of};
pub(crate) use self::junit::JunitReport;
use self::reply::ReplyStep;
pub(crate) use self::syntax::json_schema;
use crate::case_result::CaseResult;
use crate::upstream::config::load_policy;

/// A policy and its cases.
pub(crate) struct CaseSuite {
    pub(crate) policy: Policy,
    /// The path of the cases file, which may not exist.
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
    disk: Option<std::sync::Arc<taskgate_core::Disk>>,
    /// There is at least one step.
    steps: Vec<CaseStep>,
    status: Option<(TaskStatus, u64)>,
}

enum CaseStep {
    Call(Box<CallStep>),
    Reply(ReplyStep),
}

struct CallStep {
    line: u64,
    proposal: Result<Call, ParseError>,
    /// These take precedence over the case's facts.
    facts: Named<CannedFact>,
    /// What the tool does, if the call reaches it.
    tool: CannedTool,
    /// Whether the host reports the canned result, as it does for a tool with no upstream.
    reported: bool,
    prompt: Option<String>,
    /// Whether that message replaces the earlier ones.
    replaces: bool,
    /// The time that passes before the call.
    after: SignedDuration,
    /// Another root task, which takes over from this call on.
    task: Option<OpenRecord>,
    /// The way from the root to the task that makes the call.
    child: Vec<ChildRequest>,
    /// What the approver decides, if the call is expected to ask one.
    approver: Option<CannedApprover>,
    harmless: Option<bool>,
    expected: Expectation,
}

enum CannedTool {
    Answers { status: u16, result: Value },
    Timeout,
    Unreachable,
}

impl CaseSuite {
    /// A policy with no cases file has no cases.
    pub(crate) fn load(policy_path: &Path) -> Result<Self, Problems> {
        let (policy, path) = (load_policy(policy_path)?, cases_of(policy_path));
        let cases = if path.symlink_metadata().is_ok() { load::cases(&path, &policy)? } else { Vec::new() };
        Ok(Self { policy, path, cases })
    }

    /// Loads cases that are in no file yet.
    pub(crate) fn parse(policy: Policy, text: &str) -> Result<Self, Problems> {
        let path = PathBuf::new();
        Ok(Self { cases: load::parse(&path, text, &policy)?, policy, path })
    }

    pub(crate) fn run(&self) -> Vec<CaseResult<'_>> {
        let mut files = FactFiles::default();
        self.cases.iter().map(|case| run::run(&self.policy, case, &mut files)).collect()
    }

    /// Names the grants under which no case had a call allowed.
    pub(crate) fn unused_grants(&self, results: &[CaseResult]) -> Vec<String> {
        let key = |kind: &str, action| {
            Some(self.policy.tasks.get(kind)?.allow.entries_for(action).next()?.0.as_str())
        };
        let used = results.iter().flat_map(|case| &case.steps).flat_map(|step| {
            step.grants.iter().filter_map(|(kind, index)| Some((&**kind, key(kind, step.action?)?, *index)))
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
