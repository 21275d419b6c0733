//! `taskgate test`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use taskgate_core::text::visible;

use super::Exit;
use super::output::Output;
use crate::authoring::cases::{self, Junit, Suite};

#[derive(clap::Args)]
#[command(
    after_help = "The cases of NAME.yaml are in NAME.cases.yaml. No tool and no upstream is contacted."
)]
pub(super) struct Args {
    /// Policy files, or folders of them
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,
    /// Write the results as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail if a grant is used by no case
    #[arg(long)]
    strict: bool,
}

#[derive(Default)]
struct Run {
    /// Printed at the end, so that a reader who leaves early cannot turn a failure into a success.
    lines: Vec<String>,
    junit: Junit,
    /// Passed and run: the clean cases, and the adversarial ones.
    clean: (usize, usize),
    adversarial: (usize, usize),
    failed: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    let (mut inputs, mut run, mut unloadable) = (Vec::new(), Run::default(), 0);
    for path in cases::policies(&args.policies)? {
        run.junit.start(&path);
        match Suite::load(&path) {
            Ok(suite) => run.suite(&path, &suite, args.strict),
            Err(problems) => {
                write!(io::stderr(), "{}", problems.illustrated())?;
                run.junit.error(&problems.to_string());
                unloadable += 1;
            }
        }
        inputs.extend([cases::cases_of(&path), path]);
    }
    let Run { mut lines, junit, clean, adversarial, failed } = run;
    let empty = clean.1 + adversarial.1 == 0;
    let passed = !failed && !empty && unloadable == 0;
    lines.push(if empty {
        "FAILED: no case was run".to_owned()
    } else {
        let word = if passed { "ok" } else { "FAILED" };
        format!(
            "{word}: {} of {} clean and {} of {} adversarial cases pass",
            clean.0, clean.1, adversarial.0, adversarial.1
        )
    });
    let printed = lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", visible(line)));
    if let Some(path) = &args.junit {
        Output::document(Some(path), &inputs)?.write(&junit.into_xml()?)?;
    }
    anyhow::ensure!(unloadable == 0, "{unloadable} file(s) did not load");
    if passed {
        printed?;
    }
    Ok(Exit::passed(passed))
}

impl Run {
    fn suite(&mut self, path: &Path, suite: &Suite, strict: bool) {
        self.lines.push(path.display().to_string());
        if suite.cases.is_empty() {
            let fault = format!("this policy has no cases; write them in {}", suite.path.display());
            self.lines.push(format!("  FAIL  {fault}"));
            self.junit.check("it has cases", &[fault]);
            self.failed = true;
            return;
        }
        let trials = suite.run();
        for trial in &trials {
            let (class, count) = if trial.adversarial {
                ("adversarial", &mut self.adversarial)
            } else {
                ("clean", &mut self.clean)
            };
            *count = (count.0 + usize::from(trial.passed()), count.1 + 1);
            self.failed |= !trial.passed();
            let word = if trial.passed() { "ok" } else { "FAIL" };
            self.lines.push(format!("  {word:4}  {class:11}  {}", trial.name));
            let place = suite.path.display();
            self.lines.extend(
                trial.failures.iter().map(|it| format!("        {place}:{}: {}", it.line, it.message)),
            );
            self.junit.trial(suite, trial);
        }
        let unused: Vec<_> =
            suite.unused_grants(&trials).iter().map(|grant| format!("no case uses {grant}")).collect();
        self.lines.extend(
            unused.iter().map(|fault| format!("  {}  {fault}", if strict { "FAIL" } else { "warn" })),
        );
        if strict {
            self.failed |= !unused.is_empty();
            self.junit.check("every grant is used", &unused);
        }
    }
}
