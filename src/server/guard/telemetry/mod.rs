//! OpenTelemetry: one span for each call, sent to a collector with OTLP over HTTP.
//!
//! A front door notes where a call came from in a [`CallOrigin`]. The guard then keeps a [`CallSpan`] while it
//! works on the call, and `export` sends the finished spans from a thread of its own.

mod context;
mod export;
mod otlp;
mod settings;
mod span;

use std::sync::Arc;

pub(crate) use self::context::{RemoteParent, TRACEPARENT};
use self::export::SpanQueue;
use self::settings::{SpanSettings, TelemetrySettings};
pub(super) use self::span::CallSpan;
use super::Metrics;

/// The default is off.
#[derive(Default)]
pub(crate) struct Telemetry(Option<Arc<Tracer>>);

struct Tracer {
    settings: SpanSettings,
    queue: Arc<SpanQueue>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FrontDoor {
    Propose,
    Approval,
    Proxy,
    Mcp,
    Model,
    Hook,
}

/// Where a request's calls come from. This exists only while telemetry is on.
pub(crate) struct CallOrigin {
    tracer: Arc<Tracer>,
    door: FrontDoor,
    parent: Option<RemoteParent>,
    /// What the front door's protocol adds to each span.
    attributes: Vec<(&'static str, String)>,
}

impl Telemetry {
    /// Reads the `OTEL_…` variables. A mistake in them is logged and does not stop the guard, because they are
    /// often set for other programs on the same machine.
    pub(super) fn from_environment(metrics: &Arc<Metrics>) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        });
        let start = |settings: TelemetrySettings| {
            let queue = SpanQueue::start(settings.export, Arc::clone(metrics))?;
            if !settings.ignored.is_empty() {
                tracing::warn!("these OpenTelemetry settings are ignored: {}", settings.ignored.join(", "));
            }
            Ok(Arc::new(Tracer { settings: settings.spans, queue }))
        };
        let tracer = TelemetrySettings::read(variables).and_then(|settings| settings.map(start).transpose());
        Self(tracer.inspect_err(|error| tracing::error!("no spans are sent: {error:#}")).ok().flatten())
    }

    /// `parent` reads the caller's trace context. It is not called while telemetry is off.
    pub(crate) fn origin(
        &self,
        door: FrontDoor,
        parent: impl FnOnce() -> Option<RemoteParent>,
    ) -> Option<CallOrigin> {
        let tracer = Arc::clone(self.0.as_ref()?);
        let parent = tracer.settings.propagates.then(parent).flatten();
        Some(CallOrigin { tracer, door, parent, attributes: Vec::new() })
    }

    /// Sends the spans that are still queued, but gives up after a short time. No later span is sent.
    pub(crate) async fn stop(&self) {
        if let Some(tracer) = &self.0 {
            tracer.queue.stop().await;
        }
    }
}

impl CallOrigin {
    pub(crate) fn with_attribute(mut self, key: &'static str, value: &str) -> Self {
        self.attributes.push((key, span::bounded(value)));
        self
    }

    /// The caller's own context, for a request that the guard makes outside any span.
    pub(crate) fn traceparent(&self) -> Option<String> {
        self.parent.as_ref().map(|parent| parent.context.to_traceparent())
    }
}

impl FrontDoor {
    fn name(self) -> &'static str {
        match self {
            Self::Propose => "propose",
            Self::Approval => "approval",
            Self::Proxy => "proxy",
            Self::Mcp => "mcp",
            Self::Model => "llm",
            Self::Hook => "hook",
        }
    }
}
