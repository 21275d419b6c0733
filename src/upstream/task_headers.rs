//! Headers that are filled in for each task, such as `Authorization: Bearer {secrets.token}`.

use std::sync::{Arc, LazyLock};

use hyper::header::{HeaderName, HeaderValue};
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::error::SendError;

const LACKS_A_VALUE: SendError =
    SendError::NeverSent("the upstream's headers need a secret, subject or parameter that this task lacks");

/// The task for which an upstream is called. For a child task, all of this is its root's, because an agent chooses
/// a child's parameters.
pub(crate) trait CallingTask: Sync {
    fn id(&self) -> &Arc<str>;
    /// A token that is cancelled when the task ends.
    fn ended(&self) -> CancellationToken;
    fn value(&self, source: ValueSource, name: &str) -> Option<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueSource {
    Secrets,
    Subject,
    Params,
}

/// It may hold a credential, so it does not implement `Debug`.
#[derive(Clone)]
pub(crate) struct HeaderTemplate {
    pub(super) name: HeaderName,
    pub(super) parts: Vec<HeaderPart>,
}

#[derive(Clone)]
pub(crate) enum HeaderPart {
    Text(String),
    Value(ValueSource, String),
}

/// Splits a header's text at its placeholders. An error holds a placeholder whose source is unknown.
pub(super) fn split(text: &str) -> Result<Vec<HeaderPart>, &str> {
    static PLACEHOLDER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\{ *([A-Za-z_]+)\.([^{}\x22]*?) *\}").ok());
    let (mut parts, mut end) = (Vec::new(), 0);
    for groups in PLACEHOLDER.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let (whole, [source, name]) = groups.extract();
        let source = match source {
            _ if name.is_empty() => return Err(whole),
            "secrets" => ValueSource::Secrets,
            "subject" => ValueSource::Subject,
            "params" => ValueSource::Params,
            _ => return Err(whole),
        };
        let place = groups.get_match().range();
        parts.push(HeaderPart::Text(text.get(end..place.start).unwrap_or_default().to_owned()));
        parts.push(HeaderPart::Value(source, name.to_owned()));
        end = place.end;
    }
    parts.push(HeaderPart::Text(text.get(end..).unwrap_or_default().to_owned()));
    Ok(parts)
}

impl HeaderTemplate {
    /// Also adds each secret that it uses to `secrets`.
    pub(super) fn fill(
        &self,
        task: &dyn CallingTask,
        secrets: &mut Vec<String>,
    ) -> Result<HeaderValue, SendError> {
        let (mut text, header) = (String::new(), self.name.as_str());
        for part in &self.parts {
            match part {
                HeaderPart::Text(constant) => text += constant,
                HeaderPart::Value(source, name) => {
                    let value = task.value(*source, name).filter(|value| !value.trim().is_empty());
                    let value = value.ok_or_else(|| {
                        tracing::warn!(
                            task = &**task.id(),
                            header,
                            ?source,
                            name,
                            "the task lacks a value for a header"
                        );
                        LACKS_A_VALUE
                    })?;
                    text += &value;
                    secrets.extend((*source == ValueSource::Secrets).then_some(value));
                }
            }
        }
        let mut value = HeaderValue::try_from(text.trim())
            .map_err(|_| SendError::NeverSent("a value of this task cannot be sent in a header"))?;
        value.set_sensitive(true);
        Ok(value)
    }
}
