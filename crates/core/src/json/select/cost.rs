//! Works out what a JSONPath costs on a value, before it is run there.
//!
//! The `serde_json_path` crate cannot be stopped. So before a segment that can select many nodes is paid for,
//! the path up to that segment is run, and the nodes that the segment will visit are counted.

use serde_json::Value;
use serde_json_path::JsonPath;

use super::segments::{Filter, PathSegment};
use crate::json::children;
use crate::pattern::cost::{compiling_steps, steps_per_byte};
use crate::work::{MAX_STEPS, Price, WorkBudget, WorkResult};

/// Taking one node through one segment.
const SEGMENT_STEPS: u64 = 30;

#[derive(Clone, Debug)]
pub(super) struct PathCost {
    segments: usize,
    branchings: Vec<Branching>,
}

/// A segment that may visit or select many nodes.
#[derive(Clone, Debug)]
struct Branching {
    /// The path up to this segment.
    before: JsonPath,
    /// Whether it visits all the descendants of a node, and not only its children.
    descends: bool,
    /// How many segments each node goes through: this one and those after it.
    segments_left: u64,
    filter: Option<FilterCost>,
}

#[derive(Clone, Copy, Debug)]
struct FilterCost {
    steps: u64,
    /// What its patterns cost for each byte that they are tried on.
    steps_per_byte: u64,
    /// How many loops over descendants it may nest, for each node that it tests.
    loops: usize,
    reads_root: bool,
}

impl PathCost {
    pub(super) fn of(segments: &[PathSegment]) -> Self {
        let branchings = segments.iter().enumerate().filter_map(|(index, segment)| {
            let descends = segment.syntax.starts_with("..");
            (descends || selects_many(&segment.syntax)).then(|| Branching {
                before: segment.before.clone(),
                descends,
                segments_left: (segments.len() - index) as u64,
                filter: segment.filter.as_ref().map(FilterCost::of),
            })
        });
        Self { segments: segments.len(), branchings: branchings.collect() }
    }

    /// Whether it has a pattern, or one loop over a whole value inside another.
    pub(super) fn may_take_long(&self) -> bool {
        let filters = || self.branchings.iter().filter_map(|it| it.filter);
        let descents = self.branchings.iter().filter(|it| it.descends).count();
        descents > 1 || filters().any(|filter| filter.steps_per_byte > 0 || filter.loops > 0)
    }

    pub(super) fn pay(&self, root: &Value, work: &WorkBudget) -> WorkResult {
        work.spend_each(self.segments + 1, 2 * SEGMENT_STEPS)?;
        for (index, branching) in self.branchings.iter().enumerate() {
            // A segment runs again on the way to each later one.
            let runs = (self.branchings.len() - index) as u64;
            for node in branching.before.query(root) {
                branching.pay(node, root, runs, 0, work)?;
            }
        }
        Ok(())
    }
}

impl Branching {
    fn pay(&self, node: &Value, root: &Value, runs: u64, depth: u64, work: &WorkBudget) -> WorkResult {
        for child in children(node) {
            // What is selected is copied into a new list at each level on its way up.
            work.spend(runs * (self.segments_left * SEGMENT_STEPS + depth))?;
            if let Some(FilterCost { steps, steps_per_byte, loops, reads_root }) = self.filter {
                work.spend(runs * steps)?;
                let tested = if reads_root && loops > 0 { root } else { child };
                // A filter inside this one compiles its patterns for each node of its own loop.
                let inner_steps = SEGMENT_STEPS + if steps_per_byte > 0 { steps } else { 0 };
                pay_for_loops(tested, loops, runs * inner_steps, work)?;
                work.spend_on_value(child, Price::new(runs * 5, 0, 0))?;
                if steps_per_byte > 0 {
                    let searched = if reads_root { root } else { child };
                    work.spend_on_value(searched, Price::new(0, runs * steps_per_byte, 0))?;
                }
            }
            if self.descends {
                self.pay(child, root, runs, depth + 1, work)?;
            }
        }
        Ok(())
    }
}

impl FilterCost {
    /// The functions `match` and `search` compile their pattern again for each node. A pattern that is taken from the
    /// value could cost anything, so no budget covers it.
    fn of(filter: &Filter) -> Self {
        let Filter { syntax, length, .. } = filter;
        let (mut steps, mut per_byte) = (10 * *length as u64, 0);
        for pattern in filter.patterns() {
            steps += pattern.as_deref().map_or(MAX_STEPS, compiling_steps).min(MAX_STEPS);
            per_byte += pattern.as_deref().and_then(steps_per_byte).unwrap_or(1).min(MAX_STEPS);
        }
        Self {
            steps,
            steps_per_byte: per_byte,
            loops: syntax.matches("..").count().max(usize::from(selects_many(syntax))),
            reads_root: syntax.contains('$'),
        }
    }
}

/// Whether it has a wildcard, a filter or a slice.
fn selects_many(syntax: &str) -> bool {
    syntax.contains(['*', '?', ':'])
}

fn pay_for_loops(node: &Value, loops: usize, steps: u64, work: &WorkBudget) -> WorkResult {
    let Some(inner_loops) = loops.checked_sub(1) else { return Ok(()) };
    work.spend(steps)?;
    pay_for_loops(node, inner_loops, steps, work)?;
    children(node).try_for_each(|child| pay_for_loops(child, loops, steps, work))
}
