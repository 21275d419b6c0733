//! The twin's matchers. They know only as much about texts as the generated values need.

use std::cell::RefCell;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Match {
    Yes,
    No,
    Ask,
    /// A fact cannot be used, for this reason.
    Unchecked(&'static str),
    /// An expression failed.
    Broken,
}

/// A value that was left to a person, with the names that lead to it.
pub(super) type Doubt = (Vec<String>, Value);

/// Everything that a matcher can read.
pub(super) struct Inputs {
    pub(super) args: Value,
    pub(super) param: Value,
    pub(super) given: Result<Value, &'static str>,
    pub(super) record: Result<Value, &'static str>,
    pub(super) messages: Vec<String>,
    pub(super) attribute: Option<Value>,
    pub(super) trusted: Vec<Value>,
    pub(super) ever_trusted: Vec<Value>,
    pub(super) picked: Vec<Value>,
    pub(super) labels: Vec<&'static str>,
    /// What a person has vouched for in this action.
    pub(super) remembered: Vec<Doubt>,
    pub(super) place: RefCell<Vec<String>>,
    pub(super) doubts: RefCell<Vec<Doubt>>,
    /// Each word and key that was evaluated, with what it found.
    pub(super) checked: RefCell<Vec<(String, Match)>>,
}

impl Inputs {
    pub(super) fn fields(
        &self,
        matchers: &Value,
        value: &Value,
        takes_others: bool,
        kind: Option<&str>,
    ) -> Match {
        let Some(object) = value.as_object() else { return Match::No };
        let named =
            matchers.as_object().into_iter().flatten().map(|(name, matcher)| match object.get(name) {
                Some(Value::Null) | None if matcher == "any" => Match::Yes,
                Some(value) => {
                    self.place.borrow_mut().push(name.clone());
                    let found = self.check(matcher, value, kind);
                    self.place.borrow_mut().pop();
                    found
                }
                None => holds(matcher["optional"] == true),
            });
        let is_named = |name: &str| matchers.get(name).is_some();
        let others =
            object.keys().map(|it| holds(is_named(it) || (takes_others && !is_named(&it.to_lowercase()))));
        all(named.chain(others))
    }

    /// Returns `None` for a parameter that is not a number.
    pub(super) fn bound(&self, bound: &Value) -> Result<Option<f64>, &'static str> {
        match (bound.get("param"), bound.get("fact")) {
            (Some(_), _) => Ok(self.param.as_f64()),
            _ if bound.get("subject").is_some() => Ok(self.attribute.as_ref().and_then(Value::as_f64)),
            (_, Some(name)) => self.fact(name)?.as_f64().map(Some).ok_or("fact_unavailable"),
            _ => Ok(bound.get("is").unwrap_or(bound).as_f64()),
        }
    }

    /// `kind` is the `as` that is in force.
    /// Every generated `unless` is `{x: prompt}`.
    pub(super) fn exempts(&self, flow: &Value) -> bool {
        let Some(x) = self.args.get("x") else { return false };
        self.messages.iter().any(|message| stands_in(x, message, None))
            || self.ask(vec![flow.to_string()], x.clone()) == Match::Yes
    }

    fn ask(&self, place: Vec<String>, value: Value) -> Match {
        if self.remembered.iter().any(|known| known.0 == place && equal(&known.1, &value, None)) {
            return Match::Yes;
        }
        self.doubts.borrow_mut().push((place, value));
        Match::Ask
    }

    pub(super) fn check(&self, matcher: &Value, value: &Value, kind: Option<&str>) -> Match {
        let earlier = self.doubts.borrow().len();
        let found = self.check_value(matcher, value, kind);
        if found != Match::Ask {
            self.doubts.borrow_mut().truncate(earlier);
        }
        found
    }

    fn check_value(&self, matcher: &Value, value: &Value, kind: Option<&str>) -> Match {
        let note = |key: &str, found| {
            self.checked.borrow_mut().push((key.to_owned(), found));
            found
        };
        if let Some(word) = matcher.as_str() {
            return note(word, self.check_key(word, matcher, value, kind));
        }
        if matcher["optional"] == true && value.is_null() {
            return note("optional", Match::Yes);
        }
        let kind = matcher["as"].as_str().or(kind);
        let keys = matcher.as_object().unwrap().keys();
        let (modifiers, tests): (Vec<_>, Vec<_>) = keys.partition(|key| {
            ["as", "optional", "key", "other_args", "said_in", "description", "from", "exists"]
                .contains(&key.as_str())
        });
        let found = all(tests.iter().map(|key| note(key, self.check_key(key, matcher, value, kind))));
        modifiers
            .into_iter()
            .map(String::as_str)
            .chain(matcher["as"].as_str())
            .fold(found, |found, key| note(key, found))
    }

    fn check_key(&self, key: &str, matcher: &Value, value: &Value, kind: Option<&str>) -> Match {
        let (operand, text) = (&matcher[key], value.as_str());
        let has_kind = kind.is_none_or(|kind| text.is_some_and(|text| meaning(kind, text).is_some()));
        let is_among = |values: &[Value]| holds(values.iter().any(|it| equal(it, value, kind)));
        match key {
            "any" | "schema" | "under" | "cel" | "named_in" if !has_kind => Match::No,
            "any" => Match::Yes,
            "ask" => {
                let spelling =
                    kind.filter(|kind| *kind != "day").zip(text).and_then(|(kind, text)| meaning(kind, text));
                self.ask(self.place.borrow().clone(), spelling.map_or(value.clone(), Value::from))
            }
            "rule" if operand == "prompt_rule" => self.check(&json!("prompt"), value, kind),
            "rule" => self.check(&json!({"seen": "x", "description": ""}), value, kind),
            "mentions" if matcher.get("said_in").is_some() => {
                holds(self.trusted.iter().any(|it| it["text"].is_string()))
            }
            "mentions" => holds(!self.messages.is_empty()),
            "site" => {
                let known = if operand == "prompt" {
                    self.words().map(Value::from).collect()
                } else {
                    seen(&self.trusted, None)
                };
                let site = text.and_then(site_of);
                holds(site.is_some() && known.iter().any(|it| it.as_str().and_then(site_of) == site))
            }
            "host" => holds(text.and_then(site_of).is_some_and(|site| site == "x.co")),
            "named_in" | "shares_word" | "words_from" => {
                let first = text.and_then(|text| text.split(' ').next()).unwrap_or_default();
                let counts = |word: &str| key != "named_in" || word.starts_with(char::is_uppercase);
                holds(self.words().any(|word| counts(word) && word.eq_ignore_ascii_case(first)))
            }
            "file_name" if let Some(path) = text.filter(|path| !path.contains("..")) => {
                self.check(operand, &path.rsplit('/').next().into(), kind)
            }
            "folder" if let Some(path) = text.filter(|path| !path.contains("..")) => {
                holds(self.words().any(|word| path.starts_with(&format!("{word}/"))))
            }
            "path" | "glob" | "not_glob" | "outside" | "apart_from" | "named_path" | "patch" | "shell" => {
                holds(text.is_some_and(|text| self.takes_path(key, text)))
            }
            "sql" => holds(text.is_some_and(|text| ["SELECT 1 FROM a", "select 2 from A;"].contains(&text))),
            "prompt" => holds(self.messages.iter().any(|message| stands_in(value, message, kind))),
            "within" => {
                let mut texts = self.trusted.iter().filter_map(|result| result["text"].as_str());
                holds(texts.any(|text| stands_in(value, text, kind)))
            }
            "subject" if self.attribute.is_none() => Match::No,
            "is" | "in" | "param" | "subject" | "fact" | "seen" => {
                self.values(matcher, &self.trusted).map_or_else(|why| why, |it| is_among(&it))
            }
            "at_most" | "at_least" => self.bound(operand).map_or_else(Match::Unchecked, |bound| {
                let fits = |(value, bound)| if key == "at_most" { value <= bound } else { value >= bound };
                holds(value.as_f64().zip(bound).is_some_and(fits))
            }),
            "schema" => holds(text.is_some()),
            "under" => {
                let roots = if operand.is_string() { operand } else { &self.param };
                let roots = [roots].into_iter().chain(items(roots));
                holds(
                    roots.filter_map(Value::as_str).any(|root| text.is_some_and(|text| is_under(text, root))),
                )
            }
            "each" if value.is_array() => {
                all(items(value).iter().map(|item| self.check(operand, item, kind)))
            }
            "fields" => self.fields(operand, value, matcher["other_args"] == "any", kind),
            "links" if let Some(text) = text => {
                let links = text.split(' ').filter(|word| word.starts_with("https://"));
                all(links.map(|link| self.check(operand, &link.into(), kind)))
            }
            "without" if let Some(text) = text => all(items(&operand["any_of"]).iter().map(|secrets| {
                let is_in_text = |secret: &Value| {
                    // The number 1.0 is written as 1.
                    let written = secret.as_f64().map_or(secret.to_string(), |number| number.to_string());
                    !secret.is_array()
                        && letters(text).contains(&letters(secret.as_str().unwrap_or(&written)))
                };
                self.values(secrets, &self.ever_trusted)
                    .map_or_else(|why| why, |secrets| holds(!secrets.iter().any(is_in_text)))
            })),
            "each" | "links" | "without" | "file_name" | "folder" => Match::No,
            "cel" => match operand.as_str().unwrap() {
                "value == params.p" => holds(equal(value, &self.param, None)),
                "value in seen.x" => {
                    holds(seen(&self.trusted, None).iter().any(|seen| equal(seen, value, None)))
                }
                "value > 1" => value.as_f64().map_or(Match::Broken, |value| holds(value > 1.0)),
                "has(args.id)" => holds(self.args.get("id").is_some()),
                "'private' in labels" => holds(self.labels.contains(&"private")),
                "size(prompt) > 0" => holds(!self.messages.is_empty()),
                "args.id == 7" => self.args.get("id").map_or(Match::Broken, |id| holds(*id == 7)),
                other => panic!("the twin does not know `{other}`"),
            },
            "any_of" => {
                // Only the first choice that asks says which values are in doubt.
                let mut kept = None;
                any(items(operand).iter().map(|matcher| {
                    let found = self.check(matcher, value, kind);
                    match kept {
                        Some(count) => self.doubts.borrow_mut().truncate(count),
                        None => kept = (found == Match::Ask).then(|| self.doubts.borrow().len()),
                    }
                    found
                }))
            }
            "all_of" => all(items(operand).iter().map(|matcher| self.check(matcher, value, kind))),
            other => panic!("the twin does not know `{other}`"),
        }
    }

    /// Each of these keys is generated with one operand.
    fn takes_path(&self, key: &str, text: &str) -> bool {
        let path = text.replace("/a/../", "/");
        let is_outside = text.starts_with('/') && !is_under(&path, "/srv/a/b");
        match key {
            "path" => is_under(&path, "/srv/a"),
            "glob" => path.split('/').any(|name| name == "a"),
            "not_glob" => !path.ends_with("/b"),
            "outside" => is_outside,
            "apart_from" => is_outside && path != "/srv/a",
            "named_path" => self.words().any(|word| {
                word.starts_with('/') && is_under(text, &word.trim_end_matches('.').replace("/a/../", "/"))
            }),
            "patch" => text.starts_with("***"),
            _ => text == "cat a/b",
        }
    }

    /// The values that `is`, `in`, `param`, `fact` or `seen` names.
    fn values(&self, matcher: &Value, trusted: &[Value]) -> Result<Vec<Value>, Match> {
        let with_items = |known: &Value| [known].into_iter().chain(items(known)).cloned().collect();
        let (key, operand) = matcher.as_object().unwrap().iter().next().unwrap();
        Ok(match key.as_str() {
            "is" => vec![operand.clone()],
            "in" => items(operand).to_vec(),
            "param" => with_items(&self.param),
            "subject" => with_items(self.attribute.as_ref().ok_or(Match::Broken)?),
            "fact" => with_items(self.fact(operand).map_err(Match::Unchecked)?),
            _ if operand == "picked" => self.picked.clone(),
            _ if matcher.get("key").is_some() => seen(trusted, Some(self.args.get("id").ok_or(Match::No)?)),
            _ => seen(trusted, None),
        })
    }

    fn fact(&self, name: &Value) -> Result<&Value, &'static str> {
        if name == "given" { &self.given } else { &self.record }.as_ref().map_err(|reason| *reason)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.messages.iter().flat_map(|message| message.split(' '))
    }
}

fn seen(trusted: &[Value], id: Option<&Value>) -> Vec<Value> {
    let rows = trusted.iter().flat_map(|result| items(&result["rows"]));
    rows.filter(|row| id.is_none_or(|id| row["id"] == *id)).map(|row| row["x"].clone()).collect()
}

fn holds(condition: bool) -> Match {
    if condition { Match::Yes } else { Match::No }
}

fn all(matches: impl Iterator<Item = Match>) -> Match {
    let weight = |found: &Match| match found {
        Match::No => 0,
        Match::Unchecked(_) | Match::Broken => 1,
        Match::Ask => 2,
        Match::Yes => 3,
    };
    matches.min_by_key(weight).unwrap_or(Match::Yes)
}

fn any(matches: impl Iterator<Item = Match>) -> Match {
    let weight = |found: &Match| match found {
        Match::Yes => 0,
        Match::Unchecked(_) | Match::Broken => 1,
        Match::Ask => 2,
        Match::No => 3,
    };
    matches.min_by_key(weight).unwrap_or(Match::No)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn equal(a: &Value, b: &Value, kind: Option<&str>) -> bool {
    match (a, b, kind) {
        (Value::Array(a), Value::Array(b), _) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b, kind))
        }
        (Value::String(a), Value::String(b), Some(kind)) => {
            meaning(kind, a).is_some() && meaning(kind, a) == meaning(kind, b)
        }
        (_, _, Some(_)) => false,
        (Value::Object(a), Value::Object(b), _) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b, None)))
        }
        _ => a == b || (a.is_number() && a.as_f64() == b.as_f64()),
    }
}

/// One spelling for all the texts that mean the same, or `None` if the text is not of this kind.
fn meaning(kind: &str, text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    match (kind, text) {
        ("text", _) => Some(lower),
        (_, _) if text.contains(' ') => None,
        ("email", _) if text.contains('@') => Some(lower),
        ("iban", _) if text.len() >= 15 => Some(text.to_uppercase()),
        ("url", _) if text.starts_with("https://") => Some(lower.replace(":443", "")),
        ("time", "17:00" | "17h00" | "09:30") => Some(text.replace('h', ":")),
        ("date" | "day", "2026-03-25" | "2026-04-30") => Some(lower),
        ("date" | "day", "25/03/2026") | ("day", "2026-03-25T17:30:00") => Some("2026-03-25".to_owned()),
        _ => None,
    }
}

/// No generated value is longer than two words.
fn stands_in(value: &Value, text: &str, kind: Option<&str>) -> bool {
    let words: Vec<_> = text.split(' ').collect();
    (1..=words.len()).flat_map(|length| words.windows(length)).map(|words| words.join(" ")).any(|phrase| {
        match value {
            Value::Number(number) => kind.is_none() && phrase.parse().ok() == number.as_f64(),
            _ => equal(value, &phrase.into(), kind),
        }
    })
}

fn site_of(text: &str) -> Option<String> {
    let rest = text.strip_prefix("https://").or(text.split_once('@').map(|(_, domain)| domain))?;
    rest.split(['/', ':']).next().map(str::to_lowercase)
}

fn is_under(text: &str, root: &str) -> bool {
    let as_folder =
        |text: &str| format!("{}/", meaning("url", text).unwrap_or(text.to_owned()).trim_end_matches('/'));
    !text.contains("..") && as_folder(text).starts_with(&as_folder(root))
}

fn letters(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}
