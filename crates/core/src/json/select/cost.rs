//! Works out what a JSONPath costs on a value, before it is run there.
//!
//! The `serde_json_path` crate cannot be stopped. So before a segment that can select many nodes is paid for,
//! the path up to that segment is run, and the nodes that the segment will visit are counted.

use serde_json::Value;
use serde_json_path::JsonPath;

use super::segments::{Filter, Segment};
use crate::json::children;
use crate::work::{Price, WorkBudget, WorkResult};

/// Taking one node through one segment.
const SEGMENT_STEPS: u64 = 30;
/// The functions `match` and `search` compile their pattern again for each node that a filter tests.
const PATTERN_STEPS: u64 = 60_000;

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
    /// How many loops over descendants it may nest, for each node that it tests.
    loops: usize,
    reads_root: bool,
}

impl PathCost {
    pub(super) fn of(segments: &[Segment]) -> Self {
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
            if let Some(FilterCost { steps, loops, reads_root }) = self.filter {
                work.spend(runs * steps)?;
                let tested = if reads_root && loops > 0 { root } else { child };
                pay_for_loops(tested, loops, runs, work)?;
                work.spend_on_value(child, Price::new(runs * 5, 0, 0))?;
            }
            if self.descends {
                self.pay(child, root, runs, depth + 1, work)?;
            }
        }
        Ok(())
    }
}

impl FilterCost {
    fn of(Filter { syntax, length, .. }: &Filter) -> Self {
        let patterns = syntax.matches("match(").count() + syntax.matches("search(").count();
        Self {
            steps: 10 * *length as u64 + PATTERN_STEPS * patterns as u64,
            loops: syntax.matches("..").count().max(usize::from(selects_many(syntax))),
            reads_root: syntax.contains('$'),
        }
    }
}

/// Whether it has a wildcard, a filter or a slice.
fn selects_many(syntax: &str) -> bool {
    syntax.contains(['*', '?', ':'])
}

fn pay_for_loops(node: &Value, loops: usize, runs: u64, work: &WorkBudget) -> WorkResult {
    let Some(inner_loops) = loops.checked_sub(1) else { return Ok(()) };
    work.spend(runs * SEGMENT_STEPS)?;
    pay_for_loops(node, inner_loops, runs, work)?;
    children(node).try_for_each(|child| pay_for_loops(child, loops, runs, work))
}
