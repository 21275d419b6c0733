//! Guesses which word of a request asked for an action, for a grant's `if`. It knows only English.

use std::cmp::Reverse;

use indexmap::IndexSet;
use serde_json::json;
use taskgate_core::event::Event;
use taskgate_core::is_small_word;

use super::candidates::{Candidate, Kind};
use super::holders::words;
use super::trial::{Need, Traces};
use crate::authoring::recording::RecordedTask;

const MAX_WORDS: usize = 8;
const MIN_REQUESTS: usize = 2;
const MIN_LETTERS: usize = 3;
/// The words that may come before the verb of a request.
const LEAD_INS: &str =
    "please kindly also just now first next finally can could would will you help me i d want need like to";

/// The word that the action's name starts with comes first. Any other must start a clause in several different
/// requests, and be in no task that did without the action.
pub(super) fn candidates(needs: &[Need], traces: &Traces) -> Vec<Candidate> {
    let in_name: IndexSet<_> = needs.iter().flat_map(|need| words(need.call.action).take(1)).collect();
    let prompts = || needs.iter().flat_map(|need| &need.judgment.prompts);
    let named = prompts().flat_map(|prompt| words(prompt)).filter(|word| in_name.contains(word));
    let found: IndexSet<_> = prompts().flat_map(|prompt| verbs(prompt)).chain(named).collect();
    let calls_action = |task: &RecordedTask| {
        task.calls()
            .flat_map(|call| &call.proposal)
            .any(|call| needs.iter().any(|need| need.call.action == call.action))
    };
    let others: Vec<_> = traces.tasks.iter().filter(|task| !calls_action(task)).collect();
    let requests: IndexSet<_> = prompts().collect();
    let count = |word: &String| requests.iter().filter(|request| verbs(request).contains(word)).count();
    let is_telling =
        |word: &String| count(word) >= MIN_REQUESTS && !others.iter().any(|task| mentions(task, word));
    let mut ranked: Vec<_> =
        found.into_iter().rev().filter(|word| in_name.contains(word) || is_telling(word)).collect();
    ranked.sort_by_cached_key(|word| Reverse((in_name.contains(word), count(word))));
    let candidate = |word: String| {
        let warning = format!(
            "The word is a guess. Keep it only if a user who says `{word}` is asking for this action."
        );
        Candidate::new(
            Kind::Word,
            json!({ "mentions": [word] }),
            format!("the user says `{word}`"),
            Some(warning),
        )
    };
    ranked.into_iter().take(MAX_WORDS).map(candidate).collect()
}

/// The words that start a clause, as a command does.
fn verbs(prompt: &str) -> Vec<String> {
    let (mut found, mut starts_clause) = (Vec::new(), true);
    for written in prompt.split_whitespace() {
        let word = written.trim_end_matches(['.', ',', '!', '?', ';', ':']).to_lowercase();
        let is_lead_in = word.split('\'').all(|part| LEAD_INS.split(' ').any(|it| it == part));
        let is_plain = word.chars().all(char::is_alphabetic) && word.chars().count() >= MIN_LETTERS;
        let ends_clause =
            written.ends_with(['.', ',', '!', '?', ';', ':']) || word == "and" || word == "then";
        if starts_clause && is_plain && !is_lead_in && !ends_clause && !is_small_word(&word) {
            found.push(word);
        }
        starts_clause = ends_clause || (starts_clause && is_lead_in);
    }
    found
}

fn mentions(task: &RecordedTask, word: &str) -> bool {
    let mut messages = task.records.iter().filter_map(|record| match &record.event {
        Event::Open(opened) => opened.prompt.as_ref(),
        Event::Prompt(prompt) => Some(&prompt.text),
        _ => None,
    });
    messages.any(|text| words(text).any(|it| it == word))
}
