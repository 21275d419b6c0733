//! `taskgate check`.

mod globs;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use taskgate_core::facts::SourceValue;
use taskgate_core::policy::{FactOrigin, Others, Policy};

use super::CheckFailed;
use crate::authoring::cases::{self, CaseSuite};
use crate::upstream::ActivePolicy;
use crate::upstream::config::{PolicyFile, Secrets};
use crate::upstream::facts::{FactFileContents, FactValues};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Policy files, or their cases files
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,
    /// Do not require the upstreams' environment variables and key files, for example in CI
    #[arg(long)]
    no_secrets: bool,
    /// Print the current values in each fact file
    #[arg(long)]
    facts: bool,
    /// Treat warnings as failures
    #[arg(long)]
    strict: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let mut passed = true;
    for path in &args.policies {
        std::fs::File::open(path).map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?;
        passed &= if cases::is_cases_file(path) { check_cases(path)? } else { check_policy(path, args)? };
    }
    anyhow::ensure!(passed, CheckFailed);
    Ok(())
}

fn check_policy(path: &Path, args: &Args) -> io::Result<bool> {
    let secrets = if args.no_secrets { Secrets::Unneeded } else { Secrets::Environment };
    let file = PolicyFile::load(path, secrets);
    let missing_logins = file.as_ref().map(|file| super::login::missing(file, path)).unwrap_or_default();
    let active = match file.map(|policy| ActivePolicy::new(policy, None)) {
        Ok(Ok(active)) => active,
        Ok(Err(error)) => return writeln!(io::stderr(), "{}: {error:#}", path.display()).map(|()| false),
        Err(problems) => return write!(io::stderr(), "{}", problems.illustrated()).map(|()| false),
    };
    let policy = &active.policy;
    let mut warnings = check_fact_files(policy, args.facts)?;
    for (name, kind) in &policy.tasks {
        for action in kind.done_when.iter().filter(|action| !kind.allow.contains_key(action)) {
            warnings.push(format!("the task `{name}` can never be done: it does not allow `{action}`"));
        }
    }
    warnings.extend(unusable_grants(policy));
    warnings.extend(missing_logins);
    for (first, second) in policy.routes.twins(&policy.tools) {
        warnings.push(format!("the tools `{first}` and `{second}` have one route, so `/proxy` refuses it"));
    }
    for glob in globs::coverage(policy) {
        let (heading, lines) = glob.describe();
        outln!("{}: {heading}", path.display())?;
        lines.iter().try_for_each(|line| outln!("  {line}"))?;
        warnings.extend(glob.warning());
    }
    for warning in &warnings {
        errln!("{}: warning: {warning}", path.display())?;
    }
    if args.strict && !warnings.is_empty() {
        return Ok(false);
    }
    let (tasks, tools, facts) = (policy.tasks.len(), policy.tools.len(), policy.facts.len());
    outln!("{}: ok (task kinds: {tasks}, tools: {tools}, facts: {facts})", path.display())?;
    Ok(true)
}

/// A grant allows no call at all if it refuses an argument that the tool's URL needs.
fn unusable_grants(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for (task, kind) in &policy.tasks {
        for (name, action) in kind.allow.iter() {
            let request = policy.tools.get(name).and_then(|tool| tool.request.as_ref());
            let slots: BTreeSet<_> = request.iter().flat_map(|it| it.route.required_placeholders()).collect();
            let grants = action.grants.iter().zip(1..);
            for (grant, n) in grants.filter(|(grant, _)| grant.args.others == Others::Refused) {
                for slot in slots.iter().filter(|slot| !grant.args.named.contains_key(**slot)) {
                    let why = format!("the tool's `request` needs `{slot}`, which `args` does not name");
                    warnings
                        .push(format!("grant {n} of `{name}` in the task `{task}` allows no call: {why}"));
                }
            }
        }
    }
    warnings
}

fn check_cases(path: &Path) -> io::Result<bool> {
    match cases::policy_of(path).map(|policy| CaseSuite::load(&policy)) {
        Ok(Ok(suite)) => outln!("{}: ok (cases: {})", path.display(), suite.cases.len()).map(|()| true),
        Ok(Err(problems)) => write!(io::stderr(), "{}", problems.illustrated()).map(|()| false),
        Err(error) => errln!("{error}").map(|()| false),
    }
}

/// A fact file may appear or change after the guard starts, so a problem with one is only a warning.
fn check_fact_files(policy: &Policy, print: bool) -> io::Result<Vec<String>> {
    let mut warnings = Vec::new();
    let sources = policy.facts.iter().flat_map(|(name, fact)| fact.sources.iter().map(move |it| (name, it)));
    for (name, source) in sources {
        let FactOrigin::File(file) = &source.from else { continue };
        let contents = match FactFileContents::read(file, source.path.as_ref()) {
            Ok(contents) => contents,
            Err(why) => {
                warnings.push(format!("the fact `{name}` is unavailable: {why}"));
                continue;
            }
        };
        warnings.extend(contents.warnings.iter().map(|warning| format!("in the fact `{name}`: {warning}")));
        let readings: Vec<_> = match contents.values {
            FactValues::Whole(reading) => vec![(String::new(), reading)],
            FactValues::Rows(index) => index
                .values
                .into_iter()
                .map(|(key, reading)| (format!("[{}]", key.join(", ")), reading))
                .collect(),
        };
        let mut found = Vec::new();
        for (key, reading) in &readings {
            if let SourceValue::Found { value, .. } = reading {
                found.push((key, &**value));
            }
        }
        if readings.iter().all(|(_, reading)| *reading == SourceValue::Missing) {
            let path = file.path.display();
            warnings.push(format!("the fact `{name}` is missing: nothing in {path} is selected"));
        } else if print {
            found.sort_by_key(|(key, _)| *key);
            for (key, value) in found {
                outln!("{name}{key} = {value}")?;
            }
        }
    }
    Ok(warnings)
}
