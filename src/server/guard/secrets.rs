//! A task's secrets, which fill in the headers of its upstreams.
//!
//! They are stored only encrypted, under a key that is derived from the task's token. The guard keeps no token, so
//! after a restart or on another replica, it is the agent's next request that lets the guard read them again.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::Value;
use taskgate_core::json::scalar_text;
use taskgate_core::text::shorten;
use tokio_util::sync::CancellationToken;

use super::Task;
use super::sealing::SealingKey;
use crate::upstream::{CallingTask, ValueSource};

const MAX_BYTES: usize = 16 << 10;
const PURPOSE: &str = "taskgate task secrets";

/// It does not implement `Debug` or `Serialize`, so that it cannot reach a log by mistake.
#[derive(Clone, Default)]
pub(crate) struct TaskSecrets(IndexMap<String, String>);

impl TaskSecrets {
    /// Reads the `secrets` of a host's request. No error repeats a value.
    pub(crate) fn parse(secrets: Value) -> Result<Self, String> {
        let entries = match secrets {
            Value::Null => return Ok(Self::default()),
            Value::Object(entries) => entries,
            _ => return Err("`secrets` must be an object of names and strings".to_owned()),
        };
        let read = |(name, value): (String, Value)| match value {
            Value::String(text) if !text.trim().is_empty() && !text.trim().contains(char::is_control) => {
                Ok((name, text.trim().to_owned()))
            }
            _ => Err(format!(
                "the secret `{}` must be a string that is not empty, on one line",
                shorten(&name, 64)
            )),
        };
        let secrets: IndexMap<_, _> = entries.into_iter().map(read).collect::<Result<_, _>>()?;
        if secrets.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_BYTES {
            return Err(format!("`secrets` may have {MAX_BYTES} bytes in all"));
        }
        Ok(Self(secrets))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `None` if the system gives no random numbers.
    pub(super) fn seal(&self, token: &str) -> Option<Box<str>> {
        SealingKey::new(PURPOSE, token)?.seal(serde_json::to_vec(&self.0).ok()?).map(Into::into)
    }

    fn unseal(sealed: &str, token: &str) -> Option<Self> {
        serde_json::from_slice(&SealingKey::new(PURPOSE, token)?.unseal(sealed)?).ok().map(Self)
    }

    /// The secrets of the task's family, as far as this process has been able to read them.
    pub(super) fn of(task: &Task) -> Arc<OnceLock<Self>> {
        task.root().attachment()
    }

    /// Reads the task's secrets with its token, unless this process already has them.
    pub(super) fn unlock(task: &Task, token: &str) {
        let Some(sealed) = &task.opened.sealed_secrets else { return };
        let known = Self::of(task);
        if known.get().is_none() {
            match Self::unseal(sealed, token) {
                Some(secrets) => drop(known.set(secrets)),
                None => tracing::error!(
                    task = &*task.id,
                    "the task's secrets are damaged, or from a later taskgate"
                ),
            }
        }
    }
}

impl CallingTask for Task {
    fn id(&self) -> &Arc<str> {
        &self.root().id
    }

    fn ended(&self) -> CancellationToken {
        Task::ended(self.root())
    }

    fn value(&self, source: ValueSource, name: &str) -> Option<String> {
        let opened = &self.root().opened;
        let value = match source {
            ValueSource::Secrets => return TaskSecrets::of(self).get()?.0.get(name).cloned(),
            ValueSource::Subject => opened.subject.as_ref()?.attribute(name)?,
            ValueSource::Params => opened.params.get(name)?,
        };
        scalar_text(value).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These stand for what users have stored, so they are never made anew.
    #[test]
    fn secrets_of_version_1_open_with_their_token_and_no_other() {
        let token = "t_1a2cb714da58fedf4d70b88.81d24f48862a555ef3ac01c2ad0b0cf133c0e25c4fbaf7d9";
        let sealed = "v1.+FJw+BCVTryDC1zvb0M/EUuSJAHv1QATY7re30QybrooUuPEpMP1XLbfEudGSnHPblzVxl/Z/eiG";
        assert_eq!(TaskSecrets::unseal(sealed, token).unwrap().0["token"], "an-example-secret");
        assert!(TaskSecrets::unseal(sealed, &token.replace('9', "8")).is_none());
    }
}
