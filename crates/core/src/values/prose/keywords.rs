//! Finds the words that say what a text is about, so that a title can be compared with a request.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::work::{Price, WorkBudget, WorkResult};

const SCAN_PRICE: Price = Price::new(60, 20, 40);
/// Making one word's forms, and keeping them or looking them up.
const WORD_STEPS: u64 = 400;
/// A shorter word is too likely to be shared by chance.
const MIN_LETTERS: usize = 3;

pub struct Keywords(HashSet<String>);

/// How the keywords of a text compare with some known ones.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    pub has_shared: bool,
    pub has_others: bool,
}

impl Keywords {
    pub fn of<'t>(texts: impl IntoIterator<Item = &'t str>, work: &WorkBudget) -> WorkResult<Self> {
        let mut keywords = HashSet::default();
        for text in texts {
            visit_keywords(text, work, |word, compound| keywords.extend([word].into_iter().chain(compound)))?;
        }
        Ok(Self(keywords))
    }

    pub fn overlap_with(&self, text: &str, work: &WorkBudget) -> WorkResult<Overlap> {
        // A word that is not known by itself may still form a known compound with the next.
        let (mut overlap, mut is_last_unknown) = (Overlap::default(), false);
        visit_keywords(text, work, |word, compound| {
            let is_compound = compound.is_some_and(|compound| self.0.contains(&compound));
            overlap.has_others |= is_last_unknown && !is_compound;
            is_last_unknown = !is_compound && !self.0.contains(&word);
            overlap.has_shared |= !is_last_unknown;
        })?;
        Ok(Overlap { has_others: overlap.has_others || is_last_unknown, ..overlap })
    }
}

/// Whether this word in lower case is one of those that any English text may have.
pub fn is_small_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("../../../data/small-words.txt").lines().collect());
    WORDS.contains(word)
}

/// Visits each keyword in the singular, and the compound that it forms with the one before, as in "smartwatch".
fn visit_keywords(
    text: &str,
    work: &WorkBudget,
    mut visit: impl FnMut(String, Option<String>),
) -> WorkResult {
    work.spend_on_text(text, SCAN_PRICE)?;
    let mut previous = String::new();
    for word in
        text.split_whitespace().map(telling_part).flat_map(|part| part.split(|c: char| !c.is_alphanumeric()))
    {
        work.spend(WORD_STEPS)?;
        let word = word.to_lowercase();
        if word.chars().filter(|c| c.is_alphabetic()).count() < MIN_LETTERS || is_small_word(&word) {
            previous.clear();
            continue;
        }
        visit(singular(word.clone()), (!previous.is_empty()).then(|| singular(previous + &word)));
        previous = word;
    }
    Ok(())
}

/// Leaves out what unrelated things have in common: the folders of a path, the domain of an address, and the
/// ending of a file or a host.
fn telling_part(token: &str) -> &str {
    let token = token.trim_matches(|c: char| !c.is_alphanumeric());
    let name = token.rsplit(['/', '\\']).next().unwrap_or(token);
    let name = name.strip_prefix("www.").unwrap_or(name);
    name.split_once('@').or_else(|| name.rsplit_once('.')).map_or(name, |(start, _)| start)
}

/// This need not give a real word, as long as a noun and its plural give the same.
fn singular(mut word: String) -> String {
    if word.ends_with('s') && !word.ends_with("ss") && word.len() > MIN_LETTERS {
        word.pop();
    }
    if ["che", "she", "sse", "xe"].iter().any(|ending| word.ends_with(ending)) {
        word.pop();
    } else if word.ends_with("ie") {
        word.replace_range(word.len() - 2.., "y");
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_shares_a_word_only_if_that_word_says_something() {
        let work = WorkBudget::full();
        let request =
            "Please get the Batteries, two boxes and a smart watch. See /home/kim/list.txt or www.shop.com.";
        let keywords = Keywords::of([request], &work).unwrap();
        for (title, has_shared, has_others) in [
            ("AA battery", true, false),
            ("Gift box", true, true),
            ("Smartwatches", true, false),
            ("A small bat tery", true, true),
            ("bat tery", true, false),
            ("shop", true, false),
            ("The best, please", false, false),
            ("home.txt", false, true),
            ("www.bait.com", false, true),
            ("Watchdog", false, true),
            ("", false, false),
        ] {
            assert_eq!(
                keywords.overlap_with(title, &work),
                Ok(Overlap { has_shared, has_others }),
                "{title}"
            );
        }
    }
}
