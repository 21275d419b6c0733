//! The cookies of one MCP session. A load balancer may use one to send the session to the same server each time.
//!
//! A session has only one URL, so a cookie's `Domain`, `Path` and `Secure` cannot change where it goes.

use std::time::{Duration, SystemTime};

use hyper::HeaderMap;
use hyper::header::{COOKIE, HeaderValue, SET_COOKIE};
use parking_lot::Mutex;

/// Servers refuse longer headers. The oldest cookies are dropped to stay within this.
const MAX_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct CookieJar(Mutex<Vec<Cookie>>);

struct Cookie {
    name: String,
    value: String,
    expires_at: Option<SystemTime>,
}

impl CookieJar {
    /// Keeps the cookies that a response sets.
    pub(super) fn store(&self, response: &HeaderMap) {
        for cookie in response.get_all(SET_COOKIE).iter().filter_map(Cookie::parse) {
            let mut cookies = self.0.lock();
            cookies.retain(|old| old.name != cookie.name && old.is_live());
            cookies.extend(Some(cookie).filter(|cookie| cookie.is_live() && cookie.size() <= MAX_BYTES));
            while cookies.iter().map(Cookie::size).sum::<usize>() > MAX_BYTES {
                cookies.remove(0);
            }
        }
    }

    /// Adds the cookies to a request. One that the policy's headers set is never replaced.
    pub(super) fn add_to(&self, request: &mut HeaderMap) {
        let cookies = self.0.lock();
        if cookies.is_empty() {
            return;
        }
        let fixed = request.get(COOKIE).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
        let fixed_names =
            || fixed.iter().flat_map(|it| it.split(';')).filter_map(|it| it.trim().split('=').next());
        let kept = cookies.iter().filter(|it| it.is_live() && !fixed_names().any(|name| name == it.name));
        let pairs: Vec<_> =
            fixed.clone().into_iter().chain(kept.map(|it| format!("{}={}", it.name, it.value))).collect();
        if let Some(mut header) = HeaderValue::try_from(pairs.join("; ")).ok().filter(|it| !it.is_empty()) {
            header.set_sensitive(true);
            request.insert(COOKIE, header);
        }
    }
}

impl Cookie {
    fn parse(header: &HeaderValue) -> Option<Self> {
        let mut parts = std::str::from_utf8(header.as_bytes()).ok()?.split(';');
        let (name, value) = parts.next()?.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        let attribute = |wanted: &str| {
            let mut attributes = parts.clone().filter_map(|part| part.split_once('='));
            attributes
                .rfind(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.trim())
        };
        let expires_at = match attribute("max-age").and_then(|seconds| seconds.parse::<i64>().ok()) {
            Some(..=0) => Some(SystemTime::UNIX_EPOCH),
            Some(seconds) => SystemTime::now().checked_add(Duration::from_secs(seconds.unsigned_abs())),
            // Many servers write the date with hyphens, as in `01-Jan-1970`.
            None => {
                attribute("expires").and_then(|date| httpdate::parse_http_date(&date.replace('-', " ")).ok())
            }
        };
        Some(Self { name: name.trim().to_owned(), value: value.trim().to_owned(), expires_at })
    }

    fn is_live(&self) -> bool {
        self.expires_at.is_none_or(|at| at > SystemTime::now())
    }

    fn size(&self) -> usize {
        self.name.len() + self.value.len() + "=; ".len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cookies_are_replaced_removed_and_bounded() {
        let (jar, large) = (CookieJar::default(), "x".repeat(MAX_BYTES - 6));
        for (set, sent) in [
            ("a=1; Path=/; HttpOnly", "key=fixed; a=1"),
            ("b=x=y; Expires=Thu, 01 Jan 1970 00:00:00 GMT; max-age=60", "key=fixed; a=1; b=x=y"),
            ("a=2", "key=fixed; b=x=y; a=2"),
            ("b=; Max-Age=0", "key=fixed; a=2"),
            ("key=other", "key=fixed; a=2"),
            ("no value", "key=fixed; a=2"),
            ("a=gone; expires=Thu, 01-Jan-1970 00:00:01 GMT", "key=fixed"),
            ("c=3", "key=fixed; c=3"),
            (&format!("d={large}{large}"), "key=fixed; c=3"),
            (&format!("d={large}"), &format!("key=fixed; d={large}")),
        ] {
            jar.store(&HeaderMap::from_iter([(SET_COOKIE, set.parse().unwrap())]));
            let mut request = HeaderMap::from_iter([(COOKIE, HeaderValue::from_static("key=fixed"))]);
            jar.add_to(&mut request);
            assert_eq!(request[COOKIE], sent, "after {set}");
        }
    }
}
