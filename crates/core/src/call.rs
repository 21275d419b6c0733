//! The `parse` gate, which reads one well-formed call from JSON or from a model's text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::json::{self, JsonError, StrictParser};
use crate::verdict::Reason;

const KEYWORD: &str = "PROPOSE";
const FORM: &str = r#"{"action": NAME, "value": ARGUMENTS}"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub action: String,
    /// The arguments are always a JSON object.
    #[serde(deserialize_with = "json::verbatim")]
    pub args: Value,
}

/// Why the `parse` gate refused a proposal.
#[derive(Clone, Debug, PartialEq)]
pub struct ParseError {
    pub reason: Reason,
    pub message: String,
}

impl Call {
    /// Returns a digest that equal calls share, whatever the order of their keys and the spelling of their
    /// numbers.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&(&self.action, json::SortedJson::canonical(&self.args))).0
    }

    /// Returns a digest in which `150` and `150.0` differ. Stored approvals and idempotency keys may hold
    /// one.
    pub(crate) fn digest_as_written(&self) -> Digest {
        Digest::of_json(&(&self.action, json::SortedJson::with_numbers_as_written(&self.args))).0
    }

    pub(crate) fn without_arguments(&self) -> Self {
        Self { action: self.action.clone(), args: Value::Object(Map::new()) }
    }

    pub fn from_json(body: &[u8], parser: StrictParser) -> Result<Self, ParseError> {
        Self::from_proposal(parser.parse(utf8(body)?)?)
    }

    /// Reads the one proposal in a model's output, and ignores all the other text.
    pub fn from_text(body: &[u8], parser: StrictParser) -> Result<Self, ParseError> {
        let mut proposals = after_keywords(utf8(body)?);
        let Some(rest) = proposals.next() else {
            let message = format!("No line starts with {KEYWORD}. To act, write {KEYWORD} {FORM}.");
            return Err(ParseError { reason: Reason::NoProposal, message });
        };
        let several = || ParseError::malformed("there is more than one proposal; send one at a time");
        if proposals.next().is_some() {
            return Err(several());
        }
        let rest = rest.trim_start_matches([' ', '\t', '\r']);
        let rest = rest.strip_prefix('\n').unwrap_or(rest).trim_start_matches([' ', '\t']);
        if !rest.starts_with('{') {
            return Err(ParseError::malformed(format!(
                "{FORM} must start on the {KEYWORD} line or the next"
            )));
        }
        let (proposal, after) = parser.parse_prefix(rest)?;
        let after = after.trim_start();
        if after.starts_with('{') || after_keyword(after).is_some() {
            return Err(several());
        }
        Self::from_proposal(proposal)
    }

    /// Reads `{"action", "value"}`. A value that is not an object is short for `{"value": …}`.
    pub fn from_proposal(proposal: Value) -> Result<Self, ParseError> {
        let Value::Object(proposal) = proposal else {
            return Err(ParseError::malformed(format!("it must be one object, {FORM}")));
        };
        let (mut action, mut args) = (None, Map::new());
        for (key, value) in proposal {
            match (key.as_str(), value) {
                ("action", Value::String(name)) => action = Some(name),
                ("action", _) => return Err(ParseError::malformed("`action` must be a string")),
                ("value", Value::Object(object)) => args = object,
                ("value", other) => args = Map::from_iter([(key, other)]),
                _ => return Err(ParseError::malformed("it may have no key but `action` and `value`")),
            }
        }
        let action = action.ok_or_else(|| ParseError::malformed("`action` is missing"))?;
        Ok(Self { action, args: Value::Object(args) })
    }
}

/// Returns the text after the keyword, for each line that starts with it.
fn after_keywords(text: &str) -> impl Iterator<Item = &str> {
    let line_starts = std::iter::once(0).chain(text.match_indices(['\n', '\r']).map(|(at, _)| at + 1));
    line_starts.filter_map(|at| after_keyword(text.get(at..)?))
}

fn after_keyword(text: &str) -> Option<&str> {
    text.strip_prefix(KEYWORD).filter(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
}

pub fn utf8(body: &[u8]) -> Result<&str, ParseError> {
    match std::str::from_utf8(body) {
        Ok(text) if text.starts_with('\u{feff}') => {
            Err(ParseError::malformed("it starts with a byte order mark"))
        }
        Ok(text) => Ok(text),
        Err(_) => Err(ParseError::malformed("it is not UTF-8")),
    }
}

impl ParseError {
    pub fn malformed(why: impl std::fmt::Display) -> Self {
        Self { reason: Reason::Malformed, message: format!("The proposal is malformed: {why}.") }
    }

    pub fn too_large(why: impl std::fmt::Display) -> Self {
        Self { reason: Reason::TooLarge, message: format!("The proposal is {why}.") }
    }
}

impl From<JsonError> for ParseError {
    fn from(fault: JsonError) -> Self {
        match fault {
            JsonError::TooDeep(_) => Self::too_large(fault),
            JsonError::Invalid(_) => Self::malformed(fault),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(body: &str) -> Result<Value, Reason> {
        Call::from_text(body.as_bytes(), StrictParser { depth: 8 })
            .map(|call| call.args)
            .map_err(|it| it.reason)
    }

    #[test]
    fn the_object_starts_on_the_same_line_or_the_next() {
        for body in [
            "I will look.\nPROPOSE {\"action\":\"a\",\"value\":1} Thanks.",
            "PROPOSE\r\n  {\"action\":\"a\",\r\n\"value\":{\"value\":1}}\r\nPROPOSED nothing else",
        ] {
            assert_eq!(text(body), Ok(json!({"value": 1})), "{body}");
        }
        assert_eq!(text("PROPOSE\n\n{\"action\":\"a\"}"), Err(Reason::Malformed));
    }

    #[test]
    fn prose_is_inert_and_two_proposals_are_malformed() {
        let one = r#"{"action":"a"}"#;
        for body in [format!("I PROPOSE {one}"), format!("propose {one}"), one.to_owned(), String::new()] {
            assert_eq!(text(&body), Err(Reason::NoProposal), "{body}");
        }
        for between in ["\nPROPOSE ", " PROPOSE ", " ", "\nand\rPROPOSE "] {
            assert_eq!(text(&format!("PROPOSE {one}{between}{one}")), Err(Reason::Malformed), "{between}");
        }
    }
}
