//! The page of the requests that wait for a decision, searched, grouped and cut into pages.

use std::sync::Arc;

use maud::html;
use taskgate_core::event::{ApprovalState, OpenRecord};
use taskgate_core::{ApprovalStatus, Digest, Family};

use super::member::{Member, Person};
use super::view::{Content, Group, Place, SearchWords, View, ViewError, ViewRequest, empty, link, pager};
use super::{cards, phrases, values};
use crate::html::untrusted;
use crate::server::guard::{Task, approval_id};

const PAGE_SIZE: usize = 30;
/// A search looks at this many of a task's messages.
const SEARCHED_MESSAGES: usize = 16;

#[derive(Clone, Copy)]
enum Grouping {
    None,
    Task,
    Subject,
}

struct WaitingRequest {
    /// Orders the list. It also serves as the cursor, so a page follows on even if the one before has emptied.
    position: String,
    id: String,
    task: Arc<Task>,
}

pub(super) fn count(request: &ViewRequest) -> usize {
    let waiting_in = |family: &Family| -> usize {
        family.members().map(|it| it.pending_approvals(request.now).count()).sum()
    };
    request.guard.store.asking().iter().map(|task| task.read_family(waiting_in)).sum()
}

/// `unseen` is the number of waiting tasks that this replica has yet to read.
pub(super) async fn view(request: &Arc<ViewRequest>, unseen: usize) -> Result<View, ViewError> {
    let grouping = match request.param("group") {
        "" => Grouping::None,
        "task" => Grouping::Task,
        "subject" => Grouping::Subject,
        _ => return Err(ViewError::Malformed("`group` must be `task` or `subject`".to_owned())),
    };
    let (content, listed) = request.offload(move |request| page(request, grouping, unseen)).await?;
    Ok(View { content: Some(content), cards: cards::entries(request, listed).await?, ..View::default() })
}

fn page(request: &ViewRequest, grouping: Grouping, unseen: usize) -> (Content, Vec<(String, Place)>) {
    let all = find(request, grouping);
    let mut start = all.partition_point(|it| *it.position <= *request.param("after"));
    if start == all.len() {
        start = start.saturating_sub(PAGE_SIZE);
    }
    let end = all.len().min(start + PAGE_SIZE);
    let link_to = |start: usize| {
        let after = start.checked_sub(1).and_then(|last| all.get(last)).map_or("", |it| &it.position);
        link("waiting", &[("q", request.param("q")), ("group", request.param("group")), ("after", after)])
    };
    let links = [
        ("Previous", (start > 0).then(|| link_to(start.saturating_sub(PAGE_SIZE)))),
        ("Next", (end < all.len()).then(|| link_to(end))),
    ];
    let summary = match all.len() {
        total if unseen > 0 => format!("{total} so far, and still loading"),
        0 => String::new(),
        total if total == end - start => taskgate_core::text::count(total, "request"),
        total => format!("{} to {end} of {total}", start + 1),
    };
    let below = match all.len() {
        0 if unseen > 0 => html! {},
        0 if request.param("q").is_empty() => {
            empty("Nothing is waiting", "New requests appear here by themselves.")
        }
        0 => empty("No waiting request matches", "Try fewer words, or look under Decisions."),
        total if total > end - start => pager("Pages, after the list", &summary, &links),
        _ => html! {},
    };
    let listed = all.iter().take(end).skip(start).map(|it| {
        let group = group(request, grouping, &it.task);
        (it.id.clone(), Place { position: it.position.clone(), group })
    });
    let above = pager("Pages, before the list", &summary, &links).into_string();
    (Content { title: None, above, below: below.into_string() }, listed.collect())
}

fn find(request: &ViewRequest, grouping: Grouping) -> Vec<WaitingRequest> {
    let (words, mut found) = (request.search_words(), Vec::new());
    for task in request.guard.store.asking() {
        task.read_family(|family| {
            for session in family.members() {
                let member = Member { id: &Family::id_of(&task.id, session.number), session, family };
                let statuses = member.session.approval_statuses(request.now);
                for status @ ApprovalStatus { asked, .. } in
                    statuses.filter(|it| it.state == ApprovalState::Pending)
                {
                    let id = approval_id(member.id, asked.request.n);
                    if words.is_empty() || matches(request, &words, member, status, &id) {
                        let expiry = asked.request.expires_at.as_nanosecond();
                        let position = format!("{}{expiry:020}.{id}", group_key(grouping, &task));
                        found.push(WaitingRequest { position, id, task: Arc::clone(&task) });
                    }
                }
            }
        });
    }
    found.sort_unstable_by(|a, b| a.position.cmp(&b.position));
    found
}

fn matches(
    request: &ViewRequest,
    words: &SearchWords,
    member: Member,
    status: ApprovalStatus,
    id: &str,
) -> bool {
    let (asked, person) = (status.asked, Person::of(member.root()));
    let OpenRecord { kind, params, .. } = &*member.session.opened;
    let titles = [phrases::action(&request.policy, &asked.action), phrases::task_kind(&request.policy, kind)];
    let texts =
        [id, kind, &asked.action, asked.args.as_str()].into_iter().chain(titles.iter().map(String::as_str));
    let texts = texts
        .chain(params.iter().filter_map(|(_, it)| it.as_str()))
        .chain(person.iter().flat_map(Person::texts));
    words.are_in(texts.chain(member.session.prompts().take(SEARCHED_MESSAGES)))
}

fn group_key(grouping: Grouping, task: &Task) -> String {
    match grouping {
        Grouping::None => String::new(),
        Grouping::Task => format!("{} ", task.id),
        // Tasks without a subject come last.
        Grouping::Subject => Person::of(&task.opened).map_or("2 ".to_owned(), |it| {
            format!("1{} {} ", it.name.to_lowercase(), Digest::of(it.subject.id()))
        }),
    }
}

fn group(request: &ViewRequest, grouping: Grouping, task: &Task) -> Option<Group> {
    let person = Person::name_in(&task.opened);
    let heading = match grouping {
        Grouping::None => return None,
        Grouping::Subject => untrusted(person.as_deref().unwrap_or("For nobody in particular")),
        Grouping::Task => html! {
            (untrusted(&phrases::task_kind(&request.policy, &task.opened.kind)))
            @if let Some(about) = person.as_ref().or(task.opened.prompt.as_ref()) { span.for { ": " (values::one_line(about)) } }
        },
    };
    Some(Group { key: group_key(grouping, task), html: html! { h2.group { (heading) } }.into_string() })
}
