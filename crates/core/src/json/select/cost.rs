//! Works out what a JSONPath costs on a value, before it is run there.
//!
//! The `serde_json_path` crate can neither be stopped nor show its syntax tree. So the path is cut into its
//! segments. Before a segment that can select many nodes is paid for, the path up to that segment is run, and
//! the nodes that the segment will visit are counted.

use serde_json::Value;
use serde_json_path::JsonPath;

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
    filter: Option<Filter>,
}

#[derive(Clone, Copy, Debug)]
struct Filter {
    steps: u64,
    /// How many loops over descendants it may nest, for each node that it tests.
    loops: usize,
    reads_root: bool,
}

impl PathCost {
    /// `text` must be a valid path. A mark inside quotes is taken for syntax, which only raises the price.
    pub(super) fn of(text: &str) -> Self {
        // A segment starts wherever the text before a dot or a bracket is a whole path.
        let cut = |(at, _)| Some((at, JsonPath::parse(text.get(..at)?.trim_end()).ok()?));
        let starts: Vec<_> = text.match_indices(['.', '[']).filter_map(cut).collect();
        let branchings = starts.iter().enumerate().filter_map(|(index, (start, before))| {
            let segment = text.get(*start..starts.get(index + 1).map_or(text.len(), |(end, _)| *end))?;
            let descends = segment.starts_with("..");
            (descends || segment.contains(['*', '?', ':'])).then(|| Branching {
                before: before.clone(),
                descends,
                segments_left: (starts.len() - index) as u64,
                filter: segment.split_once('?').map(|(_, filter)| Filter::of(filter)),
            })
        });
        Self { segments: starts.len(), branchings: branchings.collect() }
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
            if let Some(Filter { steps, loops, reads_root }) = self.filter {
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

impl Filter {
    fn of(text: &str) -> Self {
        let patterns = text.matches("match(").count() + text.matches("search(").count();
        Self {
            steps: 10 * text.len() as u64 + PATTERN_STEPS * patterns as u64,
            loops: text
                .matches("..")
                .count()
                .max(usize::from(text.contains("[*") || text.contains(".*") || text.contains("[?"))),
            reads_root: text.contains("$.") || text.contains("$["),
        }
    }
}

fn pay_for_loops(node: &Value, loops: usize, runs: u64, work: &WorkBudget) -> WorkResult {
    let Some(inner_loops) = loops.checked_sub(1) else { return Ok(()) };
    work.spend(runs * SEGMENT_STEPS)?;
    pay_for_loops(node, inner_loops, runs, work)?;
    children(node).try_for_each(|child| pay_for_loops(child, loops, runs, work))
}
