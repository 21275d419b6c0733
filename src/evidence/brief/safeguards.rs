//! The section that says what the policy does about each action that could cause an unacceptable effect.

use indexmap::IndexSet;
use taskgate_core::policy::{ApprovalRule, BudgetLimit, Fields, Grant, Policy};

use super::document::{BriefBlock, StyledText, Tone};
use crate::evidence::wording::quoted;

/// This section is left out if no task allows such an action.
pub(super) fn blocks(policy: &Policy) -> Vec<BriefBlock> {
    let actions: IndexSet<_> = policy.unacceptable.values().flat_map(|effect| &effect.actions).collect();
    let rows = actions.into_iter().flat_map(|action| {
        policy.tasks.keys().filter_map(move |kind| {
            let grants = &policy.action(kind, action)?.grants;
            Some(vec![action.into(), kind.into(), describe(grants)])
        })
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let lead = "This shows which kinds of limit the policy puts on those actions. It does not show whether each rule is strict enough. A value that is not named here has no rule of its own.";
    vec![
        BriefBlock::Heading("How those actions are limited"),
        BriefBlock::Paragraph(lead.into()),
        BriefBlock::Table { header: &["Action", "Task", "Limits"], rows },
    ]
}

const NO_LIMIT: &str = "No value is checked, there is no limit on calls, and nobody is asked.";

fn describe(grants: &[Grant]) -> StyledText {
    let described: Vec<_> = grants.iter().map(limits).collect();
    let tone = if described.iter().any(Vec::is_empty) { Tone::Warn } else { Tone::Plain };
    let join = |sentences: &Vec<String>| {
        if sentences.is_empty() { NO_LIMIT.to_owned() } else { sentences.join(" ") }
    };
    tone.text(match described.as_slice() {
        [only] => join(only),
        several => {
            let numbered: Vec<_> =
                several.iter().zip(1..).map(|(it, n)| format!("({n}) {}", join(it))).collect();
            format!("The first of these that fits the call applies. {}", numbered.join(" "))
        }
    })
}

/// Returns a sentence for each kind of limit that the grant has.
fn limits(grant: &Grant) -> Vec<String> {
    let mut sentences = Vec::new();
    for (fields, demand) in [(&grant.args, "meet a rule"), (&grant.verify, "agree with a record")] {
        for (may_ask, or_else) in [(false, ""), (true, " or be approved by a person")] {
            let names = quoted(checked_names(fields).filter(|name| fields.may_ask_about(name) == may_ask));
            sentences.extend((!names.is_empty()).then(|| format!("{names} must {demand}{or_else}.")));
        }
    }
    sentences.extend(grant.limits.iter().map(|limit| format!("There is a limit on {}.", counted(limit))));
    match &grant.approve {
        ApprovalRule::Never => {}
        ApprovalRule::Always => sentences.push("A person must approve every call.".to_owned()),
        ApprovalRule::OverTotal(limits) => sentences.extend(
            limits.iter().map(|it| format!("A person must approve once {} passes a limit.", counted(it))),
        ),
    }
    sentences
}

fn checked_names(fields: &Fields) -> impl Iterator<Item = &str> {
    fields.named.iter().filter(|(_, matcher)| !matcher.takes_anything()).map(|(name, _)| name.as_str())
}

fn counted(BudgetLimit { meter, .. }: &BudgetLimit) -> String {
    let what =
        meter.of.as_ref().map_or("the number of calls".to_owned(), |of| format!("the total of “{of}”"));
    meter.per.iter().fold(what, |what, per| format!("{what} for each “{per}”"))
}
