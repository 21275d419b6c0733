//! Parses a `request:` line, and builds a path, a query and a body from checked arguments.

mod body;
mod subpath;

use std::borrow::Cow;

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serializer as _;
use serde_json::Value;

pub use self::body::{BodyEncoding, ContentType, RequestBody};
use crate::json::{same_folded, scalar_text};
use crate::text::shorten;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_SUBPATH: &AsciiSet = &RESERVED.remove(b'/');
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// This is less than `hyper` can send, to leave room for the upstream's base path.
const MAX_TARGET: usize = 60_000;

/// A `request:` line together with the upstream that it goes to.
pub struct UpstreamRoute {
    pub upstream: String,
    pub route: Route,
}

pub struct Route {
    pub method: Method,
    path: Template,
    /// The path's segments, decoded so that an incoming request can be matched against them.
    pub segments: Vec<Template>,
    /// The index of the segment that has a `{name*}`, and so stands for one or more segments of a request.
    pub subpath: Option<usize>,
    pub query: Vec<QueryPair>,
    /// The media types that the body may have. A call is sent in the first, unless it came in another.
    pub content_types: Vec<ContentType>,
    declares_body: bool,
    /// The argument that is the whole body. Without one, the body is an object of the remaining arguments.
    pub body_argument: Option<String>,
}

/// One `name=value` of a route's query. It is kept both decoded and as it was written.
pub struct QueryPair {
    pub name: String,
    pub value: Template,
    written: Template,
}

/// Text with `{name}` placeholders.
#[derive(Clone)]
pub struct Template(pub Vec<TemplatePart>);

#[derive(Clone)]
pub enum TemplatePart {
    Text(String),
    Placeholder(String),
    /// `{name*}`, whose value may have slashes.
    Subpath(String),
}

impl Route {
    pub fn parse(line: &str) -> Result<Self, String> {
        let (method, target) =
            line.trim().split_once(char::is_whitespace).ok_or("it needs a method and a path")?;
        let method = METHODS.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method));
        let method = method.ok_or("the method must be GET, POST, PUT, PATCH or DELETE")?;
        let target = target.trim();
        if !target.starts_with('/') {
            return Err("the path must start with `/`; the host belongs in the upstream".into());
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let segments: Vec<_> = path.split('/').skip(1).map(Template::decoded).collect::<Result<_, _>>()?;
        let route = Self {
            method,
            path: Template::parse(path)?,
            subpath: segments.iter().position(|segment| segment.0.iter().any(TemplatePart::is_subpath)),
            segments,
            content_types: ContentType::defaults(),
            declares_body: false,
            body_argument: None,
            query: query
                .split('&')
                .filter(|pair| !pair.is_empty())
                .map(QueryPair::parse)
                .collect::<Result<_, _>>()?,
        };
        let needs_encoding = |c: char| !c.is_ascii_graphic() || "#\"<>\\^`|".contains(c);
        if route.parts().filter_map(TemplatePart::text).any(|text| text.contains(needs_encoding)) {
            return Err("the path holds a character that must be percent-encoded, such as a space".into());
        }
        // With a text, a placeholder and a text, a segment has three parts.
        let is_alone = route.subpath.and_then(|at| route.segments.get(at)).is_some_and(|it| it.0.len() == 3);
        if route.parts().filter(|part| part.is_subpath()).count() != usize::from(is_alone) {
            return Err(
                "a route may have one `{name*}`, in a segment of its path with no other placeholder".into()
            );
        }
        Ok(route)
    }

    /// Says what the body is. This also gives a DELETE a body.
    pub fn declare_body(
        &mut self,
        content_types: Vec<ContentType>,
        argument: Option<&str>,
    ) -> Result<(), String> {
        if self.method == Method::GET {
            return Err("a GET has no body".into());
        }
        self.content_types = content_types;
        if self.content_types.is_empty() {
            self.content_types.push(ContentType::parse("application/json")?);
        }
        if argument.is_some() && self.content_types.iter().any(|it| it.encoding != BodyEncoding::Json) {
            return Err("only a JSON body can be one argument".into());
        }
        if self.placeholders().any(|name| argument.is_some_and(|argument| same_folded(name, argument))) {
            return Err("the argument that is the body cannot also be in the URL".into());
        }
        (self.declares_body, self.body_argument) = (true, argument.map(str::to_owned));
        Ok(())
    }

    fn parts(&self) -> impl Iterator<Item = &TemplatePart> {
        self.path.0.iter().chain(self.query.iter().flat_map(|pair| &pair.written.0))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(TemplatePart::placeholder)
    }

    /// Returns the placeholders that every call must fill.
    pub fn required_placeholders(&self) -> impl Iterator<Item = &str> {
        let needed = self.query.iter().filter(|pair| self.optional(pair).is_none());
        self.path
            .0
            .iter()
            .chain(needed.flat_map(|pair| &pair.written.0))
            .filter_map(TemplatePart::placeholder)
    }

    /// Returns the argument of a pair such as `k={k}` on a route with a body. No other argument can reach
    /// such a route's query, so this one may be absent or a list, as in the query of a GET.
    fn optional<'a>(&self, pair: &'a QueryPair) -> Option<&'a str> {
        pair.value.lone_placeholder().filter(|_| self.has_body())
    }

    pub fn has_body(&self) -> bool {
        self.declares_body || self.method != Method::GET && self.method != Method::DELETE
    }

    /// Returns the path and query, with each placeholder replaced by its percent-encoded value.
    pub fn fill<'v>(&self, value_of: impl Fn(&str) -> Option<&'v Value>) -> Result<String, String> {
        let mut query = String::new();
        let path = self.path.fill(&value_of, true)?;
        for pair in &self.query {
            separate(&mut query).push_str(&pair.written.fill(&value_of, false)?);
        }
        join(path, &query)
    }

    /// Returns a call's path and query, and checks that the remaining arguments fit in its body. On a route with
    /// no body, they go into the query.
    pub fn target(&self, args: &Value) -> Result<String, String> {
        let (value_of, mut query) = (|name: &str| args.get(name), String::new());
        let path = self.path.fill(&value_of, true)?;
        for pair in &self.query {
            match self.optional(pair) {
                Some(placeholder) => {
                    append(&mut query, &pair.name, args.get(placeholder).unwrap_or(&Value::Null), MAX_TARGET)?
                }
                None => separate(&mut query).push_str(&pair.written.fill(&value_of, false)?),
            }
        }
        for (name, value) in self.remaining_arguments(args) {
            let mut taken = self.placeholders().chain(self.query.iter().map(|pair| &*pair.name));
            if taken.any(|taken| same_folded(taken, name)) {
                return Err(format!("`{}` repeats a value of the tool's URL", shorten(name, 64)));
            }
            if !self.has_body() {
                append(&mut query, name, value, MAX_TARGET)?;
            } else if self.body_argument.as_ref().is_some_and(|argument| argument != name) {
                return Err(format!("`{}` has no place in the tool's request", shorten(name, 64)));
            } else if let Some(form) =
                self.content_types.first().filter(|it| it.encoding != BodyEncoding::Json)
            {
                body::check_field(form.encoding, name, value)?;
            }
        }
        join(path, &query)
    }

    /// Returns a call's body in `content_type`, which is one of the route's own, or else in the first of those.
    pub fn request_body(
        &self,
        args: &Value,
        content_type: Option<&ContentType>,
    ) -> Result<Option<RequestBody>, String> {
        let content_type = content_type.or(self.content_types.first()).filter(|_| self.has_body());
        let Some(content_type) = content_type else { return Ok(None) };
        if !self.content_types.contains(content_type) {
            return Err("the tool does not take that media type".into());
        }
        Ok(match content_type.encoding {
            BodyEncoding::Json if self.declares_body => self.body(args).map(|json| content_type.label(json)),
            BodyEncoding::Json => self.body(args).map(|bytes| RequestBody { content_type: None, bytes }),
            _ => Some(content_type.form(self.remaining_arguments(args))?),
        })
    }

    /// Returns a call's body as JSON.
    pub fn body(&self, args: &Value) -> Option<Vec<u8>> {
        if let Some(argument) = &self.body_argument {
            return serde_json::to_vec(args.get(argument)?).ok();
        }
        self.has_body().then(|| {
            let mut body = Vec::with_capacity(512);
            // Writing a `Value` to memory cannot fail.
            let _ = serde_json::Serializer::new(&mut body).collect_map(self.remaining_arguments(args));
            body
        })
    }

    fn remaining_arguments<'a>(&'a self, args: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
        args.as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !self.placeholders().any(|placeholder| placeholder == *name))
    }
}

/// Returns the texts that stand for an argument in a query or a form: one for each item of a list, and none for null.
fn flat_texts<'a>(name: &str, value: &'a Value) -> Result<Vec<Cow<'a, str>>, String> {
    let fault = |why: &str| format!("`{}` goes into a query or a form, {why}", shorten(name, 64));
    let items = match value {
        Value::Null => &[],
        // An empty list would vanish from the query, and most tools take a missing filter to mean everything.
        Value::Array(items) if items.is_empty() => {
            return Err(fault("which cannot hold an empty list; leave it out"));
        }
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    items.iter().map(|item| scalar_text(item).ok_or_else(|| fault("and must be flat"))).collect()
}

/// Adds an argument to a query or a form. A list repeats the name.
fn append(query: &mut String, name: &str, value: &Value, limit: usize) -> Result<(), String> {
    for text in flat_texts(name, value)? {
        separate(query).extend(
            utf8_percent_encode(name, RESERVED).chain(["="]).chain(utf8_percent_encode(&text, RESERVED)),
        );
        check_length(query, limit)?;
    }
    Ok(())
}

fn separate(query: &mut String) -> &mut String {
    query.extend((!query.is_empty()).then_some('&'));
    query
}

fn join(mut path: String, query: &str) -> Result<String, String> {
    if !query.is_empty() {
        path.extend(["?", query]);
    }
    check_length(&path, MAX_TARGET).map(|()| path)
}

fn check_length(target: &str, limit: usize) -> Result<(), String> {
    if target.len() <= limit { Ok(()) } else { Err(format!("they make a URL of over {limit} bytes")) }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl QueryPair {
    fn parse(text: &str) -> Result<Self, String> {
        let spaced = text.replace('+', " ");
        let (name, value) = spaced.split_once('=').unwrap_or((&spaced, ""));
        if name.contains('{') {
            return Err("in the query a placeholder may be a value, not a name".into());
        }
        Ok(Self { name: decode(name), value: Template::decoded(value)?, written: Template::parse(text)? })
    }
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` is never closed")?;
            if name.is_empty() || name.contains('{') || before.contains('}') {
                return Err("a placeholder is written `{name}`".into());
            }
            let placeholder = match name.strip_suffix('*').filter(|name| !name.is_empty()) {
                Some(name) => TemplatePart::Subpath(name.to_owned()),
                None => TemplatePart::Placeholder(name.to_owned()),
            };
            parts.extend([TemplatePart::Text(before.to_owned()), placeholder]);
            rest = after;
        }
        if rest.contains('}') {
            return Err("a `}` closes nothing".into());
        }
        parts.push(TemplatePart::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    fn decoded(text: &str) -> Result<Self, String> {
        let decoded = |part| {
            if let TemplatePart::Text(text) = &part { TemplatePart::Text(decode(text)) } else { part }
        };
        Ok(Self(Self::parse(text)?.0.into_iter().map(decoded).collect()))
    }

    /// Returns the placeholder's name, if the template holds nothing else.
    pub fn lone_placeholder(&self) -> Option<&str> {
        match &*self.0 {
            [TemplatePart::Text(before), placeholder, TemplatePart::Text(after)]
                if before.is_empty() && after.is_empty() =>
            {
                placeholder.placeholder()
            }
            _ => None,
        }
    }

    fn fill<'v>(
        &self,
        value_of: &impl Fn(&str) -> Option<&'v Value>,
        in_path: bool,
    ) -> Result<String, String> {
        let mut filled = String::with_capacity(64);
        for part in &self.0 {
            match part {
                TemplatePart::Text(text) => filled.push_str(text),
                TemplatePart::Placeholder(name) | TemplatePart::Subpath(name) => {
                    let text = value_of(name).and_then(scalar_text);
                    let text =
                        text.ok_or_else(|| format!("`{name}` must be a string, a number or a boolean"))?;
                    if in_path && matches!(&*text, "" | "." | "..") {
                        return Err(format!("`{name}` is part of a path, and cannot be empty, `.` or `..`"));
                    }
                    if part.is_subpath() {
                        subpath::check(name, &text)?;
                    }
                    let escaped = if part.is_subpath() { RESERVED_IN_SUBPATH } else { RESERVED };
                    filled.extend(utf8_percent_encode(&text, escaped));
                }
            }
        }
        Ok(filled)
    }
}

impl TemplatePart {
    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn placeholder(&self) -> Option<&str> {
        if let Self::Placeholder(name) | Self::Subpath(name) = self { Some(name) } else { None }
    }

    fn is_subpath(&self) -> bool {
        matches!(self, Self::Subpath(_))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_stays_in_its_place() {
        let route = Route::parse("GET /pages/{id}?lang=en").unwrap();
        let target = route.target(&json!({"id": "../a?b#c", "q": ["x&y=z", 7.0], "none": null}));
        assert_eq!(target.unwrap(), "/pages/..%2Fa%3Fb%23c?lang=en&q=x%26y%3Dz&q=7");
        for args in [
            json!({"id": ".."}),
            json!({"id": ""}),
            json!({}),
            json!({"id": 1, "Lang": "x"}),
            json!({"id": 1, "q": []}),
        ] {
            assert!(route.target(&args).is_err(), "{args}");
        }
    }

    #[test]
    fn the_body_holds_what_the_path_does_not() {
        let route = Route::parse("POST /orders/{id}/refunds").unwrap();
        assert_eq!(route.body(&json!({"id": 7, "b": 1.5, "a": null})).unwrap(), br#"{"b":1.5,"a":null}"#);
    }
}
