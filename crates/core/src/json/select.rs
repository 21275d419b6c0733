//! JSONPath (RFC 9535) as a policy uses it.

use serde_json::Value;
use serde_json_path::{JsonPath, ParseError};

#[derive(Clone, Debug)]
pub struct JsonSelector {
    path: JsonPath,
    /// Whether the path has only names and indices, so that it never selects more than one node.
    singular: bool,
    /// The text from the start of the first filter to the end of the last. It is empty if there is none.
    filters: String,
}

impl JsonSelector {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let mut outside_quotes = text.split(['\'', '"']).step_by(2);
        let singular = !outside_quotes.any(|part| part.contains(['*', '?', ',', ':']) || part.contains(".."));
        let filters = text.split_once('?').and_then(|(_, rest)| rest.get(..end_of_filters(rest)));
        Ok(Self { path: JsonPath::parse(text)?, singular, filters: filters.unwrap_or_default().to_owned() })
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

    /// Returns the selected nodes that are not null.
    pub fn nodes<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.path.query(root).into_iter().filter(|node| !node.is_null()).collect()
    }

    /// Returns the JSON Pointer of each selected node.
    pub fn pointers(&self, root: &Value) -> Vec<String> {
        self.path.query_located(root).locations().map(|at| at.to_json_pointer()).collect()
    }
}

/// `rest` follows a path's first `?`. A last step that only names a member, as in `]['name']`, is left out.
fn end_of_filters(rest: &str) -> usize {
    let last_step =
        rest.rfind("][").filter(|at| rest.get(*at..).is_some_and(|it| it.matches(']').count() == 2));
    let is_name = |at: &usize| rest.get(*at..).is_some_and(|step| !step.contains(['?', '@']));
    last_step.filter(is_name).or_else(|| rest.rfind(']')).unwrap_or(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_is_only_selected_is_not_filtered_by() {
        for (path, expected) in [
            ("$[*].price", false),
            ("$[?@.sku == 'a'].price", false),
            ("$[?@['price_list'] == 'a']['price']", false),
            ("$[?@.price > 5].price", true),
            ("$[?@['price'] > 5]['sku']", true),
            ("$[?@['price']]", true),
            ("$[?@.* > 5].sku", true),
        ] {
            assert_eq!(JsonSelector::parse(path).unwrap().may_filter_by("price"), expected, "{path}");
        }
    }
}
