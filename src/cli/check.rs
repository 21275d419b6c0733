//! `taskgate check`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use taskgate_core::facts::SourceValue;
use taskgate_core::policy::{Others, Policy, Source};
use taskgate_core::text::visible;

use super::Exit;
use crate::authoring::cases::{self, Suite};
use crate::upstream::ActivePolicy;
use crate::upstream::config::{PolicyFile, Secrets};
use crate::upstream::facts::Contents;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Policy files, or their cases files
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,
    /// Do not ask for the upstreams' variables and key files, as in CI
    #[arg(long)]
    no_secrets: bool,
    /// Print what each fact file says now
    #[arg(long)]
    facts: bool,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut passed = true;
    for path in &args.policies {
        std::fs::File::open(path).map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?;
        passed &= if cases::is_cases_file(path) { check_cases(path)? } else { check(path, args)? };
    }
    Ok(Exit::passed(passed))
}

fn check(path: &Path, args: &Args) -> io::Result<bool> {
    let secrets = if args.no_secrets { Secrets::Unneeded } else { Secrets::Environment };
    let active = match PolicyFile::load(path, secrets).map(|policy| ActivePolicy::new(policy, None)) {
        Ok(Ok(active)) => active,
        Ok(Err(error)) => return writeln!(io::stderr(), "{}: {error:#}", path.display()).map(|()| false),
        Err(problems) => return write!(io::stderr(), "{}", problems.illustrated()).map(|()| false),
    };
    let policy = &active.policy;
    let mut warnings = fact_files(policy, args.facts)?;
    for (name, kind) in &policy.tasks {
        let ungranted = kind.done_when.iter().filter(|action| !kind.allow.contains_key(action));
        warnings.extend(
            ungranted
                .map(|action| format!("the task `{name}` can never be done: it does not allow `{action}`")),
        );
    }
    warnings.extend(unfillable_requests(policy));
    warnings.extend(shared_routes(policy));
    for warning in &warnings {
        writeln!(io::stderr(), "{}: warning: {}", path.display(), visible(warning))?;
    }
    if args.strict && !warnings.is_empty() {
        return Ok(false);
    }
    let (tasks, tools, facts) = (policy.tasks.len(), policy.tools.len(), policy.facts.len());
    writeln!(io::stdout(), "{}: ok (task kinds: {tasks}, tools: {tools}, facts: {facts})", path.display())?;
    Ok(true)
}

fn shared_routes(policy: &Policy) -> impl Iterator<Item = String> {
    policy.routes.twins(&policy.tools).into_iter().map(|(first, second)| {
        format!("the tools `{first}` and `{second}` have one route, so `/proxy` refuses it")
    })
}

/// A grant that refuses an argument which its tool's URL needs allows no call at all.
fn unfillable_requests(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for (task, kind) in &policy.tasks {
        for (name, action) in kind.allow.iter() {
            let Some(request) = policy.tools.get(name).and_then(|tool| tool.request.as_ref()) else {
                continue;
            };
            let slots: BTreeSet<_> = request.route.needed_slots().collect();
            for (grant, n) in
                action.grants.iter().zip(1..).filter(|(it, _)| it.args.others == Others::Refused)
            {
                warnings.extend(slots.iter().filter(|slot| !grant.args.named.contains_key(**slot)).map(|slot| {
                    format!(
                        "grant {n} of `{name}` in the task `{task}` allows no call: the tool's `request` needs `{slot}`, which `args` does not name"
                    )
                }));
            }
        }
    }
    warnings
}

fn check_cases(path: &Path) -> io::Result<bool> {
    match cases::policy_of(path).map(|policy| Suite::load(&policy)) {
        Ok(Ok(suite)) => {
            writeln!(io::stdout(), "{}: ok (cases: {})", path.display(), suite.cases.len()).map(|()| true)
        }
        Ok(Err(problems)) => write!(io::stderr(), "{}", problems.illustrated()).map(|()| false),
        Err(error) => writeln!(io::stderr(), "{}", visible(&error.to_string())).map(|()| false),
    }
}

/// A fact file may appear or change after the start, so what is wrong with one is only a warning.
fn fact_files(policy: &Policy, print: bool) -> io::Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (name, source) in
        policy.facts.iter().flat_map(|(name, fact)| fact.sources.iter().map(move |it| (name, it)))
    {
        let Source::File(file) = &source.from else { continue };
        let samples = match Contents::read(file, source.path.as_ref()) {
            Ok(Contents::Whole(sample)) => vec![(String::new(), sample)],
            Ok(Contents::Rows(rows)) => {
                rows.into_iter().map(|(key, sample)| (format!("[{}]", key.join(", ")), sample)).collect()
            }
            Err(why) => {
                warnings.push(format!("the fact `{name}` is unavailable: {why}"));
                continue;
            }
        };
        let mut found: Vec<_> = samples
            .iter()
            .filter_map(|(key, sample)| match sample {
                SourceValue::Found { value, .. } => Some((key, &**value)),
                _ => None,
            })
            .collect();
        if found.is_empty() {
            warnings.push(format!(
                "the fact `{name}` is missing: nothing in {} is selected",
                file.path.display()
            ));
        } else if print {
            found.sort_by_key(|(key, _)| *key);
            for (key, value) in found {
                writeln!(io::stdout(), "{}", visible(&format!("{name}{key} = {value}")))?;
            }
        }
    }
    Ok(warnings)
}
