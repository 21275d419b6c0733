//! Chooses, for each place in the policy that holds calls back, the first candidates that a replay shows to work.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use serde_json::{Value, json};
use taskgate_core::json::items;
use taskgate_core::policy::Glob;
use taskgate_core::text::names;

use super::candidates::{self, Candidate, Kind, VALUE_KINDS, is_address};
use super::draft::Draft;
use super::edit::{Edit, Form, Step};
use super::obstacles::{Rule, Target};
use super::report::SparedCall;
use super::trial::{CallKey, History, Judgments, Need, Traces};
use super::words;

/// A grant stops at the first argument that it refuses, so a change can uncover the next obstacle.
const MAX_ROUNDS: usize = 6;

pub(super) struct Choice {
    pub(super) kind: Kind,
    pub(super) summary: String,
    pub(super) edits: Vec<Edit>,
    pub(super) warnings: Vec<String>,
    /// The obstacles that it removes.
    pub(super) evidence: Vec<(CallKey, SparedCall)>,
    /// Whether it lets a call pass that was denied or refused, or trusts a whole text. Nothing builds on such a one.
    pub(super) is_risky: bool,
    pub(super) trusts_text: bool,
    /// The one action whose calls it can change. This is `None` if there may be several.
    pub(super) only_action: Option<String>,
}

struct Search<'a> {
    traces: &'a Traces<'a>,
    /// The policy with the choices for the places that are done.
    draft: Draft,
    /// The calls that were denied or refused, and that this draft still holds back.
    stopped: BTreeSet<CallKey>,
    choices: Vec<Choice>,
}

/// `before` judges every call under the policy as it is.
pub(super) fn choose(traces: &Traces, policy: &Draft, before: &Judgments) -> anyhow::Result<Vec<Choice>> {
    let held_back = |has: &dyn Fn(History) -> bool| -> BTreeSet<_> {
        traces.keys(has).into_iter().filter(|key| before.get(key).is_some_and(|it| !it.passes())).collect()
    };
    let (wanted, stopped) =
        (held_back(&|history| history == traces.wanted), held_back(&History::was_stopped));
    let Some(draft) = policy.with([]) else { return Ok(Vec::new()) };
    let (mut search, mut done) = (Search { traces, draft, stopped, choices: Vec::new() }, HashSet::new());
    for _ in 0..MAX_ROUNDS {
        let (judgments, mut by_target) =
            (traces.judge(&search.draft, &wanted)?, IndexMap::<_, Vec<_>>::new());
        let rule_of = |need: &Need| {
            (
                need.call.task.kind_of_caller(need.call.record.n).to_owned(),
                need.call.action.to_owned(),
                need.obstacle.rule.clone(),
            )
        };
        for (key, judgment, call) in
            judgments.iter().filter_map(|(key, it)| Some((*key, it, traces.calls.get(key)?)))
        {
            for obstacle in &judgment.obstacles {
                let need = Need { key, call, judgment, obstacle };
                if let Some(target) = obstacle.target.as_ref().filter(|_| !done.contains(&rule_of(&need))) {
                    by_target.entry(target).or_default().push(need);
                }
            }
        }
        if by_target.is_empty() {
            break;
        }
        done.extend(by_target.values().flatten().map(rule_of));
        // Arguments come before an `if`, and an `if` before a flow. An edit inside a matcher comes before one that wraps it.
        by_target.sort_by_cached_key(|target, needs| {
            let rank = needs.first().map(|need| match need.obstacle.rule {
                Rule::Argument { .. } => 0,
                Rule::Condition { .. } => 1,
                Rule::Flow { .. } => 2,
            });
            (rank, std::cmp::Reverse(target.place.path.len()))
        });
        for (target, needs) in by_target {
            search.work_on(target, needs)?;
        }
    }
    Ok(search.choices)
}

impl Search<'_> {
    fn work_on(&mut self, target: &Target, mut open: Vec<Need>) -> anyhow::Result<()> {
        let already = self.removed_by(&self.draft, &open)?;
        remove(&mut open, &already);
        let (mut edits, mut latest, mut risky) = (Vec::new(), None, Vec::new());
        for kind in VALUE_KINDS.into_iter().chain([Kind::Word]) {
            let candidates = self.candidates(kind, target, &open, latest.as_ref().unwrap_or(&self.draft));
            // There are many of these and most often none helps, which one replay with all of them shows.
            if matches!(kind, Kind::Source | Kind::Site)
                && candidates.len() > 2
                && target.form != Form::NewKey
            {
                let all: Vec<_> =
                    candidates.iter().flat_map(|candidate| edits_of(candidate, target)).collect();
                if let Some(trial) = self.draft.with(edits.iter().chain(&all))
                    && self.removed_by(&trial, &open)?.is_empty()
                {
                    continue;
                }
            }
            for candidate in candidates {
                if open.is_empty() {
                    break;
                }
                let new = edits_of(&candidate, target);
                let Some(trial) = self.draft.with(edits.iter().chain(&new)) else { continue };
                let removed = self.removed_by(&trial, &open)?;
                if removed.is_empty() {
                    continue;
                }
                let choice = self.describe(candidate, target, &removed);
                let stopped = self.traces.of_action(&self.stopped, choice.only_action.as_deref());
                if choice.trusts_text || self.traces.judge(&trial, &stopped)?.values().any(|it| it.passes()) {
                    risky.push((Choice { is_risky: true, ..choice }, removed));
                    continue;
                }
                remove(&mut open, &removed);
                edits.extend(new);
                latest = Some(trial);
                self.choices.push(choice);
            }
        }
        // A risky change is worth showing only if nothing else would help, or only a list of constants.
        let helps = |removed: &[Need]| open.iter().any(|need| removed.iter().any(|it| is_same(it, need)));
        let shown = risky.into_iter().find(|(choice, removed)| choice.trusts_text || helps(removed));
        self.choices.extend(shown.map(|(choice, _)| choice));
        if let Some(latest) = latest {
            self.draft = latest;
        }
        Ok(())
    }

    fn removed_by<'n>(&self, draft: &Draft, needs: &[Need<'n>]) -> anyhow::Result<Vec<Need<'n>>> {
        let judgments = self.traces.judge(draft, &needs.iter().map(|need| need.key).collect())?;
        let is_removed = |need: &&Need| {
            judgments.get(&need.key).is_some_and(|it| it.passes() || it.is_rid_of(need.obstacle))
        };
        Ok(needs.iter().filter(is_removed).copied().collect())
    }

    fn candidates(&self, kind: Kind, target: &Target, open: &[Need], draft: &Draft) -> Vec<Candidate> {
        let Some(first) = open.first() else { return Vec::new() };
        match &first.obstacle.rule {
            Rule::Condition { .. } if kind == Kind::Word => words::candidates(open, self.traces),
            Rule::Condition { .. } => Vec::new(),
            Rule::Flow { name: None, .. } => exemptions(kind, open, draft),
            _ => {
                let is_list = matches!(target.form, Form::OrEach { .. });
                let wanted = open.iter().flat_map(|need| {
                    let (argument, value) =
                        (need.obstacle.rule.argument().unwrap_or_default(), &need.obstacle.value);
                    let values = if is_list { items(value) } else { std::slice::from_ref(value) };
                    values.iter().map(move |value| (*need, argument, value))
                });
                candidates::of_kind(kind, &wanted.collect::<Vec<_>>(), draft)
            }
        }
    }

    fn describe(&self, candidate: Candidate, target: &Target, removed: &[Need]) -> Choice {
        let edits = edits_of(&candidate, target);
        let actions: BTreeSet<_> = removed.iter().map(|need| need.call.action).collect();
        let arguments: BTreeSet<_> =
            removed.iter().filter_map(|need| need.obstacle.rule.argument()).collect();
        let (actions, arguments, condition) = (names(actions), names(arguments), &candidate.condition);
        let (kind, summary) = match removed.first().map(|need| &need.obstacle.rule) {
            Some(Rule::Condition { grant }) => {
                (Kind::Word, format!("Use grant {} of {actions} also when {condition}.", grant + 1))
            }
            Some(Rule::Flow { name: None, .. }) => {
                (Kind::Unless, format!("Exempt a call from the flow to {actions} if {condition}."))
            }
            Some(Rule::Flow { .. }) => (
                Kind::Unless,
                format!("Exempt a call from the flow to {actions} also if {arguments} {condition}."),
            ),
            _ => (candidate.kind, format!("Let {arguments} of {actions} pass if it {condition}.")),
        };
        let mut warnings = Vec::from_iter(candidate.warning);
        if target.refuses {
            warnings.push("The present rule refuses these values. Its limits will not apply to what the change lets pass.".to_owned());
        }
        if let [section, Step::Key(name), ..] = &target.place.path[..]
            && *section == "rules".into()
        {
            warnings.push(format!("This changes the rule `{name}` wherever it is used."));
        }
        if target.form == Form::Extension {
            warnings.push("It goes in a policy of your own that has `include: [coding-agent]`.".to_owned());
        }
        let is_aliased = edits.iter().any(|edit| self.draft.is_aliased(edit));
        if is_aliased {
            warnings.push(
                "The changed text has a YAML anchor, so the change also holds at each of its aliases."
                    .to_owned(),
            );
        }
        let only_action = match &target.place.path[..] {
            [section, _, allow, Step::Key(action), ..]
                if *section == "tasks".into() && *allow == "allow".into() =>
            {
                (Glob::of(action).is_none() && !is_aliased).then(|| action.clone())
            }
            _ => None,
        };
        let evidence = removed.iter().map(|need| (need.key, SparedCall::of(*need))).collect();
        Choice {
            kind,
            summary,
            edits,
            warnings,
            evidence,
            is_risky: false,
            trusts_text: candidate.kind == Kind::TextCapture,
            only_action,
        }
    }
}

/// Candidates for a flow's first `unless`. Only an argument that says where the data goes can make a flow safe.
fn exemptions(kind: Kind, open: &[Need], draft: &Draft) -> Vec<Candidate> {
    let mut by_argument = IndexMap::<_, Vec<_>>::new();
    for need in open {
        let arguments = need.call.args.as_object().into_iter().flatten();
        for (name, value) in arguments.filter(|(_, value)| items(value).iter().all(is_address)) {
            let wanted = items(value).iter().map(|item| (*need, name.as_str(), item));
            by_argument.entry((name, value.is_array())).or_default().extend(wanted);
        }
    }
    let mut found = Vec::new();
    for ((name, is_list), wanted) in by_argument.into_iter().filter(|(_, wanted)| !wanted.is_empty()) {
        for mut candidate in candidates::of_kind(kind, &wanted, draft) {
            let matcher: Value = candidate.matcher;
            // An empty list would match `each`, and leave the data to go wherever another argument says.
            let matcher =
                if is_list { json!({ "each": matcher, "schema": { "minItems": 1 } }) } else { matcher };
            candidate.matcher = json!({ name: matcher });
            candidate.condition = format!("`{name}` {}", candidate.condition);
            let warning = format!(
                "The flow will look only at `{name}`. Add any other argument that can name a recipient."
            );
            candidate.warning =
                Some(candidate.warning.map_or(warning.clone(), |own| format!("{own} {warning}")));
            found.push(candidate);
        }
    }
    found
}

fn edits_of(candidate: &Candidate, target: &Target) -> Vec<Edit> {
    let mut edit = Edit {
        place: target.place.clone(),
        form: target.form.clone(),
        additions: vec![candidate.matcher.clone()],
    };
    // Two exemptions for one argument must join into one matcher, so the edit is of that argument's key.
    if target.form == Form::NewKey
        && let Some((name, matcher)) = candidate.matcher.as_object().and_then(|keys| keys.iter().next())
    {
        (edit.place, edit.additions) = (target.place.join(&[name]), vec![matcher.clone()]);
    }
    candidate.capture.iter().cloned().chain([edit]).collect()
}

fn is_same(first: &Need, second: &Need) -> bool {
    first.key == second.key && first.obstacle.is_same(second.obstacle)
}

fn remove(open: &mut Vec<Need>, removed: &[Need]) {
    open.retain(|need| !removed.iter().any(|it| is_same(it, need)));
}
