//! The frame of every generated page. A page is one file that loads nothing and runs no script.
//!
//! `style.css` styles plain elements, and defines the classes `muted`, `good`, `bad`, `warn`, `tag`,
//! `card`, `notice`, `number` (a cell) and `scroll` (around a wide table). On a phone, each row of a table with
//! the class `stacked` becomes a list of its cells, which are named by their `data-label`.

mod untrusted;
pub(crate) mod words;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use taskgate_core::text::visible;

pub(crate) use self::untrusted::{could_deceive, untrusted};

const STYLE: &str = include_str!("style.css");
const CSP: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Builds a complete document. `style` is the page's own CSS, which comes after the shared style sheet.
pub(crate) fn page(title: &str, style: &'static str, body: &Markup) -> String {
    page_start(title, style) + &body.0 + PAGE_END
}

/// What comes before the body, for a page that is too large to build in memory. [`PAGE_END`] comes after it.
pub(crate) fn page_start(title: &str, style: &'static str) -> String {
    let start = html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        head {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(CSP);
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (visible(title)) }
            style { (PreEscaped(STYLE)) (PreEscaped(style)) }
        }
        (PreEscaped("<body><main>"))
    };
    start.into_string()
}

pub(crate) const PAGE_END: &str = "</main></body></html>";

/// Renders one named value of a call or a task. A value that is `at_fault` stands out.
pub(crate) fn named_value(name: &str, value: &str, at_fault: bool) -> Markup {
    html! { div.value.at-fault[at_fault] { span.name { (untrusted(name)) ": " } (untrusted(value)) } }
}
