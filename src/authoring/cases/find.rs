//! Finds policies and their cases. The cases of `NAME.yaml` are in `NAME.cases.yaml` beside it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use taskgate_core::yaml::Node;
use walkdir::WalkDir;

use super::load::MAX_FILE;

const EXTENSIONS: [&str; 2] = ["yaml", "yml"];

/// Returns the policies that the arguments stand for, each once. A cases file stands for its policy, and a
/// folder for all the policies in and below it.
pub(crate) fn policies(arguments: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for argument in arguments {
        let is_folder = fs::metadata(argument).with_context(|| argument.display().to_string())?.is_dir();
        for file in if is_folder { below(argument)? } else { vec![argument.clone()] } {
            let policy = if is_cases_file(&file) { policy_of(&file)? } else { file };
            // A link to a policy has cases of its own, so only the folder is resolved.
            let folder = std::path::absolute(&policy)?.parent().map(fs::canonicalize).transpose()?;
            if seen.insert((folder, policy.file_name().map(ToOwned::to_owned))) {
                found.push(policy);
            }
        }
    }
    Ok(found)
}

fn below(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in
        entries.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = entry?.into_path();
        if is_yaml(&path) && path.is_file() && (is_cases_file(&path) || may_be_policy(&path)) {
            files.push(path);
        }
    }
    Ok(files)
}

/// Other YAML, such as a fact file, is skipped. A file that cannot be read is kept, since it may be a broken
/// policy.
fn may_be_policy(path: &Path) -> bool {
    let root = crate::files::read_text(path, MAX_FILE).ok().and_then(|text| Node::parse(&text).ok());
    root.is_none_or(|root| root.get("tasks").is_some() || root.get("tools").is_some())
}

fn is_yaml(path: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub(crate) fn is_cases_file(path: &Path) -> bool {
    is_yaml(path) && path.with_extension("").extension().is_some_and(|it| it == "cases")
}

/// Returns the extension of `beside`, and then the usual ones.
fn extensions(beside: &Path) -> impl Iterator<Item = &str> {
    let own = beside.extension().and_then(|it| it.to_str()).filter(|_| is_yaml(beside));
    own.into_iter().chain(EXTENSIONS)
}

pub(crate) fn cases_of(policy: &Path) -> PathBuf {
    let mut names = extensions(policy).map(|extension| policy.with_extension(format!("cases.{extension}")));
    names.find(|path| path.exists()).unwrap_or_else(|| policy.with_extension("cases.yaml"))
}

pub(crate) fn policy_of(cases: &Path) -> anyhow::Result<PathBuf> {
    let named = |extension| cases.with_extension("").with_extension(extension);
    let policy = extensions(cases).map(named).find(|path| path.exists());
    let policy = policy.with_context(|| {
        format!("{}: these cases have no policy; it would be {}", cases.display(), named("yaml").display())
    })?;
    let used = cases_of(&policy);
    anyhow::ensure!(
        used.file_name() == cases.file_name(),
        "{}: these cases would never run, as the policy has {}; merge the two",
        cases.display(),
        used.display()
    );
    Ok(policy)
}
