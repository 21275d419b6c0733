//! A stand-in for a collector, which reads just enough of OTLP.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::{Value, json};

use crate::rig::{Answer, Setup, ToolServer, wait_for};

pub(super) struct Collector {
    pub(super) server: ToolServer,
}

#[derive(Debug)]
pub(super) struct Span {
    pub(super) name: String,
    pub(super) trace_id: String,
    pub(super) id: String,
    pub(super) parent_id: String,
    pub(super) tracestate: String,
    pub(super) is_error: bool,
    pub(super) attributes: Value,
    pub(super) resource: Value,
}

impl Collector {
    pub(super) fn new() -> Self {
        Self::on(ToolServer::http())
    }

    pub(super) fn on(server: ToolServer) -> Self {
        server.on("POST", Answer::empty(200));
        Self { server }
    }

    /// Makes a guard send its spans here, with little delay.
    pub(super) fn watch(&self, setup: Setup) -> Setup {
        setup.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.server.url()).env("OTEL_BSP_SCHEDULE_DELAY", "10")
    }

    /// Waits for exactly so many spans.
    #[track_caller]
    pub(super) fn expect<const N: usize>(&self) -> [Span; N] {
        wait_for("spans", || Some(self.spans()).filter(|spans| spans.len() >= N)).try_into().unwrap()
    }

    /// Every byte that has arrived in a body.
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bodies().concat()).into()
    }

    fn bodies(&self) -> Vec<Vec<u8>> {
        let mut bodies = Vec::new();
        for request in self.server.received() {
            assert_eq!(request.line, "POST /v1/traces");
            assert_eq!(request.header("content-type"), Some("application/x-protobuf"));
            let mut body = request.body.clone();
            if request.header("content-encoding") == Some("gzip") {
                body.clear();
                flate2::read::GzDecoder::new(&request.body[..]).read_to_end(&mut body).unwrap();
            }
            bodies.push(body);
        }
        bodies
    }

    fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for body in self.bodies() {
            let resource_spans = Fields::read(&body).message(1);
            spans.extend(resource_spans.message(2).all(2).map(Fields::read).map(|span| Span {
                name: span.text(5),
                trace_id: const_hex::encode(span.bytes(1)),
                id: const_hex::encode(span.bytes(2)),
                parent_id: const_hex::encode(span.bytes(4)),
                tracestate: span.text(3),
                is_error: span.message(15).bytes(3) == [2],
                attributes: span.attributes(9),
                resource: resource_spans.message(1).attributes(1),
            }));
        }
        spans
    }
}

impl Span {
    /// Requires these attributes, and that those given as null are absent.
    #[track_caller]
    pub(super) fn has(&self, expected: Value) {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&self.attributes[key], value, "{key} in {self:#?}");
        }
    }

    pub(super) fn traceparent(&self) -> String {
        format!("00-{}-{}-01", self.trace_id, self.id)
    }
}

/// The fields of one Protocol Buffers message, by their numbers.
struct Fields<'a>(BTreeMap<u64, Vec<&'a [u8]>>);

impl<'a> Fields<'a> {
    fn read(mut bytes: &'a [u8]) -> Self {
        let mut fields = BTreeMap::<_, Vec<_>>::new();
        while !bytes.is_empty() {
            let tag = number(take_varint(&mut bytes));
            let length = match tag & 7 {
                0 => take_varint(&mut { bytes }).len(),
                1 => 8,
                2 => number(take_varint(&mut bytes)) as usize,
                5 => 4,
                other => panic!("there is no wire type {other}"),
            };
            fields.entry(tag >> 3).or_default().push(bytes.split_off(..length).unwrap());
        }
        Self(fields)
    }

    fn all(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.get(&field).into_iter().flatten().copied()
    }

    fn bytes(&self, field: u64) -> &'a [u8] {
        self.all(field).next().unwrap_or_default()
    }

    fn text(&self, field: u64) -> String {
        str::from_utf8(self.bytes(field)).unwrap().into()
    }

    fn message(&self, field: u64) -> Self {
        Self::read(self.bytes(field))
    }

    fn attributes(&self, field: u64) -> Value {
        let value = |any: Self| match any.0.keys().next() {
            Some(1) => json!(any.text(1)),
            Some(2) => json!(any.bytes(2) == [1]),
            _ => json!(number(any.bytes(3))),
        };
        self.all(field).map(Self::read).map(|pair| (pair.text(1), value(pair.message(2)))).collect()
    }
}

fn take_varint<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80).unwrap()).unwrap()
}

fn number(varint: &[u8]) -> u64 {
    varint.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}
