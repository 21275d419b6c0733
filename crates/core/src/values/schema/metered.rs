//! Shows JSON to the validator in such a way that it pays for everything that it looks at.
//!
//! The validator cannot be told to stop. Once the budget has run out, every list and object looks empty to it and
//! every string short, so it soon ends. The caller then throws its answer away.

use std::borrow::Cow;
use std::ops::ControlFlow;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp};
use serde_json::{Map, Number, Value};

use super::prices::StringPrices;
use crate::json::member;
use crate::values::hash_index::{ENTRY_STEPS, HashIndex, hash_value};
use crate::work::is_large_float;
use crate::work::{Price, WorkBudget, WorkResult};

/// Asking what a value is, with the check that follows.
const LOOK_STEPS: u64 = 12;
/// Going on to an item or a field.
const VISIT_STEPS: u64 = 25;

pub(super) struct MeteredJson;

pub(super) struct SchemaWork<'a> {
    pub(super) work: &'a WorkBudget,
    pub(super) prices: StringPrices,
    /// The further steps for each look, while the validator builds errors.
    pub(super) surcharge: u64,
}

/// A value, the contents of a list or an object, or an iterator over those.
#[derive(Clone, Copy)]
pub(super) struct Metered<'a, T> {
    pub(super) inner: T,
    pub(super) meter: &'a SchemaWork<'a>,
}

type MeteredValue<'a> = Metered<'a, &'a Value>;

impl<'a, T> Metered<'a, T> {
    #[inline]
    fn pays(&self, steps: u64) -> bool {
        self.meter.work.spend(steps.saturating_add(self.meter.surcharge)).is_ok()
    }

    fn with<U>(&self, inner: U) -> Metered<'a, U> {
        Metered { inner, meter: self.meter }
    }
}

impl<'a> MeteredValue<'a> {
    #[inline]
    fn look(&self) -> &'a Value {
        self.pays(LOOK_STEPS);
        self.inner
    }
}

impl Json for MeteredJson {
    type Node<'a> = MeteredValue<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    /// The validator gets an object's keys from `try_for_each_name_node`, which knows the call's budget.
    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(MeteredValue) -> T) -> T {
        let meter =
            SchemaWork { work: &WorkBudget::new(u64::MAX), prices: StringPrices::default(), surcharge: 0 };
        visit(Metered { inner: &string.into(), meter: &meter })
    }
}

impl<'a> Node<'a, MeteredJson> for MeteredValue<'a> {
    type Object = Metered<'a, &'a Map<String, Value>>;
    type Array = Metered<'a, &'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look().as_object().map(|object| self.with(object))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look().as_array().map(|items| self.with(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.look().as_str()?;
        Some(if self.pays(self.meter.prices.string_steps(text)) { text } else { "" }.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        let number = self.look().as_number()?;
        // `multipleOf` works on a float's decimal digits.
        self.pays(match number.is_f64() {
            true if is_large_float(number) => 2_000,
            true => 120,
            false => LOOK_STEPS,
        });
        Some(number)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn is_number(&self) -> bool {
        self.look().is_number()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.look())
    }

    fn string_length(&self) -> Option<u64> {
        let text = self.look().as_str()?;
        Some(if self.pays(text.len() as u64 / 4) { text.chars().count() as u64 } else { 0 })
    }

    fn string_length_within(&self, min: u64, max: u64) -> Option<bool> {
        // A character takes one to four bytes, so most strings need not be counted.
        let bytes = self.look().as_str()?.len() as u64;
        Some((min <= bytes.div_ceil(4) && bytes <= max) || (min..=max).contains(&self.string_length()?))
    }

    fn equals_value(&self, expected: &Value) -> bool {
        // A comparison reads no more than its first argument holds.
        self.meter.work.spend_on_value(expected, Price::READ).is_ok() && cmp::equal(expected, self.look())
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Borrowed(self.look())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        // The validator asks for this to remember what a reference gave.
        self.pays(60);
        Some(NodeIdentity::new(std::ptr::from_ref(self.inner).addr()))
    }
}

impl<'a> Object<'a, MeteredJson> for Metered<'a, &'a Map<String, Value>> {
    type Node = MeteredValue<'a>;
    type MemberName = &'a str;
    type MembersIter = Metered<'a, serde_json::map::Iter<'a>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<MeteredValue<'a>> {
        self.pays(VISIT_STEPS + key.len() as u64)
            .then(|| member(self.inner, key))?
            .map(|field| self.with(field))
    }

    fn members(&self) -> Self::MembersIter {
        self.with(self.inner.iter())
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        mut visit: impl FnMut(MeteredValue) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.members().try_for_each(|(key, _)| visit(Metered { inner: &key.into(), meter: self.meter }))
    }
}

impl<'a> Iterator for Metered<'a, serde_json::map::Iter<'a>> {
    type Item = (&'a str, MeteredValue<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, field) = self.inner.next()?;
        let steps = self.meter.prices.key_steps(key).saturating_add(2 * VISIT_STEPS);
        self.pays(steps).then(|| (key.as_str(), self.with(field)))
    }
}

impl<'a> Array<'a, MeteredJson> for Metered<'a, &'a [Value]> {
    type Node = MeteredValue<'a>;
    type ElementsIter = Metered<'a, std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.with(self.inner.iter())
    }

    fn is_unique(&self) -> bool {
        are_unique(self.inner, self.meter.work).unwrap_or(true)
    }
}

impl<'a> Iterator for Metered<'a, std::slice::Iter<'a, Value>> {
    type Item = MeteredValue<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.inner.next()?;
        self.pays(VISIT_STEPS).then(|| self.with(item))
    }
}

/// The validator's own test takes quadratic time on lists such as `[[1], [2]]` and `[[1, 2]]`, which it hashes alike.
fn are_unique(items: &[Value], work: &WorkBudget) -> WorkResult<bool> {
    work.spend_each(items.len(), ENTRY_STEPS)?;
    items.iter().try_for_each(|item| work.spend_on_value(item, Price::READ))?;
    let index = HashIndex::new(items.iter().map(|item| hash_value(item, None)).zip(0..).collect());
    for group in index.groups() {
        let alike = || group.iter().filter_map(|(_, position): &(u64, usize)| items.get(*position));
        for (count, item) in alike().enumerate() {
            for earlier in alike().take(count) {
                work.spend_on_value(item, Price::READ)?;
                if cmp::equal(item, earlier) {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}
