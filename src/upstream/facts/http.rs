//! Reads a fact from an HTTP upstream.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use hyper::{HeaderMap, StatusCode};
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde_json::Value;
use taskgate_core::FactQuery;
use taskgate_core::facts::SourceValue;
use taskgate_core::json::{self, JsonSelector};
use taskgate_core::policy::{FactOrigin, FactSource, UpstreamRoute};

use crate::resources::Lease;
use crate::resources::estimate::{SMALL, max_parsed, parsed_size};
use crate::upstream::CallingTask;
use crate::upstream::client::HttpClient;
use crate::upstream::parsing::run_parser;
use crate::upstream::payload::Payload;
use crate::upstream::response::{StreamingResponse, UpstreamResponse};

/// When one source's cache has this many replies, or would take more memory than this, it is cleared.
const MAX_CACHED: usize = 10_000;
const MAX_CACHED_SIZE: usize = 32 << 20;

pub(super) struct HttpReader {
    pub(super) client: Option<Arc<HttpClient>>,
    /// The most bytes that a reply may have.
    pub(super) limit: usize,
    /// How long a reply is cached. With `None`, each call sends a new request.
    pub(super) cache_time: Option<SignedDuration>,
    pub(super) cache: Mutex<ReplyCache>,
}

/// Only a fact that no argument of a call affects is cached.
#[derive(Default)]
pub(super) struct ReplyCache {
    by_target: HashMap<String, CachedReply>,
    size: usize,
}

struct CachedReply {
    asked_at: Instant,
    value: SourceValue,
    size: usize,
}

impl HttpReader {
    pub(super) async fn read(
        &self,
        fact: &str,
        source: &FactSource,
        query: FactQuery<'_>,
        task: &dyn CallingTask,
        lease: &Lease,
    ) -> SourceValue {
        let FactOrigin::Http(request) = &source.from else { return SourceValue::Unavailable };
        // A value that cannot be put in a URL cannot identify a record.
        let Ok(target) = request.route.fill(|slot| query.placeholder(slot)) else {
            return SourceValue::Missing;
        };
        let Some(Ok(client)) = self.client.as_ref().map(|client| client.for_task(task)) else {
            return SourceValue::Unavailable;
        };
        // A reply to one user's credentials must not answer for another.
        let key = match &client {
            Cow::Borrowed(_) => target.clone(),
            Cow::Owned(client) => format!("{} {target}", client.digest_of_headers()),
        };
        let now = Instant::now();
        if let Some(cache_time) = self.cache_time
            && let Some(cached) = self.cache.lock().by_target.get(&key)
            && now - cached.asked_at <= cache_time.unsigned_abs()
        {
            return cached.value.clone();
        }
        let (value, size) =
            Box::pin(self.fetch(&client, request, source, &target, lease)).await.unwrap_or_else(|why| {
                tracing::warn!(fact, "the fact is unavailable: {why}");
                (SourceValue::Unavailable, 0)
            });
        if self.cache_time.is_some() && matches!(value, SourceValue::Found { .. }) {
            let reply = CachedReply { asked_at: now, value: value.clone(), size: size + key.len() };
            let evicted = self.cache.lock().insert(key, reply);
            drop(evicted);
        }
        value
    }

    /// Returns the value, with an estimate of the memory that it takes.
    async fn fetch(
        &self,
        client: &HttpClient,
        request: &UpstreamRoute,
        source: &FactSource,
        target: &str,
        lease: &Lease,
    ) -> Result<(SourceValue, usize)> {
        let body = request.route.body(&Value::Null);
        let request =
            client.request(request.route.method.clone(), target.to_owned(), HeaderMap::new(), body)?;
        // Several facts are read side by side, so each reply has a reservation of its own.
        let (reading, max_size) = (lease.sibling(), max_parsed(self.limit));
        let reading = &*reading;
        let read = |response: StreamingResponse| async move {
            let response = response.read_to_end(self.limit, Some(reading)).await?;
            if response.body.len() > SMALL {
                reading.grow_to(response.body.len() + parsed_size(&response.body).min(max_size)).await;
            }
            Ok(response)
        };
        let response = client.exchange(request, read).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok((SourceValue::Missing, 0));
        }
        anyhow::ensure!(response.status.is_success(), "its upstream answered {}", response.status);
        let path = source.path.clone();
        let parsed = run_parser(response.body.len(), move || parse(&response, path.as_ref(), max_size));
        let (value, size) = parsed.await.context("the reply could not be parsed")??;
        if size > SMALL {
            lease.set_memory(lease.memory() + size);
        }
        Ok((value, size))
    }
}

impl ReplyCache {
    /// Returns the replies that had to make room, so that they can be freed once the lock is released.
    fn insert(&mut self, target: String, reply: CachedReply) -> Option<Self> {
        self.size -= self.by_target.remove(&target).map_or(0, |old| old.size);
        let is_full = self.by_target.len() >= MAX_CACHED || self.size + reply.size > MAX_CACHED_SIZE;
        let evicted = is_full.then(|| std::mem::take(self));
        self.size += reply.size;
        self.by_target.insert(target, reply);
        evicted
    }
}

fn parse(
    response: &UpstreamResponse,
    path: Option<&JsonSelector>,
    max_size: usize,
) -> Result<(SourceValue, usize)> {
    let root = match Payload::of(response) {
        Payload::Verbatim(bytes) if parsed_size(&bytes) > max_size => {
            anyhow::bail!("the reply has too many items to parse; raise `limits.result`")
        }
        // A login page or a cut-off reply does not show whether the record exists.
        Payload::Value(Value::String(_)) if path.is_some() => anyhow::bail!("the reply is not JSON"),
        Payload::Value(Value::String(text)) => text.trim().into(),
        payload => payload.to_value()?,
    };
    let selected = SourceValue::select(&root.into(), path, None);
    let size = if let SourceValue::Found { value, .. } = &selected { memory_of(value) } else { 0 };
    Ok((selected, size))
}

/// Counts each value twice, as a container doubles when it grows.
fn memory_of(value: &Value) -> usize {
    let keys =
        value.as_object().into_iter().flat_map(|it| it.keys()).map(|key| size_of::<Value>() + key.len());
    let own = 2 * size_of::<Value>() + value.as_str().map_or(0, str::len);
    own + keys.chain(json::children(value).map(memory_of)).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_bounded_in_bytes_and_keeps_the_newest_reply() {
        let mut cache = ReplyCache::default();
        let size = memory_of(&serde_json::json!({ "list": ["x".repeat(1 << 20)] }));
        for n in 0..100 {
            for _ in 0..2 {
                let reply = CachedReply { asked_at: Instant::now(), value: SourceValue::Missing, size };
                cache.insert(n.to_string(), reply);
            }
            assert!(cache.by_target.len() < 32 && cache.by_target.contains_key(&n.to_string()));
            assert_eq!(cache.size, cache.by_target.len() * size);
        }
    }
}
