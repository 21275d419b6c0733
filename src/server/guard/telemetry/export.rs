//! Sends finished spans to the collector in batches. This has a thread of its own, so no call ever waits for it.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Method};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::otlp;
use super::settings::ExportSettings;
use crate::server::guard::metrics::{Metrics, SendResult};
use crate::upstream::{HttpClient, SendError, UpstreamResponse};

/// How long a shutdown waits for the last spans to be sent.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const MAX_REPLY: usize = 64 << 10;

pub(super) struct SpanQueue {
    spans: Mutex<Vec<Vec<u8>>>,
    settings: ExportSettings,
    metrics: Arc<Metrics>,
    has_full_batch: Notify,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

struct Exporter {
    queue: Arc<SpanQueue>,
    client: HttpClient,
}

impl SpanQueue {
    /// Starts the thread that empties the queue.
    pub(super) fn start(settings: ExportSettings, metrics: Arc<Metrics>) -> anyhow::Result<Arc<Self>> {
        let client = HttpClient::new("OpenTelemetry collector", &settings.collector);
        let client = client.map_err(anyhow::Error::msg).context("the collector cannot be used")?;
        let origin = settings.collector.url.origin().ascii_serialization();
        let (spans, has_full_batch, stopping, stopped) = Default::default();
        let queue = Arc::new(Self { spans, settings, metrics, has_full_batch, stopping, stopped });
        let exporter = Exporter { queue: Arc::clone(&queue), client };
        std::thread::Builder::new().name("span-export".into()).spawn(move || {
            let exported = crate::upstream::block_on(async {
                exporter.run().await;
                Ok(())
            });
            exported.unwrap_or_else(|error| tracing::error!("no spans are sent: {error:#}"));
        })?;
        tracing::info!("spans go to the OpenTelemetry collector at {origin}");
        Ok(queue)
    }

    /// Adds an encoded span, or drops it if the queue is full.
    pub(super) fn push(&self, span: Vec<u8>) {
        let mut spans = self.spans.lock();
        if spans.len() >= self.settings.queue_size {
            return self.metrics.spans_ended(SendResult::QueueFull, 1);
        }
        spans.push(span);
        if spans.len() == self.settings.batch_size {
            self.has_full_batch.notify_one();
        }
    }

    pub(super) async fn stop(&self) {
        self.stopping.cancel();
        if timeout(STOP_TIMEOUT, self.stopped.cancelled()).await.is_err() {
            tracing::warn!("the collector did not take the last spans in time");
        }
    }
}

impl Exporter {
    async fn run(&self) {
        let SpanQueue { spans, settings, has_full_batch, stopping, stopped, .. } = &*self.queue;
        let _tell_the_guard = stopped.drop_guard_ref();
        loop {
            stopping.run_until_cancelled(timeout(settings.delay, has_full_batch.notified())).await;
            let is_last = stopping.is_cancelled();
            let waiting = std::mem::take(&mut *spans.lock());
            let has_failed = !self.export(&waiting).await;
            if is_last {
                return;
            }
            if has_failed {
                // Full batches would otherwise keep a failing collector busy, and fill the log.
                stopping.run_until_cancelled(sleep(settings.delay)).await;
            }
        }
    }

    /// Returns whether the collector took them all. After a batch has failed, the others are not tried.
    async fn export(&self, spans: &[Vec<u8>]) -> bool {
        let SpanQueue { settings, metrics, .. } = &*self.queue;
        let mut unsent = spans.len();
        for batch in spans.chunks(settings.batch_size) {
            let body = otlp::export_request(&settings.resource, batch);
            let why = match timeout(settings.batch_timeout, self.post_with_retries(body)).await {
                Ok(Ok(response)) if response.status.is_success() => {
                    metrics.spans_ended(SendResult::Delivered, batch.len());
                    unsent -= batch.len();
                    continue;
                }
                // Its body is not logged, as it may quote the request's headers.
                Ok(Ok(response)) => format!("the collector answered with HTTP {}", response.status.as_u16()),
                Ok(Err(SendError::NeverSent(_))) => "the collector could not be reached".into(),
                Ok(Err(SendError::Lost(_))) | Err(_) => "the collector gave no usable answer in time".into(),
            };
            tracing::warn!(spans = unsent, "spans were dropped, because {why}");
            metrics.spans_ended(SendResult::Failed, unsent);
            return false;
        }
        true
    }

    /// Tries again after the failures that OTLP calls temporary, unless the guard is stopping.
    async fn post_with_retries(&self, body: Vec<u8>) -> Result<UpstreamResponse, SendError> {
        let mut outcome = self.post(&body).await;
        for pause in RETRY_PAUSES {
            let pause = match &outcome {
                Ok(response) if matches!(response.status.as_u16(), 429 | 502..=504) => {
                    let seconds =
                        response.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                    pause.max(Duration::from_secs(seconds.unwrap_or(0)))
                }
                Ok(_) => break,
                Err(_) => pause,
            };
            if self.queue.stopping.run_until_cancelled(sleep(pause)).await.is_none() {
                break;
            }
            outcome = self.post(&body).await;
        }
        outcome
    }

    async fn post(&self, body: &[u8]) -> Result<UpstreamResponse, SendError> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        let body = if self.queue.settings.gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            let compressed = encoder.write_all(body).and_then(|()| encoder.finish());
            compressed.or(Err(SendError::NeverSent("the spans could not be compressed")))?
        } else {
            body.to_vec()
        };
        let request = self.client.request(Method::POST, String::new(), headers, Some(body))?;
        self.client.exchange(request, |response| response.read_to_end(MAX_REPLY, None)).await
    }
}
