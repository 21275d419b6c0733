//! A `request:` line, and how checked values become a path and a query that say the same.

use hyper::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serializer as _;
use serde_json::Value;

use crate::json::{same_folded, scalar_text};
use crate::text::shorten;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// Under what `hyper` can send, with room for a base path.
const MAX_TARGET: usize = 60_000;

pub(crate) struct Route {
    pub(crate) method: Method,
    path: Template,
    query: Option<Template>,
    /// The names in the query as written, which no argument may repeat.
    query_names: Vec<String>,
}

/// Text with `{name}` placeholders.
#[derive(Clone)]
pub(crate) struct Template(pub(crate) Vec<Piece>);

#[derive(Clone)]
pub(crate) enum Piece {
    Text(String),
    Slot(String),
}

impl Route {
    pub(crate) fn parse(line: &str) -> Result<Self, String> {
        let (method, target) =
            line.trim().split_once(char::is_whitespace).ok_or("it needs a method and a path")?;
        let method = METHODS.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method));
        let method = method.ok_or("the method must be GET, POST, PUT, PATCH or DELETE")?;
        let target = target.trim();
        if !target.starts_with('/') {
            return Err("the path must start with `/`; the host belongs in the upstream".into());
        }
        let (path, query) =
            target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let pairs = query.into_iter().flat_map(|query| query.split('&'));
        let query_names: Vec<_> =
            pairs.map(|pair| pair.split('=').next().unwrap_or(pair).to_owned()).collect();
        if query_names.iter().any(|name| name.contains('{')) {
            return Err("in the query a placeholder may be a value, not a name".into());
        }
        let route = Self {
            method,
            path: Template::parse(path)?,
            query: query.map(Template::parse).transpose()?,
            query_names,
        };
        let written =
            route.pieces().filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None });
        if written
            .into_iter()
            .any(|text| text.contains(|c: char| !c.is_ascii_graphic() || "#\"<>\\^`|".contains(c)))
        {
            return Err("the path holds a character that must be percent-encoded, such as a space".into());
        }
        Ok(route)
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.path.0.iter().chain(self.query.iter().flat_map(|query| &query.0))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &str> {
        self.pieces().filter_map(Piece::slot)
    }

    fn has_body(&self) -> bool {
        self.method != Method::GET && self.method != Method::DELETE
    }

    /// The path and query with each placeholder filled, as one encoded segment or value.
    pub(crate) fn fill<'v>(&self, value_of: impl Fn(&str) -> Option<&'v Value>) -> Result<String, String> {
        let mut target = String::with_capacity(64);
        for (template, in_path) in [(Some(&self.path), true), (self.query.as_ref(), false)] {
            let Some(template) = template else { continue };
            if !in_path {
                target.push('?');
            }
            for piece in &template.0 {
                match piece {
                    Piece::Text(text) => target.push_str(text),
                    Piece::Slot(name) => {
                        let text = value_of(name).and_then(scalar_text);
                        let text =
                            text.ok_or_else(|| format!("`{name}` must be a string, a number or a boolean"))?;
                        if in_path && matches!(&*text, "" | "." | "..") {
                            return Err(format!(
                                "`{name}` is part of a path, and cannot be empty, `.` or `..`"
                            ));
                        }
                        target.extend(utf8_percent_encode(&text, RESERVED));
                    }
                }
            }
        }
        within_limit(target)
    }

    /// A tool call's path and query. For GET and DELETE the query takes the other arguments.
    pub(crate) fn target(&self, args: &Value) -> Result<String, String> {
        let mut target = self.fill(|name| args.get(name))?;
        let mut separator = if self.query.is_some() { '&' } else { '?' };
        for (name, value) in self.others(args) {
            let fault = |why: &str| Err(format!("`{}` {why}", shorten(name, 64)));
            if self
                .slots()
                .chain(self.query_names.iter().map(String::as_str))
                .any(|taken| same_folded(taken, name))
            {
                return fault("repeats a value of the tool's URL");
            }
            if self.has_body() || value.is_null() {
                continue;
            }
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            if items.is_empty() {
                // It would vanish from the query, and to most tools no filter means everything.
                return fault("goes into a query, which cannot hold an empty list; leave it out");
            }
            for item in items {
                let Some(text) = scalar_text(item) else {
                    return fault("goes into a query, and must be flat");
                };
                target.push(std::mem::replace(&mut separator, '&'));
                target.extend(utf8_percent_encode(name, RESERVED));
                target.push('=');
                target.extend(utf8_percent_encode(&text, RESERVED));
                target = within_limit(target)?;
            }
        }
        Ok(target)
    }

    /// A tool call's JSON body, written afresh from the checked arguments.
    pub(crate) fn body(&self, args: &Value) -> Option<Vec<u8>> {
        self.has_body().then(|| {
            let mut body = Vec::with_capacity(512);
            // Writing a `Value` to memory cannot fail.
            let _ = serde_json::Serializer::new(&mut body).collect_map(self.others(args));
            body
        })
    }

    fn others<'a>(&'a self, args: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
        args.as_object().into_iter().flatten().filter(|(name, _)| !self.slots().any(|slot| slot == *name))
    }
}

fn within_limit(target: String) -> Result<String, String> {
    if target.len() <= MAX_TARGET {
        Ok(target)
    } else {
        Err(format!("they make a URL of over {MAX_TARGET} bytes"))
    }
}

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` is never closed")?;
            if name.is_empty() || name.contains('{') || before.contains('}') {
                return Err("a placeholder is written `{name}`".into());
            }
            pieces.extend([Piece::Text(before.to_owned()), Piece::Slot(name.to_owned())]);
            rest = after;
        }
        if rest.contains('}') {
            return Err("a `}` closes nothing".into());
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }
}

impl Piece {
    pub(crate) fn slot(&self) -> Option<&str> {
        if let Self::Slot(name) = self { Some(name) } else { None }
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
