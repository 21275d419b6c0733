//! The page of one task: what the user asked, what is left of its budgets, its family, and each of its calls.

use std::sync::Arc;

use maud::{Markup, html};
use taskgate_core::event::{ApprovalState, CallRecord, Event};
use taskgate_core::text::visible;
use taskgate_core::{Digest, Family, Session};

use super::calls::{self, Step};
use super::member::{Member, Person};
use super::phrases::{self, tag};
use super::view::{View, ViewError, ViewRequest, empty, gap, link, pager};
use super::{budgets, card, values};
use crate::html::untrusted;
use crate::html::words::mentioned_arguments;
use crate::store::TaskHistory;

const PAGE_SIZE: usize = 100;

pub(super) async fn view(request: &Arc<ViewRequest>) -> Result<View, ViewError> {
    let start = match request.param("after") {
        "" => 0,
        count => count.parse().map_err(|_| ViewError::Malformed("`after` must be a number".to_owned()))?,
    };
    let root = Family::root_id(request.param("id"));
    let open = request.guard.store.find_many(&[root.to_owned()]).await?.pop();
    let budgets = match open.as_ref().and_then(|root| root.member(request.param("id"))) {
        Some(task) => budgets::render(request, &task).await?,
        None => html! {},
    };
    let progress = open.map(|task| task.read_family(|family| progress(request, family)));
    let version = Digest::of(format!("{progress:?} {}", budgets.0)).to_string();
    if version == request.param("version") {
        return Ok(View::unchanged(&version));
    }
    let history = request.history(root).await;
    let render = move |request: &ViewRequest| {
        let family = history.family();
        let Some(member) = family.as_ref().and_then(|it| Member::find(request.param("id"), it)) else {
            let why = "Its records may have been deleted, or they may be on another server.";
            return View::of(&version, empty("This task was not found", why));
        };
        // The journal can be a moment behind the task, and then it is read again.
        let is_current = match progress {
            _ if history.is_cut || history.lacks_replicas => true,
            Some(live) => live == self::progress(request, member.family),
            None => member.family.root().is_finished(),
        };
        let markup = html! { (gaps(&history)) (overview(request, member, &budgets)) (timeline(request, member, &history, start)) };
        let mut view = View::of(if is_current { &version } else { "" }, markup);
        let kind = phrases::task_kind(&request.policy, &member.session.opened.kind);
        view.content.iter_mut().for_each(|content| content.title = Some(visible(&kind).into_owned()));
        view
    };
    request.offload(render).await
}

/// A text that changes whenever something happens in the family.
fn progress(request: &ViewRequest, family: &Family) -> String {
    let of_member = |task: &Session| {
        let states: Vec<_> = task.approval_statuses(request.now).map(|status| status.state).collect();
        let counts = (task.next_call(), task.in_flight().count(), task.revision(), task.is_open(request.now));
        format!("{states:?} {counts:?} {}", task.status(&request.policy))
    };
    family.members().map(of_member).collect()
}

fn gaps(history: &TaskHistory) -> Markup {
    html! {
        (gap(history.lacks_journal, "The guard cannot read its journal, so details are missing."))
        (gap(history.is_cut, "This task is too long to show whole, so its end is missing here. The command “taskgate log” has all of it."))
        (gap(history.lacks_replicas, "Several servers shared this task, and only what this one handled is still known here."))
    }
}

fn overview(request: &ViewRequest, member: Member, budgets: &Markup) -> Markup {
    let (task, person) = (member.session, Person::of(member.root()));
    let labels: Vec<_> = task.labels().collect();
    let replies = task.outcome(member.id, &request.policy, request.now).replies;
    html! {
        p #status {
            (phrases::task_status(&request.policy, task, request.now)) " "
            @if let Some(person) = &person { "For " strong { (untrusted(&person.name)) } ". " }
            span.muted {
                "Started " (phrases::time(task.opened_at)) "."
                @if task.is_open(request.now) { " Expires " (phrases::time(task.opened.expires_at)) "." }
            }
        }
        div.columns {
            div.panel {
                h2 { "What the user asked" }
                (values::messages(&member.messages()))
                @if !task.opened.params.is_empty() {
                    h2 { "Details of the task" }
                    (values::named(task.opened.params.iter().map(|(name, value)| (name, &**value))))
                }
                @if let Some(person) = &person { h2 { "About " (untrusted(&person.name)) } (values::named(person.attributes())) }
                (values::technical(&[("Task", member.id), ("Kind", &task.opened.kind)]))
            }
            div.panel {
                h2 { "Limits" }
                @if !task.is_open(request.now) { p.muted { "The task has ended, so it can do nothing more." } }
                @else if budgets.0.is_empty() { p.muted { "The policy sets no limit on this task's calls or amounts." } }
                @else { ul.budgets { (budgets) } }
                @if task.number > 0 && task.is_open(request.now) { p.muted { "The limits of the task that started it apply too." } }
                h2 { "Labels" }
                @if labels.is_empty() { p.muted { "None of the tools that it has used carries a label." } } @else {
                    p #labels { "It has used tools that are marked " @for label in labels { (tag("warn", label)) " " } }
                }
                @if !replies.is_empty() { h2 { "The model's replies" } p { (replies.in_words()) } }
                @if member.family.by_number(1).is_some() {
                    h2 { "Tasks and sub-tasks" }
                    ul.tree { (tree(request, member, Family::root_id(member.id))) }
                }
            }
        }
    }
}

fn tree(request: &ViewRequest, shown: Member, id: &str) -> Markup {
    let Some(member) = Member::find(id, shown.family) else { return html! {} };
    let kind = untrusted(&phrases::task_kind(&request.policy, &member.session.opened.kind));
    let children: Vec<_> = member.children().collect();
    html! {
        li {
            @if id == shown.id { strong aria-current="page" { (kind) } } @else { a href=(link("task", &[("id", id)])) { (kind) } }
            " " (phrases::task_status(&request.policy, member.session, request.now))
            @if !children.is_empty() { ul { @for child in &children { (tree(request, shown, child)) } } }
        }
    }
}

/// A root's page has the steps of its whole family, and a child's page has its own.
fn timeline(request: &ViewRequest, member: Member, history: &TaskHistory, start: usize) -> Markup {
    let mut steps = calls::steps(history.events.get(1..).unwrap_or_default());
    steps.retain(|it| Family::root_id(&it.past.task) == member.id || it.past.task == member.id);
    let end = steps.len().min(start.saturating_add(PAGE_SIZE));
    let page = steps.get(start..end).unwrap_or_default();
    let link_to = |after: usize| link("task", &[("id", member.id), ("after", &after.to_string())]);
    let links = [
        ("Earlier", (start > 0).then(|| link_to(start.saturating_sub(PAGE_SIZE)))),
        ("Later", (end < steps.len()).then(|| link_to(end))),
    ];
    html! {
        h2 { "What happened" }
        @if steps.len() > page.len() { (pager("Pages", &format!("{} to {end} of {}", start.saturating_add(1), steps.len()), &links)) }
        @if page.is_empty() { p.muted { "The agent has made no call." } } @else {
            ol #calls .entries.panel { @for step in page { (render_step(request, member, step)) } }
        }
    }
}

fn render_step(request: &ViewRequest, shown: Member, step: &Step) -> Markup {
    let Some(member) = Member::find(&step.past.task, shown.family) else { return html! {} };
    let kind = phrases::task_kind(&request.policy, &member.session.opened.kind);
    let name = html! { a href=(link("task", &[("id", member.id)])) { (untrusted(&kind)) } };
    let (status, body) = match &step.past.event {
        Event::Call(record) => (
            step.tag(record),
            html! {
                (render_call(request, member, step, record))
                @if member.id != shown.id { p.muted.small { "In the sub-task " (name) } }
            },
        ),
        Event::Prompt(message) => (
            tag("role", "Message"),
            html! { p.what { "The user wrote" @if message.replace { ", in place of their earlier messages" } } (values::text(&message.text)) },
        ),
        Event::Open(_) => (tag("", "Started"), html! { p { "The agent started the sub-task " (name) "." } }),
        _ => (
            tag("", "Ended"),
            html! { p { @if member.id == shown.id { "The task" } @else { "The sub-task " (name) } " ended." } },
        ),
    };
    calls::entry(&step.past.at.to_string(), &status, &body, step.past.at)
}

fn render_call(request: &ViewRequest, member: Member, step: &Step, record: &CallRecord) -> Markup {
    let explanation = step.explanation(&request.policy, record);
    let Some(call) = &record.proposal else {
        return html! { p.what { "A call that could not be read" } (explanation) };
    };
    let asked = record.approval.as_ref().filter(|_| record.is_pending());
    let message = asked.map(|it| &it.why).or(record.refusal.as_ref().map(|it| &it.message));
    let doubted = asked.iter().flat_map(|it| &it.doubts).map(|doubt| &doubt.arg);
    let at_fault: Vec<_> =
        mentioned_arguments(call, message.map_or("", String::as_str)).chain(doubted).collect();
    let status = asked.and_then(|it| member.session.approval_status(it.n, request.now));
    html! {
        p.what { (phrases::headline(&request.policy, &call.action, None)) }
        @if step.past.has_evidence || record.opens_request() {
            (values::arguments(&call.args, |name, _| at_fault.iter().any(|it| *it == name).then(|| html! {})))
        } @else {
            p.muted { "Another server handled this call, and only its journal has the values." }
        }
        @if record.digest.is_some() { p.muted { "The task had filled its share of the journal, so large values were left out." } }
        (explanation)
        @if let Some(status) = status {
            p {
                (phrases::aftermath(status.state, status.decision)) " "
                a href=(link("request", &[("id", &card::id(member.id, status.asked.request.n))])) {
                    @if status.state == ApprovalState::Pending { "Decide now" } @else { "See the request" }
                }
            }
        }
    }
}
