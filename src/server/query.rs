//! Reads the query of a request to the guard's own routes. An error is a sentence for a 400 response.

use std::collections::HashMap;
use std::time::Duration;

use hyper::Uri;
use taskgate_core::text::{names, shorten};

const MAX_PAGE: usize = 1000;
const MAX_WAIT_SECONDS: f64 = 3600.0;

pub(super) type QueryParams = HashMap<String, String>;

/// Refuses a key that the route does not take, since a filter that is ignored gives a wrong answer.
pub(super) fn read(uri: &Uri, known: &[&str]) -> Result<QueryParams, String> {
    let mut query = QueryParams::new();
    for (key, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        if !known.contains(&&*key) {
            let takes = if known.is_empty() { "no query".to_owned() } else { names(known.iter().copied()) };
            return Err(format!("unknown query key `{}`; this route takes {takes}", shorten(&key, 64)));
        }
        if query.insert(key.to_string(), value.into_owned()).is_some() {
            return Err(format!("the query key `{key}` is given twice"));
        }
    }
    Ok(query)
}

pub(super) fn limit(query: &QueryParams) -> Result<Option<usize>, String> {
    let read = |text: &String| text.parse().ok().filter(|limit| (1..=MAX_PAGE).contains(limit));
    query
        .get("limit")
        .map(|text| read(text).ok_or_else(|| format!("`limit` must be from 1 to {MAX_PAGE}")))
        .transpose()
}

pub(super) fn wait(query: &QueryParams) -> Result<Duration, String> {
    let seconds = query.get("wait").map_or(Some(0.0), |text| text.parse().ok());
    let seconds = seconds.filter(|seconds| (0.0..=MAX_WAIT_SECONDS).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("`wait` must be from 0 to {MAX_WAIT_SECONDS} seconds"))
}
