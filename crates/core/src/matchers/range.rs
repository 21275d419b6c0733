//! `at_most` and `at_least` compare a number with a bound.

use std::sync::Arc;

use serde_json::Value;

use super::{Bound, Definition, LoadResult, MatchContext, MatchResult, Scope, Test, bound, require};
use crate::json;
use crate::yaml::Shape::{Either, Of};
use crate::yaml::{NUMBER, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("at_most", Either(&[NUMBER, Of(&bound::SYNTAX)]), "is a number no greater than this"),
    entry("at_least", Either(&[NUMBER, Of(&bound::SYNTAX)]), "is a number no less than this"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { key, node, text_type, .. } = *definition;
    if let Some(name) = text_type.map(|it| it.name()) {
        return Err(key.at.problem(format!("`{}` compares numbers, and cannot be `as: {name}`", key.name)));
    }
    Ok(Arc::new(Range { bound: Bound::load(scope, node)?, is_upper: key.name == "at_most" }))
}

struct Range {
    bound: Bound,
    is_upper: bool,
}

impl Test for Range {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let bound = self.bound.number(context)?;
        let order = value.as_number().and_then(|number| json::order(number, bound));
        require(order.is_some_and(|order| if self.is_upper { order.is_le() } else { order.is_ge() }))
    }

    fn describe(&self) -> String {
        format!("be at {} {}", if self.is_upper { "most" } else { "least" }, self.bound)
    }
}
