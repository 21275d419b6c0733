//! The shell of every page: one file that loads nothing and runs no script.
//!
//! `style.css` styles plain elements, and gives the classes `muted`, `good`, `bad`, `warn`, `tag`,
//! `card`, `number` (a cell) and `scroll` (round a wide table).

use maud::{DOCTYPE, Markup, PreEscaped, html};
use taskgate_core::text::visible;

const STYLE: &str = include_str!("style.css");
const CSP: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// A whole document. `style` is the page's own CSS, which follows the shared sheet.
pub(crate) fn page(title: &str, style: &'static str, body: &Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CSP);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (visible(title)) }
                style { (PreEscaped(STYLE)) (PreEscaped(style)) }
            }
            body { main { (body) } }
        }
    };
    document.into_string()
}

/// Text from an agent, a user or a tool. Its line breaks are kept, other hidden characters are
/// spelt out, and its direction cannot affect the text around it.
pub(crate) fn untrusted(text: &str) -> Markup {
    html! {
        bdi.untrusted {
            @for (index, line) in text.lines().enumerate() {
                @if index > 0 { "\n" }
                (visible(line))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untrusted_text_stays_text() {
        assert_eq!(
            untrusted("</bdi><b a=\"\">&\r\n\u{202e}x\r").into_string(),
            "<bdi class=\"untrusted\">&lt;/bdi&gt;&lt;b a=&quot;&quot;&gt;&amp;\n\\u202ex\\u000d</bdi>"
        );
    }
}
