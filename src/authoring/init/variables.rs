//! Keeps possible secrets out of the policy by writing a `${VAR}` in their place.

use taskgate_core::policy::Named;

use super::{is_one_of, unique_name, words};

const SECRET_WORDS: &str = "key apikey token secret password passwd pass pwd pat auth authorization bearer credential credentials header dsn";
/// The guard's own environment already has these variables, with other values.
const RESERVED_NAMES: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR LANG LC_ALL TZ PWD";

#[derive(Default)]
pub(super) struct SecretVariables(Named<SecretVariable>);

struct SecretVariable {
    /// `None` if `init` itself does not need the value.
    value: Option<String>,
    description: String,
}

impl SecretVariables {
    /// Returns the `${NAME}` that replaces `value`. `description` must not reveal the value.
    pub(super) fn hide(&mut self, name: &str, value: Option<&str>, description: String) -> String {
        if value == Some("") {
            return String::new();
        }
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if is_one_of(&name, RESERVED_NAMES)
            || name.starts_with("TASKGATE_")
            || !name.starts_with(char::is_alphabetic)
        {
            name.insert_str(0, "UPSTREAM_");
        }
        let is_other = |known: &SecretVariable| value.is_none() || known.value.as_deref() != value;
        let name = unique_name(&name, |name| self.0.get(name).is_some_and(is_other));
        self.0.entry(name.clone()).or_insert(SecretVariable { value: value.map(str::to_owned), description });
        format!("${{{name}}}")
    }

    pub(super) fn header(&mut self, upstream: &str, name: &str, value: &str) -> String {
        let (scheme, secret) = ["Bearer ", "Basic "]
            .iter()
            .find_map(|scheme| Some((*scheme, value.strip_prefix(scheme)?)))
            .unwrap_or(("", value));
        let after = if scheme.is_empty() { String::new() } else { format!(", after `{}`", scheme.trim()) };
        let description = format!("the `{name}` header of `{upstream}`{after}");
        scheme.to_owned()
            + &self.hide(&format!("{upstream}_{name}").to_uppercase(), Some(secret), description)
    }

    pub(super) fn url(&mut self, upstream: &str, url: &str, is_secret: bool) -> String {
        if !is_secret && !looks_secret(url) {
            return literal(url);
        }
        let description = format!("the whole URL of `{upstream}`");
        self.hide(&format!("{upstream}_URL").to_uppercase(), Some(url), description)
    }

    /// Hides the secrets in a command. Each word comes with whether it is known to be a secret, and the
    /// others are judged by how they look.
    pub(super) fn command(&mut self, upstream: &str, argv: &[(String, bool)]) -> Vec<String> {
        let mut after_flag = false;
        let mut written = Vec::new();
        for (n, (word, is_secret)) in argv.iter().enumerate() {
            let label = word.split_once(['=', ':']).map(|(label, _)| label);
            let is_value = after_flag && !word.starts_with("--");
            if *is_secret || is_value || label.is_some_and(has_secret_word) || looks_secret(word) {
                let description = format!("the whole of argument {n} in the command of `{upstream}`");
                let name = format!("{upstream}_ARG_{n}").to_uppercase();
                written.push(self.hide(&name, Some(word), description));
            } else {
                written.push(literal(word));
            }
            after_flag = word.starts_with('-') && label.is_none() && (has_secret_word(word) || word == "-H");
        }
        written
    }

    pub(super) fn needed(&self) -> Vec<(String, String)> {
        self.0.iter().map(|(name, variable)| (name.clone(), variable.description.clone())).collect()
    }

    /// The values, with placeholders for unknown ones, which is enough to load the policy.
    pub(super) fn values(&self) -> Vec<(String, String)> {
        let value = |variable: &SecretVariable| variable.value.clone().unwrap_or_else(|| "unset".to_owned());
        self.0.iter().map(|(name, variable)| (name.clone(), value(variable))).collect()
    }
}

/// Escapes text so that the policy loader does not expand anything in it.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn has_secret_word(name: &str) -> bool {
    words(name).iter().any(|word| is_one_of(word, SECRET_WORDS))
}

/// Detects a URL with credentials or a query, a `password=…` or a similar JSON member, and text that looks
/// as random as a key.
fn looks_secret(text: &str) -> bool {
    let in_url = text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    let is_labelled = text.contains(['=', '{', ' ']) && has_secret_word(text);
    let is_random = |run: &str, least| run.len() >= least && run.contains(|c: char| c.is_ascii_digit());
    let in_path = text.contains("://") && text.split('/').skip(3).any(|segment| is_random(segment, 24));
    let has_key = text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| is_random(run, 20));
    in_url || is_labelled || in_path || has_key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_secrets_are_hidden_and_its_other_words_kept() {
        let line = "npx -y @a/server-b /srv/x --api-key S --token=S postgres://u:S@db/x Host=db;Password=S \
            ghp_0123456789abcdefghijS ${HOME}";
        let argv: Vec<_> = line.split(' ').map(|word| (word.to_owned(), false)).collect();
        assert_eq!(
            SecretVariables::default().command("b", &argv).join(" "),
            "npx -y @a/server-b /srv/x --api-key ${B_ARG_5} ${B_ARG_6} ${B_ARG_7} ${B_ARG_8} ${B_ARG_9} $${HOME}"
        );
    }

    #[test]
    fn two_values_never_share_a_name() {
        let mut variables = SecretVariables::default();
        let names = [("KEY", "a"), ("KEY", "b"), ("KEY", "a"), ("PATH", "c")]
            .map(|(name, value)| variables.hide(name, Some(value), String::new()));
        assert_eq!(names, ["${KEY}", "${KEY2}", "${KEY}", "${UPSTREAM_PATH}"]);
    }
}
