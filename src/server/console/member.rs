//! One task of a family, with what it shares with the others: the user's messages, and the subject.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use taskgate_core::event::OpenRecord;
use taskgate_core::text::shorten;
use taskgate_core::{Family, Session};

const MAX_NAME: usize = 80;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) id: &'a str,
    pub(super) session: &'a Session,
    pub(super) family: &'a Family,
}

pub(super) struct Message {
    pub(super) text: String,
    pub(super) is_replaced: bool,
}

/// The subject of a task.
pub(super) struct Person {
    pub(super) id: String,
    /// Their `name`, or else their `email` or their id.
    pub(super) name: String,
    pub(super) attributes: IndexMap<String, Value>,
}

impl<'a> Member<'a> {
    pub(super) fn all(root: &'a str, family: &'a Family) -> impl Iterator<Item = Self> {
        let children = family.children.iter().map(|(id, session)| (id.as_str(), session));
        [(root, &family.root)].into_iter().chain(children).map(move |(id, session)| Self { id, session, family })
    }

    pub(super) fn find(id: &'a str, family: &'a Family) -> Option<Self> {
        Some(Self { id, session: family.member(id)?, family })
    }

    pub(super) fn children(self) -> impl Iterator<Item = &'a str> {
        let ids = self.family.children.keys().map(String::as_str);
        ids.filter(move |id| id.rsplit_once('/').is_some_and(|(parent, _)| parent == self.id))
    }

    pub(super) fn root(self) -> &'a Arc<OpenRecord> {
        &self.family.root.opened
    }

    pub(super) fn revision(self) -> u64 {
        self.family.root.revision()
    }

    pub(super) fn texts(self) -> impl Iterator<Item = &'a str> {
        self.family.root.prompts()
    }

    pub(super) fn messages(self) -> Vec<Message> {
        self.texts().map(|text| Message { text: text.to_owned(), is_replaced: false }).collect()
    }
}

impl Person {
    pub(super) fn of(root: &OpenRecord) -> Option<Self> {
        let attributes: IndexMap<String, Value> = serde_json::from_value((**root.params.get("subject")?).clone()).ok()?;
        let text = |key| attributes.get(key)?.as_str().filter(|text| !text.trim().is_empty());
        let id = text("id")?.to_owned();
        let name = shorten(text("name").or(text("email")).unwrap_or(&id), MAX_NAME).replace(['\r', '\n'], " ");
        Some(Self { id, name, attributes })
    }

    pub(super) fn name_in(root: &OpenRecord) -> Option<String> {
        Self::of(root).map(|person| person.name)
    }

    /// The values of the attributes, for a search.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.attributes.values().filter_map(Value::as_str)
    }
}
