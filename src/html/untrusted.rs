//! Renders text from an agent, a user or a tool. Writing in any language reads normally, and only the characters
//! that could deceive a reader are marked.

use std::iter::once;

use maud::{Markup, html};
use taskgate_core::text::{is_hidden, visible};
use unicode_normalization::UnicodeNormalization;
use unicode_security::{MixedScript, skeleton};

/// The only emoji that are spelled with tag characters: the flags of England, Scotland and Wales.
const TAG_FLAGS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Appearance {
    Ordinary,
    /// It cannot be seen, or it reorders the text around it.
    Invisible,
    /// It passes for an ASCII character.
    LookAlike,
}

/// Line breaks are kept, and the text's direction cannot affect what is around it.
pub(crate) fn untrusted(text: &str) -> Markup {
    html! {
        bdi.untrusted {
            @for (index, line) in text.lines().enumerate() {
                @if index > 0 { "\n" }
                @if is_plain(line) { (line) } @else {
                    @for run in classify(line).chunk_by(|a, b| a.1 == b.1) { (render_run(run)) }
                }
            }
        }
    }
}

/// Whether [`untrusted`] would mark anything in this text.
pub(crate) fn could_deceive(text: &str) -> bool {
    let has_marks = |line| classify(line).iter().any(|(_, it)| *it != Appearance::Ordinary);
    text.lines().filter(|line| !is_plain(line)).any(has_marks)
}

fn is_plain(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn render_run(run: &[(char, Appearance)]) -> Markup {
    let text: String = run.iter().map(|(c, _)| c).collect();
    match run.first().map(|(_, appearance)| appearance) {
        Some(Appearance::Invisible) => {
            html! { mark.invisible title="An invisible character" { (visible(&text)) } }
        }
        Some(Appearance::LookAlike) => html! {
            @for c in text.chars() {
                mark.look-alike title="This only looks like the usual character"
                    data-code=(format!("U+{:04X}", u32::from(c))) { (c) }
            }
        },
        _ => html! { (text) },
    }
}

fn classify(line: &str) -> Vec<(char, Appearance)> {
    let chars: Vec<_> = line.chars().collect();
    let has_right_to_left = chars.iter().copied().any(is_right_to_left);
    let mut classified = Vec::with_capacity(chars.len());
    for word in chars.chunk_by(|a, b| a.is_whitespace() == b.is_whitespace()) {
        let (is_address, mut at) = (is_address(word), 0);
        for part in word.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric()) {
            let imitates = imitates_ascii(part, is_address);
            for &c in part {
                let appearance = if is_hidden(c) {
                    let is_ordinary = c == '\t' || (!is_address && is_spelling(word, at, has_right_to_left));
                    if is_ordinary { Appearance::Ordinary } else { Appearance::Invisible }
                } else if imitates && !c.is_ascii() && ascii_twin(c).is_some() {
                    Appearance::LookAlike
                } else {
                    Appearance::Ordinary
                };
                classified.push((c, appearance));
                at += 1;
            }
        }
    }
    classified
}

/// Whether a word has the shape of an email address, a link, a host name or an account number.
fn is_address(word: &[char]) -> bool {
    if word.iter().all(|c| matches!(c, ' '..='~')) {
        return false;
    }
    let seen: Vec<_> = word.iter().copied().filter(|c| !is_hidden(*c)).collect();
    let has_inside = |sign| {
        seen.windows(3).any(|it| {
            matches!(it, [a, c, b] if a.is_alphanumeric() && b.is_alphanumeric() && ascii_twin(*c) == Some(sign))
        })
    };
    has_inside('@')
        || (seen.iter().any(char::is_ascii_alphabetic) && has_inside('.'))
        || seen.windows(6).any(|it| it.iter().all(char::is_ascii_digit))
}

/// Whether a run of letters and digits, or one sign, could be mistaken for ASCII text that it is not.
fn imitates_ascii(part: &[char], is_address: bool) -> bool {
    let is_mixed =
        || part.iter().any(char::is_ascii_alphabetic) && !String::from_iter(part).is_single_script();
    match part {
        _ if part.iter().all(char::is_ascii) => false,
        [sign] if !sign.is_alphanumeric() => {
            is_address
                && ascii_twin(*sign).is_some_and(|twin| ".@/-".contains(twin) || twin.is_ascii_alphanumeric())
        }
        _ if is_address => is_mixed() || part.iter().all(|c| ascii_twin(*c).is_some()),
        // Arabic and Hebrew join their prefixes to foreign words.
        _ => !part.iter().copied().any(is_right_to_left) && is_mixed(),
    }
}

/// The ASCII character that this one is, or looks like. A letter with an accent has none.
fn ascii_twin(c: char) -> Option<char> {
    if c.is_ascii() {
        return Some(c);
    }
    let plain: String = once(c).nfkc().collect();
    let twin = if plain.is_ascii() { plain } else { skeleton(&plain).collect() };
    // Unicode gives "rn" as the shape of an "m".
    twin.chars().next().filter(|_| twin.is_ascii() && (twin.len() == 1 || c.is_alphabetic()))
}

/// Whether the hidden character at this place is part of how its word or emoji is written.
fn is_spelling(word: &[char], at: usize, has_right_to_left: bool) -> bool {
    let get = |offset| at.checked_add_signed(offset).and_then(|it| word.get(it)).copied().unwrap_or(' ');
    let (before, after) = (get(-1), get(1));
    let joins_letters = || uses_joiners(before) && (uses_joiners(after) || !after.is_alphanumeric());
    match get(0) {
        '\u{200c}' => joins_letters(),
        '\u{200d}' => {
            joins_letters()
                || (is_emoji(if before == '\u{fe0f}' { get(-2) } else { before }) && is_emoji(after))
        }
        '\u{fe0e}' | '\u{fe0f}' => is_emoji(before) || (after == '\u{20e3}' && !is_hidden(before)),
        // A mark of direction next to a digit could change the order of a number's parts.
        '\u{200e}' | '\u{200f}' | '\u{61c}' => {
            has_right_to_left
                && !is_hidden(before)
                && (is_right_to_left(before) || !(before.is_numeric() || after.is_numeric()))
        }
        '\u{e0100}'..='\u{e01ef}' => matches!(before, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}'),
        '\u{e0061}'..='\u{e007f}' => (1..=6).any(|back| {
            let tag = |index: isize| u32::from(get(index + 1 - back)).wrapping_sub(0xe0000);
            let spells =
                |name: &str| name.chars().chain(['\x7f']).zip(0..).all(|(c, i)| u32::from(c) == tag(i));
            get(-back) == '\u{1f3f4}' && TAG_FLAGS.into_iter().any(spells)
        }),
        _ => false,
    }
}

fn is_right_to_left(c: char) -> bool {
    c.is_alphabetic()
        && matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

/// Arabic and the scripts near it in Unicode, those of India, and those of Myanmar and Cambodia.
fn uses_joiners(c: char) -> bool {
    !is_hidden(c) && matches!(c, '\u{600}'..='\u{dff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
}

fn is_emoji(c: char) -> bool {
    !is_hidden(c)
        && matches!(c, '©' | '®' | '‼' | '⁉' | '™' | 'ℹ' | '〰' | '〽' | '㊗' | '㊙'
            | '\u{2190}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &str) -> String {
        classify(text).into_iter().filter(|(_, it)| *it != Appearance::Ordinary).map(|(c, _)| c).collect()
    }

    #[test]
    fn untrusted_text_stays_text() {
        assert_eq!(
            untrusted("</bdi><b a=\"\">&\r\n\u{202e}x").into_string(),
            "<bdi class=\"untrusted\">&lt;/bdi&gt;&lt;b a=&quot;&quot;&gt;&amp;\n\
             <mark class=\"invisible\" title=\"An invisible character\">\\u202e</mark>x</bdi>"
        );
    }

    #[test]
    fn ordinary_writing_is_not_marked() {
        for text in [
            "أريد استرداد 25 دولارًا للطلب A-1",
            "שלום\u{200f}, שלחו וGoogle אל dana@example.com",
            "می\u{200c}خواهم",
            "क्\u{200d}ष",
            "👩\u{200d}👩\u{200d}👧 ❤\u{fe0f}\u{200d}🔥 👩🏽\u{200d}💻 1\u{fe0f}\u{20e3}",
            "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
            "Сор и роса, т.е. почта@пример.рф",
            "jürgen@münchen.de ılık Tシャツ 10–12\t½",
        ] {
            assert_eq!(marked(text), "", "{text}");
        }
    }

    #[test]
    fn what_could_deceive_is_marked() {
        for (text, expected) in [
            ("ada@ex\u{430}mple.com", "\u{430}"),
            ("https://\u{441}\u{43e}\u{440}.com/", "\u{441}\u{43e}\u{440}"),
            ("b\u{131}ll@example.com", "\u{131}"),
            ("example\u{2024}com", "\u{2024}"),
            ("\u{ff45}xample.com", "\u{ff45}"),
            ("\u{410}\u{422}611904300234573201", "\u{410}\u{422}"),
            ("P\u{430}ypal", "\u{430}"),
            ("pay\u{200d}pal pay\u{200c}pal", "\u{200d}\u{200c}"),
            ("می\u{200c}خ@example.com", "\u{200c}"),
            ("שלום 12\u{200f}34 \u{202e}abc", "\u{200f}\u{202e}"),
            ("a\u{200f}b", "\u{200f}"),
            ("😀\u{fe0f}\u{fe0f}\u{fe01}", "\u{fe0f}\u{fe01}"),
            ("🏴\u{e0068}\u{e0069}\u{e007f}", "\u{e0068}\u{e0069}\u{e007f}"),
        ] {
            assert_eq!(marked(text), expected, "{text}");
        }
    }
}
