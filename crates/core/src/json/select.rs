//! JSONPath (RFC 9535) as a policy uses it.

mod cost;

use std::borrow::Cow;
use std::fmt::Write as _;
use std::ptr;

use foldhash::HashSet;
use serde_json::Value;
use serde_json_path::{JsonPath, ParseError};

use self::cost::PathCost;
use crate::work::{Price, WorkBudget, WorkResult};

#[derive(Clone, Debug)]
pub struct JsonSelector {
    path: JsonPath,
    /// Whether the path has only names and indices, so that it never selects more than one node.
    singular: bool,
    /// The text from the start of the first filter to the end of the last. It is empty if there is none.
    filters: String,
    cost: PathCost,
}

impl JsonSelector {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let mut outside_quotes = text.split(['\'', '"']).step_by(2);
        let singular = !outside_quotes.any(|part| part.contains(['*', '?', ',', ':']) || part.contains(".."));
        let filters = text.split_once('?').and_then(|(_, rest)| rest.get(..end_of_filters(rest)));
        let filters = filters.unwrap_or_default().to_owned();
        Ok(Self { path: JsonPath::parse(text)?, singular, filters, cost: PathCost::of(text) })
    }

    pub fn is_singular(&self) -> bool {
        self.singular
    }

    /// Returns false only if no filter in the path can read a member of this name.
    pub fn may_filter_by(&self, member: &str) -> bool {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut found =
            self.filters.match_indices(member).filter_map(|(at, _)| self.filters.split_at_checked(at));
        found.any(|(before, rest)| {
            !before.ends_with(is_word) && !rest.strip_prefix(member).is_some_and(|it| it.starts_with(is_word))
        }) || [".*", "[*", "..", "?", "\\"].iter().any(|unnamed| self.filters.contains(unnamed))
    }

    /// Returns the selected nodes that are not null. Nothing bounds its work, so it is for reference records.
    pub fn nodes<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.path.query(root).into_iter().filter(|node| !node.is_null()).collect()
    }

    /// Does what [`Self::nodes`] does, for a value that an agent or a tool has chosen.
    pub(crate) fn nodes_within<'a>(&self, root: &'a Value, work: &WorkBudget) -> WorkResult<Vec<&'a Value>> {
        self.cost.pay(root, work).map(|()| self.nodes(root))
    }

    /// Returns a JSON Pointer to each node that one of the paths selects, unless it lies inside another.
    pub(crate) fn pointers(paths: &[Self], root: &Value, work: &WorkBudget) -> WorkResult<Vec<String>> {
        let mut search = PointerSearch { selected: HashSet::default(), pointers: Vec::new(), work };
        for selector in paths {
            selector.cost.pay(root, work)?;
            let nodes = selector.path.query(root);
            work.spend_each(nodes.len(), 50)?;
            search.selected.extend(nodes.into_iter().map(ptr::from_ref));
        }
        search.visit(root, &mut String::new())?;
        Ok(search.pointers)
    }
}

/// `rest` follows a path's first `?`. A last step that only names a member, as in `]['name']`, is left out.
fn end_of_filters(rest: &str) -> usize {
    let last_step =
        rest.rfind("][").filter(|at| rest.get(*at..).is_some_and(|it| it.matches(']').count() == 2));
    let is_name = |at: &usize| rest.get(*at..).is_some_and(|step| !step.contains(['?', '@']));
    last_step.filter(is_name).or_else(|| rest.rfind(']')).unwrap_or(rest.len())
}

/// Escapes a key for a JSON Pointer.
pub fn pointer_segment(key: &str) -> Cow<'_, str> {
    if key.contains(['~', '/']) { key.replace('~', "~0").replace('/', "~1").into() } else { key.into() }
}

/// Finds where nodes are from their addresses. The `serde_json_path` crate can say so too, but it copies a
/// whole path for each node that it passes.
struct PointerSearch<'w> {
    selected: HashSet<*const Value>,
    pointers: Vec<String>,
    work: &'w WorkBudget,
}

impl PointerSearch<'_> {
    fn visit(&mut self, node: &Value, pointer: &mut String) -> WorkResult {
        if self.selected.remove(&ptr::from_ref(node)) {
            // A long key is repeated in the pointer to each node below it, and the pointers are recorded.
            self.work.spend_on_text(pointer, Price::new(100, 12, 0))?;
            self.pointers.push(pointer.clone());
            return Ok(());
        }
        let (own_length, keys) = (pointer.len(), node.as_object().map(|object| object.keys()));
        let mut keys = keys.into_iter().flatten();
        for (index, child) in super::children(node).enumerate() {
            if self.selected.is_empty() {
                break;
            }
            let key = keys.next();
            self.work.spend(10)?;
            if !(child.is_object() || child.is_array() || self.selected.contains(&ptr::from_ref(child))) {
                continue;
            }
            self.work.spend_on_text(key.map_or("", String::as_str), Price::new(60, 4, 0))?;
            let _ = match key {
                Some(key) => write!(pointer, "/{}", pointer_segment(key)),
                None => write!(pointer, "/{index}"),
            };
            self.visit(child, pointer)?;
            pointer.truncate(own_length);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::work::OutOfSteps;

    fn path(text: &str) -> JsonSelector {
        JsonSelector::parse(text).unwrap()
    }

    #[test]
    fn pointers_lead_to_the_outermost_selected_nodes() {
        let root = json!({"a/b": [{"pin": null}, {"pin": {"pin": 1}}], "~": 2, "other": 3});
        let pointers = JsonSelector::pointers(&[path("$..pin"), path("$['~']")], &root, &WorkBudget::full());
        assert_eq!(pointers.unwrap(), ["/a~1b/0/pin", "/a~1b/1/pin", "/~0"]);
    }

    #[test]
    fn a_path_whose_work_multiplies_is_not_run() {
        let deep = (0..90).fold(json!(vec![0; 2_000]), |inner, _| json!({"a": inner}));
        let wide = json!(vec!["a"; 2_000]);
        let work = || WorkBudget::new(2_000_000);
        for (text, root) in [("$..a", &deep), ("$[*]", &wide), ("$[?@ == $[0]]", &wide)] {
            assert_eq!(path(text).nodes_within(root, &work()), Ok(path(text).nodes(root)), "{text}");
        }
        for (text, root) in
            [("$..a..b", &deep), ("$..[?@..b]", &deep), ("$[?$[*]]", &wide), ("$[?match(@, 'a')]", &wide)]
        {
            assert_eq!(path(text).nodes_within(root, &work()), Err(OutOfSteps), "{text}");
        }
    }

    #[test]
    fn a_member_that_is_only_selected_is_not_filtered_by() {
        for (path, expected) in [
            ("$[*].price", false),
            ("$[?@.sku == 'a'].price", false),
            ("$[?@['price_list'] == 'a']['price']", false),
            ("$[?@.price > 5].price", true),
            ("$[?@['price'] > 5]['sku']", true),
            ("$[?@['price']]", true),
            ("$[?count(@.*) > 5].sku", true),
        ] {
            assert_eq!(JsonSelector::parse(path).unwrap().may_filter_by("price"), expected, "{path}");
        }
    }
}
