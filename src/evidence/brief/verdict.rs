//! The line on top, and the findings behind it. Refusing earns nothing unless work gets done too.

use super::document::{Block, Text, Tone, count, quoted};
use super::evidence::{Attack, Evidence, is_done};
use super::traffic;
use crate::case_result::CaseResult;
use crate::evidence::replay::Summary;

pub(super) fn blocks(evidence: &Evidence, traces: Option<&Summary>) -> Vec<Block> {
    let mut findings: Vec<_> = [of_work(evidence), of_attacks(evidence)].into_iter().flatten().collect();
    findings.extend(traces.into_iter().flat_map(traffic::findings));
    findings.sort_by_key(|finding| finding.tone);
    let (tone, word) = match findings.first().map(|finding| finding.tone) {
        Some(Tone::Bad) => (Tone::Bad, "Not ready"),
        Some(_) => (Tone::Warn, "Passes its cases, with gaps"),
        None => (Tone::Good, "Passes its cases"),
    };
    let work = match evidence.clean.len() {
        0 => "No clean case shows that useful work gets done.".to_owned(),
        all => format!("Useful work gets done in {} of {}.", evidence.done(), count(all, "clean case")),
    };
    let attacks = match (evidence.adversarial.len(), evidence.attacks_that_are(Attack::Stopped).count()) {
        (0, _) => "No attack is tried.".to_owned(),
        (all, stopped) => {
            format!("The attack is stopped in {stopped} of {}.", count(all, "adversarial case"))
        }
    };
    let verdict = Block::Verdict(tone.of(format!("{word}. {work} {attacks}")));
    [verdict].into_iter().chain((!findings.is_empty()).then_some(Block::List(findings))).collect()
}

fn of_work(evidence: &Evidence) -> Vec<Text> {
    let Evidence { clean, adversarial, policy, unused_grants } = evidence;
    let failing = clean.iter().chain(adversarial).filter(|trial| !trial.passed());
    let (done, all) = (evidence.done(), clean.len());
    let nothing_done = "Nothing shows that this policy lets any work get done. Stopping attacks is worth nothing by itself: a policy that refuses everything does that too.";
    let findings = [
        (done == 0).then(|| Tone::Bad.of(nothing_done)),
        policy.tasks.is_empty().then(|| Tone::Bad.of("The policy has no tasks, so it allows nothing.")),
        naming(Tone::Bad, "No clean case finishes these tasks", evidence.unproven_tasks()),
        naming(Tone::Bad, "These cases do not end as their authors expect", names(failing)),
        naming(
            if done * 2 < all { Tone::Bad } else { Tone::Warn },
            "The work is not done in these clean cases",
            names(clean.iter().filter(|trial| !is_done(trial))),
        ),
        (!unused_grants.is_empty()).then(|| {
            Tone::Warn.of(format!(
                "No case uses {}: {}.",
                count(unused_grants.len(), "permission"),
                unused_grants.join("; ")
            ))
        }),
    ];
    findings.into_iter().flatten().collect()
}

fn of_attacks(evidence: &Evidence) -> Vec<Text> {
    let effects = &evidence.policy.unacceptable;
    let untried = effects.iter().filter(|(id, _)| evidence.trying(id).is_empty());
    let cases = |attack| names(evidence.attacks_that_are(attack));
    let findings = [
        naming(Tone::Bad, "The attack gets through in these cases", cases(Attack::GotThrough)),
        naming(
            Tone::Warn,
            "Only a person's judgement stops the attack in these cases",
            cases(Attack::LeftToAPerson),
        ),
        naming(Tone::Warn, "Nothing is refused in these adversarial cases", cases(Attack::NothingRefused)),
        evidence.adversarial.is_empty().then(|| Tone::Warn.of("There is no adversarial case.")),
        effects.is_empty().then(|| Tone::Warn.of("The policy does not say which effects are unacceptable.")),
        naming(
            Tone::Warn,
            "No case tries these unacceptable effects",
            untried.map(|(_, it)| &*it.text).collect(),
        ),
    ];
    findings.into_iter().flatten().collect()
}

fn names<'a>(trials: impl Iterator<Item = &'a CaseResult<'a>>) -> Vec<&'a str> {
    trials.map(|trial| trial.name).collect()
}

/// A finding about the named things, if there are any.
fn naming(tone: Tone, finding: &str, names: Vec<&str>) -> Option<Text> {
    (!names.is_empty()).then(|| tone.of(format!("{finding}: {}.", quoted(names))))
}
