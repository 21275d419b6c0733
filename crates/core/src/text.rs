//! Helpers for messages: suggesting a name, shortening text, and showing untrusted text safely.

use std::borrow::Cow;

/// Returns the known name of which `wrong` is most likely a misspelling.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = shorten(wrong, 128).to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name));
    scored.filter(|(edits, name)| *edits <= (name.len() / 3).max(1)).min().map(|(_, name)| name)
}

/// Writes a number with its noun, as in "1 case" and "2 cases".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Returns "try `x`" if a known name is close to `wrong`, and otherwise lists the known names.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(wrong, known.iter().copied()) {
        Some(name) => format!("try `{name}`"),
        None if known.is_empty() => "none is declared".to_owned(),
        None => format!("choose from {}", names(known)),
    }
}

/// Lists names for a message. A long list is cut short.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut listed: Vec<_> = names.by_ref().take(20).map(|name| format!("`{name}`")).collect();
    listed.extend(names.next().map(|_| "…".to_owned()));
    listed.join(", ")
}

/// Returns at most `limit` characters of `text`, with an ellipsis if it was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit).and_then(|(at, _)| text.get(..at)) {
        Some(kept) => format!("{kept}…").into(),
        None => text.into(),
    }
}

/// Escapes the characters that would move a cursor, reverse the text or be invisible. The escapes are those
/// of JSON, so a JSON text keeps its value.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// Returns indented JSON that ends in a line break and has no invisible characters.
pub fn pretty(value: &serde_json::Value) -> String {
    format!("{value:#}").split('\n').map(|line| visible(line) + "\n").collect()
}

pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{fe00}'..='\u{fe0f}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Declares an enum whose variants each have one name, used in JSON, metrics and messages alike.
macro_rules! named {
    ($(#[$meta:meta])* enum $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $type {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(text.trim()));
                found.ok_or_else(|| crate::text::suggest(text, Self::ALL.iter().map(|it| it.name())))
            }
        }
    };
}
pub(crate) use named;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_the_name_and_a_stranger_the_list() {
        assert_eq!(suggest("send_mial", ["lookup", "send_mail"]), "try `send_mail`");
        assert_eq!(suggest("Tools", ["tasks", "tools"]), "try `tools`");
        assert_eq!(suggest("zebra", ["lookup", "answer"]), "choose from `lookup`, `answer`");
    }

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(visible("a\x1b[2J\u{202e}é\u{e0041}"), r"a\u001b[2J\u202eé\udb40\udc41");
    }
}
