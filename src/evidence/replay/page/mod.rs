//! Renders an ablation as one page: the totals, a chart, and for each gate the tasks that it changes.

mod chart;
mod matched;
mod section;
mod tables;

use std::io::{self, BufWriter, Write};

use maud::{Markup, html};
use taskgate_core::{Digest, Enforcement};

use self::section::GateSection;
use super::{Caveat, ReplayObserver, ReplaySummary, ReplayedTask, RunSummary, ablation_notes};
use crate::evidence::wording::count;
use crate::html::{PAGE_END, page_start, untrusted};

/// Collects the compared tasks of each run. The first run has all gates on.
pub(crate) struct AblationPage(Vec<GateSection>);

impl AblationPage {
    pub(crate) fn new(runs: &[Enforcement]) -> Self {
        Self(runs.iter().copied().map(GateSection::new).collect())
    }

    pub(crate) fn write(
        self,
        policy_name: &str,
        policy_hash: Digest,
        summary: &ReplaySummary,
        out: impl Write,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        let named: Vec<_> = self.0.iter().map(|it| it.gates.to_string()).zip(&summary.runs).collect();
        let top = html! {
            h1 { "What each gate stops" }
            @for warning in summary.coverage.warnings() { p.notice.bad { (untrusted(&warning)) } }
            p {
                "A gate is one of the checks that an agent's call must pass before it reaches a tool. This page takes "
                (count(summary.recorded.tasks, "recorded task")) " through the policy “" (untrusted(policy_name))
                "” again: once with all gates on, and then once with each gate off. Nothing else differs between the runs."
            }
            (tables::overview(&self.0, summary))
            h2 { "Harm against work done" }
            (chart::draw(&named))
            (tables::details(&named))
        };
        write!(out, "{}{}", page_start("taskgate: what each gate stops", include_str!("style.css")), top.0)?;
        for (section, run) in self.0.into_iter().zip(&summary.runs).skip(1) {
            section.write(&run.totals, &mut out)?;
        }
        write!(out, "{}{PAGE_END}", limits(&named, policy_hash).0)?;
        out.flush()
    }
}

impl ReplayObserver for AblationPage {
    fn task(&mut self, task: ReplayedTask) -> io::Result<()> {
        self.0.iter_mut().enumerate().try_for_each(|(run, section)| section.add(&task, run))
    }
}

fn limits(runs: &[(String, &RunSummary)], policy_hash: Digest) -> Markup {
    html! {
        h2 { "What this page assumes" }
        ul #caveats {
            @for note in ablation_notes(runs) { li { (note) } }
            li { (Caveat::FAILURES_STAND) }
        }
        p.muted { "The policy's fingerprint, which changes with any edit, is " (untrusted(&policy_hash.to_string())) "." }
    }
}
