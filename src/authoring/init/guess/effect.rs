//! Guesses whether a tool reads, changes something or must always wait for a person.
//!
//! Any one sign of risk is enough to tighten a guess. An annotation or a description loosens it only if the name agrees.

use super::action::{self, Action, DELETES};
use super::vocabulary::{FETCHES, READS, READS_IF_CONFIRMED, RUNS, opening_words};
use super::{ToolDefinition, schema};
use crate::authoring::init::is_one_of;

/// Verbs with which the description of a reading tool starts, besides [`READS`].
const DESCRIBES_READING: &str = "return fetch query check calculate compute convert display look";
/// In a name that starts like a reading one, these suggest that it does more.
const CHANGES: &str = "and or then write create update delete remove set put add edit move rename send drop reset \
    clear purge kill push upload install apply replace cancel approve pay toggle trigger start stop restart \
    destroy erase wipe modify save insert mark login logout revoke unsubscribe shred";
const OPENS: &str = "fetch browse navigate visit crawl scrape download";
const REVEALS: &str = "env environ environment printenv dump secret secrets credential credentials password \
    passwords token tokens key keys apikey cookie cookies config configuration settings";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::authoring::init) enum Effect {
    /// It is a GET, or its name starts with a reading verb.
    Reads,
    /// The signs of reading are weaker, as for a POST that is called `search`.
    ProbablyReads,
    /// It reads, but its arguments may reach a third party.
    ReadsOutside,
    Acts(Action),
    /// A person approves every call.
    Unsafe,
}

/// Returns the effect, and the reason for it.
pub(super) fn guess(tool: &ToolDefinition) -> (Effect, String) {
    if let Some(word) = tool.name.find_warning(RUNS) {
        return (Effect::Unsafe, format!("it may run things, by `{word}` in its name"));
    }
    if let Some(name) = schema::find_code(tool.schema) {
        return (Effect::Unsafe, format!("its argument `{name}` may be something to run"));
    }
    let (effect, why) = match signs_of_reading(tool) {
        Some((effect, sign)) => reading(tool, effect, &sign),
        None => acting(tool),
    };
    // A tool that is given a secret stores it, and the rule for that argument covers it.
    let sets_secret =
        matches!(effect, Effect::Acts(_)) && schema::has_word(tool.schema, "password passphrase");
    match tool.name.find_warning(REVEALS).filter(|_| !sets_secret) {
        Some(word) => (Effect::Unsafe, format!("it may handle secrets or settings, by `{word}` in its name")),
        None => (effect, why),
    }
}

fn signs_of_reading(tool: &ToolDefinition) -> Option<(Effect, String)> {
    let first = tool.name.words.first()?;
    if action::is_only_a_verb(first) {
        return None;
    }
    if tool.method == Some("get") {
        return Some((Effect::Reads, "as it is a GET".into()));
    }
    let by_name = |word: &str| format!("by `{word}` in its name");
    if is_one_of(first, READS) {
        return Some(match tool.method {
            Some("post") => (Effect::ProbablyReads, by_name(first) + ", although it is a POST"),
            _ => (Effect::Reads, by_name(first)),
        });
    }
    if is_one_of(first, OPENS) {
        return Some((Effect::ReadsOutside, by_name(first)));
    }
    if tool.name.words.iter().any(|word| action::is_only_a_verb(word)) {
        return None;
    }
    let word = tool.name.words.iter().find(|it| is_one_of(it, READS) || is_one_of(it, READS_IF_CONFIRMED))?;
    let opening = opening_words(tool.description);
    if opening.first().is_some_and(|verb| is_one_of(verb, READS) || is_one_of(verb, DESCRIBES_READING)) {
        return Some((Effect::ProbablyReads, by_name(word) + " and by its description"));
    }
    let is_marked = tool.hint("readOnlyHint") == Some(true);
    is_marked.then(|| (Effect::ProbablyReads, by_name(word) + " and by its `readOnlyHint`"))
}

/// Looks for anything that speaks against a tool that seems to read.
fn reading(tool: &ToolDefinition, effect: Effect, sign: &str) -> (Effect, String) {
    let takes_address = schema::find_address(tool.schema);
    // Opening a page or saving a download changes something, and servers say so. The URL's rule covers that.
    let only_opens = effect == Effect::ReadsOutside && schema::requires_url(tool.schema);
    let says_it_changes =
        tool.hint("readOnlyHint") == Some(false) || tool.hint("destructiveHint") == Some(true);
    if says_it_changes && !only_opens {
        (Effect::Unsafe, "its name suggests reading, but its server says that it changes things".into())
    } else if let Some(method) = tool.method.filter(|method| !is_one_of(method, "get post")) {
        (Effect::Unsafe, format!("its name suggests reading, but it is a {}", method.to_uppercase()))
    } else if let Some(word) = tool.name.find_warning(CHANGES) {
        (Effect::Unsafe, format!("it may do more than read, by `{word}` in its name"))
    } else if let Some(name) = takes_address {
        (Effect::ReadsOutside, format!("it reads, {sign}, and `{name}` may be an address"))
    } else if tool.hint("openWorldHint") == Some(true) {
        (Effect::ReadsOutside, format!("it reads, {sign}, and its server says that it reaches outside"))
    } else if let Some(word) = tool.name.find_warning(FETCHES) {
        (Effect::ReadsOutside, format!("it reads, {sign}, and `{word}` suggests that it reaches outside"))
    } else if effect == Effect::ReadsOutside {
        (effect, format!("it reads from outside, {sign}"))
    } else {
        (effect, format!("it only reads, {sign}"))
    }
}

fn acting(tool: &ToolDefinition) -> (Effect, String) {
    let Some((verb, sign)) = verb(tool) else {
        return (Effect::Unsafe, "nothing says clearly what it does".into());
    };
    let action = Action::of(&verb, tool);
    let may_delete = tool.method == Some("delete") || tool.name.find_warning(DELETES).is_some();
    if tool.name.find_warning("and then").is_some()
        || may_delete && !matches!(action, Action::Delete | Action::Cancel)
    {
        return (Effect::Unsafe, format!("it may do more than `{verb}`"));
    }
    if schema::is_composed(tool.schema) {
        return (
            Effect::Unsafe,
            "it changes things, and its schema does not simply list its arguments".into(),
        );
    }
    let does = if action == Action::Confirm { "confirm a call with a one-time code" } else { action.word() };
    let why = format!("it is used to {does}, {sign}");
    (Effect::Acts(action), why)
}

/// The verb that says what the tool does, and where it was found.
fn verb(tool: &ToolDefinition) -> Option<(String, String)> {
    if let Some(verb) = action::verb_in(&tool.name.words) {
        return Some((verb.clone(), format!("by `{verb}` in its name")));
    }
    let described = opening_words(tool.description).into_iter().next();
    // An unknown word is taken for a verb if both the name and the description start with it.
    if let Some(verb) = described.filter(|verb| tool.name.words.first() == Some(verb))
        && verb.len() > 2
        && tool.hint("destructiveHint") != Some(true)
        && tool.method != Some("delete")
    {
        return Some((verb.clone(), format!("as its name and its description start with `{verb}`")));
    }
    let (verb, method) = match tool.method? {
        "delete" => ("delete", "DELETE"),
        "put" => ("update", "PUT"),
        "patch" => ("update", "PATCH"),
        _ => {
            let described = opening_words(tool.description).into_iter().next();
            let verb = described.filter(|it| action::is_only_a_verb(it) || it == "post")?;
            return Some((verb.clone(), format!("by `{verb}` in its description")));
        }
    };
    Some((verb.to_owned(), format!("as it is a {method}")))
}
