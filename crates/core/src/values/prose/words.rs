//! Finds a string that stands whole in one of some texts, exactly as it is written.

use std::borrow::Cow;

use memchr::arch::all::packedpair::Pair;
use memchr::{memchr_iter, memmem};

use super::edges::{EDGE_STEPS, SCAN_PRICE, can_end, can_start, tokens};
use crate::values::hash_index::{ENTRY_STEPS, HashIndex, LOOKUP_STEPS, hash};
use crate::work::{Price, WorkBudget, WorkResult};

/// How many values are searched for by scanning. Building the index costs more than this many scans.
const SCANS: usize = 8;
/// Trying one place in a scan, which compares only the start of the value.
const PLACE_STEPS: u64 = 15;
const START_BYTES: usize = 16;
/// Searching a text of about its own length for a value.
const NEEDLE_PRICE: Price = Price::new(100, 10, 0);

/// It must be given the same texts each time.
#[derive(Default)]
pub(super) struct WordSearch {
    scans: usize,
    /// Where each token is: the position of its text, and its offset there.
    places: Option<HashIndex<(usize, usize)>>,
}

impl WordSearch {
    pub(super) fn finds(&mut self, words: &str, texts: &[Cow<str>], work: &WorkBudget) -> WorkResult<bool> {
        work.spend_on_text(words, Price::new(100, 2, 0))?;
        if words.trim().is_empty() {
            return Ok(false);
        }
        if self.scans < SCANS {
            self.scans += 1;
            return scan(words, texts, work);
        }
        let places = match &self.places {
            Some(places) => places,
            None => self.places.insert(index(texts, work)?),
        };
        look_up(words, texts, places, work)
    }
}

/// Tries each place that has the value's rarest byte. A ready-made search is as fast on ordinary text, but it would
/// have to be paid for as if every text were its worst.
fn scan(words: &str, texts: &[Cow<str>], work: &WorkBudget) -> WorkResult<bool> {
    let needle = words.as_bytes();
    let offset = Pair::new(needle).map_or(0, |rarest| usize::from(rarest.index1()));
    let (Some(&rarest), start) = (needle.get(offset), needle.get(..START_BYTES).unwrap_or(needle)) else {
        return Ok(false);
    };
    for text in texts {
        work.spend_on_text(text, Price::new(20, 0, 0))?;
        let mut read_to = 0;
        for at in memchr_iter(rarest, text.as_bytes().get(offset..).unwrap_or_default()) {
            work.spend(PLACE_STEPS)?;
            let rest = text.as_bytes().get(at..).unwrap_or_default();
            if at < read_to || !rest.starts_with(start) {
                continue;
            }
            work.spend_on_text(words, Price::new(EDGE_STEPS, 0, 0))?;
            if rest.starts_with(needle) {
                read_to = at + needle.len();
                if can_start(text, at) && can_end(text, read_to) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

fn index(texts: &[Cow<str>], work: &WorkBudget) -> WorkResult<HashIndex<(usize, usize)>> {
    let mut entries = Vec::new();
    for (position, text) in texts.iter().enumerate() {
        work.spend_on_text(text, SCAN_PRICE)?;
        for (at, token) in tokens(text) {
            work.spend(ENTRY_STEPS)?;
            entries.push((hash(token), (position, at)));
        }
    }
    Ok(HashIndex::new(entries))
}

/// Tries each place of the value's rarest token, and gives the answer that [`scan`] would.
fn look_up(
    words: &str,
    texts: &[Cow<str>],
    places: &HashIndex<(usize, usize)>,
    work: &WorkBudget,
) -> WorkResult<bool> {
    work.spend_on_text(words, SCAN_PRICE)?;
    work.spend_each(tokens(words).count(), LOOKUP_STEPS)?;
    let choices = tokens(words).map(|(offset, token)| (offset, places.get(hash(token))));
    let Some((offset, candidates)) = choices.min_by_key(|(_, candidates)| candidates.len()) else {
        return scan(words, texts, work);
    };
    for (position, token_at) in candidates {
        work.spend_on_text(words, Price::new(EDGE_STEPS, 0, 0))?;
        let (Some(text), Some(at)) = (texts.get(*position), token_at.checked_sub(offset)) else { continue };
        let end = at + words.len();
        if text.get(at..end) != Some(words) || !can_start(text, at) || !can_end(text, end) {
            continue;
        }
        // A scan passes over an occurrence that overlaps an earlier one, so only a scan can say if that one counts.
        let earlier = text.as_bytes().get(at.saturating_sub(words.len() - 1)..end - 1).unwrap_or_default();
        work.spend_on_text(words, NEEDLE_PRICE)?;
        if memmem::find(earlier, words.as_bytes()).is_none() || scan(words, std::slice::from_ref(text), work)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
