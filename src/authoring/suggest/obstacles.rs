//! Reads a call's log of checks for what held it back, and for the place in the policy where that could change.

use serde_json::Value;
use taskgate_core::policy::ApprovalRule;
use taskgate_core::{Check, CheckOutcome, CheckSubject, SessionContext};

use super::draft::{Draft, is_one_check};
use super::edit::{Form, Place};
use crate::store::ReplayedCall;

/// One thing that keeps a call from passing unasked.
#[derive(Clone)]
pub(super) struct Obstacle {
    pub(super) rule: Rule,
    /// The value in doubt, the refused value, or null.
    pub(super) value: Value,
    /// This is `None` if no edit removes the obstacle without lifting some other check too.
    pub(super) target: Option<Target>,
}

/// The part of the policy that objects, named so that an edit does not change the name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Argument {
        grant: usize,
        name: String,
    },
    /// The `unless` of the flow that has this number in the log. Without a name, the flow has no `unless`.
    Flow {
        flow: usize,
        name: Option<String>,
    },
    Condition {
        grant: usize,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub(super) place: Place,
    pub(super) form: Form,
    /// Whether the matcher there refuses the value, and does not ask about it.
    pub(super) refuses: bool,
}

impl Rule {
    pub(super) fn argument(&self) -> Option<&str> {
        match self {
            Self::Argument { name, .. } => Some(name),
            Self::Flow { name, .. } => name.as_deref(),
            Self::Condition { .. } => None,
        }
    }
}

impl Obstacle {
    /// A flow that gains an `unless` still objects if it then names an argument.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (&self.rule, &other.rule) {
            (Rule::Flow { flow, name: None }, Rule::Flow { flow: other, .. }) => flow == other,
            (rule, other_rule) => rule == other_rule && self.value == other.value,
        }
    }
}

/// Whether the grant that matched has a person approve every call.
pub(super) fn always_asks(ReplayedCall { session, context, decided, .. }: &ReplayedCall) -> bool {
    let action =
        decided.proposal.as_ref().and_then(|call| context.policy.action(&session.opened.kind, &call.action));
    let grant = action.zip(decided.grant).and_then(|(action, index)| action.grants.get(index));
    grant.is_some_and(|grant| matches!(grant.approve, ApprovalRule::Always))
}

/// The obstacles in the order in which the approval gate lists its doubts.
pub(super) fn find(call: &ReplayedCall, draft: &Draft) -> Vec<Obstacle> {
    let checks = call
        .session
        .run_gates(SessionContext { logs_checks: true, ..call.context }, (call.proposal)())
        .checks;
    let mut finder = ObstacleFinder { draft, found: Vec::new() };
    let (matched, mut flows) = (call.decided.grant, 0);
    for check in &checks {
        let place = draft.place_of(check.at).filter(|_| !draft.is_built_in(check.at));
        match (&check.subject, check.outcome, matched) {
            (CheckSubject::Grant(grant), CheckOutcome::Skipped, _) => {
                let target = place.map(|it| Target {
                    place: it.join(&["if"]),
                    form: Form::Or { optional: false },
                    refuses: false,
                });
                finder.add(Rule::Condition { grant: *grant }, Value::Null, target);
            }
            _ if always_asks(call) => {}
            (CheckSubject::Grant(grant), CheckOutcome::Asks, _)
            | (CheckSubject::Grant(grant), CheckOutcome::Failed, None) => {
                finder.fields(check, place, "args", |name| Rule::Argument { grant: *grant, name });
            }
            (CheckSubject::Verify, CheckOutcome::Asks, Some(grant)) => {
                finder.fields(check, place, "verify", |name| Rule::Argument { grant, name });
            }
            (CheckSubject::Flow { .. }, outcome, Some(_)) => {
                flows += 1;
                if matches!(outcome, CheckOutcome::Asks | CheckOutcome::Failed) {
                    finder.flow(check, place, flows);
                }
            }
            _ => {}
        }
    }
    finder.found
}

struct ObstacleFinder<'a> {
    draft: &'a Draft,
    found: Vec<Obstacle>,
}

impl ObstacleFinder<'_> {
    fn add(&mut self, rule: Rule, value: Value, target: Option<Target>) {
        let obstacle = Obstacle { rule, value, target };
        if !self.found.iter().any(|earlier| earlier.is_same(&obstacle)) {
            self.found.push(obstacle);
        }
    }

    fn flow(&mut self, check: &Check, place: Option<Place>, flow: usize) {
        let unless = place.as_ref().map(|place| place.join(&["unless"]));
        if let Some(unless) = unless.filter(|unless| self.draft.node(unless).is_none()) {
            let target = Target { place: unless, form: Form::NewKey, refuses: false };
            return self.add(Rule::Flow { flow, name: None }, Value::Null, Some(target));
        }
        self.fields(check, place, "unless", |name| Rule::Flow { flow, name: Some(name) });
    }

    /// Looks at the arguments under `key` of the grant or the flow at `place`.
    fn fields(&mut self, check: &Check, place: Option<Place>, key: &str, rule: impl Fn(String) -> Rule) {
        let is_flow = matches!(check.subject, CheckSubject::Flow { .. });
        for field in check.parts.iter().filter(|it| it.outcome != CheckOutcome::Passed) {
            let (CheckSubject::Field(name)
            | CheckSubject::MissingField(name)
            | CheckSubject::UnnamedField(name)) = &field.subject
            else {
                continue;
            };
            let (rule, place) = (rule(name.clone()), place.as_ref().map(|place| place.join(&[key, name])));
            match (field.outcome, field.parts.first()) {
                (CheckOutcome::Asks, Some(matcher)) if is_flow || check.outcome == CheckOutcome::Asks => {
                    self.doubts(&rule, place.as_ref(), &mut vec![matcher]);
                }
                (CheckOutcome::Asks, _) => {}
                (CheckOutcome::Failed, Some(matcher)) => self.refusal(rule, place, matcher, !is_flow),
                _ => self.add(rule, Value::Null, None),
            }
        }
    }

    fn refusal(&mut self, rule: Rule, place: Option<Place>, check: &Check, refuses: bool) {
        let Some(matcher) = check.matcher() else { return };
        let (optional, value) = (matcher.optional, matcher.value.clone().unwrap_or_default());
        let form =
            if value.is_array() { Form::OrEach { optional, rule: None } } else { Form::Or { optional } };
        let target = place.filter(|_| !value.is_null()).map(|place| Target { place, form, refuses });
        self.add(rule, value, target);
    }

    /// Follows the checks that ask, down to each `ask`. `trail` leads from the argument's matcher to the present check.
    fn doubts(&mut self, rule: &Rule, argument: Option<&Place>, trail: &mut Vec<&Check>) {
        let Some(&check) = trail.last() else { return };
        if key_of(check) == "ask" {
            let value = check.matcher().and_then(|it| it.value.clone());
            let target = value.as_ref().and_then(|_| self.target(argument, trail));
            return self.add(rule.clone(), value.unwrap_or_default(), target);
        }
        // Only the first way for a person to pass an `any_of` is put to them.
        let ways = if key_of(check) == "any_of" { 1 } else { usize::MAX };
        for part in check.parts.iter().filter(|part| part.outcome == CheckOutcome::Asks).take(ways) {
            trail.push(part);
            self.doubts(rule, argument, trail);
            trail.pop();
        }
    }

    /// The new alternative goes beside the `ask` itself, so that the checks around it still hold. Nobody can edit a
    /// built-in rule, so for an `ask` in one it goes beside the use of that rule. The same goes for a rule of the
    /// policy's that only lists alternatives, since changing that would widen its other uses too.
    fn target(&self, argument: Option<&Place>, trail: &[&Check]) -> Option<Target> {
        let editable = trail.iter().take_while(|it| !self.draft.is_built_in(it.at)).count();
        if editable == 0 {
            return extension(trail);
        }
        let is_choice = |check: &&&Check| ["rule", "any_of", "ask"].contains(&key_of(check));
        let choices_from = trail.len() - trail.iter().rev().take_while(is_choice).count();
        let first_use =
            (choices_from..editable).find(|at| trail.get(*at).is_some_and(|it| key_of(it) == "rule"));
        let (own, built_in) = trail.split_at_checked(first_use.map_or(editable, |at| at + 1))?;
        let last = own.last()?;
        let place = if own.len() == 1 { argument?.clone() } else { self.draft.place_of(last.at)? };
        let (matcher, target) = (last.matcher()?, |place, form| Some(Target { place, form, refuses: false }));
        if built_in.is_empty()
            && let Some(list) =
                place.parent().filter(|list| own.len() > 1 && list.path.last() == Some(&"any_of".into()))
        {
            return target(list, Form::Alternatives);
        }
        if !is_one_check(self.draft.node(&place)?) {
            return None;
        }
        let parts: Vec<_> = built_in
            .iter()
            .map(|it| key_of(it))
            .filter(|key| !["rule", "any_of", "all_of", "ask"].contains(key))
            .collect();
        match parts[..] {
            [] => target(place, Form::Or { optional: matcher.optional }),
            ["each"] => {
                target(place, Form::OrEach { optional: matcher.optional, rule: matcher.rule.clone() })
            }
            _ => None,
        }
    }
}

/// Nobody can edit a grant of the built-in policy for coding agents. But if a rule beside its `ask` only lists
/// alternatives, the policy that includes it can add to those.
fn extension(trail: &[&Check]) -> Option<Target> {
    let [.., choice, _ask] = trail else { return None };
    let only_lists = |rule: &&Check| matches!(&rule.parts[..], [only] if key_of(only) == "any_of");
    let name = choice.parts.iter().filter(only_lists).find_map(|rule| rule.matcher()?.rule.as_deref())?;
    let place = Place { file: 0, path: Vec::new() }.join(&["rules", name, "any_of"]);
    Some(Target { place, form: Form::Extension, refuses: false })
}

fn key_of(check: &Check) -> &'static str {
    check.matcher().map_or("", |matcher| matcher.key)
}
