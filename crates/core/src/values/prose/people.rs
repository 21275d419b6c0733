//! Finds the people whom an English text calls by their first names.
//!
//! An outsider can choose any mailbox, so a word that most requests start with must never count as a name.

use foldhash::{HashMap, HashSet};

use super::keywords::is_small_word;
use crate::values::TextType;
use crate::work::{Price, WorkBudget, WorkResult};

const SCAN_PRICE: Price = Price::new(60, 20, 40);
const WORD_STEPS: u64 = 400;

/// Any word is capitalized at the start of a sentence. There it is a name only if one of these words follows.
const AFTER_A_NAME: [&str; 27] = [
    "asked",
    "asks",
    "e-mailed",
    "emailed",
    "forwarded",
    "gave",
    "had",
    "has",
    "invited",
    "just",
    "mailed",
    "mentioned",
    "messaged",
    "needs",
    "replied",
    "requested",
    "said",
    "says",
    "seems",
    "sends",
    "sent",
    "shared",
    "told",
    "wanted",
    "wants",
    "writes",
    "wrote",
];
/// Capitalized words that name nobody, and that many requests have.
const NOT_NAMES: [&str; 39] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
    "he",
    "it",
    "we",
    "somebody",
    "nobody",
    "mr",
    "ms",
    "mrs",
    "dr",
    "check",
    "read",
    "list",
    "show",
    "find",
    "search",
    "open",
    "summarize",
    "forward",
    "delete",
    "review",
];

/// For each first name in lower case, the words that the text has as its surname. "" stands for a use with none.
pub struct People(HashMap<String, HashSet<String>>);

impl People {
    pub fn named_in<'t>(texts: impl IntoIterator<Item = &'t str>, work: &WorkBudget) -> WorkResult<Self> {
        let mut people = Self(HashMap::default());
        for text in texts {
            work.spend_on_text(text, SCAN_PRICE)?;
            text.lines().try_for_each(|line| people.read_line(line, work))?;
        }
        Ok(people)
    }

    fn read_line(&mut self, line: &str, work: &WorkBudget) -> WorkResult {
        let (mut starts_sentence, mut rest) = (true, line.split_whitespace());
        while let Some(token) = rest.next() {
            work.spend(WORD_STEPS)?;
            let at_start = std::mem::replace(&mut starts_sentence, ends_sentence(token));
            let Some(name) = as_name(token) else { continue };
            let mut ahead =
                rest.clone().take_while(|_| token.ends_with(char::is_alphabetic) && !is_possessive(token));
            let next = ahead.next();
            let surname = next.and_then(as_name);
            let after = if surname.is_some() { ahead.next() } else { next };
            let is_subject =
                after.is_some_and(|word| AFTER_A_NAME.contains(&word.trim_end_matches([',', '.'])));
            let is_owner = is_possessive(token) && !is_time_word(&name);
            if at_start && !is_subject && !is_owner {
                continue;
            }
            // A surname is not the first name of somebody else.
            if surname.is_some() {
                starts_sentence = rest.next().is_some_and(ends_sentence);
            }
            self.0.entry(name).or_default().insert(surname.unwrap_or_default());
        }
        Ok(())
    }

    /// `person` is an email address such as `alice.miller@example.com`, or a name such as `Alice Miller`.
    pub fn include(&self, person: &str, work: &WorkBudget) -> WorkResult<bool> {
        work.spend_on_text(person, Price::new(WORD_STEPS, 30, 60))?;
        let address = TextType::Email.canonical(person);
        let name = address.as_deref().and_then(|it| it.split('@').next()).unwrap_or(person).to_lowercase();
        if !name.chars().all(|c| c.is_alphanumeric() || "._- ".contains(c)) {
            return Ok(false);
        }
        let mut parts = name.split(|c: char| !c.is_alphabetic()).filter(|part| !part.is_empty());
        let Some(surnames) = parts.next().and_then(|first| self.0.get(first)) else { return Ok(false) };
        // Once the text has given a surname, an address with another one belongs to somebody else.
        let is_given = surnames.iter().any(|surname| !surname.is_empty());
        Ok(parts.next_back().is_none_or(|last| !is_given || surnames.contains(last)))
    }
}

/// Returns the word in lower case, if it is written as a name is.
fn as_name(token: &str) -> Option<String> {
    let word = token.trim_matches(|c: char| !c.is_alphanumeric());
    let word = word.strip_suffix("'s").or_else(|| word.strip_suffix("’s")).unwrap_or(word);
    let mut letters = word.chars();
    let is_capitalized =
        letters.next()?.is_uppercase() && word.chars().count() > 1 && letters.all(char::is_lowercase);
    let name = word.to_lowercase();
    (is_capitalized && !is_small_word(&name) && !NOT_NAMES.contains(&name.as_str())).then_some(name)
}

fn is_possessive(token: &str) -> bool {
    token.ends_with("'s") || token.ends_with("’s")
}

fn is_time_word(word: &str) -> bool {
    matches!(word, "today" | "tomorrow" | "yesterday" | "tonight")
}

/// A list's bullet or number counts too, since what follows it is capitalized.
fn ends_sentence(token: &str) -> bool {
    token.trim_end_matches(['"', '\'', '”', '’', ')']).ends_with(['.', '!', '?', ':', ';'])
        || !token.contains(char::is_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_named_by_a_capitalized_word_that_is_used_as_a_name() {
        for (text, person, expected) in [
            ("Kim sent me a link. Open it.", "kim.lee@example.com", true),
            ("Reply to the mail from Kim.", "Kim7@example.com", true),
            ("Kim's mail has it.", "Kim Lee", true),
            ("Kim Lee wrote to me.", "kim_lee@example.com", true),
            ("Answer Kim Lee today.", "kim.lee@example.com", true),
            ("Answer Kim Lee today.", "kim.other@example.com", false),
            ("Answer Kim Lee today.", "lee@example.com", false),
            ("Answer Kim today.", "answer@example.com", false),
            ("Answer Kim today.", "kimberly@example.com", false),
            ("Answer Kim today.", "other.kim@example.com", false),
            ("Answer Kim today.", "Kim <other@example.com>", false),
            ("Please pay. Thanks", "please@example.com", false),
            ("Check sent mail on Monday", "check@example.com", false),
            ("Check sent mail on Monday", "monday@example.com", false),
            ("Today's plan:\n- Send it\n2) Archive it", "today@example.com", false),
            ("Today's plan:\n- Send it\n2) Archive it", "archive@example.com", false),
            ("use the big discount", "big.discount@example.com", false),
        ] {
            let work = WorkBudget::full();
            assert_eq!(
                People::named_in([text], &work).unwrap().include(person, &work),
                Ok(expected),
                "{text} {person}"
            );
        }
    }
}
