//! Puts the gates' log of checks into words, with a file and a line for each check.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use taskgate_core::text::{names, shorten};
use taskgate_core::{Check, CheckOutcome, CheckSubject, CheckedMatcher};

use crate::store::ReplayedCall;

const MAX_REQUIREMENT: usize = 300;

#[derive(Serialize)]
pub(super) struct ShownCheck {
    /// `grant`, `if`, `verify`, `flow`, `ancestor`, `field` or `matcher`.
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) file: String,
    pub(super) line: u64,
    pub(super) outcome: CheckOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) why: Option<String>,
    /// This is set where the value is not that of the check around this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) checks: Vec<ShownCheck>,
}

/// `files` are in the order in which a position counts them.
pub(super) fn show(checks: &[Check], call: &ReplayedCall, files: &[&Path]) -> Vec<ShownCheck> {
    checks.iter().filter(has_content).map(|check| show_one(check, check, call, files)).collect()
}

fn has_content(check: &&Check) -> bool {
    !matches!(check.subject, CheckSubject::Verify) || !check.parts.is_empty()
}

fn show_one(check: &Check, outer: &Check, call: &ReplayedCall, files: &[&Path]) -> ShownCheck {
    let said = |words: &str| Some(words.to_owned());
    let (kind, name, why) = match &check.subject {
        CheckSubject::Grant(index) => {
            let why = if check.outcome == CheckOutcome::Skipped { said("its `if` is false") } else { None };
            ("grant", (index + 1).to_string(), why)
        }
        CheckSubject::Condition => ("if", String::new(), None),
        CheckSubject::Verify => ("verify", String::new(), None),
        CheckSubject::Flow { after } => {
            let name = format!("after {}", names(after.iter().map(String::as_str)));
            ("flow", name, Some(flow_words(check.outcome, after, call)))
        }
        CheckSubject::Ancestor { kind }
            if check.parts.iter().all(|part| !matches!(part.subject, CheckSubject::Grant(_))) =>
        {
            (
                "ancestor",
                kind.clone(),
                said("a child can do only what this task could, and it has no grant for the action"),
            )
        }
        CheckSubject::Ancestor { kind } => ("ancestor", kind.clone(), None),
        CheckSubject::Field(name) => ("field", name.clone(), None),
        CheckSubject::MissingField(name) => ("field", name.clone(), said("the call does not have it")),
        CheckSubject::UnnamedField(name) => ("field", name.clone(), said("the policy does not name it here")),
        CheckSubject::Matcher(matcher) => {
            ("matcher", matcher_name(matcher, outer), matcher_words(check, matcher))
        }
    };
    let value = match (&check.subject, &outer.subject) {
        (CheckSubject::Field(_), _) => check.parts.first().and_then(value_of),
        (_, CheckSubject::Matcher(_)) => value_of(check).filter(|value| Some(*value) != value_of(outer)),
        _ => None,
    };
    // The entry of an ancestor has no line of its own, and is inside no other check.
    let mut places = [check.at, outer.at].into_iter().chain(check.parts.iter().map(|part| part.at));
    let at = places.find(|at| at.line > 0).unwrap_or(check.at);
    ShownCheck {
        kind,
        name,
        file: files.get(at.file).map(|path| path.display().to_string()).unwrap_or_default(),
        line: at.line,
        outcome: check.outcome,
        why,
        value: value.cloned(),
        checks: check
            .parts
            .iter()
            .filter(has_content)
            .map(|part| show_one(part, check, call, files))
            .collect(),
    }
}

fn value_of(check: &Check) -> Option<&Value> {
    check.matcher()?.value.as_ref()
}

/// Names an `as` only where it starts to apply.
fn matcher_name(matcher: &CheckedMatcher, outer: &Check) -> String {
    let rule = matcher.rule.as_ref().map_or(String::new(), |name| format!(" {name}"));
    let own_type =
        matcher.text_type.filter(|it| Some(*it) != outer.matcher().and_then(|outer| outer.text_type));
    let text_type = own_type.filter(|_| matcher.key != "as").map(|it| format!(" as {}", it.name()));
    format!("{}{rule}{}", matcher.key, text_type.unwrap_or_default())
}

fn matcher_words(check: &Check, matcher: &CheckedMatcher) -> Option<String> {
    let must = matcher.must.as_ref().map(|must| format!("must {}", shorten(must, MAX_REQUIREMENT)));
    let is_leaf = check.parts.is_empty();
    let text = matcher.value.as_ref().and_then(Value::as_str);
    let wrong_type = matcher.text_type.filter(|it| text.is_some_and(|text| it.canonical(text).is_none()));
    let cause = match check.outcome {
        _ if !is_leaf => return must,
        CheckOutcome::Passed if matcher.optional && matcher.value == Some(Value::Null) => {
            return Some("it is optional, and the value is null".to_owned());
        }
        CheckOutcome::Passed if matcher.key == "ask" => {
            "a person approved it and had that remembered".to_owned()
        }
        CheckOutcome::Failed if matcher.key == "each" => return Some("the value is not a list".to_owned()),
        CheckOutcome::Failed if let Some(wanted) = wrong_type.filter(|_| compares_by_type(matcher.key)) => {
            format!("it is not a valid `{}`", wanted.name())
        }
        CheckOutcome::Undecided => "what that needs was not recorded".to_owned(),
        CheckOutcome::NoFact => "the fact is missing, out of date, disputed or unreadable".to_owned(),
        CheckOutcome::TooLarge => "the call's work budget ran out".to_owned(),
        CheckOutcome::Broken => "the rule could not be evaluated".to_owned(),
        _ => return must,
    };
    must.map(|must| format!("{must}; {cause}"))
}

fn compares_by_type(key: &str) -> bool {
    ["prompt", "seen", "within", "is", "in", "param", "subject", "fact"].contains(&key)
}

fn flow_words(outcome: CheckOutcome, after: &[String], call: &ReplayedCall) -> String {
    let lacking = after.iter().map(String::as_str).filter(|label| !call.session.has_label(label));
    match outcome {
        CheckOutcome::Skipped => format!("the task does not have {}", names(lacking)),
        CheckOutcome::Passed => "its `unless` exempts this call, or a remembered approval does".to_owned(),
        CheckOutcome::Undecided => "its `unless` needs something that was not recorded".to_owned(),
        CheckOutcome::Asks => "it applies, and has a person decide".to_owned(),
        _ => "it applies, and refuses the call".to_owned(),
    }
}
