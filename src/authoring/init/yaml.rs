//! Writes YAML safely: text from a server or a document can never become YAML structure.

use serde_json::{Map, Value};
use taskgate_core::text::{shorten, visible};

use super::is_one_of;

const WIDTH: usize = 110;

/// A key or a string on one line. It is quoted unless it is one plain word.
pub(super) fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !is_one_of(&text.to_lowercase(), "true false null yes no on off y n nan inf infinity");
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if !is_unprintable(c) => quoted.push(c),
            _ => quoted.push_str(&format!("\\U{:08x}", u32::from(c))),
        }
    }
    quoted + "\""
}

fn is_unprintable(c: char) -> bool {
    taskgate_core::text::is_hidden(c) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// A value on one line, in YAML's flow style.
pub(crate) fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(members) if !members.is_empty() => {
            let members = members.iter().map(|(key, value)| format!("{}: {}", string(key), inline(value)));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// An indented `key: value`, on one line if that is short enough.
pub(super) fn entry(depth: usize, key: &str, value: &Value) -> String {
    let (start, line) = (format!("{}{}:", "  ".repeat(depth), string(key)), inline(value));
    match value.as_object().filter(|members| start.len() + line.len() >= WIDTH && !members.is_empty()) {
        Some(members) => {
            members.iter().fold(start + "\n", |text, (key, value)| text + &entry(depth + 1, key, value))
        }
        None => format!("{start} {line}\n"),
    }
}

/// An [`entry`] for an object with one more member, which is already YAML.
pub(super) fn entry_with(depth: usize, key: &str, members: &Map<String, Value>, last: &str) -> String {
    let (indent, key) = ("  ".repeat(depth), string(key));
    let flow: String =
        members.iter().map(|(key, value)| format!("{}: {}, ", string(key), inline(value))).collect();
    let line = format!("{indent}{key}: {{ {flow}{last} }}\n");
    if line.len() <= WIDTH {
        return line;
    }
    let block: String = members.iter().map(|(key, value)| entry(depth + 1, key, value)).collect();
    format!("{indent}{key}:\n{block}{indent}  {last}\n")
}

/// An indented value after `start`, in flow style. A long one continues on further lines.
pub(super) fn wrapped(depth: usize, start: &str, value: &Value) -> String {
    let (mut pieces, indent) = (vec![String::new()], "  ".repeat(depth));
    split(value, &mut pieces);
    fill(&format!("{indent}{start}"), &format!("{indent}    "), pieces.iter().map(String::as_str))
}

/// Adds the value to the last piece. If it is long, each of its members or items starts a new piece.
fn split(value: &Value, pieces: &mut Vec<String>) {
    let append =
        |pieces: &mut Vec<String>, text: &str| pieces.last_mut().into_iter().for_each(|it| *it += text);
    let line = inline(value);
    let (open, parts, close): (_, Vec<_>, _) = match value {
        Value::Object(all) if line.len() > WIDTH * 2 / 3 => {
            ("{ ", all.iter().map(|(key, value)| (string(key) + ": ", value)).collect(), " }")
        }
        Value::Array(all) if line.len() > WIDTH * 2 / 3 => {
            ("[", all.iter().map(|it| (String::new(), it)).collect(), "]")
        }
        _ => return append(pieces, &line),
    };
    append(pieces, open);
    for (index, (key, value)) in parts.into_iter().enumerate() {
        if index > 0 {
            append(pieces, ",");
            pieces.push(String::new());
        }
        append(pieces, &key);
        split(value, pieces);
    }
    append(pieces, close);
}

/// Joins the pieces with spaces, on lines of which the first starts with `first` and the others with `next`.
fn fill<'a>(first: &str, next: &str, mut pieces: impl Iterator<Item = &'a str>) -> String {
    let (mut out, mut line) = (String::new(), format!("{first}{}", pieces.next().unwrap_or_default()));
    for piece in pieces {
        if line.len() + piece.len() >= WIDTH + 10 {
            out += &(std::mem::replace(&mut line, next.to_owned()) + "\n");
        } else {
            line.push(' ');
        }
        line += piece;
    }
    out + &line + "\n"
}

pub(super) fn comment(depth: usize, text: &str) -> String {
    format!("{}# {}\n", "  ".repeat(depth), one_line(text, 240))
}

/// A server's own words. The mark `##` keeps them from passing for a comment of `init`.
pub(super) fn quotation(depth: usize, text: &str) -> String {
    format!("{}## {}\n", "  ".repeat(depth), one_line(text, WIDTH))
}

/// Marks a guess, and says why it was made.
pub(super) fn review(depth: usize, why: &str) -> String {
    let indent = "  ".repeat(depth);
    fill(&format!("{indent}# REVIEW: "), &format!("{indent}#   "), one_line(why, 600).split(' '))
}

fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ").replace(['\u{fffe}', '\u{ffff}'], "?");
    visible(&shorten(&line, limit)).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_reads_back_as_it_was() {
        let odd = [
            "a\n  b: c",
            "x\r#y",
            "\u{85}\u{2028}\u{e0041}\u{ffff}😀",
            "\"\\",
            "null",
            "1e3",
            "<<",
            "*a",
            "",
        ];
        for text in odd {
            let value = json!({ text: [text, 1.5, null], "long": { text: "x".repeat(WIDTH) } });
            let comments = comment(0, text) + &quotation(0, text) + &review(0, &text.repeat(40));
            for line in [entry(0, "key", &value), wrapped(0, "key: ", &value)] {
                let written = comments.clone() + &line;
                assert_eq!(
                    taskgate_core::yaml::value(&written).unwrap(),
                    json!({ "key": value }),
                    "{written}"
                );
            }
        }
    }
}
