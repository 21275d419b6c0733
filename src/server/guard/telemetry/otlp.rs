//! Writes OTLP's messages for traces as Protocol Buffers. The field numbers are those of `opentelemetry-proto`.

use std::time::Duration;

use super::context::{RemoteParent, SpanContext};

/// The bits of a span's flags which say that it is known whether its parent is remote, and that it is.
const HAS_REMOTE_PARENT: u32 = 0x300;
const STATUS_ERROR: u64 = 2;

pub(super) struct Span<'a> {
    pub(super) context: SpanContext,
    pub(super) parent: Option<&'a RemoteParent>,
    pub(super) name: &'a str,
    pub(super) kind: SpanKind,
    /// Both times are counted from the Unix epoch.
    pub(super) start: Duration,
    pub(super) end: Duration,
    pub(super) attributes: &'a [Attribute],
    pub(super) is_error: bool,
}

#[derive(Clone, Copy)]
pub(super) enum SpanKind {
    Internal = 1,
    Server = 2,
}

pub(super) type Attribute = (&'static str, AttributeValue);

pub(super) enum AttributeValue {
    Text(String),
    Flag(bool),
    Number(u64),
}

impl Span<'_> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or_default();
        let mut span = Message(Vec::with_capacity(512));
        span.bytes(1, self.context.trace_id).bytes(2, self.context.span_id);
        let mut flags = u32::from(self.context.flags);
        if let Some(parent) = self.parent {
            span.bytes(3, parent.tracestate.as_deref().unwrap_or_default()).bytes(4, parent.context.span_id);
            flags |= HAS_REMOTE_PARENT;
        }
        span.bytes(5, self.name).number(6, self.kind as u64);
        span.fixed64(7, nanoseconds(self.start)).fixed64(8, nanoseconds(self.end));
        self.attributes.iter().for_each(|(key, value)| span.attribute(9, key, value));
        if self.is_error {
            span.message(15, |status| status.number(3, STATUS_ERROR));
        }
        span.fixed32(16, flags);
        span.0
    }
}

/// An `ExportTraceServiceRequest` with these encoded spans.
pub(super) fn export_request(resource: &[(String, AttributeValue)], spans: &[Vec<u8>]) -> Vec<u8> {
    let mut request = Message(Vec::new());
    request.message(1, |resource_spans| {
        resource_spans.message(1, |message| {
            resource.iter().for_each(|(key, value)| message.attribute(1, key, value));
            message
        });
        resource_spans.message(2, |scope_spans| {
            scope_spans.message(1, |scope| scope.bytes(1, "taskgate").bytes(2, env!("CARGO_PKG_VERSION")));
            spans.iter().fold(scope_spans, |scope_spans, span| scope_spans.bytes(2, span))
        })
    });
    request.0
}

struct Message(Vec<u8>);

impl Message {
    fn attribute(&mut self, field: u64, key: &str, value: &AttributeValue) {
        self.message(field, |pair| {
            pair.bytes(1, key).message(2, |any| match value {
                AttributeValue::Text(text) => any.bytes(1, text),
                AttributeValue::Flag(flag) => any.number(2, u64::from(*flag)),
                AttributeValue::Number(number) => any.number(3, *number),
            })
        });
    }

    /// Writes a nested message in place, and then moves its length in front of it.
    fn message(&mut self, field: u64, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.varint(field << 3 | 2).0.len();
        let length = write(self).0.len() - start;
        self.varint(length as u64).0.split_at_mut(start).1.rotate_left(length);
        self
    }

    fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64).raw(bytes.as_ref())
    }

    fn number(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3).varint(number)
    }

    fn fixed64(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3 | 1).raw(&number.to_le_bytes())
    }

    fn fixed32(&mut self, field: u64, number: u32) -> &mut Self {
        self.varint(field << 3 | 5).raw(&number.to_le_bytes())
    }

    fn varint(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.raw(&[number as u8])
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }
}
