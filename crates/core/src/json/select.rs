//! JSONPath (RFC 9535) as a policy uses it.

mod cost;
mod segments;

use std::borrow::Cow;
use std::fmt::Write as _;
use std::ptr;

use foldhash::HashSet;
use serde_json::Value;
use serde_json_path::{JsonPath, ParseError};

use self::cost::PathCost;
use self::segments::{Filter, PathSegment};
use crate::work::{Price, WorkBudget, WorkResult};

#[derive(Clone, Debug)]
pub struct JsonSelector {
    path: JsonPath,
    /// Whether the path has only names and indices, so that it never selects more than one node.
    singular: bool,
    filters: Vec<Filter>,
    cost: PathCost,
}

impl JsonSelector {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let path = JsonPath::parse(text)?;
        // The crate has no method for this, but its parser lets a filter compare only a singular path.
        let singular = JsonPath::parse(&format!("$[?{text} == 0]")).is_ok();
        let segments = PathSegment::all(text);
        let cost = PathCost::of(&segments);
        let filters = segments.into_iter().filter_map(|segment| segment.filter).collect();
        Ok(Self { path, singular, filters, cost })
    }

    pub fn is_singular(&self) -> bool {
        self.singular
    }

    /// Whether it can take long even on a small value.
    pub(crate) fn may_take_long(&self) -> bool {
        self.cost.may_take_long()
    }

    /// Returns false only if no filter in the path can read a member of this name.
    pub fn may_filter_by(&self, member: &str) -> bool {
        self.filters.iter().any(|filter| filter.may_read(member))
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
    fn quotes_and_escapes_do_not_change_whether_a_path_is_singular() {
        for text in [
            "$",
            "$.a[0]",
            "$[ -1 ] .b",
            "$['*']",
            r#"$["it's *"]"#,
            r"$['it\'s: a, b..c?']",
            r"$['\\']['*']",
        ] {
            assert!(path(text).is_singular(), "{text}");
        }
        for text in [
            r#"$["it's"][*]"#,
            r"$['it\'s'].*",
            r#"$['"'][0:1]"#,
            r#"$["\""][?@.a]"#,
            r#"$["it's"]..a"#,
            r#"$["it's", "b"]"#,
        ] {
            assert!(!path(text).is_singular(), "{text}");
        }
    }

    #[test]
    fn quotes_and_spaces_do_not_change_what_a_path_costs() {
        let wide = json!(vec!["a"; 2_000]);
        let run = |text| path(text).nodes_within(&wide, &WorkBudget::new(2_000_000)).map(|nodes| nodes.len());
        for text in ["$[?@ != '$[*]..a..b']", "$[?@ != 'match(']", r"$[?@ != '\'$.*']"] {
            assert_eq!(run(text), Ok(2_000), "{text}");
        }
        for text in [
            "$[?$ [*]]",
            "$[?$[ * ]]",
            "$[?$[0:]]",
            "$[?$[0, *]]",
            r#"$[?@ != "'" && $[ ?@]]"#,
            r"$[?@ != '\\' && $.*]",
        ] {
            assert_eq!(run(text), Err(OutOfSteps), "{text}");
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
            ("$[?@.*].sku", true),
            ("$[?@[ * ]].sku", true),
            ("$[?@['sku', *]].sku", true),
            ("$[*][?@ > 5]", true),
            ("$[?length(@) > 2].sku", true),
            ("$[?'][' == $.price]", true),
            (r"$[?@['pric\u0065'] > 5].sku", true),
            (r#"$[?@.sku == "it's" && @.price > 5].sku"#, true),
            ("$['why?'][*]['price'][0]", false),
            ("$[?@.sku == 'a..b?[*]'].price", false),
            ("$[?@.sku == 'a'].price[0]", false),
        ] {
            assert_eq!(JsonSelector::parse(path).unwrap().may_filter_by("price"), expected, "{path}");
        }
    }
}
