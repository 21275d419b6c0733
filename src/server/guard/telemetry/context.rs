//! W3C Trace Context. An agent writes these values, so they are parsed strictly and never passed on as they came.

use hyper::HeaderMap;
use hyper::header::HeaderName;

use crate::server::http::single_header;
use crate::upstream::mcp::protocol::Params;

pub(crate) const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
const MAX_TRACESTATE_BYTES: usize = 512;
const MAX_TRACESTATE_ENTRIES: usize = 32;
const SAMPLED: u8 = 1;
const RANDOM_TRACE_ID: u8 = 2;

/// What a `traceparent` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SpanContext {
    pub(super) trace_id: [u8; 16],
    pub(super) span_id: [u8; 8],
    pub(super) flags: u8,
}

/// The caller's span.
#[derive(Clone)]
pub(crate) struct RemoteParent {
    pub(super) context: SpanContext,
    /// INVARIANT: this is free text that no gate has checked, so it goes to the collector and never to a tool.
    pub(super) tracestate: Option<String>,
}

/// Chooses the calls whose spans are exported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sampler {
    /// Whether the caller's choice holds, if there is a caller's span.
    pub(super) follows_parent: bool,
    pub(super) ratio: f64,
}

impl RemoteParent {
    pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        Self::parse(single_header(headers, &TRACEPARENT)?, single_header(headers, &TRACESTATE))
    }

    /// Reads the `_meta` of an MCP request.
    pub(crate) fn from_meta(meta: &Params) -> Option<Self> {
        let text = |name: HeaderName| meta.get(name.as_str())?.as_str();
        Self::parse(text(TRACEPARENT)?, text(TRACESTATE))
    }

    fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let context = SpanContext::parse(traceparent)?;
        Some(Self { context, tracestate: tracestate.filter(|it| is_tracestate(it)).map(str::to_owned) })
    }
}

impl SpanContext {
    /// Makes the context of a new span. Without a parent, that span starts a trace.
    pub(super) fn new(parent: Option<Self>, sampler: Sampler) -> Result<Self, getrandom::Error> {
        let mut context = parent.unwrap_or(Self { trace_id: [0; 16], span_id: [0; 8], flags: 0 });
        if parent.is_none() {
            getrandom::fill(&mut context.trace_id)?;
        }
        context.span_id = getrandom::u64()?.max(1).to_be_bytes();
        if parent.is_none() || !sampler.follows_parent {
            context.flags = (context.flags & !SAMPLED) | u8::from(sampler.chooses(context.trace_id));
        }
        Ok(context)
    }

    fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.split('-');
        let [version] = from_hex(fields.next()?)?;
        let (trace_id, span_id) = (from_hex(fields.next()?)?, from_hex(fields.next()?)?);
        let [flags] = from_hex(fields.next()?)?;
        // A later version may add fields.
        let is_known_form = version != 0xff && (version > 0 || fields.next().is_none());
        let context = Self { trace_id, span_id, flags: flags & (SAMPLED | RANDOM_TRACE_ID) };
        (is_known_form && trace_id != [0; 16] && span_id != [0; 8]).then_some(context)
    }

    pub(super) fn to_traceparent(self) -> String {
        let (trace_id, span_id) = (u128::from_be_bytes(self.trace_id), u64::from_be_bytes(self.span_id));
        format!("00-{trace_id:032x}-{span_id:016x}-{:02x}", self.flags)
    }

    pub(super) fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }
}

impl Sampler {
    /// The choice depends only on the last half of the id, so every replica makes the same one for a trace.
    fn chooses(self, trace_id: [u8; 16]) -> bool {
        let position = u128::from_be_bytes(trace_id) & u128::from(u64::MAX);
        position < (self.ratio * 2f64.powi(64)) as u128
    }
}

/// The standard allows only lower case.
fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let is_valid = text.len() == 2 * N && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    is_valid.then(|| const_hex::decode_to_array(text).ok()).flatten()
}

fn is_tracestate(text: &str) -> bool {
    let is_key = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@');
    let is_value = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'=';
    let is_entry = |entry: &str| {
        entry.trim_matches([' ', '\t']).split_once('=').is_some_and(|(key, value)| {
            !key.is_empty() && !value.is_empty() && key.bytes().all(is_key) && value.bytes().all(is_value)
        })
    };
    text.len() <= MAX_TRACESTATE_BYTES
        && text.split(',').count() <= MAX_TRACESTATE_ENTRIES
        && text.split(',').all(is_entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a1";

    #[test]
    fn a_traceparent_is_written_anew_with_only_the_known_parts() {
        let rewritten = |text: String| SpanContext::parse(&text).map(SpanContext::to_traceparent);
        assert_eq!(rewritten(format!("00-{IDS}-00")), Some(format!("00-{IDS}-00")));
        assert_eq!(rewritten(format!("00-{IDS}-ff")), Some(format!("00-{IDS}-03")));
        assert_eq!(rewritten(format!("07-{IDS}-01-more")), Some(format!("00-{IDS}-01")));
        for invalid in [
            format!("00-{IDS}-01-more"),
            format!("ff-{IDS}-01"),
            format!("00-{IDS}"),
            format!("00-{IDS}-1"),
            format!("00-{}-01", IDS.to_uppercase()),
            format!("00-{}-01", IDS.replace("a1", "00")),
            format!("00-{}-01", IDS.replacen("01", "0x", 1)),
            format!("00-{:032}-00000000000000a1-01", 0),
        ] {
            assert_eq!(rewritten(invalid.clone()), None, "{invalid}");
        }
    }

    #[test]
    fn a_tracestate_is_a_short_list_of_printable_entries() {
        assert!(is_tracestate("ot=th:8;rv:1, team@shop=a b"));
        for invalid in ["", "a", "a=", "A=1", "a=b=c", "a=\n", "a=é", &"a=1,".repeat(33)[..131]] {
            assert!(!is_tracestate(invalid), "{invalid}");
        }
        assert!(!is_tracestate(&format!("a={}", "1".repeat(511))));
    }

    #[test]
    fn a_ratio_samples_that_share_of_traces_unless_the_parent_is_followed() {
        let sampled = |parent, follows_parent, ratio| {
            let new = || SpanContext::new(parent, Sampler { follows_parent, ratio }).unwrap();
            (0..4000).filter(|_| new().is_sampled()).count()
        };
        assert_eq!((sampled(None, true, 0.0), sampled(None, true, 1.0)), (0, 4000));
        assert!((800..1200).contains(&sampled(None, true, 0.25)));
        let [no, yes] = ["00", "01"].map(|flags| SpanContext::parse(&format!("00-{IDS}-{flags}")));
        assert_eq!((sampled(no, true, 1.0), sampled(yes, true, 0.0)), (0, 4000));
        assert_eq!((sampled(no, false, 1.0), sampled(yes, false, 0.0)), (4000, 0));
    }
}
