//! Writes YAML safely: text from a server or a document can never become YAML structure.

use serde_json::Value;
use taskgate_core::text::{shorten, visible};

use super::is_one_of;

const WIDTH: usize = 110;

/// A key or a string on one line. It is quoted unless it is one plain word.
pub(super) fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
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

/// The line starts with `##`, so it stays a comment when the user uncomments the block around it.
pub(super) fn comment_line(depth: usize, text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ").replace(['\u{fffe}', '\u{ffff}'], "?");
    format!("{}## {}\n", "  ".repeat(depth), visible(&shorten(&line, 240)))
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
            let written = comment_line(0, text) + &entry(0, "key", &value);
            assert_eq!(taskgate_core::yaml::value(&written).unwrap(), json!({ "key": value }), "{written}");
        }
    }
}
