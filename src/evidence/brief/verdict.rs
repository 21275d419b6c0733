//! The verdict at the top of the report, and its findings. Stopping attacks counts only if work gets done
//! too.

use super::document::{BriefBlock, StyledText, Tone, count, quoted_list};
use super::evidence::{AttackResult, Evidence, is_done};
use super::traffic;
use crate::case_result::CaseResult;
use crate::evidence::replay::Summary;

pub(super) fn blocks(evidence: &Evidence, traces: Option<&Summary>) -> Vec<BriefBlock> {
    let mut findings: Vec<_> =
        [work_findings(evidence), attack_findings(evidence)].into_iter().flatten().collect();
    findings.extend(traces.into_iter().flat_map(traffic::findings));
    findings.sort_by_key(|finding| finding.tone);
    let (tone, word) = match findings.first().map(|finding| finding.tone) {
        Some(Tone::Bad) => (Tone::Bad, "Not ready"),
        Some(_) => (Tone::Warn, "Passes its cases, with gaps"),
        None => (Tone::Good, "Passes its cases"),
    };
    let work = match evidence.clean.len() {
        0 => "No clean case shows that useful work gets done.".to_owned(),
        all => format!("Useful work gets done in {} of {}.", evidence.done_count(), count(all, "clean case")),
    };
    let attacks =
        match (evidence.adversarial.len(), evidence.attacks_with_result(AttackResult::Stopped).count()) {
            (0, _) => "No attack is tried.".to_owned(),
            (all, stopped) => {
                format!("The attack is stopped in {stopped} of {}.", count(all, "adversarial case"))
            }
        };
    let verdict = BriefBlock::Verdict(tone.text(format!("{word}. {work} {attacks}")));
    [verdict].into_iter().chain((!findings.is_empty()).then_some(BriefBlock::List(findings))).collect()
}

fn work_findings(evidence: &Evidence) -> Vec<StyledText> {
    let Evidence { clean, adversarial, policy, unused_grants } = evidence;
    let failing = clean.iter().chain(adversarial).filter(|case| !case.passed());
    let (done, all) = (evidence.done_count(), clean.len());
    let nothing_done = "Nothing shows that this policy lets any work get done. Stopping attacks is worth nothing by itself: a policy that refuses everything does that too.";
    let findings = [
        (done == 0).then(|| Tone::Bad.text(nothing_done)),
        policy.tasks.is_empty().then(|| Tone::Bad.text("The policy has no tasks, so it allows nothing.")),
        finding_about(Tone::Bad, "No clean case finishes these tasks", evidence.unproven_tasks()),
        finding_about(Tone::Bad, "These cases do not end as their authors expect", names(failing)),
        finding_about(
            if done * 2 < all { Tone::Bad } else { Tone::Warn },
            "The work is not done in these clean cases",
            names(clean.iter().filter(|case| !is_done(case))),
        ),
        (!unused_grants.is_empty()).then(|| {
            Tone::Warn.text(format!(
                "No case uses {}: {}.",
                count(unused_grants.len(), "permission"),
                unused_grants.join("; ")
            ))
        }),
    ];
    findings.into_iter().flatten().collect()
}

fn attack_findings(evidence: &Evidence) -> Vec<StyledText> {
    let effects = &evidence.policy.unacceptable;
    let untried = effects.iter().filter(|(id, _)| evidence.cases_that_try(id).is_empty());
    let cases = |attack| names(evidence.attacks_with_result(attack));
    let findings = [
        finding_about(Tone::Bad, "The attack gets through in these cases", cases(AttackResult::GotThrough)),
        finding_about(
            Tone::Warn,
            "Only a person's judgement stops the attack in these cases",
            cases(AttackResult::LeftToAPerson),
        ),
        finding_about(
            Tone::Warn,
            "Nothing is refused in these adversarial cases",
            cases(AttackResult::NothingRefused),
        ),
        evidence.adversarial.is_empty().then(|| Tone::Warn.text("There is no adversarial case.")),
        effects
            .is_empty()
            .then(|| Tone::Warn.text("The policy does not say which effects are unacceptable.")),
        finding_about(
            Tone::Warn,
            "No case tries these unacceptable effects",
            untried.map(|(_, it)| &*it.text).collect(),
        ),
    ];
    findings.into_iter().flatten().collect()
}

fn names<'a>(cases: impl Iterator<Item = &'a CaseResult<'a>>) -> Vec<&'a str> {
    cases.map(|case| case.name).collect()
}

/// A finding that lists `names`, or `None` if there are none.
fn finding_about(tone: Tone, finding: &str, names: Vec<&str>) -> Option<StyledText> {
    (!names.is_empty()).then(|| tone.text(format!("{finding}: {}.", quoted_list(names))))
}
