//! Writes the results as JUnit XML, with a test suite for each policy.

use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use taskgate_core::text::visible;

use super::CaseSuite;
use crate::case_result::CaseResult;

#[derive(Default)]
pub(crate) struct JunitReport(Vec<TestSuite>);

impl JunitReport {
    /// Starts the test suite of a policy. Whatever is added next belongs to it.
    pub(crate) fn start(&mut self, policy: &Path) {
        self.0.push(TestSuite::new(text(&policy.to_string_lossy())));
    }

    pub(crate) fn case(&mut self, suite: &CaseSuite, result: &CaseResult) {
        let failures = result.failures.iter();
        let lines: Vec<_> =
            failures.map(|it| format!("{}:{}: {}", suite.path.display(), it.line, it.message)).collect();
        let class = if result.adversarial { "adversarial" } else { "clean" };
        self.add(class, result.name, NonSuccessKind::Failure, &lines);
    }

    /// Adds a check on the whole policy, which passes if there are no `faults`.
    pub(crate) fn check(&mut self, name: &str, faults: &[String]) {
        self.add("policy", name, NonSuccessKind::Failure, faults);
    }

    /// Records that the policy or its cases did not load.
    pub(crate) fn error(&mut self, problems: &str) {
        let lines: Vec<_> = problems.lines().map(str::to_owned).collect();
        self.add("policy", "the files load", NonSuccessKind::Error, &lines);
    }

    fn add(&mut self, class: &str, name: &str, kind: NonSuccessKind, faults: &[String]) {
        let Some(suite) = self.0.last_mut() else { return };
        let status = faults.first().map_or_else(TestCaseStatus::success, |first| {
            let mut status = TestCaseStatus::non_success(kind);
            status.set_message(text(first));
            status.set_description(faults.iter().map(|line| text(line)).collect::<Vec<_>>().join("\n"));
            status
        });
        let mut case = TestCase::new(text(name), status);
        case.set_classname(format!("{}.{class}", suite.name.as_str()));
        suite.add_test_case(case);
    }

    pub(crate) fn into_xml(self) -> anyhow::Result<String> {
        let mut report = Report::new("taskgate");
        report.add_test_suites(self.0);
        Ok(report.to_string()?)
    }
}

/// XML cannot hold control characters, U+FFFE or U+FFFF.
fn text(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
