//! Reads the `Bearer` challenge in a response's `WWW-Authenticate` headers.

use std::sync::LazyLock;

use hyper::HeaderMap;
use hyper::header::WWW_AUTHENTICATE;
use regex::Regex;

#[derive(Debug, Default, PartialEq)]
pub(in crate::upstream) struct Challenge {
    pub(super) error: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) resource_metadata: Option<String>,
}

impl Challenge {
    /// Returns `None` if the server does not ask for a bearer token.
    pub(in crate::upstream) fn of(headers: &HeaderMap) -> Option<Self> {
        // A word with a value is a parameter. A word without one is the scheme of the next challenge.
        static ITEM: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?"#).ok());
        let mut found: Option<Self> = None;
        for header in headers.get_all(WWW_AUTHENTICATE) {
            for item in ITEM.as_ref()?.captures_iter(&String::from_utf8_lossy(header.as_bytes())) {
                let value = item.get(2).or(item.get(3)).map(|value| value.as_str().replace('\\', ""));
                match (&*item.get(1)?.as_str().to_ascii_lowercase(), &value, &mut found) {
                    (_, None, Some(_)) => return found,
                    ("bearer", None, None) => found = Some(Self::default()),
                    ("error", _, Some(challenge)) => challenge.error = value,
                    ("scope", _, Some(challenge)) => challenge.scope = value,
                    ("resource_metadata", _, Some(challenge)) => challenge.resource_metadata = value,
                    _ => {}
                }
            }
        }
        found
    }

    pub(in crate::upstream) fn rejects_token(&self) -> bool {
        self.error.as_deref() == Some("invalid_token")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameters_of_the_bearer_challenge_are_read() {
        let read =
            |text: &str| Challenge::of(&HeaderMap::from_iter([(WWW_AUTHENTICATE, text.parse().unwrap())]));
        assert_eq!(read(r#"Basic realm="Bearer of news""#), None);
        assert_eq!(read("bearer"), Some(Challenge::default()));
        let mixed = r#"Basic scope=a, Bearer error_description="no \"scope=b\"", Scope = "c d",error=invalid_token, DPoP scope=e"#;
        let (error, scope) = (Some("invalid_token".into()), Some("c d".into()));
        assert_eq!(read(mixed), Some(Challenge { error, scope, resource_metadata: None }));
    }
}
