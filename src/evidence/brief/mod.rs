//! A report on a policy for the people who approve it, based on the policy, its test cases and any traces.

mod calls;
mod document;
mod evidence;
mod harm;
mod html;
mod markdown;
mod safeguards;
mod sections;
mod traffic;
mod verdict;

pub(crate) use self::document::Document;
use self::document::{BriefBlock, Tone};
pub(crate) use self::evidence::Evidence;
use crate::evidence::replay::ReplaySummary;

const LIMITS: [&str; 5] = [
    "Fixed cases show that these attempts end as stated. They do not show robustness to new attacks.",
    "This is not an independent review. It was generated from the policy and the cases that the policy's own authors chose.",
    "No model and no real tool took part in the cases. They show what the guard decides, not whether an agent finds its way to the right call.",
    "Whatever a task allows, a misled agent can do too. The guard sees only the calls that come through it, and does not judge whether what the agent writes to the user is true, unless that is itself a call.",
    "Where a value is checked against a record, the check is only as right as that record.",
];

/// `name` is the name of the policy's file.
pub(crate) fn brief(name: &str, evidence: &Evidence, traces: Option<&ReplaySummary>) -> Document {
    let mut blocks = verdict::blocks(evidence, traces);
    blocks.extend(sections::effects(evidence));
    blocks.extend(safeguards::blocks(evidence.policy));
    blocks.extend(sections::useful_work(evidence));
    blocks.extend(sections::attacks(evidence));
    blocks.extend(sections::unresolved(evidence.policy));
    blocks.extend(sections::contracts(evidence.policy));
    blocks.extend(traffic::blocks(traces));
    blocks.extend(calls::blocks(evidence));
    let (version, hash) = (env!("CARGO_PKG_VERSION"), evidence.policy.hash);
    let footer = Tone::Muted.text(format!(
        "Made by taskgate {version}. The policy's fingerprint, which changes with any edit, is {hash}."
    ));
    let limits = BriefBlock::List(LIMITS.map(Into::into).into());
    blocks.extend([
        BriefBlock::Heading("What this report cannot show"),
        limits,
        BriefBlock::Paragraph(footer),
    ]);
    Document { title: format!("Policy report: {name}"), blocks }
}
