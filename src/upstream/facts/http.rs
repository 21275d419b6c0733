//! Reads a fact from an HTTP upstream.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use jiff::SignedDuration;
use parking_lot::Mutex;
use taskgate_core::facts::{FactQuery, SourceValue};
use taskgate_core::policy::{FactOrigin, FactSource, Named, UpstreamRoute};

use crate::upstream::client::HttpClient;
use crate::upstream::payload::Payload;

/// When this many replies are cached for one source, the cache is cleared.
const MAX_CACHED: usize = 10_000;

pub(super) struct HttpReader {
    /// How long a reply is cached. With `None`, each call sends a new request.
    cache_time: Option<Duration>,
    cache: Mutex<HashMap<String, (Instant, SourceValue)>>,
}

impl HttpReader {
    pub(super) fn new(max_age: Option<SignedDuration>) -> Self {
        Self { cache_time: max_age.map(|age| age.unsigned_abs()), cache: Mutex::default() }
    }

    pub(super) async fn read(
        &self,
        fact: &str,
        source: &FactSource,
        clients: &Named<HttpClient>,
        limit: usize,
        query: FactQuery<'_>,
    ) -> SourceValue {
        let FactOrigin::Http(request) = &source.from else { return SourceValue::Unavailable };
        // A value that cannot be put in a URL cannot identify a record.
        let Ok(target) = request.route.fill(|slot| query.placeholder(slot)) else {
            return SourceValue::Missing;
        };
        let now = Instant::now();
        if let Some(cache_time) = self.cache_time
            && let Some((_, value)) =
                self.cache.lock().get(&target).filter(|(at, _)| now.duration_since(*at) <= cache_time)
        {
            return value.clone();
        }
        let value =
            Box::pin(fetch(request, source, target.clone(), clients, limit)).await.unwrap_or_else(|why| {
                tracing::warn!(fact, "the fact is unavailable: {why}");
                SourceValue::Unavailable
            });
        if self.cache_time.is_some() && matches!(value, SourceValue::Found { .. }) {
            let mut cache = self.cache.lock();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(target, (now, value.clone()));
        }
        value
    }
}

async fn fetch(
    request: &UpstreamRoute,
    source: &FactSource,
    target: String,
    clients: &Named<HttpClient>,
    limit: usize,
) -> anyhow::Result<SourceValue> {
    let client =
        clients.get(&request.upstream).ok_or_else(|| anyhow::anyhow!("its upstream is not connected"))?;
    let body = request.route.body(&serde_json::Value::Null);
    let response = client.send(request.route.method.clone(), target, body, limit).await?;
    if response.status == StatusCode::NOT_FOUND {
        return Ok(SourceValue::Missing);
    }
    anyhow::ensure!(response.status.is_success(), "its upstream answered {}", response.status);
    let root = match Payload::of(&response) {
        // A login page or a cut-off reply does not show whether the record exists.
        Payload::Value(serde_json::Value::String(_)) if source.path.is_some() => {
            anyhow::bail!("the reply is not JSON")
        }
        Payload::Value(serde_json::Value::String(text)) => text.trim().into(),
        payload => payload.to_value()?,
    };
    Ok(SourceValue::select(&root.into(), source.path.as_ref(), None))
}
