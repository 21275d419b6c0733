//! Renders a report as one HTML page.

use maud::{Markup, html};

use super::document::{BriefBlock, CardLine, Document, StyledText, Tone};
use crate::html::{named_value, page, untrusted};

const STYLE: &str = "
h1 { overflow-wrap: anywhere; }
.verdict { font-size: 1.15rem; }
.stacked td { min-width: 6.5rem; }
.figures { max-width: 42rem; break-inside: avoid; }
.figures td + td .untrusted { white-space: nowrap; }
.stacked td[data-label=Action] { min-width: min(13rem, 30vw); }
.figures :is(th, td) + * { text-align: right; font-variant-numeric: tabular-nums; }
td.bad, li.bad, .card p.bad { font-weight: 600; }
.card p { margin: .6rem 0 .2rem; break-after: avoid; }
.card { overflow-y: clip; }
";

impl Document {
    pub(crate) fn html(&self) -> String {
        let body = html! {
            h1 { (untrusted(&self.title)) }
            @for it in &self.blocks { (block(it)) }
        };
        page(&self.title, STYLE, &body)
    }
}

fn block(block: &BriefBlock) -> Markup {
    html! {
        @match block {
            BriefBlock::Verdict(text) => p.notice.verdict.(class(text).unwrap_or_default()) { (untrusted(&text.words)) },
            BriefBlock::Heading(words) => h2 { (words) },
            BriefBlock::Paragraph(text) => p class=[class(text)] { (untrusted(&text.words)) },
            BriefBlock::List(items) => ul { @for text in items { li class=[class(text)] { (untrusted(&text.words)) } } },
            BriefBlock::Table { header, rows } => (table("stacked", header, rows)),
            BriefBlock::Figures { header, rows } => (table("figures", header, rows)),
            BriefBlock::Card { title, lines } => article.card {
                h3 { (untrusted(&title.words)) }
                @for CardLine { text, values } in lines {
                    p class=[class(text)] { (untrusted(&text.words)) }
                    @for (value, at_fault) in values { (named_value(&value.name, &value.text, *at_fault)) }
                }
            },
        }
    }
}

fn table(kind: &str, header: &[&str], rows: &[Vec<StyledText>]) -> Markup {
    html! {
        .scroll { table.(kind) {
            thead { tr { @for words in header { th scope="col" { (words) } } } }
            tbody { @for row in rows { tr {
                @for (label, text) in header.iter().zip(row) {
                    td class=[class(text)] data-label=(label) { (untrusted(&text.words)) }
                }
            } } }
        } }
    }
}

fn class(text: &StyledText) -> Option<&'static str> {
    match text.tone {
        Tone::Bad => Some("bad"),
        Tone::Warn => Some("warn"),
        Tone::Good => Some("good"),
        Tone::Muted => Some("muted"),
        Tone::Plain => None,
    }
}
