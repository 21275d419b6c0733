//! Writes a starter policy as YAML.

use serde_json::{Value, json};

use super::yaml::{comment_line, entry, inline, string};
use super::{PolicyDraft, StarterTool, TASK, members};

const HEAD: &str = "\
# A starter policy from `taskgate init`. The agent can do only what `allow` grants, at the end of this file.
# After an edit, run `taskgate check` and `taskgate test` on it.
version: 1

# Where calls go. The agent never sees these values.
upstreams:
";
const TOOLS: &str = "
# The tools that exist. Naming one here grants nothing.
tools:
";
const GRANTS: &str =
    "    # `any` takes every value that the tool's schema does. Narrow it with a matcher, such as
    # `{ is: main }` or `{ in: [a, b] }`, and limit a grant with `max_calls: 3`.
    allow:
";

pub(super) fn to_yaml(draft: &PolicyDraft) -> String {
    let mut out = upstreams(draft) + TOOLS;
    out.extend(draft.entries.iter().map(|(name, tool)| entry(1, name, tool)));
    if !draft.notes.is_empty() {
        out += "\n  # Left out:\n";
        out.extend(draft.notes.iter().map(|note| comment_line(1, note)));
    }
    out += &format!("\ntasks:\n  {TASK}:\n");
    out += "    # After this many refusals the task is handed off, and takes no more calls. `none` lifts the limit.\n";
    out += "    max_blocked: 50\n";
    out += GRANTS;
    let (granted, withheld): (Vec<_>, Vec<_>) = draft.tools.iter().partition(|tool| tool.withheld.is_none());
    if !granted.is_empty() {
        out += "      # These look as if they only read. Check that, and that the agent may see all they can reach.\n";
        out.extend(granted.into_iter().map(grant));
    }
    if !withheld.is_empty() {
        out += "\n      # Not granted. To grant one, remove the `# ` before its name.\n";
        out.extend(withheld.into_iter().map(grant));
    }
    out
}

/// The start of the policy, up to the end of `upstreams`. It loads as a policy by itself.
pub(super) fn upstreams(draft: &PolicyDraft) -> String {
    let mut out = HEAD.to_owned();
    for (name, description) in draft.variables.needed() {
        out += &comment_line(1, &format!("Set {name} to {description}."));
    }
    for (name, settings) in &draft.upstreams {
        out += &format!("  {}:\n", string(name));
        out.extend(members(Some(settings)).map(|(key, value)| entry(2, key, value)));
    }
    out
}

fn grant(tool: &StarterTool) -> String {
    let named: Value =
        members(tool.schema.get("properties")).map(|(name, _)| (name.clone(), "any")).collect();
    let is_composed = ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| tool.schema.get(key).is_some());
    let grant = json!({ "args": if is_composed { "any".into() } else { named } });
    let line = format!("{}: {}\n", string(&tool.name), inline(&grant));
    let summary = tool.description.split_inclusive(". ").next().unwrap_or_default();
    let about = if summary.trim().is_empty() { String::new() } else { comment_line(3, summary) };
    match &tool.withheld {
        None => format!("{about}      {line}"),
        Some(why) => format!("\n{about}{}      # {line}", comment_line(3, &format!("Withheld: {why}."))),
    }
}
