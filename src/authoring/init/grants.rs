//! Turns the guesses about each tool into its grants.

use foldhash::HashSet;
use serde_json::{Map, Value, json};
use taskgate_core::policy::Named;
use taskgate_core::text::names;

use super::StarterTool;
use super::captures::{GuessedCaptures, id_name};
use super::guess::{Action, Argument, Effect, GuessBasis, Role, Shape, ToolGuess, is_composed};
use super::yaml::{quotation, review, string, wrapped};

const DEPTH: usize = 3;
const ASK: &str = "{ args: any, approve: true }";
/// Each use of a rule counts towards the loader's limit on matchers. This many stay within it.
const MAX_CHECKED_VALUES: usize = 8_000;

/// Leaves the tools to a person for which a very large policy has no room.
pub(super) fn fit_within_limit(tools: &mut [StarterTool]) {
    let mut room = MAX_CHECKED_VALUES;
    for guess in tools.iter_mut().map(|tool| &mut tool.guess) {
        if matches!(guess.effect, Effect::Acts(_) | Effect::ReadsOutside) {
            let values = guess.arguments.iter().flat_map(Argument::leaves).filter(|it| *it.1 != Role::Free);
            match room.checked_sub(values.count() + 1) {
                Some(left) => room = left,
                None => guess.always_ask("the policy has no room for more rules"),
            }
        }
    }
}

pub(super) struct GrantWriter<'a> {
    captured: HashSet<&'a str>,
    /// The rules that the grants so far need, besides those of `std`.
    pub(super) rules: Named<Value>,
}

impl<'a> GrantWriter<'a> {
    pub(super) fn new(captures: &'a GuessedCaptures) -> Self {
        Self { captured: captures.all().map(|it| it.name.as_str()).collect(), rules: Named::default() }
    }

    /// The tool's entry in `allow`, with its comments.
    pub(super) fn write(&mut self, tool: &StarterTool) -> String {
        let (guess, name) = (&tool.guess, string(&tool.name));
        let summary = tool.description.split_inclusive(". ").next().unwrap_or_default();
        let about = if summary.trim().is_empty() { String::new() } else { quotation(DEPTH, summary) };
        let indent = "  ".repeat(DEPTH);
        let single = |args| wrapped(DEPTH, &format!("{name}: "), &json!({ "args": args }));
        let (roles, grants) = match &guess.effect {
            Effect::Unsafe => (String::new(), format!("{indent}{name}: {ASK}\n")),
            Effect::Reads | Effect::ProbablyReads if is_composed(&tool.schema) => {
                (String::new(), single("any".into()))
            }
            Effect::Reads | Effect::ProbablyReads => {
                (String::new(), single(guess.arguments.iter().map(|it| (&it.name, "any")).collect()))
            }
            Effect::ReadsOutside => (explain_roles(guess), single(self.fields(&guess.arguments))),
            Effect::Acts(action) => {
                let condition = wrapped(DEPTH + 1, "- if: ", &condition(action, guess.topic.as_deref()));
                let args = wrapped(DEPTH + 2, "args: ", &self.fields(&guess.arguments));
                (explain_roles(guess), format!("{indent}{name}:\n{condition}{args}{indent}  - {ASK}\n"))
            }
        };
        about + &review(DEPTH, &format!("{}.{roles}", guess.why)) + &grants
    }

    fn fields(&mut self, arguments: &[Argument]) -> Value {
        arguments.iter().map(|argument| (&argument.name, self.argument(argument))).collect()
    }

    fn argument(&mut self, argument: &Argument) -> Value {
        let Value::Object(mut matcher) = self.matcher(&argument.shape) else { return "any".into() };
        let is_optional_already =
            matcher.get("rule").is_some_and(|it| it == "std.text" || it == "std.recipient");
        if let Some(default) = &argument.default {
            matcher = Map::from_iter([("any_of".into(), json!([{ "is": default }, matcher]))]);
        } else if is_optional_already {
            return matcher.into();
        }
        matcher.extend(argument.is_optional.then(|| ("optional".into(), true.into())));
        matcher.into()
    }

    fn matcher(&mut self, shape: &Shape) -> Value {
        match shape {
            Shape::Single(role, _) => self.rule(role).map_or("any".into(), |rule| json!({ "rule": rule })),
            Shape::Object(fields) => json!({ "fields": self.fields(fields) }),
            Shape::List(item) => match **item {
                // These rules take lists too.
                Shape::Single(Role::Free | Role::Recipient | Role::Text, _) => self.matcher(item),
                _ => json!({ "each": self.matcher(item) }),
            },
        }
    }

    fn rule(&mut self, role: &Role) -> Option<String> {
        let mut own = |name: &str, description: &str, first: Value| {
            let description = format!("{description}, or else be named by the user or approved by a person");
            let rule = json!({ "description": description, "any_of": [first, { "rule": "std.value" }] });
            self.rules.insert(name.to_owned(), rule);
            Some(name.to_owned())
        };
        let built_in = match role {
            Role::Free => return None,
            Role::RiskySwitch => return own("switched_off", "be false", json!({ "is": false })),
            Role::Person => return own("person", "be a known person", json!({ "rule": "std.known_person" })),
            Role::Time => {
                let schema = json!({ "type": ["string", "number"], "pattern": "^[0-9TZ :./+-]{0,35}$" });
                return own("date_or_time", "be a date or a time in digits", json!({ "schema": schema }));
            }
            Role::Id(kind) if self.captured.contains(&*id_name(kind)) => {
                let description = "belong to a record that fits the request or that this task made";
                return own(&id_name(kind), description, json!({ "seen": id_name(kind) }));
            }
            Role::Id(_) | Role::Value => "value",
            Role::Recipient => "recipient",
            Role::Url => "url",
            Role::Text => "text",
            Role::Title => "title",
            Role::Account => "account",
            Role::Amount => "amount",
            Role::Quantity => "quantity",
            Role::Path => "path",
            Role::NewPath => "new_path",
            Role::Secret => "secret",
        };
        Some(format!("std.{built_in}"))
    }
}

fn condition(action: &Action, topic: Option<&str>) -> Value {
    let rules: Vec<_> =
        action.conditions().iter().map(|it| json!({ "rule": format!("std.asks_to_{it}") })).collect();
    let asked = match &*rules {
        [] => json!({ "mentions": [action.word()] }),
        [only] => only.clone(),
        _ => json!({ "any_of": rules }),
    };
    match topic {
        Some(topic) => json!({ "all_of": [asked, { "mentions": [topic, format!("{topic}s")] }] }),
        None => asked,
    }
}

/// Says what each role was guessed from.
fn explain_roles(guess: &ToolGuess) -> String {
    let sources = [
        (GuessBasis::Name, "Role by name"),
        (GuessBasis::Schema, "By schema"),
        (GuessBasis::Description, "By description"),
        (GuessBasis::Nothing, "No role found"),
    ];
    let leaves: Vec<_> = guess.arguments.iter().flat_map(Argument::leaves).collect();
    let sentences = sources.iter().filter_map(|(source, label)| {
        let listed = names(leaves.iter().filter(|(.., evidence)| evidence == source).map(|(name, ..)| *name));
        (!listed.is_empty()).then(|| format!(" {label}: {listed}."))
    });
    sentences.collect()
}
