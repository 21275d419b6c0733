//! What `suggest` found, in the form that `--json` prints.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use taskgate_core::event::Event;
use taskgate_core::text::names;
use taskgate_core::{Gate, Reason};

use super::candidates::Kind;
use super::draft::Replacement;
use super::holders;
use super::obstacles::Rule;
use super::search::Choice;
use super::trial::{CallKey, History, Judgment, Judgments, Need, RecordedCall, Traces};
use crate::authoring::recording::ShownOrigin;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(super) shadow: bool,
    pub(super) tasks: usize,
    /// The calls to spare that the policy holds back as it is.
    pub(super) to_spare: usize,
    /// The approved calls that it no longer asks about.
    pub(super) already_pass: usize,
    /// The calls that `--shadow` would look at, if it was not given.
    pub(super) unenforced: usize,
    pub(super) suggestions: Vec<Suggestion>,
    /// All the suggestions that are not risky.
    pub(super) together: Effects,
    /// The calls that still ask because of `approve: true`, by action.
    pub(super) always_approved: IndexMap<String, usize>,
    pub(super) left: Vec<Left>,
}

#[derive(Serialize)]
pub(super) struct Suggestion {
    kind: Kind,
    pub(super) summary: String,
    pub(super) risky: bool,
    #[serde(skip)]
    pub(super) trusts_text: bool,
    pub(super) warnings: Vec<String>,
    pub(super) evidence: Vec<SparedCall>,
    /// What it does if it is the only change.
    #[serde(flatten)]
    pub(super) effects: Effects,
}

#[derive(Serialize)]
pub(super) struct SparedCall {
    pub(super) call: String,
    pub(super) approval: Option<String>,
    pub(super) by: Option<String>,
    pub(super) arg: Option<String>,
    /// For an `if` this is the user's last message, and for a flow with no `unless` it is all the arguments.
    pub(super) value: Value,
    pub(super) origin: Option<ShownOrigin>,
}

#[derive(Serialize)]
pub(super) struct Effects {
    pub(super) changes: Vec<Replacement>,
    pub(super) spares: Vec<String>,
    /// The other calls that now pass. Those that were denied or refused come first.
    pub(super) newly_allows: Vec<OtherCall>,
    /// The calls that were denied or refused, and that might now pass, because something was not recorded.
    pub(super) might_allow: Vec<OtherCall>,
    pub(super) newly_holds_back: Vec<OtherCall>,
}

#[derive(Serialize)]
pub(super) struct OtherCall {
    pub(super) call: String,
    pub(super) action: String,
    pub(super) args: Value,
    pub(super) was: History,
}

/// Calls that no suggestion spares, for one reason.
#[derive(Serialize)]
pub(super) struct Left {
    pub(super) action: String,
    pub(super) why: String,
    pub(super) calls: Vec<String>,
}

impl Report {
    pub(super) fn new(
        traces: &Traces,
        before: &Judgments,
        after: &Judgments,
        changes: Vec<Replacement>,
    ) -> Self {
        let count = |history, passes| {
            let keys = traces.keys(|it| it == history);
            keys.iter().filter(|key| before.get(key).is_some_and(|it| it.passes() == passes)).count()
        };
        let shadow = traces.wanted == History::Unenforced;
        let (mut always_approved, mut left) = (IndexMap::new(), IndexMap::<_, Vec<_>>::new());
        for (key, call) in traces.calls.iter().filter(|(_, call)| call.history == traces.wanted) {
            match after.get(key).filter(|judgment| !judgment.passes()) {
                Some(judgment)
                    if judgment.always_asks
                        && judgment.obstacles.is_empty()
                        && judgment.fate.gate == Some(Gate::Approval) =>
                {
                    *always_approved.entry(call.action.to_owned()).or_default() += 1;
                }
                Some(judgment) => {
                    left.entry((call.action, why_left(*key, call, judgment))).or_default().push(call.id())
                }
                None => {}
            }
        }
        Self {
            shadow,
            tasks: traces.tasks.len(),
            to_spare: count(traces.wanted, false),
            already_pass: if shadow { 0 } else { count(History::Approved, true) },
            unenforced: if shadow { 0 } else { count(History::Unenforced, false) },
            suggestions: Vec::new(),
            together: Effects::of(traces, changes, before, after, |_| true),
            always_approved,
            left: left
                .into_iter()
                .map(|((action, why), calls)| Left { action: action.to_owned(), why, calls })
                .collect(),
        }
    }

    /// `alone` judges the calls with only this change made.
    pub(super) fn add(
        &mut self,
        traces: &Traces,
        choice: Choice,
        changes: Vec<Replacement>,
        before: &Judgments,
        alone: &Judgments,
    ) {
        let Choice { kind, summary, warnings, evidence, is_risky, trusts_text, .. } = choice;
        let actions: Vec<_> =
            evidence.iter().filter_map(|(key, _)| traces.calls.get(key)).map(|call| call.action).collect();
        let effects = Effects::of(traces, changes, before, alone, |action| actions.contains(&action));
        // A risky change is in no set of changes, so it is of use only if it works by itself.
        if is_risky && effects.spares.is_empty() {
            return;
        }
        let evidence = evidence.into_iter().map(|(_, evidence)| evidence).collect();
        self.suggestions.push(Suggestion {
            kind,
            summary,
            risky: is_risky,
            trusts_text,
            warnings,
            evidence,
            effects,
        });
        self.suggestions.sort_by_key(|it| (it.risky, std::cmp::Reverse(it.evidence.len())));
    }
}

impl SparedCall {
    pub(super) fn of(need: Need) -> Self {
        let Need { call, judgment, obstacle, .. } = need;
        let answer = call.task.answer_to(call.record);
        Self {
            call: call.id(),
            approval: answer.map(|answer| format!("{}-a{}", call.task.id, answer.n)),
            by: answer.and_then(|answer| answer.by.clone()),
            arg: obstacle.rule.argument().map(str::to_owned),
            value: match obstacle.rule {
                Rule::Condition { .. } => judgment.prompts.last().cloned().into(),
                Rule::Flow { name: None, .. } => call.args.clone(),
                _ => obstacle.value.clone(),
            },
            origin: holders::origin(need),
        }
    }
}

impl Effects {
    fn of(
        traces: &Traces,
        changes: Vec<Replacement>,
        before: &Judgments,
        after: &Judgments,
        is_changed: impl Fn(&str) -> bool,
    ) -> Self {
        let (spares, newly_allows, might_allow, newly_holds_back) = Default::default();
        let mut effects = Self { changes, spares, newly_allows, might_allow, newly_holds_back };
        for (key, call) in traces.calls.iter().filter(|_| !effects.changes.is_empty()) {
            let Some((before, after)) = before.get(key).zip(after.get(key)) else { continue };
            let list = match (before.passes(), after.passes()) {
                (false, true) if call.history == traces.wanted => {
                    effects.spares.push(call.id());
                    continue;
                }
                (false, true) => &mut effects.newly_allows,
                (true, false) => &mut effects.newly_holds_back,
                _ if call.history.was_stopped()
                    && after.is_undecided()
                    && (!before.is_undecided() || is_changed(call.action)) =>
                {
                    &mut effects.might_allow
                }
                _ => continue,
            };
            list.push(OtherCall {
                call: call.id(),
                action: call.action.to_owned(),
                args: call.args.clone(),
                was: call.history,
            });
        }
        effects.newly_allows.sort_by_key(|call| call.was);
        effects
    }
}

impl RecordedCall<'_> {
    fn id(&self) -> String {
        self.task.call_id(self.record.n)
    }
}

fn why_left(key: CallKey, call: &RecordedCall, judgment: &Judgment) -> String {
    let arguments: indexmap::IndexSet<_> =
        judgment.obstacles.iter().filter_map(|it| it.rule.argument()).collect();
    let has_flow = judgment.obstacles.iter().any(|it| matches!(it.rule, Rule::Flow { .. }));
    match (judgment.fate.gate, judgment.fate.reason) {
        _ if judgment.is_undecided() => {
            "an argument, a fact or a result that a check needs was not recorded".to_owned()
        }
        (_, Some(Reason::UnknownAction)) => "the policy has no such tool".to_owned(),
        (_, Some(Reason::ActionNotAllowed)) if judgment.obstacles.is_empty() => {
            "the task kind has no grant for it, and only you can decide to add one".to_owned()
        }
        (_, reason) if reason == Some(Reason::ActionNotAllowed) || judgment.always_asks => {
            "a grant's `if` is false, and no word of the request would do".to_owned()
        }
        (Some(Gate::Permission | Gate::Approval), _) if !arguments.is_empty() => {
            let mut origins = judgment
                .obstacles
                .iter()
                .map(|obstacle| holders::origin(Need { key, call, judgment, obstacle }));
            let has_results =
                call.task.records.iter().any(
                    |it| matches!(&it.event, Event::Result(it) | Event::Report(it) if it.result.is_some()),
                );
            let has_origin = !has_results && origins.any(|origin| origin.is_some());
            let origin =
                if has_origin { "; with `journal.results` on, a capture could be tried" } else { "" };
            format!("no narrow change was found for {}{origin}", names(arguments))
        }
        _ if has_flow => "a flow applies, and no narrow `unless` was found".to_owned(),
        (_, Some(Reason::ApprovalRequired)) => "the grant has a person approve it past a total".to_owned(),
        (_, reason) => {
            format!("it is refused as `{}`, which no suggestion lifts", reason.map_or("", Reason::name))
        }
    }
}
