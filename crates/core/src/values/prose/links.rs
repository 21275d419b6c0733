//! Finds links in text. Clients differ in what they turn into a link, so a doubtful case counts as one.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::pattern;

/// Returns everything in `text` that a chat or mail client could turn into a link, in order.
pub fn links(text: &str) -> Vec<&str> {
    let mut found: Vec<_> = TARGET
        .captures_iter(text)
        .filter_map(|groups| groups.iter().skip(1).flatten().next())
        .map(|target| (target.start(), target.as_str()))
        .collect();
    for word in WORD.find_iter(text) {
        found.extend(in_word(word.as_str()).into_iter().map(|(at, link)| (word.start() + at, link)));
    }
    found.sort_unstable();
    found.dedup();
    found.into_iter().map(|(_, link)| link).collect()
}

/// The characters and escapes that a browser or a Markdown renderer reads as a dot.
const DOT: &str = r"(?:\\?\.|[。．｡․﹒]|(?i:%2e|&#0*46;|&#x0*2e;|&period;))";
const LABEL: &str = r"[[\w\-\p{So}\p{No}\p{Default_Ignorable_Code_Point}]]+";
/// Endings that no registry sells but that private networks resolve.
const PRIVATE: [&str; 7] = ["corp", "example", "internal", "lan", "local", "localhost", "test"];

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\S+"));
static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^"`<>()\[\]{}|“”«»]+"#));
static DOTS: LazyLock<Regex> = LazyLock::new(|| pattern(DOT));
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\p{Default_Ignorable_Code_Point}"));

/// The target of a Markdown link or definition, an autolink, an HTML attribute or a CSS `url()`.
static TARGET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?imx) \]\( \s* (?: <([^<>]+)> | ([^\s)]+) )
        | ^\ {0,3} \[ [^\[\]]+ \]: \s* <? ([^\s<>]* [:/\\&] [^\s<>]*)
        | < ([a-z][a-z0-9+.-]+ : [^\s<>|]+)
        | (?-u:\b) (?: (?:href|src|srcset|action|formaction|poster|background) \s* = | url\( ) \s*
          (?: "([^"]+)" | '([^']+)' | ([^\s"'<>)]+) )"#,
    )
});

static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        "(?<scheme>(?i-u:[a-z][a-z0-9+.-]*:(?://|\\\\\\\\)|^(?://|\\\\\\\\)[a-z0-9]|\\b(?:https?|ftp|file|mailto|tel|\
         sms|callto|facetime|sip|skype|xmpp|geo|magnet|bitcoin|data|blob|intent|javascript|vbscript):[!-~]))\
         |(?<mailbox>[\\w.+'%-]+@)?(?<host>{LABEL}(?:{DOT}{LABEL})+)"
    ))
});

fn in_word(word: &str) -> Vec<(usize, &str)> {
    let last_at_sign = word.rfind('@');
    let mut found = Vec::new();
    for piece in PIECE.find_iter(word) {
        let Some(start) = start_of_link(piece.as_str()).map(|at| piece.start() + at) else { continue };
        // A browser takes `https://a.co(x@b.co` to `b.co`.
        let runs_on = last_at_sign.is_some_and(|at| at >= piece.end());
        let link = word.get(start..if runs_on { word.len() } else { piece.end() }).unwrap_or(word);
        found.push((start, link.trim_end_matches(|c| ".,;:!?'’*…。，！？".contains(c))));
        if runs_on {
            break;
        }
    }
    found
}

fn start_of_link(piece: &str) -> Option<usize> {
    CANDIDATE.captures_iter(piece).find_map(|groups| {
        let whole = groups.get(0)?;
        let Some(host) = groups.name("host") else { return Some(whole.start()) };
        let mut rest = piece.get(host.end()..)?.chars();
        let has_tail = match (rest.next(), rest.next()) {
            (Some('/' | '\\'), _) => true,
            (Some('?' | '#' | ':'), Some(next)) => next.is_alphanumeric(),
            _ => false,
        };
        let is_email = groups.name("mailbox").is_some() && !has_tail;
        (!is_email && is_host(host.as_str())).then_some(whole.start())
    })
}

fn is_host(host: &str) -> bool {
    let dotted = DOTS.replace_all(host, ".");
    let host = INVISIBLE.replace_all(&dotted, "").nfkc().collect::<String>().to_lowercase();
    let labels: Vec<_> = host.split('.').collect();
    let is_address = labels.windows(4).any(|four| {
        four.iter()
            .all(|label| label.trim_matches(|c: char| !c.is_ascii_alphanumeric()).parse::<u8>().is_ok())
    });
    // A client may stop before the last label, as in "x.com.Then", or within one, as in "_x.com_".
    let ends_somewhere = labels.iter().skip(1).any(|label| {
        let ascii = label.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or(label);
        is_top_level(label) || is_top_level(ascii)
    });
    host.starts_with("www.") || is_address || ends_somewhere
}

fn is_top_level(label: &str) -> bool {
    PRIVATE.contains(&label) || label.starts_with("xn--") || crate::top_level_domains::contains(label)
}
