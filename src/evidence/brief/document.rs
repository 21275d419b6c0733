//! A report that is not yet HTML or Markdown. It holds only plain text, and each renderer escapes all of
//! it.

use crate::evidence::wording::{ShownValue, quoted_list};

pub(crate) struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<BriefBlock>,
}

pub(super) enum BriefBlock {
    Verdict(StyledText),
    Heading(&'static str),
    Paragraph(StyledText),
    List(Vec<StyledText>),
    Table {
        header: &'static [&'static str],
        rows: Vec<Vec<StyledText>>,
    },
    /// A table of short figures, which is narrow enough for a phone as it is.
    Figures {
        header: &'static [&'static str],
        rows: Vec<Vec<StyledText>>,
    },
    Card {
        title: StyledText,
        lines: Vec<CardLine>,
    },
}

pub(super) struct CardLine {
    pub(super) text: StyledText,
    /// Each value comes with whether it is at fault. Unlike other text, a value keeps its spaces and lines.
    pub(super) values: Vec<(ShownValue, bool)>,
}

pub(super) struct StyledText {
    pub(super) words: String,
    pub(super) tone: Tone,
}

/// A tone only adds emphasis. The words must say the same without it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Bad,
    Warn,
    Good,
    Plain,
    Muted,
}

impl Tone {
    /// Joins the text into one line, and gives it this tone.
    pub(super) fn text(self, words: impl AsRef<str>) -> StyledText {
        StyledText { words: words.as_ref().split_whitespace().collect::<Vec<_>>().join(" "), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for StyledText {
    fn from(words: T) -> Self {
        Tone::Plain.text(words)
    }
}

/// The findings that decide the verdict.
#[derive(Default)]
pub(super) struct VerdictFindings(pub(super) Vec<StyledText>);

impl VerdictFindings {
    pub(super) fn add_if(&mut self, applies: bool, tone: Tone, text: &str) {
        self.0.extend(applies.then(|| tone.text(text)));
    }

    /// Adds a finding that lists `names`, unless there are none.
    pub(super) fn add_list<'a>(&mut self, tone: Tone, text: &str, names: impl IntoIterator<Item = &'a str>) {
        let names = quoted_list(names);
        self.add_if(!names.is_empty(), tone, &format!("{text}: {names}."));
    }
}
