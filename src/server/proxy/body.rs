//! Parses a request's body, if it has one of the media types that its tool takes.

use hyper::HeaderMap;
use hyper::header::CONTENT_TYPE;
use mime::Mime;
use serde_json::{Map, Value};
use taskgate_core::json::StrictParser;
use taskgate_core::policy::{BodyEncoding, ContentType, Route};
use taskgate_core::{ParseError, utf8};

use super::multipart;
use super::target::{FormPairs, parse_pairs};
use crate::server::body::BodyFormat;
use crate::server::http;

pub(super) enum RestBody {
    Json(Map<String, Value>),
    Form(FormPairs),
}

impl RestBody {
    /// Also returns the route's media type that the request used.
    pub(super) fn parse<'a>(
        headers: &HeaderMap,
        body: &[u8],
        route: &'a Route,
        parser: StrictParser,
    ) -> Result<(Self, Option<&'a ContentType>), ParseError> {
        let label = http::single_header(headers, &CONTENT_TYPE).unwrap_or_default();
        let content_type = find_content_type(route, label);
        if body.is_empty() {
            return Ok((Self::Json(Map::new()), content_type));
        }
        if !route.has_body() {
            return Err(ParseError::malformed(format!("this {} request cannot have a body", route.method)));
        }
        // This refuses a compressed body, and any charset but UTF-8.
        BodyFormat::of(headers)?;
        let content_type = content_type.ok_or_else(|| {
            let taken: Vec<_> = route.content_types.iter().map(ContentType::essence).collect();
            ParseError::malformed(format!("its Content-Type must be {}", taken.join(" or ")))
        })?;
        let body = match (content_type.encoding, &route.body_argument) {
            (BodyEncoding::Json, Some(name)) => {
                // The body lies one level down in the arguments.
                let parser = StrictParser { depth: parser.depth.saturating_sub(1) };
                Self::Json(Map::from_iter([(name.clone(), parser.parse(utf8(body)?)?)]))
            }
            (BodyEncoding::Json, None) => match parser.parse(utf8(body)?)? {
                Value::Object(fields) => Self::Json(fields),
                _ => return Err(ParseError::malformed("its body must be a JSON object")),
            },
            (BodyEncoding::Form, _) => Self::Form(parse_pairs(utf8(body)?)?),
            (BodyEncoding::Multipart, _) => Self::Form(multipart::parse(label, body)?),
        };
        Ok((body, Some(content_type)))
    }
}

/// Prefers the type that also has the same parameters, such as a version.
fn find_content_type<'a>(route: &'a Route, label: &str) -> Option<&'a ContentType> {
    let declared = || route.content_types.iter();
    declared().find(|it| it.as_str() == label).or_else(|| {
        let sent = label.parse::<Mime>().ok()?;
        let same = declared().find(|it| it.as_str().parse::<Mime>().is_ok_and(|it| it == sent));
        same.or_else(|| declared().find(|it| it.essence().eq_ignore_ascii_case(sent.essence_str())))
    })
}
