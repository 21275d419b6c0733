//! Picks the links, addresses, numbers or IBANs out of a trusted text. What is found here vouches for something, so
//! a doubtful case is left out.

use serde_json::Value;

use super::edges::can_start;
use super::links::links;
use super::spellings::{link_forms, visit_numbers, visit_spellings};
use crate::values::TextType;
use crate::values::sites::is_top_level_domain;
use crate::work::{WorkBudget, WorkResult};

/// Top-level domains that are better known as the endings of files. Anyone could register `notes.md`.
const FILE_ENDINGS: [&str; 30] = [
    "ac", "am", "app", "bz", "cab", "cc", "cl", "data", "java", "la", "map", "md", "mk", "ml", "mm", "mo",
    "mov", "new", "pl", "pm", "ps", "pub", "py", "rs", "sc", "sh", "so", "test", "tf", "zip",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Url,
    Email,
    Number,
    Iban,
}

pub struct FoundValue<'t> {
    pub written: &'t str,
    /// The values that it stands for. Two spellings of one value have the same first entry.
    pub forms: Vec<Value>,
}

pub fn find_values<'t>(text: &'t str, kind: ValueKind, work: &WorkBudget) -> WorkResult<Vec<FoundValue<'t>>> {
    let mut found = Vec::new();
    match kind {
        ValueKind::Url => {
            for written in links(text, work)?
                .into_iter()
                .map(without_possessive)
                .filter(|link| is_meant_as_link(text, link))
            {
                found.extend(with_forms(written, link_forms(written, work)?.into_iter().rev()));
            }
        }
        ValueKind::Number => visit_numbers(text, work, |written, number| {
            let forms = Vec::from_iter(number.normalize().to_string().parse().map(Value::Number));
            found.push(FoundValue { written, forms });
        })?,
        ValueKind::Email | ValueKind::Iban => {
            let text_type = if kind == ValueKind::Email { TextType::Email } else { TextType::Iban };
            visit_spellings(text, text_type, work, |written, canonical| {
                // A mailbox may start with a quote or a star, but in prose those are marks around it.
                if written.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
                    found.extend(with_forms(written, [canonical]));
                }
            })?;
        }
    }
    Ok(found)
}

fn without_possessive(link: &str) -> &str {
    link.strip_suffix("'s")
        .or_else(|| link.strip_suffix("’s"))
        .filter(|host| !host.contains('/'))
        .unwrap_or(link)
}

fn with_forms(written: &str, canonical: impl IntoIterator<Item = String>) -> Option<FoundValue<'_>> {
    let mut forms: Vec<_> = canonical.into_iter().map(Value::from).collect();
    if !forms.is_empty() && !forms.iter().any(|form| form == written) {
        forms.push(written.into());
    }
    (!forms.is_empty()).then_some(FoundValue { written, forms })
}

/// `link` is a part of `text`. Without a scheme it could also be a file, a part of a path, or two sentences with no
/// space between them.
fn is_meant_as_link(text: &str, link: &str) -> bool {
    let at = link.as_ptr().addr() - text.as_ptr().addr();
    if link.contains("://") {
        return true;
    }
    let host = link.split(['/', '?', '#', ':']).next().unwrap_or(link);
    let ending = host.rsplit('.').next().unwrap_or(host);
    let starts_sentence = ending.starts_with(char::is_uppercase) && ending.contains(char::is_lowercase);
    let lower = host.to_ascii_lowercase();
    let ending = lower.rsplit('.').next().unwrap_or(&lower);
    let is_file = FILE_ENDINGS.contains(&ending) || !(is_top_level_domain(ending) || is_private(ending));
    can_start(text, at) && !starts_sentence && (lower.starts_with("www.") || !is_file)
}

/// Whether this last label belongs to an IP address or to a name on a private network.
fn is_private(ending: &str) -> bool {
    ending.parse::<u8>().is_ok() || super::links::PRIVATE.contains(&ending)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn find(text: &str, kind: ValueKind) -> Value {
        find_values(text, kind, &WorkBudget::full())
            .unwrap()
            .into_iter()
            .map(|it| Value::from(it.forms))
            .collect()
    }

    #[test]
    fn each_value_comes_in_the_forms_that_an_agent_would_write() {
        assert_eq!(
            find("See www.a.com/x, or <a href=\"https://B.org/y\">this</a>.", ValueKind::Url)[0],
            json!(["https://www.a.com/x", "http://www.a.com/x", "www.a.com/x"])
        );
        assert_eq!(find("See a.com's page", ValueKind::Url)[0][0], "https://a.com/");
        assert_eq!(find("Write to 'Bob@x.co'.", ValueKind::Email), json!([["bob@x.co", "Bob@x.co"]]));
        assert_eq!(find("Pay $1,200.50 by 2026-03-01 for A7.", ValueKind::Number), json!([[1200.5]]));
        assert_eq!(
            find("IBAN: NO93 8601 1117 947.", ValueKind::Iban),
            json!([["NO9386011117947", "NO93 8601 1117 947"]])
        );
    }

    #[test]
    fn a_file_a_path_and_two_joined_sentences_are_not_links() {
        for text in
            ["Read notes.md and run.sh", "in /srv/a.com/x", "It is done.It works", "bob@x.com", "a.com.txt"]
        {
            assert_eq!(find(text, ValueKind::Url), json!([]), "{text}");
        }
    }
}
