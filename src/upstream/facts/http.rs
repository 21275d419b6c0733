//! A fact that an upstream is asked for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use jiff::SignedDuration;
use parking_lot::Mutex;
use taskgate_core::facts::SourceValue;
use taskgate_core::policy::{FactSource, Named, Request, Source};

use super::Asker;
use crate::upstream::{Client, Payload};

/// When this many replies are cached for one source, the cache starts afresh.
const MAX_CACHED: usize = 10_000;

pub(super) struct HttpReader {
    /// How long a reply is kept; with `None`, each call asks again.
    keep: Option<Duration>,
    cache: Mutex<HashMap<String, (Instant, SourceValue)>>,
}

impl HttpReader {
    pub(super) fn new(max_age: Option<SignedDuration>) -> Self {
        Self { keep: max_age.map(|age| age.unsigned_abs()), cache: Mutex::default() }
    }

    pub(super) async fn read(
        &self,
        fact: &str,
        source: &FactSource,
        clients: &Named<Client>,
        limit: usize,
        asker: Asker<'_>,
    ) -> SourceValue {
        let Source::Http(request) = &source.from else { return SourceValue::Unavailable };
        // A value that cannot stand in a URL names no record.
        let Ok(target) = request.route.fill(|slot| asker.slot(slot)) else { return SourceValue::Missing };
        let asked = Instant::now();
        if let Some(keep) = self.keep
            && let Some((_, sample)) =
                self.cache.lock().get(&target).filter(|(at, _)| asked.duration_since(*at) <= keep)
        {
            return sample.clone();
        }
        let sample =
            Box::pin(fetch(request, source, target.clone(), clients, limit)).await.unwrap_or_else(|why| {
                tracing::warn!(fact, "the fact is unavailable: {why}");
                SourceValue::Unavailable
            });
        if self.keep.is_some() && matches!(sample, SourceValue::Found { .. }) {
            let mut cache = self.cache.lock();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(target, (asked, sample.clone()));
        }
        sample
    }
}

async fn fetch(
    request: &Request,
    source: &FactSource,
    target: String,
    clients: &Named<Client>,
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
        // A login page or a cut-off reply says nothing of whether the record exists.
        Payload::Value(serde_json::Value::String(_)) if source.path.is_some() => {
            anyhow::bail!("the reply is not JSON")
        }
        Payload::Value(serde_json::Value::String(text)) => text.trim().into(),
        payload => payload.to_value()?,
    };
    Ok(SourceValue::select(&root.into(), source.path.as_ref(), None))
}
