//! Chooses the proxy for a URL from the environment's variables. Their values may hold a password, so no
//! message repeats one.

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Host, Url};

/// Returns `None` if the URL is to be reached directly.
pub(super) fn for_url(url: &Url) -> Result<Option<Intercept>, String> {
    choose(url, |name| std::env::var(name).ok())
}

/// Whether the URL names this machine.
pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn choose(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Intercept>, String> {
    // As in curl and Python, the name in lower case wins.
    let read = |name: &str| {
        let is_set = |name: String| Some((variable(&name).filter(|value| !value.trim().is_empty())?, name));
        is_set(name.to_owned()).or_else(|| is_set(name.to_uppercase()))
    };
    let proxy = read(&format!("{}_proxy", url.scheme())).or_else(|| read("all_proxy"));
    let Some((proxy, name)) = proxy.filter(|_| !is_loopback(url)) else { return Ok(None) };
    let exceptions = read("no_proxy").map(|(list, _)| list).unwrap_or_default();
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    // The matcher knows neither `*.example.com` nor `example.com:8443`, and applies `*` only to names.
    let exceptions: Vec<_> = exceptions
        .split([',', ' '])
        .map(|entry| {
            entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches("*.").trim_matches(['[', ']'])
        })
        .collect();
    let target: Uri = url.origin().ascii_serialization().parse().map_err(|_| "its host is not valid")?;
    let matcher = |proxy: &str| Matcher::builder().all(proxy).no(exceptions.join(",")).build();
    // The matcher ignores a proxy that it cannot parse, so the exceptions are tried with one that it can.
    if exceptions.contains(&"*") || matcher("proxy").intercept(&target).is_none() {
        return Ok(None);
    }
    let is_usable = |proxy: &Intercept| {
        let has_raw_at_sign = proxy.uri().authority().is_some_and(|it| it.as_str().contains('@'));
        !has_raw_at_sign && matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h"))
    };
    // A `/`, `?` or `#` in a password would make the part before it look like the proxy's address.
    let (credentials, _) = proxy.split_once("://").map_or(&*proxy, |it| it.1).rsplit_once('@').unzip();
    let is_ambiguous = credentials.is_some_and(|it| it.contains(['/', '?', '#']));
    matcher(proxy.trim()).intercept(&target).filter(|it| is_usable(it) && !is_ambiguous).map(Some).ok_or_else(
        || {
            format!(
                "`{name}` is not an http://, https:// or socks5:// URL; percent-encode any password in it"
            )
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` are written `NAME=VALUE;NAME=VALUE`.
    fn chosen(url: &str, variables: &str) -> Result<Option<String>, String> {
        let variable = |name: &str| {
            variables.split(';').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        Ok(choose(&url.parse().unwrap(), variable)?.map(|proxy| proxy.uri().host().unwrap().to_owned()))
    }

    #[test]
    fn the_most_specific_variable_that_is_not_empty_names_the_proxy() {
        for (url, variables, proxy) in [
            ("http://a.test", "HTTP_PROXY=http://one:1;HTTPS_PROXY=two;ALL_PROXY=three", Some("one")),
            ("https://a.test", "HTTP_PROXY=one;https_proxy=two:3128;ALL_PROXY=three", Some("two")),
            ("https://a.test", "HTTP_PROXY=one;all_proxy=socks5h://u:p@three:1080", Some("three")),
            ("https://a.test", "HTTP_PROXY=one", None),
            ("http://a.test", "HTTP_PROXY=one;http_proxy=two", Some("two")),
            ("http://a.test", "HTTP_PROXY=one;http_proxy=", Some("one")),
        ] {
            assert_eq!(chosen(url, variables).unwrap().as_deref(), proxy, "{url} with {variables}");
        }
    }

    #[test]
    fn loopback_and_the_exceptions_are_reached_directly() {
        for (host, exceptions, is_direct) in [
            ("localhost", "", true),
            ("app.localhost", "", true),
            ("127.0.0.9", "", true),
            ("[::1]", "", true),
            ("localhost.test", "", false),
            ("a.b.test", "x.test, B.test", true),
            ("a.b.test", ".b.test", true),
            ("a.b.test", "*.b.test", true),
            ("ab.test", "b.test", false),
            ("b.test:8443", "b.test:8443", true),
            ("b.test", "b.test:8443", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "*", true),
            ("[2001:db8::1]", "[2001:db8::1]", true),
        ] {
            let proxy = chosen(&format!("https://{host}"), &format!("ALL_PROXY=one;NO_PROXY={exceptions}"));
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{host} with {exceptions}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_never_bypassed_or_repeated() {
        for proxy in [
            "ftp://u:secret@one",
            "http://u:secret word@one",
            "http://u:a@secret@one",
            "http://secret:1/x@one",
        ] {
            let error = chosen("https://a.test", &format!("HTTPS_PROXY={proxy}")).unwrap_err();
            assert!(error.contains("`HTTPS_PROXY`") && !error.contains("secret"), "{error}");
            assert_eq!(chosen("https://a.test", &format!("HTTPS_PROXY={proxy};no_proxy=a.test")), Ok(None));
        }
    }
}
