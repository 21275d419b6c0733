//! `taskgate test`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::CheckFailed;
use super::output::OutputFile;
use crate::authoring::cases::{self, CaseSuite, JunitReport};

#[derive(clap::Args)]
#[command(
    after_help = "The cases of NAME.yaml are in NAME.cases.yaml. No tool and no upstream is contacted."
)]
pub(super) struct Args {
    /// Policy files, or folders of them
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail if no case uses one of the grants
    #[arg(long)]
    strict: bool,
}

#[derive(Default)]
struct TestRun {
    /// These are printed at the end, so that a closed pipe cannot turn a failure into a success.
    lines: Vec<String>,
    junit: JunitReport,
    clean: PassCount,
    adversarial: PassCount,
    failed: bool,
}

#[derive(Default)]
struct PassCount {
    passed: usize,
    total: usize,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (mut inputs, mut run, mut load_errors) = (Vec::new(), TestRun::default(), 0);
    for path in cases::policies(&args.policies)? {
        run.junit.start(&path);
        match CaseSuite::load(&path) {
            Ok(suite) => run.suite(&path, &suite, args.strict),
            Err(problems) => {
                write!(io::stderr(), "{}", problems.illustrated())?;
                run.junit.error(&problems.to_string());
                load_errors += 1;
            }
        }
        inputs.extend([cases::cases_of(&path), path]);
    }
    let TestRun { mut lines, junit, clean, adversarial, failed } = run;
    let empty = clean.total + adversarial.total == 0;
    let passed = !failed && !empty && load_errors == 0;
    let [clean, adversarial] = [clean, adversarial].map(|it| format!("{} of {}", it.passed, it.total));
    let counts = format!("{clean} clean and {adversarial} adversarial cases pass");
    let word = if passed { "ok" } else { "FAILED" };
    lines.push(format!("{word}: {}", if empty { "no case was run" } else { &counts }));
    let printed = lines.iter().try_for_each(|line| outln!("{line}"));
    if let Some(path) = &args.junit {
        OutputFile::document(Some(path), &inputs)?.write(&junit.into_xml()?)?;
    }
    anyhow::ensure!(load_errors == 0, "{load_errors} file(s) did not load");
    anyhow::ensure!(passed, CheckFailed);
    Ok(printed?)
}

impl TestRun {
    fn suite(&mut self, path: &Path, suite: &CaseSuite, strict: bool) {
        self.lines.push(path.display().to_string());
        if suite.cases.is_empty() {
            let fault = format!("this policy has no cases; write them in {}", suite.path.display());
            self.lines.push(format!("  FAIL  {fault}"));
            self.junit.check("it has cases", &[fault]);
            self.failed = true;
            return;
        }
        let results = suite.run();
        for case in &results {
            let class = if case.adversarial { "adversarial" } else { "clean" };
            let count = if case.adversarial { &mut self.adversarial } else { &mut self.clean };
            count.passed += usize::from(case.passed());
            count.total += 1;
            self.failed |= !case.passed();
            let word = if case.passed() { "ok" } else { "FAIL" };
            self.lines.push(format!("  {word:4}  {class:11}  {}", case.name));
            let file = suite.path.display();
            self.lines
                .extend(case.failures.iter().map(|it| format!("        {file}:{}: {}", it.line, it.message)));
            self.junit.case(suite, case);
        }
        let unused: Vec<_> =
            suite.unused_grants(&results).iter().map(|grant| format!("no case uses {grant}")).collect();
        let word = if strict { "FAIL" } else { "warn" };
        self.lines.extend(unused.iter().map(|fault| format!("  {word}  {fault}")));
        if strict {
            self.failed |= !unused.is_empty();
            self.junit.check("every grant is used", &unused);
        }
    }
}
