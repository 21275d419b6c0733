//! Finds links in text. Clients differ in what they turn into a link, so a doubtful case counts as one.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::pattern;
use super::stand_ins::{DOT_CHARACTERS, LABEL_CLASS, with_stand_ins};
use crate::values::sites::is_top_level_domain;
use crate::work::{Price, WorkBudget, WorkResult};

/// One pass of a pattern over a text.
const SEARCH_PRICE: Price = Price::new(60, 6, 12);
/// Finding the groups of a match, or looking at the labels of a host name.
const DETAIL_PRICE: Price = Price::new(300, 90, 250);
/// Keeping one link, with its share of the sorting.
const LINK_PRICE: Price = Price::new(300, 4, 0);

/// Returns everything in `text` that a chat or mail client could turn into a link, in order.
pub fn links<'t>(text: &'t str, work: &WorkBudget) -> WorkResult<Vec<&'t str>> {
    work.spend_on_text(text, SEARCH_PRICE)?;
    let mut found = Vec::new();
    for whole in TARGET.find_iter(text) {
        work.spend_on_text(whole.as_str(), DETAIL_PRICE)?;
        work.spend_on_text(whole.as_str(), LINK_PRICE)?;
        let groups = TARGET.captures_at(text, whole.start());
        let target = groups.and_then(|groups| groups.iter().skip(1).flatten().next());
        found.extend(target.map(|target| (target.start(), target.as_str())));
    }
    work.spend_on_text(text, Price::new(0, 6, 0))?;
    let mut offset = 0;
    for spaced in text.split_inclusive(char::is_whitespace) {
        let word = spaced.trim_end();
        // Every link has one of these marks, or a dot that is not ASCII.
        if word
            .bytes()
            .any(|byte| matches!(byte, b'.' | b':' | b'/' | b'\\' | b'%' | b'&' | 0xe2 | 0xe3 | 0xef))
        {
            in_word(word, work, |at, link| found.push((offset + at, link)))?;
        }
        offset += spaced.len();
    }
    found.sort_unstable();
    found.dedup();
    Ok(found.into_iter().map(|(_, link)| link).collect())
}

/// Marks that belong to the sentence when they come at the end of a link.
pub(super) fn is_trailing(c: char) -> bool {
    matches!(c, '.' | ',' | ';' | ':' | '!' | '?' | '\'' | '’' | '*' | '…' | '。' | '，' | '！' | '？')
}

/// Endings that no registry sells but that private networks resolve.
pub(super) const PRIVATE: [&str; 7] = ["corp", "example", "internal", "lan", "local", "localhost", "test"];

pub(super) static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^"`<>()\[\]{}|“”«»]+"#));
/// The characters and escapes that a browser or a Markdown renderer reads as a dot.
static DOTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?:\\?\.|[{DOT_CHARACTERS}]|(?i:%2e|&#0*46;|&#x0*2e;|&period;))")));
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\p{Default_Ignorable_Code_Point}"));

/// The target of a Markdown link or definition, an autolink, an HTML attribute or a CSS `url()`.
pub(super) static TARGET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?imx) \]\( \s* (?: <([^<>]+)> | ([^\s)]+) )
        | ^\ {0,3} \[ [^\[\]]+ \]: \s* <? ([^\s<>]* [:/\\&] [^\s<>]*)
        | < ([a-z][a-z0-9+.-]+ : [^\s<>|]+)
        | (?-u:\b) (?: (?:href|src|srcset|action|formaction|poster|background) \s* = | url\( ) \s*
          (?: "([^"]+)" | '([^']+)' | ([^\s"'<>)]+) )"#,
    )
});

/// Either a scheme, or a host name with an optional mailbox before it.
pub(super) static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let dot = DOTS.as_str();
    pattern(&format!(
        "(?:(?i-u:[a-z][a-z0-9+.-]*:(?://|\\\\\\\\)|^(?://|\\\\\\\\)[a-z0-9]|\\b(?:https?|ftp|file|mailto|tel|\
         sms|callto|facetime|sip|skype|xmpp|geo|magnet|bitcoin|data|blob|intent|javascript|vbscript):[!-~]))\
         |(?:[\\w.+'%-]+@)?(?:{LABEL_CLASS}+(?:{dot}{LABEL_CLASS}+)+)"
    ))
});

fn in_word<'t>(word: &'t str, work: &WorkBudget, mut found: impl FnMut(usize, &'t str)) -> WorkResult {
    work.spend_on_text(word, SEARCH_PRICE)?;
    let last_at_sign = word.rfind('@');
    for piece in PIECE.find_iter(word) {
        let Some(start) = start_of_link(piece.as_str(), work)?.map(|at| piece.start() + at) else { continue };
        // A browser takes `https://a.co(x@b.co` to `b.co`.
        let runs_on = last_at_sign.is_some_and(|at| at >= piece.end());
        let link = word.get(start..if runs_on { word.len() } else { piece.end() }).unwrap_or(word);
        work.spend_on_text(link, LINK_PRICE)?;
        found(start, link.trim_end_matches(is_trailing));
        if runs_on {
            break;
        }
    }
    Ok(())
}

fn start_of_link(piece: &str, work: &WorkBudget) -> WorkResult<Option<usize>> {
    work.spend_on_text(piece, Price { each: 120, non_ascii_byte: 30, ..SEARCH_PRICE })?;
    for candidate in CANDIDATE.find_iter(&with_stand_ins(piece)) {
        let (text, rest) = piece
            .get(candidate.start()..)
            .and_then(|it| it.split_at_checked(candidate.len()))
            .unwrap_or_default();
        // Neither a host name nor a mailbox has a colon, or starts with a slash.
        if text.contains(':') || text.starts_with(['/', '\\']) {
            return Ok(Some(candidate.start()));
        }
        work.spend_on_text(text, DETAIL_PRICE)?;
        let (mailbox, host) = text.split_once('@').unwrap_or(("", text));
        let mut after = rest.chars();
        let has_tail = match (after.next(), after.next()) {
            (Some('/' | '\\'), _) => true,
            (Some('?' | '#' | ':'), Some(next)) => next.is_alphanumeric(),
            _ => false,
        };
        let is_email = !mailbox.is_empty() && !has_tail;
        if !is_email && is_host(host) {
            return Ok(Some(candidate.start()));
        }
        // The search may have read this far in the hope of an `@`, and the next one reads it again.
        let might_be_mailbox = |byte: &u8| !byte.is_ascii_punctuation() || b"_.+'%-".contains(byte);
        work.spend_each(rest.bytes().take_while(might_be_mailbox).count(), SEARCH_PRICE.byte)?;
    }
    Ok(None)
}

pub(super) fn is_host(host: &str) -> bool {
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
    PRIVATE.contains(&label) || label.starts_with("xn--") || is_top_level_domain(label)
}
