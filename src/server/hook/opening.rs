//! The task that a conversation gets: its kind, and the parameters that the hook can fill in.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use taskgate_core::TaskRequest;
use taskgate_core::policy::Policy;
use taskgate_core::text::{names, suggest};

use super::protocol::Surroundings;

const DEFAULT_KIND: &str = "coding";
const PARAMETERS: [&str; 3] = ["root", "guard_files", "guard_data"];
/// The `root` of a conversation that has no project. Nothing lies under it.
const NO_PROJECT: &str = "/no-project";

/// The kind that `--task` names, or else the policy's only one, or else `coding`.
pub(crate) fn choose_kind<'p>(policy: &'p Policy, given: Option<&str>) -> anyhow::Result<&'p str> {
    let kinds = || policy.tasks.keys().map(String::as_str);
    let name = given.or(kinds().next().filter(|_| policy.tasks.len() == 1)).unwrap_or(DEFAULT_KIND);
    let Some((name, kind)) = policy.tasks.get_key_value(name) else {
        ensure!(given.is_some(), "choose one of the policy's kinds of task with --task: {}", names(kinds()));
        bail!("the policy has no task kind named `{name}`; {}", suggest(name, kinds()));
    };
    if let Some(other) = kind.params.keys().find(|it| !PARAMETERS.contains(&it.as_str())) {
        bail!(
            "the task kind `{name}` has the parameter `{other}`, but a hook gives only {}",
            names(PARAMETERS)
        );
    }
    Ok(name)
}

/// Returns the request, and what the user should be told about it. `own_files` are the policy's and the program.
pub(super) fn request(
    policy: &Policy,
    kind: &str,
    surroundings: &Surroundings,
    own_files: &[PathBuf],
    data: &Path,
) -> (TaskRequest, Option<String>) {
    let (project, home) = (surroundings.project.as_deref().map(real), surroundings.home.as_deref().map(real));
    // The home folder holds all of the user's files, and `/` everyone's, so neither is a project.
    let holds_home =
        |folder: &Path| folder.parent().is_none() || home.iter().any(|it| it.starts_with(folder));
    let root = project.filter(|folder| folder.is_absolute() && !holds_home(folder));
    let mut files: Vec<_> = own_files.iter().chain(&surroundings.settings).map(|path| real(path)).collect();
    files.sort();
    files.dedup();
    let text = |path: &Path| Value::from(path.to_string_lossy());
    let values = [
        root.as_deref().map_or(NO_PROJECT.into(), text),
        files.iter().map(|path| text(path)).collect(),
        json!([text(&real(data))]),
    ];
    let is_declared = |name: &str| policy.tasks.get(kind).is_some_and(|kind| kind.params.contains_key(name));
    let params = PARAMETERS.into_iter().zip(values).filter(|(name, _)| is_declared(name));
    let params = params.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let notice = (root.is_none() && is_declared("root")).then(|| {
        "taskgate: this conversation did not start in a project's folder, so it asks about every path that you \
        have not named."
            .to_owned()
    });
    (TaskRequest { kind: kind.to_owned(), params: Some(params), ..TaskRequest::default() }, notice)
}

/// Follows the links in the part of a path that exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    })
}
