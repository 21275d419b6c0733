//! Renders one approval request as a card: what will happen, why a person is asked, and what became of it.

use std::sync::Arc;

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::Value;
use taskgate_core::event::{ApprovalDecision, ApprovalState, OpenRecord};
use taskgate_core::json::JsonText;
use taskgate_core::{ApprovalRequest, ApprovalStatus};

use super::member::{Member, Message, Person};
use super::view::{ViewRequest, link};
use super::{phrases, values};
use crate::html::{could_deceive, untrusted};

/// A copy of all that a card shows, so that no task is locked while it is rendered.
pub(super) struct Card {
    id: String,
    task: String,
    opened: Arc<OpenRecord>,
    root: Arc<OpenRecord>,
    messages: Vec<Message>,
    revision: u64,
    request: ApprovalRequest,
    action: String,
    args: JsonText,
    is_redacted: bool,
    state: ApprovalState,
    decision: Option<ApprovalDecision>,
}

pub(super) fn id(task: &str, n: u64) -> String {
    format!("{task}-a{n}")
}

/// Returns a key that changes whenever the card's content does.
pub(super) fn key(member: Member, status: ApprovalStatus) -> String {
    format!("{}.{}.{}", status.state, member.session.revision(), u8::from(status.asked.redacted))
}

/// Stands in for a request of which the guard knows nothing.
pub(super) fn unknown() -> Markup {
    html! {
        article.request.panel data-state="unknown" tabindex="-1" {
            div.body {
                h2 { "This request is not waiting" }
                p { "Its task may have ended, and the guard cannot find out what became of the request." }
            }
            footer { p.status {} }
        }
    }
}

impl Card {
    pub(super) fn new(member: Member, ApprovalStatus { asked, state, decision }: ApprovalStatus) -> Self {
        Self {
            id: id(member.id, asked.request.n),
            task: member.id.to_owned(),
            opened: Arc::clone(&member.session.opened),
            root: Arc::clone(member.root()),
            messages: member.messages(),
            revision: member.session.revision(),
            request: asked.request.clone(),
            action: asked.action.clone(),
            args: asked.args.clone(),
            is_redacted: asked.redacted,
            state,
            decision: decision.cloned(),
        }
    }

    pub(super) fn render(&self, view: &ViewRequest) -> Markup {
        let person = Person::of(&self.root);
        let heading = format!("heading-{}", self.id);
        html! {
            article.request.panel data-state=(self.state) data-revision=(self.revision)
                tabindex="-1" aria-labelledby=(heading) {
                div.body {
                    header {
                        h2 id=(heading) {
                            (phrases::headline(&view.policy, &self.action, person.as_ref().map(|it| &*it.name)))
                        }
                        @if self.state == ApprovalState::Pending {
                            @for role in &self.request.roles { span.tag.role { "Role needed: " (untrusted(role)) } }
                            span.due { "Expires " (phrases::time(self.request.expires_at)) }
                        }
                    }
                    div.columns {
                        div.proposal { (self.proposal(view)) }
                        div.context { (self.context(view, person.as_ref())) }
                    }
                }
                footer { p.status role="status" {} (self.footer(view, person.as_ref(), &heading)) }
            }
        }
    }

    fn proposal(&self, view: &ViewRequest) -> Markup {
        let args = self.args.to_value();
        let is_deceptive = could_deceive(&self.action) || has_deceptive_text(&args);
        html! {
            h3 { "What the agent wants to do" }
            @if args.is_null() && self.state != ApprovalState::Pending {
                p.muted { "The values are long, so they are now on the task's page only." }
            } @else if args.as_object().is_some_and(|named| named.is_empty()) {
                p.muted { "It gives no values." }
            } @else {
                (values::arguments(&args, |name, value| self.doubt(view, name, value)))
            }
            @if is_deceptive {
                p.warning { "Take care: some characters here are invisible, or only look like ordinary ones. Each has a box around it." }
            }
            @if self.is_redacted && self.state == ApprovalState::Pending {
                p.warning { "Some values are kept out of the records, and cannot be shown here until the agent asks again." }
            }
            h3 { "Why a person is asked" }
            p.why { (untrusted(&phrases::message(&view.policy, &self.action, &self.request.why))) }
            (values::technical(&[("Request", &self.id), ("Tool", &self.action), ("Exact values", self.args.as_str())]))
        }
    }

    /// If this argument is in doubt, says where its value came from.
    fn doubt(&self, view: &ViewRequest, name: &str, value: &Value) -> Option<Markup> {
        let doubts: Vec<_> = self.request.doubts.iter().filter(|doubt| doubt.arg == name).collect();
        doubts.first()?;
        let sources: IndexSet<_> = doubts.iter().filter_map(|it| Some(&it.origin.as_ref()?.action)).collect();
        let sources: Vec<_> =
            sources.iter().map(|it| format!("“{}”", phrases::action(&view.policy, it))).collect();
        // The guard does not record which item of a list, or which link of a text, is the one in doubt.
        let whole = match value {
            Value::String(text) if text.split_whitespace().nth(7).is_none() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            Value::Array(items) if items.len() == 1 => {
                items.first().and_then(Value::as_str).map(str::to_owned)
            }
            _ => None,
        };
        let subject = if whole.is_some() { "This" } else { "Part of this" };
        let source = match sources.as_slice() {
            [] => format!("{subject} is from no source that the guard knows of"),
            all => {
                format!("{subject} first appeared in what the agent read when it used {}", all.join(" and "))
            }
        };
        let said = whole.filter(|_| !self.is_redacted).map(|text| {
            let text = letters_and_digits(&text);
            self.messages.iter().rfind(|it| !text.is_empty() && letters_and_digits(&it.text).contains(&text))
        });
        let sentence = match said {
            None => format!("{source}."),
            Some(None) => format!("{source}, and is not in the user's request."),
            Some(Some(it)) if it.is_replaced => {
                "The user wrote something like this, but has since replaced that message.".into()
            }
            Some(Some(_)) if sources.is_empty() => {
                "The user wrote something like this. Check that it is the same.".into()
            }
            Some(Some(_)) => {
                format!("{source}. The user wrote something like it, so check that it is the same.")
            }
        };
        Some(untrusted(&sentence))
    }

    fn context(&self, view: &ViewRequest, person: Option<&Person>) -> Markup {
        let kind = phrases::task_kind(&view.policy, &self.opened.kind);
        let about = person
            .iter()
            .flat_map(|it| it.attributes())
            .filter(|(name, _)| !["id", "name"].contains(&name.as_str()));
        let about = values::named(about);
        html! {
            h3 { "What the user asked" }
            (values::messages(&self.messages))
            @if let Some(person) = person.filter(|_| !about.0.is_empty()) { h3 { "About " (untrusted(&person.name)) } (about) }
            h3 {
                @if Arc::ptr_eq(&self.opened, &self.root) { "Task: " } @else { "Sub-task, started by the agent: " }
                a href=(link("task", &[("id", &self.task)])) { (untrusted(&kind)) }
            }
            (values::named(self.opened.params.iter().map(|(name, value)| (name, &**value))))
        }
    }

    fn footer(&self, view: &ViewRequest, person: Option<&Person>, heading: &str) -> Markup {
        let lacks_role = self.request.roles.iter().find(|role| !view.principal.roles().contains(role));
        let can_remember = !self.is_redacted && self.request.doubts.iter().any(|doubt| doubt.key.is_some());
        let button = |action, text, is_primary| {
            html! { button.primary[is_primary] type="button" data-action=(action) aria-describedby=(heading) { (text) } }
        };
        html! {
            @if self.state != ApprovalState::Pending {
                div.result {
                    p {
                        @if let Some(decision) = &self.decision { (phrases::decision(decision)) " " }
                        span.aftermath { (phrases::aftermath(self.state, self.decision.as_ref())) }
                    }
                    @if self.state == ApprovalState::Approved && lacks_role.is_none() { (button("take-back", "Take back", false)) }
                }
            } @else {
                (button("read", "I have read it", false))
                div.decide {
                    @if let Some(role) = lacks_role {
                        p.muted { "Only somebody with the role “" (untrusted(role)) "” can decide this." }
                    } @else {
                        input.reason maxlength="300" aria-label="Reason" placeholder="Reason (sent to the agent on Deny)";
                        @if can_remember {
                            select.remember aria-label="Whether to ask again about the marked values" {
                                option value="" { "Approve this once" }
                                option value="task" { "Remember for this task" }
                                @if person.is_some() { option value="subject" { "Remember for this person" } }
                            }
                        }
                        (button("deny", "Deny", false))
                        (button("approve", "Approve", true))
                    }
                }
            }
        }
    }
}

fn letters_and_digits(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn has_deceptive_text(value: &Value) -> bool {
    match value {
        Value::String(text) => could_deceive(text),
        Value::Array(items) => items.iter().any(has_deceptive_text),
        Value::Object(named) => named.iter().any(|(name, it)| could_deceive(name) || has_deceptive_text(it)),
        _ => false,
    }
}
