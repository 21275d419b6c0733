//! Tells whether a client is still waiting for its response, as far as that can be known.

use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::HeaderName;
use tokio::time::Instant;

use super::connection::Request;
use super::state::ConnectionState;

/// The headers in which clients and proxies announce their timeouts, each with its unit in seconds.
static TIMEOUT_HEADERS: [(HeaderName, f64); 3] = [
    (HeaderName::from_static("x-stainless-timeout"), 1.0),
    (HeaderName::from_static("x-stainless-read-timeout"), 1.0),
    (HeaderName::from_static("x-envoy-expected-rq-timeout-ms"), 0.001),
];
static PREFER: HeaderName = HeaderName::from_static("prefer");
/// A wait takes at most this part of a client's timeout. The rest is left for the call and its response.
const WAITING_PART: f64 = 0.8;
/// No wait is longer than this, which keeps the sums of times from overflowing.
const LONGEST_WAIT: Duration = Duration::from_hours(365 * 24);

/// The default is a client about which nothing is known, and which is taken to be waiting.
#[derive(Clone, Default)]
pub(crate) struct ClientPresence {
    connection: Option<Arc<ConnectionState>>,
    /// When the request arrived, and the timeout that it announced.
    timeout: Option<(Instant, Duration)>,
}

impl ClientPresence {
    pub(in crate::server) fn of(request: &Request) -> Self {
        let body = request.body();
        Self {
            connection: Some(Arc::clone(&body.permit.connection)),
            timeout: announced_timeout(request.headers()).map(|timeout| (body.arrived, timeout)),
        }
    }

    /// When a wait of this length, starting now, has to end for the client to get its response in time.
    pub(crate) fn end_of_wait(&self, wait: Duration) -> Instant {
        let end = Instant::now() + wait.min(LONGEST_WAIT);
        self.timeout.map_or(end, |(arrived, timeout)| end.min(arrived + timeout.mul_f64(WAITING_PART)))
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.connection.as_ref().is_none_or(|connection| connection.is_known_to_be_open())
            && self.timeout.is_none_or(|(arrived, timeout)| arrived.elapsed() < timeout)
    }
}

/// The shortest timeout that the headers announce. A value that is no length of time is ignored.
fn announced_timeout(headers: &HeaderMap) -> Option<Duration> {
    let values =
        |name: &HeaderName| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let plain = TIMEOUT_HEADERS.iter().flat_map(|(name, unit)| values(name).map(move |it| (it, *unit)));
    // RFC 7240 writes a timeout as `Prefer: wait=10`, among any other preferences.
    let preferred = values(&PREFER).flat_map(|list| list.split([',', ';'])).filter_map(|preference| {
        let (name, value) = preference.split_once('=')?;
        name.trim().eq_ignore_ascii_case("wait").then_some((value.trim().trim_matches('"'), 1.0))
    });
    let read = |(text, unit): (&str, f64)| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    plain.chain(preferred).filter_map(read).min().map(|timeout| timeout.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortest_readable_timeout_counts() {
        for (sent, expected) in [
            (&[("x-stainless-timeout", "NOT_GIVEN"), ("x-stainless-read-timeout", "2.5")][..], Some(2500)),
            (&[("x-stainless-timeout", "600"), ("x-envoy-expected-rq-timeout-ms", "15000")], Some(15_000)),
            (&[("prefer", "return=minimal, Wait = \"3\"; x=1"), ("prefer", "wait=9")], Some(3000)),
            (&[("prefer", "wait=0")], Some(0)),
            (&[("prefer", "wait=1e18")], Some(LONGEST_WAIT.as_millis())),
            (&[("prefer", "wait=-1, wait=NaN, wait=inf, wait, await=1")], None),
        ] {
            let headers =
                sent.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect();
            assert_eq!(announced_timeout(&headers).map(|it| it.as_millis()), expected, "{sent:?}");
        }
    }
}
