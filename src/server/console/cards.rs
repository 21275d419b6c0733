//! Brings a page's cards up to date. A card that the page already has is sent again only if it has changed.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use taskgate_core::Family;

use super::card::{self, Card};
use super::member::Member;
use super::view::{CardEntry, Content, Place, View, ViewError, ViewRequest};
use crate::server::guard::parse_approval_id;

/// How many of its cards a page may ask about. The script has the same number.
const MAX_SHOWN: usize = 60;
/// What does not fit in these limits comes with the next refresh.
const MAX_BYTES: usize = 4 << 20;
const MAX_ENDED_TASKS: usize = 4;

/// The page of one request.
pub(super) async fn single(request: &Arc<ViewRequest>) -> Result<View, ViewError> {
    let place = Place { position: "only".to_owned(), group: None };
    let listed = request.param("version").is_empty().then(|| (request.param("id").to_owned(), place));
    let cards = entries(request, listed.into_iter().collect()).await?;
    Ok(View { version: "sent".to_owned(), content: Some(Content::default()), cards })
}

/// The cards that belong on the page, and then those that it still shows although they no longer wait.
pub(super) async fn entries(
    request: &Arc<ViewRequest>,
    listed: Vec<(String, Place)>,
) -> Result<Vec<CardEntry>, ViewError> {
    let mut wanted: IndexMap<_, _> = listed.into_iter().map(|(id, place)| (id, Some(place))).collect();
    for (id, _) in shown(request) {
        wanted.entry(id.to_owned()).or_default();
    }
    let roots: Vec<_> =
        wanted.keys().map(|id| root_of(id).to_owned()).collect::<IndexSet<_>>().into_iter().collect();
    let open = request.guard.store.find_many(&roots).await?;
    let mut ended = HashMap::new();
    for root in roots.iter().filter(|root| !open.iter().any(|task| *task.id == ***root)).take(MAX_ENDED_TASKS)
    {
        // A part of a task's history could show a decided request as one that nobody decided.
        let history = Some(request.history(root).await).filter(|it| !it.is_cut && !it.lacks_replicas);
        ended.insert(root.clone(), history.and_then(|it| it.family()));
    }
    let render = move |request: &ViewRequest| {
        let (known, mut bytes) = (shown(request).collect::<HashMap<_, _>>(), 0);
        let certain = request.guard.store.journal.ready().is_ok();
        let entries = wanted.into_iter().filter_map(|(id, place)| {
            let copy = |family: &Family| {
                let (task, n) = parse_approval_id(&id)?;
                let member = Member::find(task, family)?;
                let status = member.session.approval_status(n, request.now)?;
                let key = card::key(member, status);
                let is_due = bytes < MAX_BYTES && known.get(&*id) != Some(&&*key);
                Some((key, is_due.then(|| Card::new(member, status))))
            };
            let found = match open.iter().find(|task| *task.id == *root_of(&id)) {
                Some(task) => task.read_family(copy),
                None => ended.get(root_of(&id))?.as_ref().and_then(copy),
            };
            let (key, html) = match found {
                Some((key, card)) => (key, card.map(|it| it.render(request).into_string())),
                None => ("unknown".to_owned(), Some(card::unknown().into_string())),
            };
            bytes += html.as_ref().map_or(0, String::len);
            Some(CardEntry { id, key, html, certain, place })
        });
        entries.collect()
    };
    request.offload(render).await
}

/// The id and the key of each card that the page says it has.
fn shown(request: &ViewRequest) -> impl Iterator<Item = (&str, &str)> {
    request.param("shown").split(' ').filter_map(|it| it.split_once(':')).take(MAX_SHOWN)
}

fn root_of(id: &str) -> &str {
    parse_approval_id(id).map_or("", |(task, _)| Family::root_id(task))
}
