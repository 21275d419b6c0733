//! The page of the newest open tasks and the latest calls. These are summaries, and each leads to its task's page.
//!
//! The calls are read from the end of the journal, so that the path of a call does no work for the console.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use maud::{Markup, html};
use taskgate_core::Family;
use taskgate_core::event::Event;

use super::calls::{self, Step};
use super::member::Person;
use super::view::{View, ViewError, ViewRequest, gap, link};
use super::{phrases, values};
use crate::html::untrusted;
use crate::server::guard::Task;
use crate::store::{JournalError, PastEvent};

const MAX_TASKS: usize = 20;
const MAX_CALLS: usize = 50;
/// How far back in the journal recent calls are looked for.
const RECENT_BYTES: usize = 8 << 20;

pub(super) async fn view(request: &Arc<ViewRequest>) -> Result<View, ViewError> {
    request.guard.store.refresh_newest(MAX_TASKS).await?;
    request.offload(|request| View::of("", render(request))).await
}

fn render(request: &ViewRequest) -> Markup {
    let (count, tasks) = request.guard.store.newest(MAX_TASKS);
    let events = recent_events(request);
    let steps = calls::steps(events.as_deref().unwrap_or_default());
    html! {
        h2 { "Open tasks" @if count > tasks.len() { span.for.muted { " · the newest " (tasks.len()) " of " (count) } } }
        @if tasks.is_empty() { p.muted { "No task is open." } } @else {
            ol #tasks .entries.panel { @for task in &tasks { (render_task(request, task)) } }
        }
        h2 { "Recent calls" }
        (gap(events.is_err(), "The guard cannot read its journal."))
        (gap(request.guard.store.is_shared(), "Several servers share the work, and these are the calls that this one handled. \
            A task's page has all of its calls."))
        @if steps.is_empty() { p.muted { "No agent has made a call lately." } } @else {
            ol #calls .entries.panel { @for step in steps.iter().rev() { (render_call(request, step, &steps)) } }
        }
    }
}

fn render_task(request: &ViewRequest, task: &Task) -> Markup {
    let outcome = request.guard.outcome_of(task);
    let body = html! {
        p.what { a href=(link("task", &[("id", &task.id)])) {
            (untrusted(&phrases::task_kind(&request.policy, &outcome.kind)))
            @if let Some(person) = Person::name_in(&task.opened) { span.for { ", for " } (untrusted(&person)) }
        } }
        @if let Some(prompt) = &task.opened.prompt { p { (values::one_line(prompt)) } }
        p.muted.small { "Calls: " (outcome.calls.completed) " done, " (outcome.calls.blocked) " refused" }
        @if !outcome.replies.is_empty() { p.muted.small { "Replies: " (outcome.replies.in_words()) } }
    };
    let status = task.read(|session| phrases::task_status(&request.policy, session, request.now));
    calls::entry(&task.id, &status, &body, task.opened_at)
}

fn render_call(request: &ViewRequest, step: &Step, steps: &[Step]) -> Markup {
    let PastEvent { at, task, event: Event::Call(record), .. } = step.past else { return html! {} };
    let root = Family::root_id(task);
    let opened_lately = steps.iter().find_map(|it| match &it.past.event {
        Event::Open(opened) if it.past.task == root => Person::name_in(opened),
        _ => None,
    });
    let person = opened_lately.or_else(|| Person::name_in(&request.guard.store.held(root)?.opened));
    let body = html! {
        p.what { a href=(link("task", &[("id", task)])) {
            @if let Some(call) = &record.proposal { (phrases::headline(&request.policy, &call.action, person.as_deref())) }
            @else { "A call that could not be read" }
        } }
        @if let Some(call) = &record.proposal { p.summary { (values::summary(&call.args)) } }
        (step.explanation(&request.policy, record))
    };
    calls::entry(&format!("{task}-{}", record.n), &step.tag(record), &body, *at)
}

/// The latest calls with what belongs to them, oldest first. Repeats of a waiting call count as one.
fn recent_events(request: &ViewRequest) -> Result<Vec<PastEvent>, JournalError> {
    let (mut events, mut listed, mut bytes) = (Vec::new(), HashSet::new(), 0);
    // The record that opened a task says whom its calls are for, and a finished task is no longer in memory.
    let mut finished_roots = HashSet::<String>::new();
    request.guard.settings.store.data.newest_first(Timestamp::MAX, |line| {
        bytes += line.size();
        let is_wanted = match line.event {
            "open" => finished_roots.remove(line.task),
            event => listed.len() < MAX_CALLS && ["call", "result", "report", "approval"].contains(&event),
        };
        if is_wanted && let Some(past) = line.parse() {
            if let Event::Call(record) = &past.event {
                listed.insert((past.task.clone(), calls::listed_number(record)));
                let root = Family::root_id(line.task);
                finished_roots.extend(request.guard.store.held(root).is_none().then(|| root.to_owned()));
            }
            events.push(past);
        }
        if (listed.len() < MAX_CALLS || !finished_roots.is_empty()) && bytes < RECENT_BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    events.reverse();
    Ok(events)
}
