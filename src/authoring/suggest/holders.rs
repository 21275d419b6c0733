//! Finds where a value stands in the recorded results that came before a call.

use serde_json::Value;
use taskgate_core::event::{CallOutcome, CallRecord, Event};
use taskgate_core::json;

use super::trial::{Need, RecordedCall};
use crate::authoring::recording::ShownOrigin;

/// How many places are kept for one value.
const MAX_HOLDERS: usize = 8;
/// A shorter value is in many results by chance.
const MIN_TELLING_CHARS: usize = 4;

pub(super) struct Holder<'t> {
    /// The call that had the result.
    pub(super) call: &'t CallRecord,
    /// The JSONPath of the field, with `[*]` for the items of any list.
    pub(super) path: String,
    /// The name of the field.
    pub(super) field: &'t str,
    /// Whether the field is the value, and not a text that has the value in it.
    pub(super) is_whole: bool,
}

/// The earliest comes first. There are none unless the journal records results.
pub(super) fn holders<'t>(call: &RecordedCall<'t>, argument: &str, value: &Value) -> Vec<Holder<'t>> {
    let (mut holders, mut calls) = (Vec::<Holder>::new(), Vec::new());
    let Some(wanted) = json::scalar_text(value).map(|text| text.to_lowercase()) else { return holders };
    for record in &call.task.records {
        let result = match &record.event {
            Event::Call(earlier) if earlier.n == call.record.n => break,
            Event::Call(earlier) => {
                calls.push(earlier);
                continue;
            }
            Event::Result(result) | Event::Report(result) if result.outcome == CallOutcome::Completed => {
                result
            }
            _ => continue,
        };
        let (Some(body), Some(&call)) = (&result.result, calls.iter().rfind(|it| it.n == result.n)) else {
            continue;
        };
        // A tool that repeats its arguments would let the agent vouch for itself.
        let mut is_echo = false;
        if let Some(proposal) = &call.proposal {
            visit_fields(&proposal.args, "$", "", &mut |text, _, _| is_echo |= text.to_lowercase() == wanted);
        }
        if is_echo {
            continue;
        }
        visit_fields(body, "$", "", &mut |text, path, field| {
            let text = text.to_lowercase();
            let (is_whole, is_telling) = (text == wanted, wanted.chars().count() >= MIN_TELLING_CHARS);
            let is_held =
                if is_telling { text.contains(&wanted) } else { is_whole && share_a_word(path, argument) };
            let is_new = || !holders.iter().any(|it| it.call.n == call.n && it.path == path);
            if is_held && holders.len() < MAX_HOLDERS && is_new() {
                holders.push(Holder { call, path: path.to_owned(), field, is_whole });
            }
        });
    }
    holders
}

/// Where the value of an obstacle first appeared, from the recorded results or else from the guard's index.
pub(super) fn origin(Need { call, judgment, obstacle, .. }: Need) -> Option<ShownOrigin> {
    let argument = obstacle.rule.argument()?;
    if let Some(holder) = holders(call, argument, &obstacle.value).first() {
        let action = holder.call.proposal.as_ref()?.action.clone();
        return Some(call.task.show_origin(holder.call.n, &action));
    }
    // A doubt does not hold its value, but an argument's doubts and its obstacles come in the same order.
    let mut obstacles = judgment.obstacles.iter().filter(|it| it.rule.argument() == Some(argument));
    let position = obstacles.position(|it| it.is_same(obstacle))?;
    call.task.origin_of(judgment.doubts.iter().filter(|doubt| doubt.arg == argument).nth(position)?)
}

/// A field whose name a JSONPath could not hold as it is, is passed over.
fn visit_fields<'v>(
    value: &'v Value,
    path: &str,
    field: &'v str,
    visit: &mut impl FnMut(&str, &str, &'v str),
) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| visit_fields(item, &format!("{path}[*]"), field, visit))
        }
        Value::Object(members) => {
            for (name, member) in members {
                let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
                if name.chars().all(is_word) && name.starts_with(|c: char| !c.is_ascii_digit()) {
                    visit_fields(member, &format!("{path}.{name}"), name, visit);
                } else if name.chars().all(|c| c.is_alphanumeric() || " _-.:/@".contains(c)) {
                    visit_fields(member, &format!("{path}['{name}']"), name, visit);
                }
            }
        }
        scalar => json::scalar_text(scalar).iter().for_each(|text| visit(text, path, field)),
    }
}

pub(super) fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// `$.sheets[*].name` shares one with `sheet`.
fn share_a_word(first: &str, second: &str) -> bool {
    words(first)
        .any(|word| words(second).any(|other| other.trim_end_matches('s') == word.trim_end_matches('s')))
}
