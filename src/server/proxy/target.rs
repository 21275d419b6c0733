//! A request's path and query, and the tool that they name.

use hyper::{Method, Uri};
use percent_encoding::percent_decode_str;
use taskgate_core::ParseError;
use taskgate_core::policy::{Policy, Route, Schema};

pub(super) type Pairs = Vec<(String, String)>;

pub(super) struct Target {
    pub(super) upstream: String,
    /// What follows the upstream's name, still encoded.
    pub(super) path: String,
    pub(super) query: String,
    pub(super) segments: Vec<String>,
}

pub(super) struct Found<'a> {
    pub(super) name: &'a str,
    pub(super) route: &'a Route,
    pub(super) schema: Option<&'a Schema>,
}

impl Target {
    pub(super) fn parse(uri: &Uri) -> Result<Self, ParseError> {
        let rest = uri.path().strip_prefix(super::PREFIX).unwrap_or_default();
        let (upstream, path) = rest.split_once('/').unwrap_or((rest, ""));
        let segments = path.split('/').map(decode).collect::<Result<Vec<_>, _>>()?;
        if segments.iter().any(|segment| is_dots(segment)) {
            return Err(dot_segment());
        }
        let query = uri.query().unwrap_or_default().to_owned();
        Ok(Self { upstream: decode(upstream)?, path: format!("/{path}"), query, segments })
    }

    /// Of the tools with this path whose fixed query the request has, the one that fixes the most.
    pub(super) fn tool<'a>(
        &self,
        policy: &'a Policy,
        method: &Method,
    ) -> Result<Option<Found<'a>>, ParseError> {
        let names = policy.routes.find(&self.upstream, method, &self.segments);
        if names.is_empty() {
            return Ok(None);
        }
        let query = pairs(&self.query)?;
        let fitting = names.iter().filter_map(|name| {
            let tool = policy.tools.get(name)?;
            let route = &tool.request.as_ref()?.route;
            let mut fixed = route.query.iter().filter(|pair| pair.value.lone_slot().is_none());
            fixed
                .all(|pair| {
                    query.iter().any(|(name, it)| *name == pair.name && pair.value.capture(it).is_some())
                })
                .then(|| (route.fixed_query().len(), Found { name, route, schema: tool.schema.as_ref() }))
        });
        let mut fitting: Vec<_> = fitting.collect();
        fitting.sort_by_key(|(fixed, _)| *fixed);
        match (fitting.pop(), fitting.pop()) {
            (Some((most, _)), Some((next, _))) if most == next => {
                Err(ParseError::malformed("two tools have this route; name one of them at /v1/propose"))
            }
            (best, _) => Ok(best.map(|(_, found)| found)),
        }
    }

    /// The path and query as they came, unless some server could take them out of the upstream's base path.
    pub(super) fn as_sent(&self) -> Result<String, ParseError> {
        let climbs = |segment: &String| {
            percent_decode_str(segment)
                .decode_utf8_lossy()
                .split(['/', '\\', ';'])
                .any(|it| is_dots(it.trim()))
        };
        if self.segments.iter().any(climbs) {
            return Err(dot_segment());
        }
        Ok(if self.query.is_empty() { self.path.clone() } else { format!("{}?{}", self.path, self.query) })
    }
}

/// The names and values of a query or a form.
pub(super) fn pairs(text: &str) -> Result<Pairs, ParseError> {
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

fn is_dots(segment: &str) -> bool {
    matches!(segment, "." | "..")
}

fn dot_segment() -> ParseError {
    ParseError::malformed("its path has a `.` or `..` segment")
}
