//! Keeps possible secrets out of the policy by writing a `${VAR}` in their place.

use foldhash::HashSet;
use taskgate_core::policy::Named;

use super::setting::{Reference, Setting};
use super::{is_one_of, unique_name, words};

const SECRET_WORDS: &str = "key apikey token secret password passwd pass pwd pat auth authorization bearer credential credentials header dsn";
/// The guard's own environment already has these variables, with other values.
const RESERVED_NAMES: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR LANG LC_ALL TZ PWD";

/// Variables that start like this change how the guard itself runs.
const RESERVED_PREFIXES: [&str; 5] = ["TASKGATE_", "XDG_", "SSL_", "LD_", "RUST_"];
/// Stands for a reference while the text around it is searched for a secret.
const BLANK: &str = "\0";

#[derive(Default)]
pub(super) struct SecretVariables {
    all: Named<Variable>,
    /// The names that the client's configuration refers to, which no hidden value may take.
    referenced: HashSet<String>,
}

/// An environment variable that the policy refers to.
#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: String,
    /// This never reveals the value.
    pub(crate) description: String,
    pub(crate) source: VariableSource,
    /// `None` if it is not known.
    value: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum VariableSource {
    /// The client has it in its environment.
    Required,
    /// The same, but the policy has a default for it.
    Optional,
    /// An editor asks its user for the input with this id.
    Input(String),
    /// Its value was written out, and does not look like a secret.
    Plain,
    /// Its value was written out and may be a secret, or nobody has given it yet.
    Secret,
}

impl Variable {
    /// The value, if a client's entry may hold it.
    pub(crate) fn printable_value(&self, show_secrets: bool) -> Option<&str> {
        let is_shown =
            self.source == VariableSource::Plain || self.source == VariableSource::Secret && show_secrets;
        self.value.as_deref().filter(|_| is_shown)
    }
}

impl SecretVariables {
    pub(super) fn reserve(&mut self, setting: &Setting) {
        self.referenced.extend(setting.references().map(|reference| reference.name.clone()));
    }

    /// Returns the `${NAME}` that replaces `value`. `description` must not reveal the value.
    pub(super) fn hide(&mut self, name: &str, value: Option<&str>, description: String) -> String {
        self.add(name, value, description, VariableSource::Secret)
    }

    fn add(
        &mut self,
        name: &str,
        value: Option<&str>,
        description: String,
        source: VariableSource,
    ) -> String {
        if value == Some("") {
            return String::new();
        }
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if is_one_of(&name, RESERVED_NAMES)
            || is_one_of(&name.to_uppercase(), "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY")
            || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || !name.starts_with(char::is_alphabetic)
        {
            name.insert_str(0, "UPSTREAM_");
        }
        let is_other = |known: &Variable| value.is_none() || known.value.as_deref() != value;
        let name =
            unique_name(&name, |it| self.referenced.contains(it) || self.all.get(it).is_some_and(is_other));
        let variable = Variable { name: name.clone(), description, source, value: value.map(str::to_owned) };
        self.all.entry(name.clone()).or_insert(variable);
        format!("${{{name}}}")
    }

    /// Writes a setting that refers to variables with the same references and defaults. Returns `None` if it
    /// has none, or if a secret may be written beside them. A secret is expected in it if `is_for_secret`.
    fn keep_references(&mut self, upstream: &str, setting: &Setting, is_for_secret: bool) -> Option<String> {
        setting.references().next()?;
        let written_out = setting.render(str::to_owned, |it| it.default.clone().unwrap_or_default() + BLANK);
        let has_secret_default = setting.references().any(|Reference { name, default, .. }| {
            default.as_ref().is_some_and(|it| !it.is_empty() && (has_secret_word(name) || looks_secret(it)))
        });
        // In a policy, a `$` before a reference would escape it.
        let is_escaped = setting.render(str::to_owned, |_| BLANK.to_owned()).contains("$\0");
        if has_secret_default || is_escaped || has_secret_between_references(&written_out, is_for_secret) {
            return None;
        }
        for reference in setting.references() {
            let source = match (&reference.input, &reference.default) {
                (Some(id), _) => VariableSource::Input(id.clone()),
                (None, Some(_)) => VariableSource::Optional,
                (None, None) => VariableSource::Required,
            };
            let (name, value) = (reference.name.clone(), reference.value());
            if self.all.get(&name).is_none_or(|known| known.source == VariableSource::Optional) {
                let description = format!("the value that the client has for `{upstream}`");
                self.all.insert(name.clone(), Variable { name, description, source, value });
            }
        }
        Some(setting.render(literal, |Reference { name, default, .. }| match default {
            Some(default) => format!("${{{name}:-{default}}}"),
            None => format!("${{{name}}}"),
        }))
    }

    pub(super) fn env(&mut self, upstream: &str, name: &str, setting: &Setting) -> String {
        self.keep_references(upstream, setting, has_secret_word(name)).unwrap_or_else(|| {
            let value = setting.expanded();
            let is_plain =
                !setting.is_secret && setting.references().next().is_none() && is_plain_setting(name, &value);
            let source = if is_plain { VariableSource::Plain } else { VariableSource::Secret };
            self.add(name, Some(&value), format!("the value of `{name}` for `{upstream}`"), source)
        })
    }

    pub(super) fn header(&mut self, upstream: &str, name: &str, setting: &Setting) -> String {
        let is_for_secret = has_secret_word(name) || name.eq_ignore_ascii_case("cookie");
        if let Some(kept) = self.keep_references(upstream, setting, is_for_secret) {
            return kept;
        }
        let value = setting.expanded();
        let (scheme, secret) = ["Bearer ", "Basic "]
            .iter()
            .find_map(|scheme| Some((*scheme, value.strip_prefix(scheme)?)))
            .unwrap_or(("", &value));
        let after = if scheme.is_empty() { String::new() } else { format!(", after `{}`", scheme.trim()) };
        let description = format!("the `{name}` header of `{upstream}`{after}");
        let is_plain =
            !is_for_secret && setting.references().next().is_none() && is_plain_setting(name, &value);
        let source = if is_plain { VariableSource::Plain } else { VariableSource::Secret };
        scheme.to_owned()
            + &self.add(&format!("{upstream}_{name}").to_uppercase(), Some(secret), description, source)
    }

    pub(super) fn url(&mut self, upstream: &str, url: &Setting) -> String {
        let description = format!("the whole URL of `{upstream}`");
        self.text(upstream, url, false, &format!("{upstream}_URL"), description)
    }

    /// Hides the secrets in a command. Its words are judged by how they look, and by the flag before them.
    pub(super) fn command(&mut self, upstream: &str, argv: &[Setting]) -> Vec<String> {
        let mut after_flag = false;
        let mut written = Vec::new();
        for (n, setting) in argv.iter().enumerate() {
            let word = setting.expanded();
            let label = word.split_once(['=', ':']).map(|(label, _)| label);
            let is_for_secret = after_flag && !word.starts_with("--") || label.is_some_and(has_secret_word);
            let description = format!("the whole of argument {n} in the command of `{upstream}`");
            written.push(self.text(
                upstream,
                setting,
                is_for_secret,
                &format!("{upstream}_ARG_{n}"),
                description,
            ));
            after_flag = word.starts_with('-') && label.is_none() && (has_secret_word(&word) || word == "-H");
        }
        written
    }

    /// Writes a text out unless it may hold a secret.
    fn text(
        &mut self,
        upstream: &str,
        setting: &Setting,
        is_for_secret: bool,
        name: &str,
        description: String,
    ) -> String {
        self.keep_references(upstream, setting, is_for_secret).unwrap_or_else(|| {
            let text = setting.expanded();
            if is_for_secret || setting.references().next().is_some() || looks_secret(&text) {
                return self.hide(&name.to_uppercase(), Some(&text), description);
            }
            literal(&text)
        })
    }

    /// The variables that the guard has to be given. Every process has those such as `HOME`.
    pub(super) fn needed(&self) -> impl Iterator<Item = &Variable> {
        self.all.values().filter(|variable| !is_one_of(&variable.name, "PATH HOME"))
    }

    /// The values, with placeholders for unknown ones, which is enough to load the policy.
    pub(super) fn values(&self) -> Vec<(String, String)> {
        let placeholder = |it: &Variable| (it.source == VariableSource::Secret).then(|| "unset".to_owned());
        self.all
            .values()
            .filter_map(|it| Some((it.name.clone(), it.value.clone().or(placeholder(it))?)))
            .collect()
    }
}

/// Escapes text so that the policy loader does not expand anything in it.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn has_secret_word(name: &str) -> bool {
    words(name).iter().any(|word| is_one_of(word, SECRET_WORDS))
}

/// Whether a value may be printed. Beyond the usual signs of a secret, this counts a word that only ends like
/// one, as in `PGPASSWORD`, and a short mix of letters and digits.
fn is_plain_setting(name: &str, value: &str) -> bool {
    let is_secret_name = words(name).iter().any(|word| {
        is_one_of(word, "cookie session private cert signature salt pin pw")
            || SECRET_WORDS.split(' ').any(|it| word.ends_with(it) || word.strip_suffix('s') == Some(it))
    });
    let has_mix =
        value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| is_random(run, 8) || run.len() > 24);
    !(is_secret_name || has_mix || looks_secret(value))
}

/// Detects a URL with credentials or a query, a `password=…` or a similar JSON member, and text that looks
/// as random as a key.
fn looks_secret(text: &str) -> bool {
    let in_url = text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    let is_labelled = text.contains(['=', '{', ' ']) && has_secret_word(text);
    in_url || is_labelled || has_key(text)
}

/// Like [`looks_secret`], for a text in which [`BLANK`] stands for each reference. A label such as `key=` is
/// no secret if a reference follows it.
fn has_secret_between_references(text: &str, is_for_secret: bool) -> bool {
    let is_written_out = |value: &str| value.replace(BLANK, "").contains(char::is_alphanumeric);
    let login = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(login, _)| login);
    let has_password =
        login.is_some_and(|it| is_written_out(it.split_once(':').map_or(it, |(_, password)| password)));
    let rest =
        ["Bearer ", "Basic ", "token "].iter().fold(text.to_owned(), |rest, scheme| rest.replace(scheme, ""));
    let has_value = rest.split(['&', ';', '?', ',']).any(|piece| match piece.split_once(['=', ':']) {
        Some((label, value)) if has_secret_word(label) => is_written_out(value),
        Some((_, value)) => is_for_secret && is_written_out(value),
        None => (is_for_secret || piece.contains(' ') && has_secret_word(piece)) && is_written_out(piece),
    });
    has_password || has_value || has_key(text)
}

fn has_key(text: &str) -> bool {
    let in_path = text.contains("://") && text.split('/').skip(3).any(|segment| is_random(segment, 24));
    in_path || text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| is_random(run, 20))
}

fn is_random(run: &str, least: usize) -> bool {
    run.len() >= least && run.contains(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_secrets_are_hidden_and_its_other_words_kept() {
        let line = "npx -y @a/server-b /srv/x --api-key S --token=S postgres://u:S@db/x Host=db;Password=S \
            ghp_0123456789abcdefghijS ${HOME}";
        let argv: Vec<_> = line.split(' ').map(Setting::plain).collect();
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
