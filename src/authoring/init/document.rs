//! Reads a JSON or YAML document from a file or a URL.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use crate::upstream::config::HttpEndpoint;
use crate::upstream::{HttpClient, block_on};

const MAX_DOCUMENT: usize = 32 << 20;

pub(super) fn read(path: &Path) -> anyhow::Result<Value> {
    let text = crate::files::read_text(path, MAX_DOCUMENT as u64).map_err(anyhow::Error::from);
    text.and_then(|text| parse(&text)).with_context(|| path.display().to_string())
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
    taskgate_core::yaml::value(text).map_err(|problem| {
        let help = problem.help.map_or_else(String::new, |help| format!("; {help}"));
        anyhow!("line {}: {}{help}", problem.at.line, problem.message)
    })
}
