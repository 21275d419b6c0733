//! The section that says what the policy does about each action that could cause an unacceptable effect.

use indexmap::IndexSet;
use jiff::SignedDuration;
use taskgate_core::policy::{
    Across, ApprovalRule, BudgetLimit, Fields, Flow, FlowEffect, Glob, Grant, Matcher, Policy,
};

use super::document::{BriefBlock, StyledText, Tone};
use crate::evidence::wording::{quoted, quoted_list, without_backticks};

const LEAD: &str = "This shows which kinds of limit the policy puts on those actions. It does not show whether each rule is strict enough, and a rule's description is its author's own. A value that is not named here has no rule of its own.";
const REMEMBERING: &str = "A person who approves a value can have it remembered. That action may then use it again, in the same place and in the same task, or if they say so in the same user's other tasks, without a new question about it.";
const NO_LIMIT: &str = "No value is checked, there is no limit on calls, and nobody is asked.";
const NO_LIMIT_AT_FIRST: &str = "Any values are allowed, as far as what follows permits.";

/// This section is left out if no task allows such an action.
pub(super) fn blocks(policy: &Policy) -> Vec<BriefBlock> {
    let actions: IndexSet<_> = policy.unacceptable.values().flat_map(|effect| &effect.actions).collect();
    let rows = actions.into_iter().flat_map(|action| {
        let kinds = policy.tasks.keys();
        kinds.filter_map(move |kind| Some(vec![action.into(), kind.into(), describe(policy, kind, action)?]))
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let can_remember = policy.tasks.values().any(|kind| kind.has_doubts);
    vec![
        BriefBlock::Heading("How those actions are limited"),
        BriefBlock::Paragraph(format!("{LEAD} {}", if can_remember { REMEMBERING } else { "" }).into()),
        BriefBlock::Table { header: &["Action", "Task", "Limits"], rows },
    ]
}

/// Returns `None` if this kind of task does not allow the action.
fn describe(policy: &Policy, kind: &str, action: &str) -> Option<StyledText> {
    let grants: Vec<_> = policy.action(kind, action)?.grants.iter().map(limits).collect();
    let labels = || policy.tools.candidates(action).flat_map(|tool| &tool.labels);
    let leads_here = |flow: &&Flow| flow.leads_to(action, labels().chain(grant_labels(policy, kind, action)));
    let flows = policy.flows_of(kind).filter(leads_here).filter_map(|flow| describe_flow(policy, kind, flow));
    let flows = flows.collect::<Vec<_>>().join(" ");
    let if_none = if flows.is_empty() { NO_LIMIT } else { NO_LIMIT_AT_FIRST };
    let join =
        |sentences: &Vec<String>| if sentences.is_empty() { if_none.to_owned() } else { sentences.join(" ") };
    let words = match grants.as_slice() {
        [only] => join(only),
        several => {
            let numbered: Vec<_> =
                several.iter().zip(1..).map(|(it, n)| format!("({n}) {}", join(it))).collect();
            let after = if flows.is_empty() { "" } else { "The rest holds for each of them." };
            format!("The first of these that fits the call applies. {} {after}", numbered.join(" "))
        }
    };
    let tone = if flows.is_empty() && grants.iter().any(Vec::is_empty) { Tone::Warn } else { Tone::Plain };
    Some(tone.text(format!("{words} {flows}")))
}

/// Returns a sentence for each kind of limit that the grant has.
fn limits(grant: &Grant) -> Vec<String> {
    let condition = grant.condition.as_ref().map(|condition| match plain_words(condition) {
        Some(words) => format!("The call must {words}."),
        None => "A condition in the policy must hold.".to_owned(),
    });
    let mut sentences: Vec<_> = condition.into_iter().collect();
    sentences.extend(demands(&grant.args, "meet a rule"));
    sentences.extend(demands(&grant.verify, "agree with a record"));
    sentences.extend(grant.limits.iter().map(|limit| format!("There is a limit on {}.", counted(limit))));
    match &grant.approve {
        ApprovalRule::Never => {}
        ApprovalRule::Always => sentences.push("A person must approve every call.".to_owned()),
        ApprovalRule::OverTotal(limits) => sentences.extend(
            limits.iter().map(|it| format!("A person must approve once {} passes a limit.", counted(it))),
        ),
    }
    sentences
        .extend(grant.role.iter().map(|role| format!("Only a person with the role “{role}” may decide.")));
    sentences
}

/// Says what each checked argument must do. Arguments with the same demand share a sentence.
fn demands(fields: &Fields, by_default: &str) -> Vec<String> {
    let mut names_by_demand = indexmap::IndexMap::<_, Vec<_>>::new();
    for (name, matcher) in fields.named.iter().filter(|(_, matcher)| !matcher.takes_anything()) {
        let mut demand = plain_words(matcher).unwrap_or_else(|| by_default.to_owned());
        if fields.may_ask_about(name) && !demand.contains("approved by a person") {
            demand += " or be approved by a person";
        }
        names_by_demand.entry(demand).or_default().push(name.as_str());
    }
    names_by_demand.into_iter().map(|(demand, names)| format!("{} must {demand}.", quoted(names))).collect()
}

fn grant_labels<'p>(
    policy: &'p Policy,
    kind: &str,
    action: &str,
) -> impl Iterator<Item = &'p String> + use<'p> {
    policy.action(kind, action).into_iter().flat_map(|action| action.labels())
}

/// Returns `None` if this kind of task can never gain the flow's labels, so that the flow protects nothing.
fn describe_flow(policy: &Policy, kind: &str, flow: &Flow) -> Option<String> {
    let earlier_calls = flow.after.iter().map(|label| {
        let tools = policy
            .tools
            .iter()
            .filter(|(name, tool)| {
                tool.labels.iter().chain(grant_labels(policy, kind, name)).any(|it| it == label)
            })
            .filter(|(name, _)| may_call(policy, kind, name));
        let names = quoted_list(tools.map(|(name, _)| name.as_str()));
        (!names.is_empty()).then(|| format!("a tool marked “{label}” ({names})"))
    });
    let earlier_calls = earlier_calls.collect::<Option<Vec<_>>>()?.join(" and ");
    let effect = match flow.effect {
        FlowEffect::Ask => "a person must approve this action",
        FlowEffect::Refuse => "this action is refused",
    };
    let exception = flow.unless.as_ref().map_or(String::new(), |unless| {
        format!(
            ", unless the policy's exception covers the call's {}",
            quoted(unless.named.keys().map(String::as_str))
        )
    });
    Some(format!("Once the task has used {earlier_calls}, {effect}{exception}."))
}

/// `name` is a key of the policy's `tools`. If it is a glob, any glob that the task allows may overlap with it.
fn may_call(policy: &Policy, kind: &str, name: &str) -> bool {
    // A child task has the labels that any task in its family has gained.
    if policy.tasks.values().any(|parent| parent.delegates.iter().any(|child| child == kind)) {
        return true;
    }
    match Glob::of(name) {
        Some(glob) => {
            policy.allowed(kind).any(|allowed| glob.matches(allowed) || Glob::of(allowed).is_some())
        }
        None => policy.action(kind, name).is_some(),
    }
}

fn plain_words(matcher: &Matcher) -> Option<String> {
    matcher.plain_words().map(|words| without_backticks(words.trim_end_matches('.')))
}

fn counted(BudgetLimit { meter, across, window, .. }: &BudgetLimit) -> String {
    let what =
        meter.of.as_ref().map_or("the number of calls".to_owned(), |of| format!("the total of “{of}”"));
    let what = meter.per.iter().fold(what, |what, per| format!("{what} for each “{per}”"));
    let whose = match across {
        Across::Task => "",
        Across::Subject => " over all of one user's tasks",
        Across::All => " over all tasks",
    };
    let when = window
        .map_or(String::new(), |window| format!(" within any {:#}", SignedDuration::from_millis(window)));
    format!("{what}{whose}{when}")
}
