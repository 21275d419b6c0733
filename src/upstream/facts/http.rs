//! Reads a fact from an HTTP upstream.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use hyper::StatusCode;
use jiff::SignedDuration;
use parking_lot::Mutex;
use taskgate_core::facts::{FactQuery, SourceValue};
use taskgate_core::policy::{FactOrigin, FactSource, UpstreamRoute};

use crate::upstream::client::HttpClient;
use crate::upstream::payload::Payload;

/// When this many replies are cached for one source, the cache is cleared.
const MAX_CACHED: usize = 10_000;

pub(super) struct HttpReader {
    pub(super) client: Option<Arc<HttpClient>>,
    /// The most bytes that a reply may have.
    pub(super) limit: usize,
    /// How long a reply is cached. With `None`, each call sends a new request.
    pub(super) cache_time: Option<SignedDuration>,
    pub(super) cache: Mutex<HashMap<String, (Instant, SourceValue)>>,
}

impl HttpReader {
    pub(super) async fn read(&self, fact: &str, source: &FactSource, query: FactQuery<'_>) -> SourceValue {
        let FactOrigin::Http(request) = &source.from else { return SourceValue::Unavailable };
        // A value that cannot be put in a URL cannot identify a record.
        let Ok(target) = request.route.fill(|slot| query.placeholder(slot)) else {
            return SourceValue::Missing;
        };
        let now = Instant::now();
        if let Some(cache_time) = self.cache_time
            && let Some((_, value)) =
                self.cache.lock().get(&target).filter(|(at, _)| now - *at <= cache_time.unsigned_abs())
        {
            return value.clone();
        }
        let value = Box::pin(self.fetch(request, source, &target)).await.unwrap_or_else(|why| {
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

    async fn fetch(&self, request: &UpstreamRoute, source: &FactSource, target: &str) -> Result<SourceValue> {
        let client = self.client.as_ref().context("its upstream is not connected")?;
        let body = request.route.body(&serde_json::Value::Null);
        let response = client.send(request.route.method.clone(), target.to_owned(), body, self.limit).await?;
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
}
