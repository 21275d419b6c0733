//! One task of a family, with what it shares with the others: the user's messages, and the subject.

use std::sync::Arc;

use serde_json::Value;
use taskgate_core::event::{OpenRecord, Subject};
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
pub(super) struct Person<'a> {
    pub(super) subject: &'a Subject,
    /// Their `name`, or else their `email` or their id.
    pub(super) name: String,
}

impl<'a> Member<'a> {
    pub(super) fn find(id: &'a str, family: &'a Family) -> Option<Self> {
        Some(Self { id, session: family.member(id)?, family })
    }

    /// The ids of its own children.
    pub(super) fn children(self) -> impl Iterator<Item = String> {
        let own = self.family.members().filter(move |it| it.opened.parent.as_deref() == Some(self.id));
        own.map(move |it| Family::id_of(self.id, it.number))
    }

    pub(super) fn root(self) -> &'a Arc<OpenRecord> {
        &self.family.root().opened
    }

    pub(super) fn messages(self) -> Vec<Message> {
        let replaced = self.session.replaced_prompts().map(|text| (text, true));
        let all = replaced.chain(self.session.prompts().map(|text| (text, false)));
        all.map(|(text, is_replaced)| Message { text: text.to_owned(), is_replaced }).collect()
    }
}

impl<'a> Person<'a> {
    pub(super) fn of(root: &'a OpenRecord) -> Option<Self> {
        let subject = root.subject.as_deref()?;
        let text = |key| subject.attribute(key)?.as_str().filter(|text| !text.trim().is_empty());
        let name = shorten(text("name").or(text("email")).unwrap_or(subject.id()), MAX_NAME);
        Some(Self { subject, name: name.replace(['\r', '\n'], " ") })
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.subject.0.iter().map(|(name, value)| (name, &**value))
    }

    pub(super) fn name_in(root: &'a OpenRecord) -> Option<String> {
        Self::of(root).map(|person| person.name)
    }

    /// The values of the attributes, for a search.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.attributes().filter_map(|(_, value)| value.as_str())
    }
}
