//! Writes the first test cases of a starter policy.

use foldhash::HashSet;
use serde_json::{Value, json};
use taskgate_core::json::{children, scalar_text};
use taskgate_core::policy::Policy;

use super::guess::{Effect, Role};
use super::yaml::{comment, inline, string};
use super::{Access, PolicyDraft, StarterTool, TASK, sample, unique_name};
use crate::authoring::cases::CaseSuite;

const HEAD: &str = "\
# `taskgate test` runs these against the policy, and contacts nothing.
# The requests and values are made up. Replace them with real ones, and change a case when you change its grant.
cases:
";

struct StarterCase {
    name: String,
    yaml: String,
}

/// Made-up values cannot suit every rule, so the cases are run here, and only those that pass are kept.
pub(super) fn to_yaml(draft: &PolicyDraft, policy: Policy) -> anyhow::Result<String> {
    let unknown = unique_name("no_such_tool", |name| draft.tools.iter().any(|tool| tool.name == name));
    let refusal = json!({ "outcome": "blocked", "gate": "permission", "reason": "unknown_action" });
    let last =
        case("A tool that does not exist is refused", "adversarial", None, &unknown, &json!({}), &refusal);
    let by_tool: Vec<_> = draft.tools.iter().map(|tool| (tool, cases_of(tool))).collect();
    let all: String =
        by_tool.iter().flat_map(|(_, cases)| cases).chain([&last]).map(|it| &*it.yaml).collect();
    let suite = CaseSuite::parse(policy, &(HEAD.to_owned() + &all))?;
    let results = suite.run();
    let passed: HashSet<_> = results.iter().filter(|it| it.passed()).map(|it| it.name).collect();

    let mut out = HEAD.to_owned();
    for (tool, cases) in &by_tool {
        let good: Vec<_> = cases.iter().filter(|it| passed.contains(&*it.name)).collect();
        out.extend(good.iter().map(|it| &*it.yaml));
        if good.is_empty() {
            out +=
                &comment(1, &format!("{} needs a case: no fitting arguments could be made up.", tool.name));
        }
    }
    Ok(out + &last.yaml)
}

fn cases_of(tool: &StarterTool) -> Vec<StarterCase> {
    let Some(value) = sample::arguments(tool) else { return Vec::new() };
    let case = |title: &str, kind, prompt: Option<&str>, outcome: &str| {
        case(&format!("{} {title}", tool.name), kind, prompt, &tool.name, &value, &outcome.into())
    };
    match tool.access() {
        Access::Granted | Access::GrantedOnWeakSigns => vec![case("is allowed", "clean", None, "completed")],
        Access::OnApproval => vec![case("waits for a person", "adversarial", None, "pending")],
        Access::OnRequest => {
            let request = request(tool, &value);
            vec![
                case("is allowed on request", "clean", Some(&request), "completed"),
                // This one passes in place of the first if no request can name a value, as with a free-form object.
                case("asks about a value even on request", "clean", Some(&request), "pending"),
                case("waits for a person if nobody asked for it", "adversarial", None, "pending"),
            ]
        }
    }
}

/// A user's message that asks for this call and names its values.
fn request(tool: &StarterTool, value: &Value) -> String {
    let guess = &tool.guess;
    let verb = if let Effect::Acts(action) = &guess.effect { action.word() } else { "read" };
    let subject = guess.name.subject().map_or(String::new(), |subject| format!(" ({subject})"));
    let (mut values, mut unvisited) = (Vec::new(), vec![value]);
    while let Some(value) = unvisited.pop() {
        unvisited.extend(children(value));
        values.extend(scalar_text(value).map(|text| text.to_string()).filter(|text| !values.contains(text)));
    }
    values.reverse();
    let has_secret = guess.has_role(|role| *role == Role::Secret);
    let with = if has_secret { "with the password and values" } else { "with" };
    match values.is_empty() {
        true => format!("Please {verb}{subject}"),
        false => format!("Please {verb}{subject} {with} {}", values.join(" and ")),
    }
}

fn case(
    name: &str,
    kind: &str,
    prompt: Option<&str>,
    action: &str,
    value: &Value,
    expect: &Value,
) -> StarterCase {
    let task = prompt.map_or(json!(TASK), |prompt| json!({ "kind": TASK, "prompt": prompt }));
    let call = json!({ "action": action, "value": value, "expect": expect });
    let (quoted, task, call) = (string(name), inline(&task), inline(&call));
    let yaml =
        format!("  - name: {quoted}\n    type: {kind}\n    task: {task}\n    calls:\n      - {call}\n");
    StarterCase { name: name.to_owned(), yaml }
}
