//! Writing YAML in which other people's text stays text.

use serde_json::Value;
use taskgate_core::text::{shorten, visible};

use super::is_among;

const WIDTH: usize = 110;

/// A key or a string: bare if it is one plain word, or else quoted, on one line.
pub(super) fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !is_among(&text.to_lowercase(), "true false null yes no on off y n nan inf infinity");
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

/// A value on one line.
pub(super) fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(members) if !members.is_empty() => {
            let members = members.iter().map(|(key, value)| format!("{}: {}", string(key), flow(value)));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// `key: value` at a depth, on one line if that is short enough.
pub(super) fn entry(depth: usize, key: &str, value: &Value) -> String {
    let (start, line) = (format!("{}{}:", "  ".repeat(depth), string(key)), flow(value));
    match value.as_object().filter(|members| start.len() + line.len() >= WIDTH && !members.is_empty()) {
        Some(members) => {
            members.iter().fold(start + "\n", |text, (key, value)| text + &entry(depth + 1, key, value))
        }
        None => format!("{start} {line}\n"),
    }
}

/// One comment line. It starts with `##`, so it is still a comment once a block is uncommented.
pub(super) fn remark(depth: usize, text: &str) -> String {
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
            let written = remark(0, text) + &entry(0, "key", &value);
            assert_eq!(taskgate_core::yaml::value(&written).unwrap(), json!({ "key": value }), "{written}");
        }
    }
}
