//! Turns JSON into the interpreter's values.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use serde_json::Value;

use crate::json::simplest;
use crate::work::is_large_float;
use crate::work::{Price, WorkBudget, WorkResult};

pub type CelValue<'a> = Box<dyn Val + 'a>;

/// Making one value, and freeing it.
const VALUE_PRICE: Price = Price::new(70, 2, 0);
/// A map's table has room for at least four entries.
const MAP_STEPS: u64 = 200;

/// A whole number becomes an `int`, as in CEL's own literals, so `7.0` is `7` here too.
pub fn to_cel(value: &Value, work: &WorkBudget) -> WorkResult<CelValue<'static>> {
    work.spend_on_text(value.as_str().unwrap_or_default(), VALUE_PRICE)?;
    Ok(match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => {
            work.spend(if is_large_float(number) { 400 } else { 0 })?;
            let number = simplest(number);
            match (number.as_i64(), number.as_u64()) {
                (Some(whole), _) => Box::new(CelInt::from(whole)),
                (_, Some(whole)) => Box::new(CelUInt::from(whole)),
                _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
            }
        }
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => to_list(items, work)?,
        Value::Object(fields) => {
            to_map(fields.iter().map(|(name, it)| (name.as_str(), to_cel(it, work))), work)?
        }
    })
}

pub fn to_list<'a>(
    items: impl IntoIterator<Item = &'a Value>,
    work: &WorkBudget,
) -> WorkResult<CelValue<'static>> {
    work.spend(VALUE_PRICE.each)?;
    let items = items.into_iter().map(|item| to_cel(item, work)).collect::<WorkResult<Vec<_>>>()?;
    Ok(Box::new(CelList::from(items)))
}

pub fn to_map<'a>(
    entries: impl Iterator<Item = (&'a str, WorkResult<CelValue<'static>>)>,
    work: &WorkBudget,
) -> WorkResult<CelValue<'static>> {
    work.spend(MAP_STEPS)?;
    let mut map = HashMap::new();
    for (name, value) in entries {
        work.spend_on_text(name, Price::COPY)?;
        map.insert(CelMapKey::String(name.to_owned().into()), value?);
    }
    Ok(Box::new(CelMap::from(map)))
}
