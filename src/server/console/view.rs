//! What the script asks for and what it gets, and the parts that several pages have.

use std::sync::Arc;

use jiff::Timestamp;
use maud::{Markup, html};
use serde::Serialize;
use taskgate_core::policy::Policy;

use crate::server::approvers::Principal;
use crate::server::guard::Guard;
use crate::server::query::QueryParams;
use crate::store::{StoreError, TaskHistory};

/// A search looks at this many bytes of each text.
const SEARCHED_BYTES: usize = 4 << 10;
const MAX_SEARCH_WORDS: usize = 10;

pub(super) struct ViewRequest {
    pub(super) guard: Arc<Guard>,
    pub(super) policy: Arc<Policy>,
    pub(super) principal: Principal,
    pub(super) query: QueryParams,
    pub(super) now: Timestamp,
}

pub(super) enum ViewError {
    Malformed(String),
    NotFound,
    Unavailable,
}

#[derive(Default)]
pub(super) struct View {
    /// The script sends this back, so that content which has not changed is not made again.
    pub(super) version: String,
    pub(super) content: Option<Content>,
    pub(super) cards: Vec<CardEntry>,
}

/// The markup above and below a page's cards.
#[derive(Default, Serialize)]
pub(super) struct Content {
    pub(super) title: Option<String>,
    pub(super) above: String,
    pub(super) below: String,
}

#[derive(Serialize)]
pub(super) struct CardEntry {
    pub(super) id: String,
    /// This changes whenever the card does.
    pub(super) key: String,
    /// This is left out if the page has it already, or if it has to come with the next refresh.
    pub(super) html: Option<String>,
    /// Whether the state that the card shows has been written down, and will outlast a restart.
    pub(super) certain: bool,
    #[serde(flatten)]
    pub(super) place: Option<Place>,
}

/// Where a card belongs in a list.
#[derive(Clone, Serialize)]
pub(super) struct Place {
    pub(super) position: String,
    pub(super) group: Option<Group>,
}

#[derive(Clone, Serialize)]
pub(super) struct Group {
    pub(super) key: String,
    pub(super) html: String,
}

/// The words of a search. Something matches if each of them is in one of its texts, in any letter case.
pub(super) struct SearchWords(Vec<String>);

impl ViewRequest {
    pub(super) fn param(&self, key: &str) -> &str {
        self.query.get(key).map_or("", |value| value.trim())
    }

    pub(super) fn search_words(&self) -> SearchWords {
        SearchWords(
            self.param("q").split_whitespace().take(MAX_SEARCH_WORDS).map(str::to_lowercase).collect(),
        )
    }

    pub(super) async fn history(&self, root: &str) -> TaskHistory {
        self.guard.store.history(&self.guard.settings.store.data, root).await
    }

    /// Values can be large, so pages are rendered on another thread.
    pub(super) async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, ViewError> {
        let request = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&request)).await.map_err(|_| ViewError::Unavailable)
    }
}

impl From<StoreError> for ViewError {
    fn from(_: StoreError) -> Self {
        Self::Unavailable
    }
}

impl View {
    pub(super) fn of(version: &str, markup: Markup) -> Self {
        let content = Some(Content { above: markup.into_string(), ..Content::default() });
        Self { content, ..Self::unchanged(version) }
    }

    pub(super) fn unchanged(version: &str) -> Self {
        Self { version: version.to_owned(), ..Self::default() }
    }
}

impl SearchWords {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn are_in<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        let mut missing: Vec<_> = self.0.iter().collect();
        for text in texts {
            let text =
                text.get(..text.floor_char_boundary(SEARCHED_BYTES)).unwrap_or_default().to_lowercase();
            missing.retain(|word| !text.contains(word.as_str()));
        }
        missing.is_empty()
    }
}

/// The address of one of the console's pages.
pub(super) fn link(page: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!("#/{page}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

/// `name` tells the pagers of one page apart for a screen reader.
pub(super) fn pager(name: &str, summary: &str, links: &[(&str, Option<String>)]) -> Markup {
    html! {
        nav.pager aria-label=(name) {
            span { (summary) }
            @for (text, address) in links { @if let Some(address) = address { a href=(address) { (text) } } }
        }
    }
}

pub(super) fn empty(heading: &str, text: &str) -> Markup {
    html! { div.panel.empty { p { strong { (heading) } } p.muted { (text) } } }
}

/// Says what a page cannot show, if the condition holds.
pub(super) fn gap(condition: bool, text: &str) -> Markup {
    html! { @if condition { p.gap { (text) } } }
}
