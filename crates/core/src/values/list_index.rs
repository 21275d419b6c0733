//! Finds a value in a long list without comparing it with every item.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde_json::Value;

use super::{TextType, same};

/// A list this short is scanned, because an index would not be faster.
const SHORT: usize = 8;

/// The hash and position of each item of one list, sorted. If the index is empty, the list is scanned. A hash
/// only picks the items to compare, so a collision cannot cause a match.
#[derive(Default)]
pub struct ListIndex(Vec<(u64, usize)>);

impl ListIndex {
    pub fn of(list: &[Value], text_type: Option<TextType>) -> Self {
        if list.len() <= SHORT {
            return Self::default();
        }
        let mut entries: Vec<_> = list.iter().map(|item| hash(item, text_type)).zip(0..).collect();
        entries.sort_unstable();
        Self(entries)
    }

    /// `list` and `text_type` must be those that the index was built from.
    pub fn finds(&self, value: &Value, list: &[Value], text_type: Option<TextType>) -> bool {
        if self.0.is_empty() {
            return is_among(value, list, text_type);
        }
        let wanted = hash(value, text_type);
        let from = self.0.partition_point(|(hash, _)| *hash < wanted);
        let alike = self.0.iter().skip(from).take_while(|(hash, _)| *hash == wanted);
        alike.filter_map(|(_, at)| list.get(*at)).any(|item| same(value, item, text_type))
    }
}

fn is_among(value: &Value, list: &[Value], text_type: Option<TextType>) -> bool {
    let (Some(text_type), Some(text)) = (text_type, value.as_str()) else {
        return list.iter().any(|item| same(value, item, text_type));
    };
    let Some(canonical) = text_type.canonical(text) else { return false };
    list.iter().filter_map(|item| text_type.canonical(item.as_str()?)).any(|item| item == canonical)
}

/// Values that are the [`same`] have the same hash.
fn hash(value: &Value, text_type: Option<TextType>) -> u64 {
    let hasher = FixedState::default();
    match (value, text_type) {
        (Value::String(text), Some(text_type)) => hasher.hash_one(text_type.canonical(text)),
        (Value::String(text), None) => hasher.hash_one(text),
        // Adding zero turns `-0` into `0`.
        (Value::Number(number), _) => hasher.hash_one(number.as_f64().map(|float| (float + 0.0).to_bits())),
        (Value::Array(items), _) => {
            items.iter().fold(0, |all, item| hasher.hash_one((all, hash(item, text_type))))
        }
        (Value::Object(object), _) => object
            .iter()
            .map(|(key, item)| hasher.hash_one((key, hash(item, text_type))))
            .fold(0, u64::wrapping_add),
        (Value::Null | Value::Bool(_), _) => hasher.hash_one(value.as_bool()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_index_finds_exactly_what_reading_through_does() {
        let values = json!([
            7, 7.0, "7", 0, -0.0, null, true, false, "Bob@X.co", "bob@x.co", ["BOB@x.co"], ["bob@x.co"], [7], [7.0],
            {"a": 1, "b": 2}, {"b": 2.0, "a": 1}, 9_007_199_254_740_993_u64, 9_007_199_254_740_992_u64,
        ]);
        let values = values.as_array().unwrap();
        for text_type in [None, Some(TextType::Email)] {
            for item in values {
                let list: Vec<_> = (100..120).map(Value::from).chain([item.clone()]).collect();
                let index = ListIndex::of(&list, text_type);
                for value in values {
                    assert_eq!(
                        index.finds(value, &list, text_type),
                        same(value, item, text_type),
                        "{value} and {item}"
                    );
                }
            }
        }
    }
}
