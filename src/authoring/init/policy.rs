//! Writes a starter policy as YAML.

use serde_json::{Value, json};
use taskgate_core::policy::Named;

use super::captures::{GuessedCapture, GuessedCaptures};
use super::grants::GrantWriter;
use super::yaml::{comment, entry, entry_with, inline, review, string, wrapped};
use super::{Access, PolicyDraft, StarterTool, TASK, VariableSource, members, unique_name};

const HEAD: &str = "\
# A starter policy from `taskgate init`. The agent can do only what `allow` grants, at the end of this file.
# Each REVIEW comment marks a guess: check it, and then delete the comment. A `##` comment quotes the tool's server.
# After an edit, run `taskgate check` and `taskgate test` on this file.
version: 1
include: [std]

# Where calls go. The agent never sees these values.
upstreams:
";
const TASKS: &str =
    "    # After this many refusals the task is handed off, and takes no more calls. `none` lifts the limit.
    max_blocked: 50
    allow:";

pub(super) fn to_yaml(draft: &PolicyDraft) -> String {
    let captures = GuessedCaptures::guess(&draft.tools);
    let (mut writer, mut grants) = (GrantWriter::new(&captures), String::new());
    for access in Access::ALL {
        let mut tools = draft.tools.iter().filter(|tool| tool.access() == access).peekable();
        if tools.peek().is_some() {
            grants += &format!("\n{}", comment(3, heading(access)));
            grants.extend(tools.map(|tool| format!("\n{}", writer.write(tool))));
        }
    }
    let mut out = upstreams(draft);
    if !writer.rules.is_empty() {
        out += "\n# Roles that `std` does not have.\nrules:\n";
        out.extend(writer.rules.iter().map(|(name, rule)| entry(1, name, rule)));
    }
    let (shared, anchors) = shared_captures(&captures);
    out += &shared;
    out += "\n# The tools that exist. Naming one here grants nothing.\ntools:\n";
    out.extend(draft.tools.iter().map(|tool| tool_entry(tool, captures.of(tool), &anchors)));
    if !draft.notes.is_empty() {
        out += "\n  # Left out:\n";
        out.extend(draft.notes.iter().map(|note| comment(1, note)));
    }
    out + &flow(&draft.tools) + &format!("\ntasks:\n  {TASK}:\n{TASKS}{grants}")
}

fn heading(access: Access) -> &'static str {
    match access {
        Access::Granted => "These take any values. Check that the agent may see all that they can reach.",
        Access::GrantedOnWeakSigns => {
            "These also pass with nobody asked, but the signs that they are harmless are weaker."
        }
        Access::OnRequest => {
            "These pass if the user's messages support the call. Otherwise a person is asked."
        }
        Access::OnApproval => {
            "A person approves every call of these. Delete the ones that the agent does not need."
        }
    }
}

/// The start of the policy, up to the end of `upstreams`. It loads as a policy by itself.
pub(super) fn upstreams(draft: &PolicyDraft) -> String {
    let mut out = HEAD.to_owned();
    for variable in draft.variables.needed().filter(|it| it.source != VariableSource::Optional) {
        out += &comment(1, &format!("Set {} to {}.", variable.name, variable.description));
    }
    for (name, settings) in &draft.upstreams {
        out += &format!("  {}:\n", string(name));
        out.extend(members(Some(settings)).map(|(key, value)| entry(2, key, value)));
    }
    out
}

/// Writes each capture once, with a YAML anchor. Also returns the anchors, by what the capture trusts.
fn shared_captures(captures: &GuessedCaptures) -> (String, Named<String>) {
    let (mut out, mut anchors) = (String::new(), Named::<String>::default());
    for capture in captures.all() {
        if !anchors.contains_key(&capture.what) {
            let anchor = unique_name(&capture.name, |name| anchors.values().any(|known| known == name));
            out += &review(1, &format!("trusts {}.", capture.what));
            out += &wrapped(1, &format!("{}: &{anchor} ", string(&anchor)), &capture.rules);
            anchors.insert(capture.what.clone(), anchor);
        }
    }
    let head = "\n# Parts of results that may vouch for a later argument. The tools below refer to them.\n\
        # The names of the fields are guessed too, so compare them with real results.\nx-trusts:\n";
    (if out.is_empty() { out } else { format!("{head}{out}") }, anchors)
}

fn tool_entry(tool: &StarterTool, captures: &[GuessedCapture], anchors: &Named<String>) -> String {
    let labels = &tool.guess.labels;
    let mut reasons = Named::<Vec<&str>>::default();
    labels.iter().for_each(|(label, why)| reasons.entry(why.clone()).or_default().push(label));
    let reasons: Vec<_> =
        reasons.iter().map(|(why, labels)| format!("{}, {why}", labels.join(" and "))).collect();
    let about = if labels.is_empty() { String::new() } else { review(1, &(reasons.join("; ") + ".")) };

    let mut settings = tool.entry.clone();
    settings.extend(
        (!labels.is_empty()).then(|| ("labels".into(), labels.iter().map(|(label, _)| *label).collect())),
    );
    let alias = |it: &GuessedCapture| Some(format!("{}: *{}", string(&it.name), anchors.get(&it.what)?));
    let aliases: Vec<_> = captures.iter().filter_map(alias).collect();
    if aliases.is_empty() {
        return about + &entry(1, &tool.name, &settings.into());
    }
    let trusts = format!("trusts: {{ {} }}", aliases.join(", "));
    about + &entry_with(1, &tool.name, &settings, &trusts)
}

/// A flow to every outbound tool would ask about most tasks, and the roles already check who receives a call.
/// So it leads only to the tools that have no such argument.
fn flow(tools: &[StarterTool]) -> String {
    let to: Value =
        tools.iter().filter(|tool| tool.guess.publishes()).map(|tool| tool.name.as_str()).collect();
    let after = ["untrusted", "private"];
    if to == json!([]) || !after.iter().all(|label| tools.iter().any(|tool| tool.guess.has_label(label))) {
        return String::new();
    }
    let why = "no argument of these tools says who gets the text, so they ask once the task has read an \
        outsider's text and private data.";
    format!(
        "\nflows:\n{}  - {}\n",
        review(1, why),
        inline(&json!({ "after": after, "to": to, "then": "ask" }))
    )
}
