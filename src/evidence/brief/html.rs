//! Renders a report as one HTML page.

use maud::{Markup, html};

use super::document::{BriefBlock, Document, StyledText, Tone};
use crate::html::{page, untrusted};

const STYLE: &str = "
h1 { overflow-wrap: anywhere; }
.verdict { margin: 1rem 0; padding: .75rem 1rem; border-left: .35rem solid; background: var(--panel); font-size: 1.15rem; font-weight: 600; }
td { min-width: 6.5rem; }
td.bad, li.bad { font-weight: 600; }
@media screen and (max-width: 44rem) {
  thead { display: none; }
  tr { display: block; padding: .5rem 0; border-top: 1px solid var(--line); }
  td { display: grid; grid-template-columns: 7rem 1fr; gap: .5rem; padding: .15rem 0; border: 0; }
  td::before { content: attr(data-label); color: var(--muted); font-size: .8rem; font-weight: 600; }
}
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
            BriefBlock::Verdict(text) => p.verdict.(class(text).unwrap_or_default()) { (untrusted(&text.words)) },
            BriefBlock::Heading(words) => h2 { (words) },
            BriefBlock::Paragraph(text) => p class=[class(text)] { (untrusted(&text.words)) },
            BriefBlock::List(items) => ul { @for text in items { li class=[class(text)] { (untrusted(&text.words)) } } },
            BriefBlock::Table { header, rows } => div.scroll {
                table {
                    thead { tr { @for words in *header { th scope="col" { (words) } } } }
                    tbody {
                        @for row in rows {
                            tr {
                                @for (label, text) in header.iter().zip(row) {
                                    td class=[class(text)] data-label=(label) { (untrusted(&text.words)) }
                                }
                            }
                        }
                    }
                }
            },
        }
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
