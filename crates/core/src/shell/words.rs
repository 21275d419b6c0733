//! Reads one word of a command line: its quotes, its escapes, and the few expansions that are understood.

use super::{Understood, not_understood, quoted};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Word(pub(super) Vec<WordPart>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum WordPart {
    /// Text with no quotes, in which wildcards and braces have their meaning.
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        is_quoted: bool,
    },
}

/// Where a text stands in which only `$`, backticks and backslashes are special.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    DoubleQuotes,
    HereDocument,
}

impl Word {
    /// The word's text, if it has no quotes and no variables.
    pub(super) fn bare(&self) -> Option<&str> {
        if let [WordPart::Bare(text)] = self.0.as_slice() { Some(text) } else { None }
    }

    /// There is none after a variable, which may be empty. To zsh, a word that starts with empty quotes has not begun.
    fn last_char(&self) -> Option<char> {
        self.0.iter().rev().find_map(|part| match part {
            WordPart::Bare(text) | WordPart::Quoted(text) => text.chars().next_back().map(Some),
            WordPart::Variable { .. } => Some(None),
        })?
    }

    fn push(&mut self, c: char, is_quoted: bool) {
        match (self.0.last_mut(), is_quoted) {
            (Some(WordPart::Bare(text)), false) | (Some(WordPart::Quoted(text)), true) => text.push(c),
            (_, false) => self.0.push(WordPart::Bare(c.into())),
            (_, true) => self.0.push(WordPart::Quoted(c.into())),
        }
    }
}

pub(super) fn ends_a_word(c: char) -> bool {
    " \t\n;&|<>()".contains(c)
}

/// Takes `start` off the text, if it is there.
pub(super) fn eat(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

pub(super) fn take_while<'a>(rest: &mut &'a str, fits: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !fits(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

pub(super) fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Reads the word at the start of `rest`. It has no parts if an operator stands there.
pub(super) fn word(rest: &mut &str) -> Understood<Word> {
    let mut word = Word::default();
    loop {
        let breaks_the_line =
            rest.strip_prefix("\\\n").is_some_and(|it| it.chars().take(1).all(char::is_whitespace));
        if breaks_the_line || rest.chars().take(1).all(ends_a_word) {
            return Ok(word);
        }
        let previous = word.last_char();
        match take_char(rest).unwrap_or_default() {
            '\'' => {
                word.0.push(WordPart::Quoted(take_while(rest, |c| c != '\'').to_owned()));
                if !eat(rest, "'") {
                    return not_understood("a quote that is not closed");
                }
            }
            '"' => expandable_text(rest, Quoting::DoubleQuotes, &mut word)?,
            '\\' => match take_char(rest) {
                Some('\n') | None => {
                    return not_understood("a backslash at the end of a line, inside a word");
                }
                Some(c) => word.push(c, true),
            },
            '$' => dollar(rest, None, &mut word)?,
            '`' => return not_understood("a command substitution"),
            '~' if word.0.is_empty() && rest.chars().take(1).all(|c| c == '/' || ends_a_word(c)) => {
                word.0.push(WordPart::Variable { name: "HOME".to_owned(), is_quoted: true });
            }
            '~' if matches!(previous, None | Some('=' | ':')) => {
                return not_understood("a `~` that may stand for some folder");
            }
            // In zsh, `=id` is the path of that program.
            '=' if previous.is_none() && rest.starts_with(|c| c != '=' && !ends_a_word(c)) => {
                return not_understood("a word that starts with `=`");
            }
            c if c.is_control() || c.is_whitespace() => {
                return not_understood("an invisible character outside quotes");
            }
            c => word.push(c, false),
        }
    }
}

/// Reads up to the closing double quote, or to the end of a here-document.
pub(super) fn expandable_text(rest: &mut &str, quoting: Quoting, word: &mut Word) -> Understood {
    word.0.push(WordPart::Quoted(String::new()));
    loop {
        match (take_char(rest), quoting) {
            (None, Quoting::HereDocument) | (Some('"'), Quoting::DoubleQuotes) => return Ok(()),
            (None, _) => return not_understood("a quote that is not closed"),
            (Some('`'), _) => return not_understood("a command substitution"),
            (Some('$'), _) => dollar(rest, Some(quoting), word)?,
            (Some('\\'), _) if eat(rest, "\n") => {}
            (Some('\\'), _) => {
                let escapes = |c| "$`\\".contains(c) || (c == '"' && quoting == Quoting::DoubleQuotes);
                word.push(
                    if rest.starts_with(escapes) { take_char(rest).unwrap_or('\\') } else { '\\' },
                    true,
                );
            }
            (Some(c), _) => word.push(c, true),
        }
    }
}

/// Reads what follows a `$`.
fn dollar(rest: &mut &str, quoting: Option<Quoting>, word: &mut Word) -> Understood {
    let (start, is_quoted) = (*rest, quoting.is_some());
    let is_plain_after = |c| " \t\n/|),;.:\\".contains(c) || (is_quoted && "\"'".contains(c));
    if rest.chars().take(1).all(is_plain_after) && !rest.starts_with("\\\n") {
        word.push('$', true);
        return Ok(());
    }
    if quoting == Some(Quoting::DoubleQuotes)
        && let Some(text) = printed_here_document(rest)
    {
        word.0.push(WordPart::Quoted(text.to_owned()));
        return Ok(());
    }
    let name = if eat(rest, "(pwd)") {
        "PWD"
    } else if eat(rest, "{") {
        Some(take_while(rest, is_name_char)).filter(|_| eat(rest, "}")).unwrap_or_default()
    } else {
        let name = if eat(rest, "?") { "?" } else { take_while(rest, is_name_char) };
        // The name could go on after a line break. zsh has names with any letters, and takes `$a[1]` and `$a:h` as operations on the value.
        let has_modifier =
            rest.strip_prefix(':').is_some_and(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '&'));
        if has_modifier || rest.starts_with(|c: char| c == '[' || !c.is_ascii()) || rest.starts_with("\\\n") {
            ""
        } else {
            name
        }
    };
    if name.is_empty() {
        let shown: String = start.chars().take_while(|c| !c.is_whitespace()).take(24).collect();
        return not_understood(format!("the expansion {}", quoted(&format!("${shown}"))));
    }
    word.0.push(WordPart::Variable { name: name.to_owned(), is_quoted });
    Ok(())
}

/// Reads `(cat <<'END' … END)`, which is how agents pass a text of several lines. Returns that text.
fn printed_here_document<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let mut after = rest.strip_prefix("(cat <<")?.trim_start_matches(' ').strip_prefix('\'')?;
    let delimiter = Some(take_while(&mut after, is_name_char)).filter(|it| !it.is_empty())?;
    // Here bash also ends the text at a line that merely starts with the delimiter, so the first such line must be it.
    let (text, after) =
        after.strip_prefix('\'').filter(|it| it.starts_with('\n'))?.split_once(&format!("\n{delimiter}"))?;
    let after = after.strip_prefix('\n')?.trim_start_matches([' ', '\t']).strip_prefix(')')?;
    // bash 3.2 ends the substitution at a bracket in the text, and reads the rest as if it stood in double quotes.
    if text.contains(')') && text.contains(['$', '`', '"']) || text.contains("\\\n") || text.ends_with('\\') {
        return None;
    }
    *rest = after;
    Some(text.strip_prefix('\n').unwrap_or(text).trim_end_matches('\n'))
}
