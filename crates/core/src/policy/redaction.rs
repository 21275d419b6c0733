//! Finds what `journal.redact` hides in a value, including the JSON that stands inside its texts.

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::json::{self, JsonSelector, REDACTED};
use crate::work::{WorkBudget, WorkResult};

/// JSON that lies inside more than this many texts is hidden whole.
const MAX_LEVEL: usize = 4;

/// JSON Pointers, each with the text that the journal holds in that place.
pub(super) type Replacements = Vec<(String, String)>;

pub(super) struct Redaction<'a> {
    pub(super) paths: &'a [JsonSelector],
    pub(super) work: &'a WorkBudget,
    /// How many texts the searched value lies inside.
    pub(super) level: usize,
}

enum PathStep<'a> {
    Key(&'a str),
    Index(usize),
}

impl Redaction<'_> {
    /// If the paths take too much work on a value, all of it is hidden. An object keeps its keys.
    pub(super) fn search(&self, value: &Value) -> Replacements {
        if self.paths.is_empty() {
            return Vec::new();
        }
        self.try_search(value).unwrap_or_else(|_| match value.as_object() {
            Some(object) => object.keys().map(|key| hidden(PathStep::Key(key).segment())).collect(),
            None => vec![hidden(String::new())],
        })
    }

    fn try_search(&self, value: &Value) -> WorkResult<Replacements> {
        let (pointers, mut in_texts) = (JsonSelector::pointers(self.paths, value, self.work)?, Vec::new());
        self.search_texts(value, &mut Vec::new(), &mut in_texts)?;
        let selected: HashSet<_> = pointers.iter().map(String::as_str).collect();
        in_texts.retain(|(pointer, _)| {
            let outer = pointer.match_indices('/').filter_map(|(end, _)| pointer.get(..end));
            !outer.chain([pointer.as_str()]).any(|outer| selected.contains(outer))
        });
        Ok(pointers.into_iter().map(hidden).chain(in_texts).collect())
    }

    /// Finds the texts in `value` that hold something to hide. `path` leads to `value`.
    fn search_texts<'v>(
        &self,
        value: &'v Value,
        path: &mut Vec<PathStep<'v>>,
        found: &mut Replacements,
    ) -> WorkResult {
        if let Value::String(text) = value
            && let Some(redacted) = self.redact_text(text)?
        {
            let pointer: String = path.iter().map(PathStep::segment).collect();
            self.work.spend_each(pointer.len(), 12 + path.len() as u64)?;
            found.push((pointer, redacted));
        }
        let members = value.as_object().into_iter().flatten().map(|(key, it)| (PathStep::Key(key), it));
        let items =
            value.as_array().into_iter().flatten().enumerate().map(|(n, it)| (PathStep::Index(n), it));
        for (step, child) in members.chain(items) {
            path.push(step);
            self.search_texts(child, path, found)?;
            path.pop();
        }
        Ok(())
    }

    /// Applies the paths to each JSON object or list that stands in a text. Returns `None` if they hide nothing.
    fn redact_text(&self, text: &str) -> WorkResult<Option<String>> {
        let (mut redacted, mut copied, mut next) = (String::new(), 0, 0);
        while let Some(offset) =
            text.as_bytes().get(next..).and_then(|rest| memchr::memchr2(b'{', b'[', rest))
        {
            let start = next + offset;
            let mut unread = text.as_bytes().get(start..).unwrap_or_default();
            let is_json =
                IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut unread)).is_ok();
            let end = text.len() - unread.len();
            self.work.spend_each(end - start + 20, 8)?;
            next = if is_json { end } else { start + 1 };
            if let Some(inner) = text.get(start..end).filter(|_| is_json)
                && let Some(value) = self.redact_json(inner)?
            {
                redacted.extend([text.get(copied..start).unwrap_or_default(), &value.to_string()]);
                copied = end;
            }
        }
        Ok((copied > 0).then(|| redacted + text.get(copied..).unwrap_or_default()))
    }

    fn redact_json(&self, text: &str) -> WorkResult<Option<Value>> {
        // This also bounds the memory that the parsed value takes.
        self.work.spend_each(memchr::memchr3_iter(b',', b'{', b'[', text.as_bytes()).count(), 200)?;
        // What cannot be searched, such as an object with a repeated key, is hidden whole.
        let Some(mut value) = json::document(text).ok().filter(|_| self.level < MAX_LEVEL) else {
            return Ok(Some(REDACTED.into()));
        };
        let parts = Self { level: self.level + 1, ..*self }.try_search(&value)?;
        Ok((!parts.is_empty()).then(|| {
            replace(&mut value, parts);
            value
        }))
    }
}

impl PathStep<'_> {
    fn segment(&self) -> String {
        match self {
            Self::Key(key) => format!("/{}", json::pointer_segment(key)),
            Self::Index(index) => format!("/{index}"),
        }
    }
}

pub(super) fn replace(value: &mut Value, parts: impl IntoIterator<Item = (String, String)>) {
    for (pointer, text) in parts {
        if let Some(part) = value.pointer_mut(&pointer) {
            *part = text.into();
        }
    }
}

fn hidden(pointer: String) -> (String, String) {
    (pointer, REDACTED.to_owned())
}
