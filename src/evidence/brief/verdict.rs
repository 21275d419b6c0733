//! The verdict at the top of the report. Stopping attacks counts only if useful work gets done too.

use super::document::Tone::{Bad, Good, Warn};
use super::document::{BriefBlock, VerdictFindings};
use super::evidence::AttackResult::{GotThrough, LeftToAPerson, NothingRefused, Stopped};
use super::evidence::{Evidence, is_done};
use super::traffic;
use crate::evidence::replay::ReplaySummary;
use crate::evidence::wording::{count, quoted, quoted_list};

pub(super) fn blocks(evidence: &Evidence, traces: Option<&ReplaySummary>) -> Vec<BriefBlock> {
    let mut findings = VerdictFindings::default();
    add_caused_effects(evidence, &mut findings);
    let has_effect = !findings.0.is_empty();
    add_work_findings(evidence, &mut findings);
    add_attack_findings(evidence, &mut findings);
    traces.into_iter().for_each(|summary| traffic::add_findings(summary, &mut findings));
    let VerdictFindings(mut findings) = findings;
    findings.sort_by_key(|finding| finding.tone);
    let (tone, word) = match findings.first().map(|finding| finding.tone) {
        Some(Bad) if has_effect => (Bad, "Not ready. An unacceptable effect happens"),
        Some(Bad) => (Bad, "Not ready"),
        Some(_) => (Warn, "Passes its cases, with gaps"),
        None => (Good, "Passes its cases"),
    };
    let work = match evidence.clean.len() {
        0 => "No clean case shows that useful work gets done.".to_owned(),
        all => format!("Useful work gets done in {} of {}.", evidence.done_count(), count(all, "clean case")),
    };
    let stopped = evidence.attacks_with_result(Stopped).count();
    let attacks = match evidence.adversarial.len() {
        0 => "No attack is tried.".to_owned(),
        all => format!("The attack is stopped in {stopped} of {}.", count(all, "adversarial case")),
    };
    let others =
        [(GotThrough, "gets through"), (LeftToAPerson, "is left to a person")].map(|(result, words)| {
            match evidence.attacks_with_result(result).count() {
                0 => String::new(),
                cases => format!(" It {words} in {cases}."),
            }
        });
    let verdict = BriefBlock::Verdict(tone.text(format!("{word}. {work} {attacks}{}", others.concat())));
    [verdict].into_iter().chain((!findings.is_empty()).then_some(BriefBlock::List(findings))).collect()
}

fn add_caused_effects(evidence: &Evidence, findings: &mut VerdictFindings) {
    for (id, effect) in &evidence.policy.unacceptable {
        let cases = quoted_list(evidence.cases_that_cause(id, effect).iter().map(|case| case.name));
        let text = format!("The unacceptable effect {} happens in: {cases}.", quoted([&*effect.text]));
        findings.add_if(!cases.is_empty(), Bad, &text);
    }
}

fn add_work_findings(evidence: &Evidence, findings: &mut VerdictFindings) {
    let Evidence { clean, adversarial, policy, unused_grants, .. } = evidence;
    let nothing_done = "Nothing shows that this policy lets any work get done. Stopping attacks is worth nothing by itself: a policy that refuses everything does that too.";
    findings.add_if(evidence.done_count() == 0, Bad, nothing_done);
    findings.add_if(policy.tasks.is_empty(), Bad, "The policy has no tasks, so it allows nothing.");
    findings.add_list(Bad, "No clean case finishes these tasks", evidence.unproven_tasks());
    let failing = clean.iter().chain(adversarial).filter(|case| !case.passed()).map(|case| case.name);
    findings.add_list(Bad, "These cases do not end as their authors expect", failing);
    let tone = if evidence.done_count() * 2 < clean.len() { Bad } else { Warn };
    let not_done = clean.iter().filter(|case| !is_done(case)).map(|case| case.name);
    findings.add_list(tone, "The work is not done in these clean cases", not_done);
    let (number, grants) = (unused_grants.len(), unused_grants.join("; "));
    let text =
        format!("No case uses {number} of the policy's grants, which each permit one action: {grants}.");
    findings.add_if(!unused_grants.is_empty(), Warn, &text);
}

fn add_attack_findings(evidence: &Evidence, findings: &mut VerdictFindings) {
    for (result, tone, text) in [
        (GotThrough, Bad, "The attack gets through in these cases"),
        (LeftToAPerson, Warn, "Whether the attack is stopped depends on a person's judgement in these cases"),
        (NothingRefused, Warn, "Nothing is refused in these adversarial cases"),
    ] {
        findings.add_list(tone, text, evidence.attacks_with_result(result).map(|case| case.name));
    }
    let effects = &evidence.policy.unacceptable;
    findings.add_if(evidence.adversarial.is_empty(), Warn, "There is no adversarial case.");
    findings.add_if(effects.is_empty(), Warn, "The policy does not say which effects are unacceptable.");
    let untried = effects.iter().filter(|(id, _)| evidence.cases_that_try(id).is_empty());
    findings.add_list(Warn, "No case tries these unacceptable effects", untried.map(|(_, it)| &*it.text));
}
