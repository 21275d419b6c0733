//! Renders a report as GitHub-flavoured Markdown.

use taskgate_core::text::visible;

use super::document::{BriefBlock, CardLine, Document, StyledText, Tone};

impl Document {
    pub(crate) fn markdown(&self) -> String {
        let title = format!("# {}", escape(&self.title));
        [title].into_iter().chain(self.blocks.iter().map(block)).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

fn block(block: &BriefBlock) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    match block {
        BriefBlock::Verdict(text) => format!("> **{}**", escape(&text.words)),
        BriefBlock::Heading(words) => format!("## {}", escape(words)),
        BriefBlock::Paragraph(text) => inline(text),
        BriefBlock::List(items) => {
            items.iter().map(|text| format!("- {}", inline(text))).collect::<Vec<_>>().join("\n")
        }
        BriefBlock::Card { title, lines } => {
            format!(
                "### {}\n\n{}",
                escape(&title.words),
                lines.iter().map(card_line).collect::<Vec<_>>().join("\n")
            )
        }
        BriefBlock::Table { header, rows } | BriefBlock::Figures { header, rows } => {
            let head =
                [header.iter().map(|words| escape(words)).collect(), vec!["---".to_owned(); header.len()]];
            let body = rows.iter().map(|cells| cells.iter().map(inline).collect());
            head.into_iter().chain(body).map(row).collect::<Vec<_>>().join("\n")
        }
    }
}

/// A line break in a value is shown as a sign, so that the value cannot start a block of its own.
fn card_line(CardLine { text, values }: &CardLine) -> String {
    let values = values.iter().map(|(value, at_fault)| {
        let line = format!("{}: {}", value.name, value.text).replace('\n', "↵");
        let line = escape(line.trim());
        if *at_fault { format!("\n  - {line} **(at fault)**") } else { format!("\n  - {line}") }
    });
    [format!("- {}", inline(text))].into_iter().chain(values).collect()
}

fn inline(StyledText { words, tone }: &StyledText) -> String {
    if *tone == Tone::Bad { format!("**{}**", escape(words)) } else { escape(words) }
}

/// Escapes only the characters that could start markup, a link or a new block, so that the file is still
/// easy to read as plain text.
fn escape(text: &str) -> String {
    let (text, mut out) = (visible(text), String::new());
    let first_after_digits = text.find(|c: char| !c.is_ascii_digit());
    for (at, c) in text.char_indices() {
        let before = text.get(..at).and_then(|it| it.chars().next_back());
        let after = text.get(at + c.len_utf8()..).and_then(|it| it.chars().next());
        let follows_www =
            || text.get(at.saturating_sub(3)..at).is_some_and(|it| it.eq_ignore_ascii_case("www"));
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' | '@' | '{' | '}'
            | '^' => true,
            '_' => !(before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric)),
            ':' => after.is_some_and(|next| next != ' ' && !next.is_ascii_digit()),
            '-' | '+' | '=' => at == 0,
            '.' | ')' => first_after_digits == Some(at) || follows_www(),
            _ => false,
        };
        out.extend(is_markup.then_some('\\'));
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;
    use crate::evidence::wording::ShownValue;

    /// The elements of a document with `words` in every place, and its text.
    fn parsed(words: &str) -> (Vec<String>, String) {
        let value = |at_fault| (ShownValue { name: words.to_owned(), text: words.to_owned() }, at_fault);
        let line = CardLine { text: words.into(), values: vec![value(true), value(false)] };
        let blocks = vec![
            BriefBlock::Verdict(Tone::Bad.text(words)),
            BriefBlock::Paragraph(words.into()),
            BriefBlock::List(vec![words.into(), Tone::Bad.text(words)]),
            BriefBlock::Table { header: &["", ""], rows: vec![vec![words.into(), Tone::Bad.text(words)]] },
            BriefBlock::Card { title: words.into(), lines: vec![line] },
        ];
        let markdown = Document { title: StyledText::from(words).words, blocks }.markdown();
        let (mut elements, mut text) = (Vec::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
            match event {
                Event::Text(part) => text += &part,
                other => elements.push(format!("{other:?}")),
            }
        }
        (elements, text)
    }

    proptest! {
        #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_stays_text(words in r"([!-/:-@\[-`{-~a1 \n\x1b]|<b>|&lt;|\[a\]\(b\)|---|12\. |\*\*){0,8}[!-~]") {
            let (elements, text) = parsed(&words);
            prop_assert_eq!(elements, parsed("plain").0);
            let value = visible(format!("{words}: {words}").replace('\n', "↵").trim()).into_owned();
            let expected = visible(&StyledText::from(&words).words).repeat(9) + &value + " (at fault)" + &value;
            prop_assert_eq!(text, expected);
        }
    }

    #[test]
    fn addresses_are_not_left_as_links_and_plain_words_are_left_alone() {
        assert_eq!(escape("https://a.example www.a.example"), r"https\://a.example www\.a.example");
        assert_eq!(escape("Passes: get_order (once) at 17:00."), "Passes: get_order (once) at 17:00.");
    }
}
