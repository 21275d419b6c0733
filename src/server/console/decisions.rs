//! The page of past decisions, with who made each one and why.

use std::sync::Arc;

use jiff::Timestamp;
use maud::{Markup, html};

use super::member::Person;
use super::view::{SearchWords, View, ViewError, ViewRequest, empty, gap, link, pager};
use super::{calls, card, phrases, values};
use crate::store::{DecisionSearch, PastDecision};

const PAGE_SIZE: usize = 30;
/// A search reads the journal, so it is made once when the page is opened.
const VERSION: &str = "searched";

pub(super) async fn view(request: &Arc<ViewRequest>) -> Result<View, ViewError> {
    if request.param("version") == VERSION {
        return Ok(View::unchanged(VERSION));
    }
    let before = match request.param("before") {
        "" => Timestamp::MAX,
        time => time.parse().map_err(|_| ViewError::Malformed("`before` must be a time".to_owned()))?,
    };
    let search = request.guard.store.past_decisions(&request.guard.settings.store.data, before).await;
    request.offload(move |request| View::of(VERSION, render(request, &search))).await
}

fn render(request: &ViewRequest, search: &DecisionSearch) -> Markup {
    let words = request.search_words();
    let mut found = search.decisions.iter().filter(|it| words.is_empty() || matches(request, &words, it));
    let page: Vec<_> = found.by_ref().take(PAGE_SIZE).collect();
    let older = found.next().and(page.last()).map(|it| it.at).or(search.stopped_at);
    let link_to = |before: &str| link("decisions", &[("q", request.param("q")), ("before", before)]);
    let links = [
        ("Newest", (!request.param("before").is_empty()).then(|| link_to(""))),
        ("Older", older.map(|at| link_to(&at.to_string()))),
    ];
    html! {
        (pager("Pages, before the list", if page.is_empty() { "" } else { "Newest first" }, &links))
        (gap(search.lacks_journal, "The guard cannot read its journal, so decisions may be missing."))
        (gap(search.lacks_store, "The shared store did not answer, so decisions that were made on other servers may be missing."))
        (gap(request.guard.store.is_shared(), "Several servers share the work. This list has the decisions that were made on this one, \
            and those on other servers for the latest tasks that are open or ended within the last hour."))
        @if !page.is_empty() {
            ol #decisions .entries.panel { @for it in page { (render_decision(request, it)) } }
            @if older.is_some() { (pager("Pages, after the list", "", &links)) }
        } @else if older.is_some() {
            (empty("Nothing found so far", "Only a part of the records has been searched. Choose Older to go on."))
        } @else if words.is_empty() {
            (empty("No decisions yet", "What people approve and deny is listed here."))
        } @else {
            (empty("No decision matches", "Try fewer words."))
        }
    }
}

fn matches(request: &ViewRequest, words: &SearchWords, past: &PastDecision) -> bool {
    let person = past.opened.as_deref().and_then(Person::of);
    let mut own =
        vec![card::id(&past.task, past.decision.n), phrases::decision_word(&past.decision).to_owned()];
    if let Some(call) = &past.call {
        own.extend([
            call.action.clone(),
            phrases::action(&request.policy, &call.action),
            call.args.to_string(),
        ]);
    }
    let prompt = past.opened.iter().flat_map(|it| &it.prompt);
    let texts = own.iter().chain(&past.decision.by).chain(&past.decision.reason).chain(prompt);
    words.are_in(texts.map(String::as_str).chain(person.iter().flat_map(Person::texts)))
}

fn render_decision(
    request: &ViewRequest,
    PastDecision { at, task, decision, call, opened }: &PastDecision,
) -> Markup {
    let (id, person) = (card::id(task, decision.n), opened.as_deref().and_then(Person::name_in));
    let body = html! {
        p.what { a href=(link("request", &[("id", &id)])) {
            @if let Some(call) = call { (phrases::headline(&request.policy, &call.action, person.as_deref())) }
            @else { "A request whose details were not found" }
        } }
        @if let Some(call) = call { p.summary { (values::summary(&call.args)) } }
        p.decided { (phrases::decision(decision)) }
    };
    calls::entry(&id, &phrases::decision_tag(decision), &body, *at)
}
