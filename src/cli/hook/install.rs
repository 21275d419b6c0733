//! `taskgate hook install` and `uninstall`, which change only taskgate's own entries in an agent's settings.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};
use similar::TextDiff;

use super::{HookFlags, settings, switches};
use crate::files::temp_file_in;
use crate::server::hook::{Agent, choose_kind};
use crate::upstream::config::load_policy;

pub(super) fn install(agent: Agent, flags: &HookFlags, dry_run: bool) -> Result<()> {
    // Under a policy that does not load, every call would be refused.
    choose_kind(&load_policy(&flags.setup()?.policy)?, flags.task.as_deref())?;
    let (path, title) = (settings::user_file(agent)?, agent.title());
    if !change(agent, &path, Some(&command(agent, flags)?), dry_run)? {
        outln!("The hook is already in {}.", path.display())?;
    } else if !dry_run {
        outln!("The hook is installed. It guards {title} from its next start.")?;
    }
    if agent == Agent::Codex && !dry_run {
        outln!(
            "Codex skips a hook until you trust it. Start `codex`, enter /hooks, and trust each of taskgate's."
        )?;
    }
    for switch in switches::turned_off(agent, &path, &std::env::current_dir()?) {
        errln!("warning: {switch}")?;
    }
    Ok(())
}

pub(super) fn uninstall(agent: Agent, dry_run: bool) -> Result<()> {
    let path = settings::user_file(agent)?;
    if !change(agent, &path, None, dry_run)? {
        outln!("The hook is not in {}.", path.display())?;
    } else if !dry_run {
        outln!("The hook is removed. Its journal is kept.")?;
    }
    Ok(())
}

/// A project can set the hook's `PATH` and `HOME`, so every path is written in full.
fn command(agent: Agent, flags: &HookFlags) -> Result<String> {
    let text =
        |path: PathBuf| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"));
    let mut words = vec![text(std::env::current_exe()?)?, "hook".to_owned(), agent.name().to_owned()];
    let setup = flags.setup()?;
    for (flag, value) in [
        ("--policy", flags.policy.as_ref().map(|_| text(setup.policy)).transpose()?),
        ("--task", flags.task.clone()),
        ("--data", Some(text(flags.folder()?.path().to_owned())?)),
        ("--approvers", setup.approvers.map(text).transpose()?),
    ] {
        words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
    }
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

/// Makes the file run `command`, or else no hook of taskgate's, and prints the change. Returns whether there is one.
fn change(agent: Agent, path: &Path, command: Option<&str>, dry_run: bool) -> Result<bool> {
    let old = settings::read(path)?;
    let new = edited(agent, &old, &settings::parse(&old, path)?, command)
        .with_context(|| format!("{} is left as it is", path.display()))?;
    if new == old {
        return Ok(false);
    }
    if !dry_run {
        write(path, &new).with_context(|| format!("{} cannot be written", path.display()))?;
    }
    let name = path.display().to_string();
    let diff =
        TextDiff::from_lines(&old, &new).unified_diff().context_radius(1).header(&name, &name).to_string();
    diff.lines().try_for_each(|line| outln!("{}", line.replace('\t', "    ")))?;
    Ok(true)
}

fn edited(agent: Agent, text: &str, parsed: &Value, command: Option<&str>) -> Result<String> {
    let root = CstRootNode::parse(text, &settings::SYNTAX)?;
    let wanted = |event: &str| {
        let command = command.filter(|_| settings::events(agent).contains(&event))?;
        Some(json!({ "hooks": [settings::entry(agent, event, command)] }))
    };
    let listed = parsed.get("hooks").and_then(Value::as_object).into_iter().flat_map(|hooks| hooks.keys());
    let others = listed.map(String::as_str).filter(|event| !settings::events(agent).contains(event));
    for event in settings::events(agent).iter().copied().chain(others) {
        let (found, wanted) = (settings::own_entries(agent, parsed, event), wanted(event));
        if found.iter().map(|it| it.group).eq(&wanted) {
            continue;
        }
        let top = root.object_value_or_set();
        ensure_once(&top, "hooks")?;
        let hooks = top.object_value_or_create("hooks").context("its `hooks` is not an object")?;
        ensure_once(&hooks, event)?;
        let groups =
            hooks.array_value_or_create(event).with_context(|| format!("its `{event}` is not a list"))?;
        // A new entry takes the place of the old one, since Codex knows the hooks that it trusts by their places.
        let place = found.first().map_or(usize::MAX, |it| it.place.0);
        for (group_index, index) in found.iter().rev().map(|it| it.place) {
            let group = groups.elements().get(group_index).and_then(CstNode::as_object);
            let Some((entries, group)) = group.and_then(|it| Some((it.array_value("hooks")?, it))) else {
                continue;
            };
            entries.elements().into_iter().nth(index).into_iter().for_each(CstNode::remove);
            if is_empty(&entries.children()) {
                group.remove();
            }
        }
        if let Some(group) = &wanted {
            groups.ensure_multiline();
            groups.insert(place.min(groups.elements().len()), input(group));
        }
        hooks.get(event).filter(|_| is_empty(&groups.children())).into_iter().for_each(|it| it.remove());
        top.get("hooks").filter(|_| is_empty(&hooks.children())).into_iter().for_each(|it| it.remove());
    }
    Ok(root.to_string())
}

/// Of two equal keys, an agent might read the one that was not changed.
fn ensure_once(object: &CstObject, key: &str) -> Result<()> {
    let count =
        object.properties().iter().filter(|it| it.decoded_name().is_some_and(|name| name == key)).count();
    ensure!(count <= 1, "it has the key `{key}` twice");
    Ok(())
}

/// Whether a list or an object holds neither a value nor a comment.
fn is_empty(children: &[CstNode]) -> bool {
    children.iter().all(|node| node.is_token() || node.is_whitespace() || node.is_newline())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

/// Replaces the file in one step. If it is a link, the file that it leads to is replaced, and keeps its permissions.
fn write(path: &Path, text: &str) -> Result<()> {
    if path.is_symlink() && !path.exists() {
        return Ok(fs::write(path, text)?);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let mut file = temp_file_in(folder, 0o600)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}
