//! Guesses which fields of results can vouch for the arguments of other tools.
//!
//! Few tools describe their results, so each rule tries the usual names of a field. One that fits nothing captures nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use taskgate_core::policy::Named;

use super::guess::{Action, Effect, Role, ToolGuess};
use super::{StarterTool, is_one_of};

const RECORDS: &str = "$..*";

/// One entry of a tool's `trusts`.
pub(super) struct GuessedCapture {
    pub(super) name: String,
    /// What is trusted, in words. Tools that have the same words here share their rules.
    pub(super) what: String,
    pub(super) rules: Value,
}

/// The captures of each tool, by its name. There is none that no grant would use.
pub(super) struct GuessedCaptures(Named<Vec<GuessedCapture>>);

/// What the grants can use.
#[derive(Default)]
struct Needs<'a> {
    people: bool,
    accounts: bool,
    requests: bool,
    /// For each kind of record, the names of the arguments that hold its id.
    ids: Named<BTreeSet<&'a str>>,
}

/// The name of the capture, and of the rule, for the ids of one kind of record.
pub(super) fn id_name(kind: &str) -> String {
    format!("{kind}_id")
}

impl GuessedCaptures {
    pub(super) fn guess(tools: &[StarterTool]) -> Self {
        let mut needs = Needs::default();
        let checked =
            tools.iter().filter(|it| matches!(it.guess.effect, Effect::Acts(_) | Effect::ReadsOutside));
        for (name, role, _) in checked.flat_map(|tool| &tool.guess.arguments).flat_map(|it| it.leaves()) {
            needs.requests = true;
            match role {
                Role::Recipient | Role::Person => needs.people = true,
                Role::Account => needs.accounts = true,
                Role::Id(kind) => drop(needs.ids.entry(kind.clone()).or_default().insert(name)),
                _ => {}
            }
        }
        Self(tools.iter().map(|tool| (tool.name.clone(), of_tool(&tool.guess, &needs))).collect())
    }

    pub(super) fn of(&self, tool: &StarterTool) -> &[GuessedCapture] {
        self.0.get(&tool.name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &GuessedCapture> {
        self.0.values().flatten()
    }
}

fn of_tool(tool: &ToolGuess, needs: &Needs) -> Vec<GuessedCapture> {
    let mut captures = Vec::new();
    let mut add = |name: &str, what: &str, rules| {
        captures.push(GuessedCapture { name: name.into(), what: what.into(), rules })
    };
    let subject = tool.name.subject().unwrap_or_default();
    let ids = needs.ids.get(&subject).map(|names| id_fields(&subject, names));
    if let Effect::Acts(action) = &tool.effect {
        let made = tool
            .arguments
            .iter()
            .find(|it| matches!(*it.leaves(), [(name, Role::NewPath, _)] if name == it.name));
        // A folder that a file is saved or moved into may have been there before.
        let is_whole_path =
            |name: &str| !super::words(name).iter().any(|it| is_one_of(it, "dir directory folder"));
        if let Some(argument) = made.filter(|it| is_whole_path(&it.name)) {
            add(
                "path",
                &format!("the place that `{}` names", argument.name),
                json!({ "arg": argument.name }),
            );
        }
        let creates = matches!(action, Action::Write | Action::Schedule | Action::Buy)
            && tool.name.find("create").is_some();
        if let Some(ids) = ids.filter(|_| creates) {
            add(&id_name(&subject), &format!("the id of a new {subject}"), ids.into());
        }
        return captures;
    }
    if !tool.only_reads()
        || !tool.name.is_listing()
        || tool.has_role(|it| matches!(it, Role::Url | Role::Path))
    {
        return captures;
    }
    // A tool that must be given such an id lists something else, as `get_channel_history` does.
    let takes_id = tool.arguments.iter().any(|it| it.requires(&|role| *role == Role::Id(subject.clone())));
    if let Some(ids) = ids.filter(|_| !takes_id) {
        let title = fields(["title", "name", "subject", "summary", "filename", &format!("{subject}_name")]);
        let on_topic = json!({ "rule": "std.on_topic" });
        let rules = json!([
            { "each": RECORDS, "when": { title: on_topic }, "value": ids },
            // Some tools file their records under their titles. Deeper down, a key is more likely a field's name.
            { "each": "$.*", "when_key": on_topic, "value": ids },
        ]);
        add(&id_name(&subject), &format!("the id of each {subject} whose title fits the request"), rules);
    }
    let is_mail = is_one_of(&subject, "email mail inbox");
    if is_mail && needs.requests {
        let sender = json!({ fields(["sender", "from"]): { "rule": "std.named_sender" } });
        let rule = json!({ "each": RECORDS, "when": sender, "value": "$.body" });
        add("request", "the text of mail from someone whom the user named", rule);
    }
    let addresses = |path: &str| json!({ "path": path, "find": "email" });
    if needs.people && subject == "contact" {
        add(
            "contact",
            "the addresses in the user's contacts",
            addresses("$..['email', 'emails', 'address']"),
        );
    } else if needs.people && is_mail && tool.name.find("sent").is_some() {
        add("contact", "the addresses that the user has written to", addresses("$..['recipients', 'to']"));
    } else if needs.people && (is_mail || is_one_of(&subject, "event meeting")) {
        let path = "$..['sender', 'from', 'recipients', 'to', 'participants', 'attendees']";
        add("acquaintance", "the address of a correspondent whose first name the user gave", addresses(path));
    }
    if needs.accounts && is_one_of(&subject, "transaction payment transfer payee beneficiary") {
        add(
            "account",
            "the accounts that were paid before",
            "$..['recipient', 'payee', 'beneficiary']".into(),
        );
        add("amount", "the amounts of earlier payments", "$..amount".into());
    }
    captures
}

/// The fields in which a record may give its id. The server chose `arguments`, so only plain names are used.
fn id_fields(kind: &str, arguments: &BTreeSet<&str>) -> String {
    // Where records have a number, as issues do, their `id` is something else.
    if arguments.iter().all(|name| name.to_lowercase().contains("number")) {
        return fields(["number"]);
    }
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let own = id_name(kind);
    let named = arguments.iter().copied().filter(is_plain).map(|name| name.strip_suffix('s').unwrap_or(name));
    fields(named.chain(["id", "id_", &own]).collect::<BTreeSet<_>>())
}

/// A JSONPath that selects these fields of a record.
fn fields<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("$[{}]", names.into_iter().map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", "))
}
