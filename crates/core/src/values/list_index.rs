//! Finds a value in a long list without comparing it with every item.

use serde_json::Value;

use super::hash_index::{ENTRY_STEPS, HashIndex, LOOKUP_STEPS, hash, hash_value};
use super::{TextType, comparison_price, same};
use crate::work::{WorkBudget, WorkResult};

/// A list this short is scanned, because an index would not be faster.
pub const SHORT_LIST: usize = 8;

/// Values that can be read by their position.
pub trait List {
    fn count(&self) -> usize;

    fn item(&self, position: usize) -> Option<&Value>;
}

impl List for [Value] {
    fn count(&self) -> usize {
        self.len()
    }

    fn item(&self, position: usize) -> Option<&Value> {
        self.get(position)
    }
}

/// Searches one list, always with the same text type. The first search scans it, and the second indexes it.
#[derive(Default)]
pub struct ListIndex {
    was_scanned: bool,
    positions: Option<HashIndex<usize>>,
}

impl ListIndex {
    /// Indexes the list at once, unless it is short.
    pub fn of(
        list: &(impl List + ?Sized),
        text_type: Option<TextType>,
        work: &WorkBudget,
    ) -> WorkResult<Self> {
        if list.count() <= SHORT_LIST {
            return Ok(Self::default());
        }
        work.spend_each(list.count(), ENTRY_STEPS)?;
        let entries = items(list).zip(0..).map(|(item, position)| {
            work.spend_on_value(item, comparison_price(text_type))?;
            Ok((hash_value(item, text_type), position))
        });
        Ok(Self { was_scanned: true, positions: Some(HashIndex::new(entries.collect::<WorkResult<_>>()?)) })
    }

    /// Does what [`Self::finds`] does, and builds the index when that is due.
    pub fn search(
        &mut self,
        value: &Value,
        list: &(impl List + ?Sized),
        text_type: Option<TextType>,
        work: &WorkBudget,
    ) -> WorkResult<bool> {
        if self.was_scanned && self.positions.is_none() {
            *self = Self::of(list, text_type, work)?;
        }
        self.was_scanned = true;
        self.finds(value, list, text_type, work)
    }

    /// Whether some item is the [`same`] as the value.
    pub fn finds(
        &self,
        value: &Value,
        list: &(impl List + ?Sized),
        text_type: Option<TextType>,
        work: &WorkBudget,
    ) -> WorkResult<bool> {
        let Some(positions) = &self.positions else { return is_among(value, items(list), text_type, work) };
        work.spend(LOOKUP_STEPS)?;
        work.spend_on_value(value, comparison_price(text_type))?;
        let candidates = |hash| positions.get(hash).filter_map(|position| list.item(*position));
        match text_type.zip(value.as_str()) {
            Some((text_type, text)) => text_type.canonical(text).map_or(Ok(false), |wanted| {
                has_spelling(&wanted, candidates(hash(Some(&wanted))), text_type, work)
            }),
            None => is_among(value, candidates(hash_value(value, text_type)), text_type, work),
        }
    }
}

pub fn items(list: &(impl List + ?Sized)) -> impl Iterator<Item = &Value> {
    (0..list.count()).filter_map(|position| list.item(position))
}

/// Whether one of the items is the [`same`] as the value.
pub fn is_among<'a>(
    value: &Value,
    items: impl IntoIterator<Item = &'a Value>,
    text_type: Option<TextType>,
    work: &WorkBudget,
) -> WorkResult<bool> {
    let price = comparison_price(text_type);
    if let Some((text_type, text)) = text_type.zip(value.as_str()) {
        work.spend_on_text(text, price)?;
        return text_type
            .canonical(text)
            .map_or(Ok(false), |wanted| has_spelling(&wanted, items, text_type, work));
    }
    for item in items {
        work.spend_on_value(item, price)?;
        // An exact comparison reads no more than its first argument holds.
        if text_type.is_some() || value.is_f64() {
            work.spend_on_value(value, price)?;
        }
        if same(item, value, text_type) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_spelling<'a>(
    wanted: &str,
    items: impl IntoIterator<Item = &'a Value>,
    text_type: TextType,
    work: &WorkBudget,
) -> WorkResult<bool> {
    for item in items {
        work.spend_on_text(item.as_str().unwrap_or_default(), text_type.price())?;
        if item.as_str().and_then(|text| text_type.canonical(text)).is_some_and(|found| found == wanted) {
            return Ok(true);
        }
    }
    Ok(false)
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
                let work = WorkBudget::full();
                let index = ListIndex::of(&*list, text_type, &work).unwrap();
                for value in values {
                    assert_eq!(
                        index.finds(value, &*list, text_type, &work).unwrap(),
                        same(value, item, text_type),
                        "{value} and {item}"
                    );
                }
            }
        }
    }
}
