//! The keys that sign the webhook's messages, as the Standard Webhooks specification says.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use taskgate_core::yaml::{Node, Problem};

use super::variables::{Secrets, expand};

/// The specification asks for at least this many random bytes.
const MIN_KEY_BYTES: usize = 24;

/// There are several while a secret is being replaced. They are secret, so this does not implement `Debug`.
#[derive(Default)]
pub(crate) struct WebhookKeys(Vec<hmac::Key>);

impl WebhookKeys {
    /// Reads `approvals.webhook.secret` from a whole policy. No message repeats its value.
    pub(super) fn read(policy: &Node, secrets: Secrets) -> Result<Self, Problem> {
        let written = ["approvals", "webhook", "secret"].into_iter().try_fold(policy, Node::get);
        let Some(node) = written.map(|node| expand(node, secrets)).transpose()?.flatten() else {
            return Ok(Self::default());
        };
        let key = |secret: &str| {
            let encoded = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
            let bytes = STANDARD_NO_PAD.decode(encoded).ok().filter(|it| it.len() >= MIN_KEY_BYTES)?;
            Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys: Option<Vec<_>> = node.text()?.split_whitespace().map(key).collect();
        keys.filter(|keys| !keys.is_empty()).map(Self).ok_or_else(|| {
            node.at
                .problem(format!(
                    "a webhook's secret is `whsec_` and at least {MIN_KEY_BYTES} bytes in base64"
                ))
                .help("make one with `echo whsec_$(openssl rand -base64 32)`")
        })
    }

    /// The value of the `webhook-signature` header, if the policy has a secret.
    pub(crate) fn sign(&self, id: &str, timestamp: i64, body: &str) -> Option<String> {
        let content = format!("{id}.{timestamp}.{body}");
        let signature = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, content.as_bytes())));
        (!self.0.is_empty()).then(|| self.0.iter().map(signature).collect::<Vec<_>>().join(" "))
    }
}
