//! Parses a request's path and query, and finds the tool that they name.

use hyper::{Method, Uri};
use percent_encoding::percent_decode_str;
use taskgate_core::ParseError;
use taskgate_core::policy::{Policy, Route, Schema};

pub(in crate::server) const PREFIX: &str = "/proxy/";

pub(super) type FormPairs = Vec<(String, String)>;

pub(super) struct RequestTarget {
    pub(super) upstream: String,
    /// The path after the upstream's name, still percent-encoded.
    pub(super) path: String,
    pub(super) query: String,
    pub(super) segments: Vec<String>,
}

pub(super) struct MatchedTool<'a> {
    pub(super) name: &'a str,
    pub(super) route: &'a Route,
    pub(super) schema: Option<&'a Schema>,
}

impl RequestTarget {
    pub(super) fn parse(uri: &Uri) -> Result<Self, ParseError> {
        let rest = uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let (upstream, path) = rest.split_once('/').unwrap_or((rest, ""));
        let segments = path.split('/').map(decode).collect::<Result<Vec<_>, _>>()?;
        if segments.iter().any(|segment| is_dot_segment(segment)) {
            return Err(dot_segment_error());
        }
        let query = uri.query().unwrap_or_default().to_owned();
        Ok(Self { upstream: decode(upstream)?, path: format!("/{path}"), query, segments })
    }

    /// Finds the tool whose route matches. If several do, the one with the most fixed query parameters wins.
    pub(super) fn find_tool<'a>(
        &self,
        policy: &'a Policy,
        method: &Method,
    ) -> Result<Option<MatchedTool<'a>>, ParseError> {
        let names = policy.routes.find(&self.upstream, method, &self.segments);
        if names.is_empty() {
            return Ok(None);
        }
        let query = parse_pairs(&self.query)?;
        let candidates = names.iter().filter_map(|name| {
            let tool = policy.tools.get(name)?;
            let route = &tool.request.as_ref()?.route;
            let mut fixed = route.query.iter().filter(|pair| pair.value.lone_placeholder().is_none());
            let matches = fixed.all(|pair| {
                query.iter().any(|(name, value)| *name == pair.name && pair.value.capture(value).is_some())
            });
            matches.then(|| {
                (route.fixed_query().len(), MatchedTool { name, route, schema: tool.schema.as_ref() })
            })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|(fixed, _)| *fixed);
        match (candidates.pop(), candidates.pop()) {
            (Some((most, _)), Some((next, _))) if most == next => {
                Err(ParseError::malformed("two tools have this route; name one of them at /v1/propose"))
            }
            (best, _) => Ok(best.map(|(_, tool)| tool)),
        }
    }

    /// Returns the path and query unchanged, unless a server could resolve them outside the upstream's base path.
    pub(super) fn original(&self) -> Result<String, ParseError> {
        let leaves_base_path = |segment: &String| {
            let decoded_twice = percent_decode_str(segment).decode_utf8_lossy();
            decoded_twice.split(['/', '\\', ';']).any(|part| is_dot_segment(part.trim()))
        };
        if self.segments.iter().any(leaves_base_path) {
            return Err(dot_segment_error());
        }
        Ok(if self.query.is_empty() { self.path.clone() } else { format!("{}?{}", self.path, self.query) })
    }
}

/// Decodes the names and values of a query or a form.
pub(super) fn parse_pairs(text: &str) -> Result<FormPairs, ParseError> {
    let pairs = text.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok((decode(&name.replace('+', " "))?, decode(&value.replace('+', " "))?))
    });
    pairs.collect()
}

fn decode(text: &str) -> Result<String, ParseError> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let decoded =
        percent_decode_str(text).decode_utf8().ok().filter(|_| text.split('%').skip(1).all(is_escape));
    decoded
        .map(String::from)
        .ok_or_else(|| ParseError::malformed("a percent-escape is broken, or is not UTF-8"))
}

fn is_dot_segment(segment: &str) -> bool {
    matches!(segment, "." | "..")
}

fn dot_segment_error() -> ParseError {
    ParseError::malformed("its path has a `.` or `..` segment")
}
