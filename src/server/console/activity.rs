//! Renders the open tasks and the recent calls. These are summaries, so long text is shortened.

use maud::{Markup, html};
use taskgate_core::event::CallOutcome;
use taskgate_core::text::{shorten, visible};

use super::recent_calls::{RecentCall, recent_calls};
use crate::html::untrusted;
use crate::server::guard::Guard;

const MAX_TASKS: usize = 20;
const MAX_CALLS: usize = 50;
const MAX_TEXT: usize = 200;

/// Returns a warning if the guard is not enforcing or recording everything, and otherwise an empty string.
pub(super) fn mode_warning(guard: &Guard) -> String {
    let enforcement = guard.enforcement();
    if !guard.is_ready() {
        "The journal cannot be written, so no call runs.".to_owned()
    } else if enforcement.shadow {
        "Shadow mode: the guard only watches.".to_owned()
    } else if enforcement.off.is_empty() {
        String::new()
    } else {
        format!("Gates off: {}", enforcement.off)
    }
}

pub(super) fn render_tasks(guard: &Guard) -> Markup {
    let (count, tasks) = guard.store.newest(MAX_TASKS);
    html! {
        @if tasks.is_empty() { p.muted { "No task is open." } } @else {
            div.scroll { table {
                thead { tr {
                    th { "Task" } th { "Status" }
                    th.number { "Completed" } th.number { "Blocked" } th.number { "Pending" }
                } }
                tbody { @for task in &tasks { tr {
                    @let outcome = guard.outcome_of(task);
                    td {
                        strong { (one_line(&outcome.kind)) } " " code.muted { (outcome.id) }
                        @if let Some(prompt) = &task.opened.prompt { div { (one_line(&prompt.replace(['\r', '\n'], " "))) } }
                        @if !outcome.replies.is_empty() {
                            @let replies = outcome.replies;
                            div.warn[replies.withheld + replies.delivered_broken > 0] { "Replies: " (replies.in_words()) }
                        }
                    }
                    td { (outcome.status) }
                    td.number data-label="completed" { (outcome.calls.completed) }
                    td.number data-label="blocked" { (outcome.calls.blocked) }
                    td.number data-label="pending" { (outcome.calls.pending) }
                } } }
            } }
        }
        @if count > tasks.len() { p.muted { "The newest " (tasks.len()) " of " (count) "." } }
    }
}

pub(super) fn render_calls(guard: &Guard) -> Markup {
    let calls = match recent_calls(&guard.settings.store.data, MAX_CALLS) {
        Ok(calls) => calls,
        Err(error) => {
            return html! { p.bad { "The journal cannot be read: " (one_line(&error.to_string())) } };
        }
    };
    let (stopped, allowed): (Vec<_>, Vec<_>) = calls.iter().partition(|it| it.called.refusal.is_some());
    html! {
        @for (id, title, calls) in [("stopped", "Blocked or held", stopped), ("allowed", "Allowed", allowed)] {
            section id=(id) {
                h3 { (title) " " span.muted { (calls.len()) } }
                ol { @for it in calls { (render_call(it)) } }
            }
        }
    }
}

fn render_call(RecentCall { at, task, called, settled, ruling }: &RecentCall) -> Markup {
    let (tone, word) = match (&called.refusal, ruling, settled.as_ref().map(|it| it.outcome)) {
        (Some(_), Some(ruling), _) if called.is_pending() && ruling.withdrawn => ("muted", "taken back"),
        (Some(_), Some(ruling), _) if called.is_pending() => {
            ("muted", if ruling.approve { "approved" } else { "denied" })
        }
        (Some(_), ..) if called.is_pending() => ("warn", "asked"),
        (Some(_), ..) => ("bad", "blocked"),
        (None, _, Some(CallOutcome::Completed)) => ("good", "completed"),
        (None, _, Some(CallOutcome::Failed)) => ("warn", "failed"),
        (None, _, Some(CallOutcome::Unknown)) => ("warn", "unknown"),
        (None, _, None) if called.is_only_checked() => ("muted", "checked"),
        (None, _, None) => ("muted", "under way"),
    };
    html! {
        li {
            span class={ "tag " (tone) } { (word) } " "
            @if let Some(call) = &called.proposal {
                strong { (one_line(&call.action)) }
                div { code { (one_line(&call.args.to_string())) } }
            } @else { span.muted { "not parsed" } }
            @if let Some(refusal) = called.refusal.as_ref().filter(|_| !called.is_pending()) {
                div { code.bad { (refusal.reason) } " " (one_line(&refusal.message)) }
            }
            @for (gate, reason) in called.verdicts.refusals().filter(|(gate, _)| called.off.contains(*gate)) {
                div.warn { (gate) " is off, and would refuse: " code { (reason) } }
            }
            @if let Some(error) = settled.as_ref().and_then(|it| it.error.as_ref()) { div { (one_line(error)) } }
            div.muted.about {
                (at.strftime("%F %T UTC")) " · " (task) " #" (called.n)
                @if let Some(by) = ruling.as_ref().and_then(|it| it.by.as_ref()) { " · by " (one_line(by)) }
            }
        }
    }
}

/// Shortens untrusted text and escapes its line breaks, so that it cannot imitate another entry.
fn one_line(text: &str) -> Markup {
    untrusted(&visible(&shorten(text, MAX_TEXT)))
}
