//! The words in a tool's name.

use super::action::is_verb;
use super::vocabulary::{READS, READS_IF_CONFIRMED, singular};
use crate::authoring::init::{is_one_of, words};

const PREPOSITIONS: &str = "to from by for in on of with at through via into";
const FILLERS: &str = "all my the a an new id ids api or and";

pub(in crate::authoring::init) struct ToolName {
    /// The words of the name, without a prefix that only names the server or the HTTP method.
    pub(super) words: Vec<String>,
    /// That prefix, and the fixed words of an operation's path. They can only make a guess more careful.
    context: Vec<String>,
}

impl ToolName {
    /// `common_prefix` is the first word that all the tools of the server share, such as `git` in `git_log`.
    pub(in crate::authoring::init) fn of_mcp_tool(name: &str, common_prefix: Option<&str>) -> Self {
        let mut words = words(name);
        let has_prefix = common_prefix.is_some_and(|word| !is_verb(word) && !is_one_of(word, READS));
        let context = words.drain(..usize::from(has_prefix && words.len() > 1)).collect();
        Self { words, context }
    }

    pub(in crate::authoring::init) fn of_operation(name: &str, method: &str, path: &str) -> Self {
        let context = path.split('/').filter(|segment| !segment.contains('{')).flat_map(words).collect();
        let mut words = words(name);
        // In `postOrders`, the first word is only the method, and does not mean publishing.
        if method == "post" && words.len() > 1 && words.first().is_some_and(|word| word == "post") {
            words.remove(0);
        }
        Self { words, context }
    }

    /// The first word of the name that is in the list, in the singular.
    pub(in crate::authoring::init) fn find(&self, list: &str) -> Option<String> {
        self.words.iter().map(|word| singular(word)).find(|word| is_one_of(word, list))
    }

    /// The first word of the name or its context that is in the list, exactly as it is written there.
    pub(super) fn find_warning(&self, list: &str) -> Option<&String> {
        self.words.iter().chain(&self.context).find(|word| is_one_of(word, list))
    }

    /// What the tool works on, in the singular. For `search_files_by_name` that is `file`.
    pub(in crate::authoring::init) fn subject(&self) -> Option<String> {
        self.subject_as_written().map(|word| singular(word))
    }

    /// Whether the name promises several records. The result of any other tool may be a document that anyone wrote.
    pub(in crate::authoring::init) fn is_listing(&self) -> bool {
        self.find("list search find history inbox").is_some()
            || self.subject_as_written().is_some_and(|word| singular(word) != *word)
    }

    fn subject_as_written(&self) -> Option<&String> {
        let before_preposition = self.words.iter().take_while(|word| !is_one_of(word, PREPOSITIONS));
        let is_noun =
            |word: &&String| ![READS, READS_IF_CONFIRMED, FILLERS].iter().any(|list| is_one_of(word, list));
        let reads = self.words.first().is_some_and(|word| is_one_of(word, READS));
        let verb = super::action::verb_in(&self.words).filter(|_| !reads);
        before_preposition.filter(is_noun).filter(|word| Some(*word) != verb).last()
    }
}
