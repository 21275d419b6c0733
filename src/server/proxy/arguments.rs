//! A call's arguments out of a path, a query and a body. Each may come from one place only.

use std::collections::HashSet;

use hyper::HeaderMap;
use hyper::header::CONTENT_TYPE;
use indexmap::IndexMap;
use serde_json::{Map, Value};
use taskgate_core::json::{StrictParser, fold};
use taskgate_core::policy::Route;
use taskgate_core::text::shorten;
use taskgate_core::{ParseError, utf8};

use super::target::{Found, Pairs, Target, pairs};
use super::typing::Types;
use crate::server::agent::{self, Label};
use crate::server::http;

pub(super) enum Body {
    Json(Map<String, Value>),
    Form(Pairs),
}

impl Body {
    pub(super) fn parse(
        headers: &HeaderMap,
        body: &[u8],
        route: &Route,
        strict: StrictParser,
    ) -> Result<Self, ParseError> {
        let essence = http::single(headers, &CONTENT_TYPE).and_then(|it| it.parse::<mime::Mime>().ok());
        let is_form =
            essence.is_some_and(|it| it.essence_str() == mime::APPLICATION_WWW_FORM_URLENCODED.as_ref());
        if body.is_empty() && !is_form {
            return Ok(Self::Json(Map::new()));
        }
        if !body.is_empty() && !route.has_body() {
            return Err(ParseError::malformed(format!("a {} request cannot have a body", route.method)));
        }
        match agent::label(headers)? {
            Some(Label::Json) => match strict.parse(utf8(body)?)? {
                Value::Object(fields) => Ok(Self::Json(fields)),
                _ => Err(ParseError::malformed("its body must be a JSON object")),
            },
            _ if is_form => pairs(utf8(body)?).map(Self::Form),
            _ => Err(ParseError::malformed(
                "its Content-Type must be application/json or application/x-www-form-urlencoded",
            )),
        }
    }
}

pub(super) fn gather(found: &Found, target: &Target, body: Body) -> Result<Value, ParseError> {
    let route = found.route;
    let taken = route.slots().chain(route.query.iter().map(|pair| &*pair.name));
    let mut all =
        Arguments { found, values: Map::new(), taken: taken.map(|name| fold(name).collect()).collect() };
    for (template, segment) in route.segments.iter().zip(&target.segments) {
        for (name, text) in template.capture(segment).unwrap_or_default() {
            all.slot(name, &[text])?;
        }
    }
    for (name, texts) in grouped(&pairs(&target.query)?) {
        let written: Vec<_> = route.query.iter().filter(|pair| pair.name == name).collect();
        match written.as_slice() {
            [] if route.has_body() => return Err(fault(name, "is not in the query of this tool's route")),
            [] => all.other(name, all.typed(name, &texts)?)?,
            [pair] if let Some(slot) = pair.value.lone_slot() => all.slot(slot, &texts)?,
            _ => {
                let differs = || fault(name, "differs from the query of this tool's route");
                if written.len() != texts.len() {
                    return Err(differs());
                }
                for (pair, text) in written.iter().zip(texts) {
                    for (slot, text) in pair.value.capture(text).ok_or_else(differs)? {
                        all.slot(slot, &[text])?;
                    }
                }
            }
        }
    }
    match body {
        Body::Json(fields) => fields.into_iter().try_for_each(|(name, value)| all.other(&name, value))?,
        Body::Form(pairs) => grouped(&pairs)
            .into_iter()
            .try_for_each(|(name, texts)| all.other(name, all.typed(name, &texts)?))?,
    }
    Ok(Value::Object(all.values))
}

struct Arguments<'a> {
    found: &'a Found<'a>,
    values: Map<String, Value>,
    /// The names in use, with their letter case folded.
    taken: HashSet<String>,
}

impl Arguments<'_> {
    /// A route may have one placeholder in two places; then they must agree.
    fn slot(&mut self, name: &str, texts: &[&str]) -> Result<(), ParseError> {
        let value = self.typed(name, texts)?;
        let agrees = *self.values.entry(name).or_insert_with(|| value.clone()) == value;
        agrees.then_some(()).ok_or_else(|| fault(name, "has two values"))
    }

    fn other(&mut self, name: &str, value: Value) -> Result<(), ParseError> {
        if name.eq_ignore_ascii_case("_method") {
            return Err(fault(name, "would make some servers run another method"));
        }
        if !self.taken.insert(fold(name).collect()) {
            return Err(fault(name, "repeats a name of the path, the query or the body"));
        }
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    fn typed(&self, name: &str, texts: &[&str]) -> Result<Value, ParseError> {
        let value = Types::of(self.found.schema, name).read(texts);
        value.ok_or_else(|| fault(name, "is repeated, and the tool's schema does not make it a list"))
    }
}

fn grouped(pairs: &Pairs) -> IndexMap<&str, Vec<&str>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(name, value)| groups.entry(name.as_str()).or_default().push(value.as_str()));
    groups
}

fn fault(name: &str, why: &str) -> ParseError {
    ParseError::malformed(format!("`{}` {why}", shorten(name, 64)))
}
