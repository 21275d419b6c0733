//! `ask` leaves the value to a person, unless one has already approved it and had that remembered.

use std::sync::Arc;

use serde_json::Value;

use super::{MatchContext, MatchResult, NoMatch, Reads, Scope, Test};
use crate::digest::Digest;
use crate::event::MAX_DOUBTS;
use crate::json::{SortedJson, heap_size};
use crate::values::TextType;
use crate::work::Price;

/// A value that takes more memory than this is not looked for in earlier results.
const MAX_TRACED_BYTES: usize = 4 << 10;

pub(super) fn load(scope: &mut Scope, text_type: Option<TextType>) -> Arc<dyn Test> {
    scope.asks = true;
    Arc::new(Ask(text_type))
}

/// A value that only a person can vouch for.
#[derive(Clone)]
pub struct ValueInDoubt {
    /// The digest of the value together with its action and its place. It is `None` if the value is unknown.
    pub key: Option<Digest>,
    /// A copy, if the value is small.
    pub value: Option<Value>,
}

struct Ask(Option<TextType>);

impl Test for Ask {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        ask_about(value, self.0, context)
    }

    fn describe(&self) -> String {
        "be approved by a person".to_owned()
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }
}

/// Passes if a person has vouched for this value in the place that is being checked. Otherwise the value is in doubt.
pub(super) fn ask_about(value: &Value, text_type: Option<TextType>, context: &MatchContext) -> MatchResult {
    let remembers_any = context.task.approvals().remembers_any() || context.shared.remembers_any();
    let has_room = context.doubt_count() < MAX_DOUBTS;
    if context.has_unknown_part(value) {
        if remembers_any {
            return Err(NoMatch::UNDECIDED);
        }
        context.add_doubt(ValueInDoubt { key: None, value: None });
    } else if has_room || remembers_any {
        let key = key(value, text_type, context)?;
        if context.task.approvals().remembers(key) || context.shared.remembers(key) {
            return Ok(());
        }
        let value = (has_room && heap_size(value) <= MAX_TRACED_BYTES).then(|| value.clone());
        context.add_doubt(ValueInDoubt { key: Some(key), value });
    }
    Err(NoMatch::Ask)
}

fn key(value: &Value, text_type: Option<TextType>, context: &MatchContext) -> Result<Digest, NoMatch> {
    context.work.spend(600)?;
    context.work.spend_on_value(value, Price::DIGEST)?;
    // With `day`, every time of that day has one spelling, but the person saw only one of them.
    let spelling = match text_type.filter(|it| *it != TextType::Day).zip(value.as_str()) {
        Some((text_type, text)) => {
            context.work.spend_on_text(text, text_type.price())?;
            text_type.canonical(text).map(Value::from)
        }
        None => None,
    };
    let value = SortedJson::canonical(spelling.as_ref().unwrap_or(value));
    Ok(context.read_place(|place| Digest::of_json(&(context.action, place, value)).0))
}
