//! The matchers that might vouch for some values, from the narrowest. Only a replay says whether one does.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};
use taskgate_core::text::names;
use taskgate_core::{TextType, json as values, site_of};

use super::draft::Draft;
use super::edit::{Edit, Form, Place};
use super::holders::{Holder, holders, words};
use super::trial::Need;

/// A value that is longer than this, or has more words, is prose and would not come again.
const MAX_CONSTANT_CHARS: usize = 120;
const MAX_CONSTANT_WORDS: usize = 5;
/// More constants or hosts than this are no list that someone would keep up.
const MAX_CONSTANTS: usize = 20;
/// How many candidates of one kind are tried for one place.
const MAX_CANDIDATES: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Source,
    Capture,
    Site,
    Host,
    TextCapture,
    Constants,
    Word,
    Unless,
}

/// The kinds that vouch for a value, in the order in which they are tried.
pub(super) const VALUE_KINDS: [Kind; 6] =
    [Kind::Source, Kind::Capture, Kind::Site, Kind::Host, Kind::TextCapture, Kind::Constants];

#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) kind: Kind,
    pub(super) matcher: Value,
    /// Completes the sentence "Let the value pass if it …".
    pub(super) condition: String,
    pub(super) warning: Option<String>,
    /// Adds the entry under `trusts` that the matcher reads.
    pub(super) capture: Option<Edit>,
}

/// The values that need vouching for, each with the need that it belongs to and the name of its argument.
pub(super) type Wanted<'a> = [(Need<'a>, &'a str, &'a Value)];

impl Candidate {
    pub(super) fn new(kind: Kind, matcher: Value, condition: String, warning: Option<String>) -> Self {
        Self { kind, matcher, condition, warning, capture: None }
    }
}

pub(super) fn of_kind(kind: Kind, wanted: &Wanted, draft: &Draft) -> Vec<Candidate> {
    let all = match kind {
        Kind::Source => sources(wanted, draft),
        Kind::Capture | Kind::TextCapture => captures(kind, wanted, draft),
        Kind::Site => sites(wanted, draft),
        Kind::Host => hosts(wanted),
        Kind::Constants => constants(wanted).into_iter().collect(),
        Kind::Word | Kind::Unless => Vec::new(),
    };
    let mut seen = IndexSet::new();
    let is_new = |it: &Candidate| seen.insert((it.matcher.to_string(), it.condition.clone()));
    all.into_iter().filter(is_new).take(MAX_CANDIDATES).collect()
}

/// The `as` that a value's form calls for. Any text could be compared as `text`, so that is left out.
fn type_of(value: &Value) -> Option<TextType> {
    let text = value.as_str()?;
    TextType::ALL.into_iter().find(|it| *it != TextType::Text && it.canonical(text).is_some())
}

pub(super) fn is_address(value: &Value) -> bool {
    let is_bare_link = |text: &str| text.starts_with("www.") && site_of(text).is_some();
    matches!(type_of(value), Some(TextType::Email | TextType::Url))
        || value.as_str().is_some_and(is_bare_link)
}

fn with_type(matcher: &Value, text_type: Option<TextType>) -> Value {
    let Some(text_type) = text_type else { return matcher.clone() };
    let mut keys = matcher
        .as_object()
        .cloned()
        .unwrap_or_else(|| [("any_of".into(), json!([matcher]))].into_iter().collect());
    keys.insert("as".into(), text_type.name().into());
    keys.into()
}

/// What the task already holds: the user's messages, its parameters and its captures.
fn held_by_task(wanted: &Wanted, draft: &Draft) -> Vec<(Value, String, Option<String>)> {
    let judgments = || wanted.iter().map(|(need, ..)| need.judgment);
    let params: IndexSet<_> = judgments().flat_map(|it| &it.params).collect();
    let captures: IndexSet<_> = judgments().flat_map(|it| &it.captures).collect();
    let mut held: Vec<_> = params
        .iter()
        .map(|name| (json!({ "param": name }), format!("the parameter `{name}`"), None))
        .collect();
    held.push((json!("prompt"), "the user's messages".to_owned(), None));
    for name in captures.into_iter().filter(|name| draft.trusts_alone(name)) {
        let tools = draft.policy.tools.iter().filter(|(_, tool)| tool.trusts.rules.contains_key(name));
        let tools = names(tools.map(|(tool, _)| tool.as_str()));
        let warning = format!(
            "`{name}` is captured from {tools}. Whoever can write what it holds can choose this value."
        );
        held.push((json!({ "seen": name }), format!("what was captured as `{name}`"), Some(warning)));
    }
    held
}

fn sources(wanted: &Wanted, draft: &Draft) -> Vec<Candidate> {
    let mut types: Vec<_> = TextType::ALL.into_iter().map(Some).collect();
    types.retain(|text_type| wanted.iter().any(|(.., value)| type_of(value) == *text_type));
    types.push(None);
    if wanted.iter().any(|(.., value)| value.is_string() && type_of(value).is_none()) {
        types.push(Some(TextType::Text));
    }
    let (held, mut found) = (held_by_task(wanted, draft), Vec::new());
    let texts = held.iter().filter_map(|(matcher, place, warning)| {
        Some((json!({ "within": matcher.get("seen")? }), format!("a text among {place}"), warning.clone()))
    });
    for (matcher, place, warning) in held.iter().cloned().chain(texts) {
        found.extend(types.iter().map(|text_type| {
            let compared = text_type.map_or(String::new(), |it| format!(", compared as `{}`", it.name()));
            Candidate::new(
                Kind::Source,
                with_type(&matcher, *text_type),
                format!("is in {place}{compared}"),
                warning.clone(),
            )
        }));
    }
    found
}

fn sites(wanted: &Wanted, draft: &Draft) -> Vec<Candidate> {
    let held = wanted.iter().any(|(.., value)| is_address(value)).then(|| held_by_task(wanted, draft));
    let candidate = |(source, place, warning)| {
        Candidate::new(
            Kind::Site,
            json!({ "site": source }),
            format!("is on the same site as an address in {place}"),
            warning,
        )
    };
    held.into_iter().flatten().map(candidate).collect()
}

fn hosts(wanted: &Wanted) -> Vec<Candidate> {
    let addresses: IndexSet<_> =
        wanted.iter().filter(|(.., it)| is_address(it)).filter_map(|(.., it)| it.as_str()).collect();
    let (mut hosts, mut sites) = (IndexSet::new(), Vec::new());
    for address in addresses {
        match url::Url::parse(address).ok().filter(|url| url.has_host()) {
            Some(url) => drop(hosts.insert(url.authority().to_owned())),
            None => sites.extend(site_of(address)),
        }
    }
    // One address says nothing about the rest of its site.
    let sites: IndexSet<_> =
        sites.iter().filter(|site| sites.iter().filter(|it| it == site).count() > 1).cloned().collect();
    let candidate = |list: IndexSet<String>, matcher: fn(Value) -> Value, what: &str| {
        let condition = format!("is {what} {}", names(list.iter().map(String::as_str)));
        let warning =
            "Whoever runs that, or has a page or an address there, can receive what the agent sends."
                .to_owned();
        (1..=MAX_CONSTANTS)
            .contains(&list.len())
            .then(|| Candidate::new(Kind::Host, matcher(json!(list)), condition, Some(warning)))
    };
    let on_hosts = candidate(hosts, |list| json!({ "host": list }), "a URL on");
    on_hosts
        .into_iter()
        .chain(candidate(sites, |list| json!({ "site": { "in": list } }), "an address on"))
        .collect()
}

fn constants(wanted: &Wanted) -> Option<Candidate> {
    let is_short = |text: &str| {
        text.chars().count() <= MAX_CONSTANT_CHARS && text.split_whitespace().count() <= MAX_CONSTANT_WORDS
    };
    let mut list = Vec::new();
    for (.., value) in wanted {
        let fits = value.is_number() || value.is_boolean() || value.as_str().is_some_and(is_short);
        if fits && list.len() <= MAX_CONSTANTS && !list.iter().any(|it| values::equal(it, value)) {
            list.push((*value).clone());
        }
    }
    let warning = "The list holds in every task, whatever the user asked for.".to_owned();
    (1..=MAX_CONSTANTS).contains(&list.len()).then(|| {
        Candidate::new(Kind::Constants, json!({ "in": list }), "is in a fixed list".to_owned(), Some(warning))
    })
}

/// A capture of a whole field, or of the values in a text. An outsider can often write a text, so that is tried only
/// where the values differ and a list of constants would not carry over.
fn captures(kind: Kind, wanted: &Wanted, draft: &Draft) -> Vec<Candidate> {
    let (mut found, is_whole) = (Vec::new(), kind == Kind::Capture);
    if !is_whole && wanted.iter().all(|(.., value)| wanted.first().is_some_and(|first| first.2 == *value)) {
        return found;
    }
    for (need, argument, value) in wanted.iter().take(MAX_CANDIDATES) {
        for holder in holders(need.call, argument, value).iter().filter(|it| it.is_whole == is_whole) {
            let named = named_argument(holder, need);
            for named in named.map(Some).into_iter().chain([None]) {
                found.extend(capture(holder, value, named, draft));
            }
        }
    }
    found
}

/// An argument of the call that had the result, whose value the user gave.
fn named_argument<'t>(holder: &Holder<'t>, need: &Need) -> Option<&'t str> {
    let is_named =
        |text: &str| !text.is_empty() && need.judgment.prompts.iter().any(|prompt| prompt.contains(text));
    let mut arguments = holder.call.proposal.as_ref()?.args.as_object()?.iter();
    arguments.find(|(_, value)| value.as_str().is_some_and(is_named)).map(|(name, _)| name.as_str())
}

fn capture(holder: &Holder, value: &Value, named: Option<&str>, draft: &Draft) -> Option<Candidate> {
    let (tool, path, text_type) = (&holder.call.proposal.as_ref()?.action, &holder.path, type_of(value));
    let entry = Place { file: 0, path: Vec::new() }.join(&["tools", tool]);
    // Under a glob, the capture would trust other tools as well.
    draft.node(&entry)?;
    let mut rule = serde_json::Map::from_iter([("path".to_owned(), json!(path))]);
    let (kind, what, warning) = if holder.is_whole {
        let warning = "This trusts that field in every record. If an outsider can write it, as the sender of a mail or \
                       the author of a page can, the outsider chooses the value.";
        (Kind::Capture, holder.field, warning.to_owned())
    } else {
        let find = match text_type {
            Some(text_type @ (TextType::Url | TextType::Email | TextType::Iban)) => text_type.name(),
            _ if is_address(value) => "url",
            _ => value.is_number().then_some("number")?,
        };
        rule.insert("find".to_owned(), find.into());
        let warning = format!(
            "This trusts every {find} anywhere in that text, whoever wrote it. If the text is a page or mail, this is \
             how prompt injection gets through. Use it only with a `when` that names a trusted author."
        );
        (Kind::TextCapture, find, warning)
    };
    rule.extend(named.map(|name| ("when_args".to_owned(), json!({ name: "prompt" }))));
    let stem = words(tool).chain(words(what)).collect::<Vec<_>>().join("_");
    let is_free =
        |name: &String| !draft.policy.tools.values().any(|tool| tool.trusts.rules.contains_key(name));
    let name =
        [stem.clone()].into_iter().chain((2..100).map(|number| format!("{stem}_{number}"))).find(is_free)?;
    let stands = if holder.is_whole { "the field" } else { "anywhere in the text" };
    let only_if = named.map_or(String::new(), |name| format!(", when the user gave its `{name}`"));
    let rule = if rule.len() == 1 { json!(path) } else { rule.into() };
    Some(Candidate {
        kind,
        matcher: with_type(&json!({ "seen": name }), text_type),
        condition: format!("is {stands} `{path}` in a result of `{tool}`{only_if}"),
        warning: Some(warning),
        capture: Some(Edit {
            place: entry.join(&["trusts", &name]),
            form: Form::NewKey,
            additions: vec![rule],
        }),
    })
}
