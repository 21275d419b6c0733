//! Renders values with labels, and the user's messages. Long ones are folded, and nothing is left out.

use std::collections::HashSet;

use maud::{Markup, html};
use serde_json::Value;
use taskgate_core::json::REDACTED;
use taskgate_core::text::{count, shorten, visible};

use super::member::Message;
use super::phrases::label;
use crate::html::untrusted;

/// A text with more characters or lines than this is folded, and so is a list with more items.
const FOLD_CHARS: usize = 320;
const FOLD_LINES: usize = 6;
const PREVIEW_CHARS: usize = 160;
/// Values that are nested more deeply are shown as JSON.
const MAX_DEPTH: usize = 3;
const UNFOLDED_MESSAGES: usize = 3;

/// Renders a call's arguments. One for which `note` returns something stands out, with that note below it.
pub(super) fn arguments(args: &Value, note: impl Fn(&str, &Value) -> Option<Markup>) -> Markup {
    match args {
        Value::Object(named) => rows(named.iter(), 0, &note),
        whole => value(whole, 0),
    }
}

pub(super) fn named<'a>(named: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Markup {
    rows(named, 0, &|_, _| None)
}

fn rows<'a>(
    named: impl IntoIterator<Item = (&'a String, &'a Value)>,
    depth: usize,
    note: &dyn Fn(&str, &Value) -> Option<Markup>,
) -> Markup {
    let named: Vec<_> = named.into_iter().collect();
    let are_distinct = named.iter().map(|(name, _)| label(name)).collect::<HashSet<_>>().len() == named.len();
    html! {
        @if !named.is_empty() { dl.values { @for (name, item) in named {
            @let note = note(name, item);
            div.doubt[note.is_some()] {
                dt { (untrusted(&if are_distinct { label(name) } else { format!("“{name}”") })) }
                dd { (value(item, depth)) }
                @if let Some(note) = note.filter(|it| !it.0.is_empty()) { dd.origin { (note) } }
            }
        } } }
    }
}

fn value(shown: &Value, depth: usize) -> Markup {
    let fold = |size: usize, noun, whole: Markup| {
        html! { @if size > FOLD_LINES { details { summary { "Show " (count(size, noun)) } (whole) } } @else { (whole) } }
    };
    match shown {
        Value::Null => html! { i.muted { "nothing" } },
        Value::Bool(yes) => html! { i { @if *yes { "yes" } @else { "no" } } },
        Value::Number(number) => html! { (number) },
        Value::String(it) if it == REDACTED => html! { i.muted { "not recorded" } },
        Value::String(it) if needs_quotes(it) => text(&format!("“{it}”")),
        Value::String(it) => text(it),
        Value::Array(items) if items.is_empty() => html! { i.muted { "an empty list" } },
        Value::Object(named) if named.is_empty() => html! { i.muted { "no details" } },
        _ if depth >= MAX_DEPTH => text(&shown.to_string()),
        Value::Array(items) => {
            fold(items.len(), "item", html! { ul { @for item in items { li { (value(item, depth + 1)) } } } })
        }
        Value::Object(named) => fold(named.len(), "detail", rows(named, depth + 1, &|_, _| None)),
    }
}

/// Whether a text could be taken for a value of another type, or has spaces at its ends that would not be seen.
fn needs_quotes(text: &str) -> bool {
    text.trim() != text
        || text.parse::<f64>().is_ok()
        || ["", "yes", "no", "nothing", "not recorded", "an empty list", "no details"].contains(&text)
}

pub(super) fn text(text: &str) -> Markup {
    let length = text.chars().count();
    if length <= FOLD_CHARS && text.lines().nth(FOLD_LINES).is_none() {
        return untrusted(text);
    }
    html! {
        details.long {
            summary {
                span.preview { (one_line(text)) }
                span.more { "Show all " (length) " characters" }
                span.less { "Show less" }
            }
            (untrusted(text))
        }
    }
}

/// Shortens a text and takes out its line breaks, so that it cannot imitate another entry of a list.
pub(super) fn one_line(text: &str) -> Markup {
    untrusted(&shorten(text, PREVIEW_CHARS).replace(['\r', '\n'], " "))
}

/// A call's first arguments on one line, for a list whose entries lead to the whole call.
pub(super) fn summary(args: &Value) -> Markup {
    let brief = |item: &Value| one_line(&item.as_str().map_or_else(|| flatten(item), str::to_owned));
    html! {
        @if let Value::Object(named) = args {
            @for (index, (name, item)) in named.iter().take(FOLD_LINES).enumerate() {
                @if index > 0 { span.muted { " · " } }
                span.muted { (one_line(&label(name))) ": " } (brief(item))
            }
            @if named.len() > FOLD_LINES { " …" }
        } @else { (brief(args)) }
    }
}

fn flatten(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::String(text) => return shorten(text, PREVIEW_CHARS).into_owned(),
        Value::Array(items) => items.iter().take(PREVIEW_CHARS).map(flatten).collect(),
        Value::Object(named) => {
            named.iter().take(PREVIEW_CHARS).map(|(name, it)| format!("{name}: {}", flatten(it))).collect()
        }
        other => return other.to_string(),
    };
    parts.join(", ")
}

pub(super) fn messages(messages: &[Message]) -> Markup {
    let render = |(index, message): (usize, &Message)| {
        html! {
            blockquote.message.replaced[message.is_replaced].latest[index + 1 == messages.len()] {
                @if message.is_replaced { span.note { "Replaced by a later message" } }
                (text(&message.text))
            }
        }
    };
    let folded = messages.len().saturating_sub(UNFOLDED_MESSAGES);
    html! {
        @if messages.is_empty() { p.muted { "No message came with this task." } }
        @if folded > 0 {
            details {
                summary { "Show " (count(folded, "earlier message")) }
                @for it in messages.iter().enumerate().take(folded) { (render(it)) }
            }
        }
        @for it in messages.iter().enumerate().skip(folded) { (render(it)) }
    }
}

/// Ids and exact names, folded away. Every hidden character in them is escaped.
pub(super) fn technical(rows: &[(&str, &str)]) -> Markup {
    html! {
        details.technical {
            summary { "Technical details" }
            dl.values { @for (name, text) in rows { div { dt { (name) } dd { code.untrusted dir="ltr" { (visible(text)) } } } } }
        }
    }
}
