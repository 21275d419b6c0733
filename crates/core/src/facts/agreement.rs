//! Whether two sources of a fact say the same.

use serde_json::Value;

use crate::values::list_index::is_among;
use crate::values::{ListIndex, TextType};
use crate::work::{WorkBudget, WorkResult};

/// Two sources may spell a value differently, and list the same items in another order.
pub(super) fn agree(
    a: &Value,
    b: &Value,
    text_type: Option<TextType>,
    work: &WorkBudget,
) -> WorkResult<bool> {
    if is_among(a, [b], None, work)? || (text_type.is_some() && is_among(a, [b], text_type, work)?) {
        return Ok(true);
    }
    let (Value::Array(a), Value::Array(b)) = (a, b) else { return Ok(false) };
    Ok(has_all(a, b, text_type, work)? && has_all(b, a, text_type, work)?)
}

/// A text is compared by its meaning if it has one, and any other item exactly.
fn has_all(
    list: &[Value],
    items: &[Value],
    text_type: Option<TextType>,
    work: &WorkBudget,
) -> WorkResult<bool> {
    let (mut exact, mut by_meaning) = (ListIndex::default(), ListIndex::default());
    for item in items {
        let is_found = exact.search(item, list, None, work)?
            || (text_type.is_some() && item.is_string() && by_meaning.search(item, list, text_type, work)?);
        if !is_found {
            return Ok(false);
        }
    }
    Ok(true)
}
