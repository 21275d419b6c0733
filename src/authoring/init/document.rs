//! Reads a JSON, YAML or TOML document from a file or a URL.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use serde::de::{self, Deserialize, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use url::Url;

use crate::upstream::config::HttpEndpoint;
use crate::upstream::{HttpClient, block_on};

const MAX_DOCUMENT: usize = 32 << 20;

pub(super) fn read(path: &Path) -> anyhow::Result<Value> {
    let text = crate::files::read_text(path, MAX_DOCUMENT as u64).map_err(anyhow::Error::from);
    let is_toml = |text: &str| {
        path.extension().is_some_and(|it| it == "toml")
            || text.lines().any(|it| it.starts_with("[mcp_servers"))
    };
    text.and_then(|text| if is_toml(&text) { parse_toml(&text) } else { parse(&text) })
        .with_context(|| path.display().to_string())
}

/// The URL may contain a key, so no error message includes it.
pub(super) fn fetch(url: Url, headers: &[(String, String)]) -> anyhow::Result<Value> {
    let headers =
        headers.iter().map(|(name, value)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?)));
    let headers = headers.collect::<anyhow::Result<_>>().context("a --header cannot be sent")?;
    let upstream = HttpEndpoint {
        url,
        headers,
        templates: Vec::new(),
        timeout: Duration::from_secs(30),
        roots: None,
        identity: None,
    };
    let client = HttpClient::new("document", &upstream).map_err(|why| anyhow!(why))?;
    let sent = client.send(Method::GET, String::new(), None, MAX_DOCUMENT);
    let response = block_on(async { sent.await.context("the document could not be fetched") })?;
    ensure!(response.status.is_success(), "the document's URL answered {}", response.status);
    parse(&encoding_rs::UTF_8.decode(&response.body).0).context("the document at that URL")
}

/// JSON may have comments and trailing commas, as editors allow.
fn parse(text: &str) -> anyhow::Result<Value> {
    if text.trim_start().starts_with(['{', '/']) {
        return jsonc_parser::parse_to_serde_value(text, &Default::default()).context("not valid JSON");
    }
    taskgate_core::yaml::parse(text).map(|RoundedValue(value)| value).map_err(|problem| {
        let help = problem.help.map_or_else(String::new, |help| format!("; {help}"));
        anyhow!("line {}: {}{help}", problem.at.line, problem.message)
    })
}

/// The parser's own error would quote the line, which may hold a secret.
fn parse_toml(text: &str) -> anyhow::Result<Value> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: not valid TOML: {}", before.matches('\n').count() + 1, error.message())
    })
}

/// A YAML value in which a whole number of over 64 bits is rounded. A policy would refuse such a number, but
/// documents that JavaScript wrote often have one as the bound of a 64-bit integer.
struct RoundedValue(Value);

impl<'de> Deserialize<'de> for RoundedValue {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RoundingVisitor).map(Self)
    }
}

struct RoundingVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty $(as $rounded:ty)?),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(Value::from(value $(as $rounded)?))
        }
    )*};
}

impl<'de> Visitor<'de> for RoundingVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
    visit_scalars!(visit_i128: i128 as f64, visit_u128: u128 as f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|it| it.map(|RoundedValue(item)| item))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry::<String, RoundedValue>().transpose());
        entries.map(|entry| entry.map(|(key, RoundedValue(value))| (key, value))).collect()
    }
}
