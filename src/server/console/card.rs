//! Renders a call that waits for approval. The approver sees all of it, with nothing shortened or collapsed.

use maud::{Markup, html};
use serde_json::json;
use taskgate_core::text::{is_hidden, visible};

use crate::html::untrusted;
use crate::server::guard::Approval;

pub(super) fn render(approval: &Approval) -> Markup {
    let args = approval.args.to_value();
    let arguments = args.as_object().filter(|arguments| !arguments.is_empty());
    html! {
        article.card.approval data-revision=(approval.revision) {
            h3 { code { (mark_hidden(&quote_name(&approval.action))) } }
            p.muted.about {
                (untrusted(&approval.kind)) " · " code { (approval.id) }
                " · expires " (format!("{:.0}", approval.expires_at))
            }
            h4 { "The user asked" }
            @for prompt in approval.prompts.iter() { blockquote { (untrusted(prompt)) } }
            @if approval.prompts.is_empty() { p.muted { "The host gave no request with this task." } }
            h4 { "The agent's arguments" }
            @if let Some(arguments) = arguments {
                dl.arguments {
                    @for (key, value) in arguments {
                        dt { (mark_hidden(&quote_name(key))) }
                        dd { (mark_hidden(&format!("{value:#}"))) }
                    }
                }
            } @else {
                p { code { (mark_hidden(&format!("{args:#}"))) } }
            }
            @if approval.redacted { p.bad { (Approval::REDACTED) } }
            h4 { "Why the guard asks" }
            p.why { (untrusted(&approval.why)) }
            @for doubt in &approval.doubts { p.origin { (untrusted(&doubt.describe())) } }
            @if !approval.doubts.is_empty() {
                label.remember { input type="checkbox"; " If I approve, do not ask about these values again in this task" }
            }
            div.decide {
                button.approve type="button" disabled { "Approve" }
                button.deny type="button" disabled { "Deny" }
                output {}
            }
        }
    }
}

/// Returns a key that changes whenever the card's content does.
pub(super) fn key(approval: &Approval) -> String {
    format!("{}.{}.{}", approval.id, approval.prompts.len(), u8::from(approval.redacted))
}

/// Quotes any name that is not a plain word, so that its spaces and boundaries are visible.
fn quote_name(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if is_plain { name.to_owned() } else { json!(name).to_string() }
}

/// Renders JSON text with its invisible characters escaped and highlighted.
fn mark_hidden(json: &str) -> Markup {
    let is_marked = |c: &char| *c != '\n' && is_hidden(*c);
    let chars: Vec<_> = json.chars().collect();
    html! {
        bdi.untrusted dir="ltr" {
            @for run in chars.chunk_by(|a, b| is_marked(a) == is_marked(b)) {
                @let text = String::from_iter(run);
                @if run.first().is_some_and(is_marked) {
                    mark title="A hidden character" { (visible(&text)) }
                } @else { (text) }
            }
        }
    }
}
