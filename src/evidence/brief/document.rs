//! A report in no format yet. It holds only plain text, so each renderer escapes all of it.

pub(crate) struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
}

pub(super) enum Block {
    Verdict(Text),
    Heading(&'static str),
    Paragraph(Text),
    List(Vec<Text>),
    Table { header: &'static [&'static str], rows: Vec<Vec<Text>> },
}

pub(super) struct Text {
    pub(super) words: String,
    pub(super) tone: Tone,
}

/// Only ever an emphasis: the words say the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Bad,
    Warn,
    Good,
    Plain,
    Muted,
}

impl Tone {
    /// The text is put on one line.
    pub(super) fn of(self, words: impl AsRef<str>) -> Text {
        Text { words: words.as_ref().split_whitespace().collect::<Vec<_>>().join(" "), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(words: T) -> Self {
        Tone::Plain.of(words)
    }
}

/// "1 case", "2 cases".
pub(super) fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Names in a sentence; a long list is cut.
pub(super) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let listed: Vec<_> = names.by_ref().take(5).map(|name| format!("“{}”", name.trim())).collect();
    match names.count() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
