//! Finds any of many secrets in a text, in one pass, however they are spaced out or restyled.

use super::normalized::NormalizedText;
use crate::work::{WorkBudget, WorkResult};

pub struct SecretScanner {
    with_letters: Needles,
    /// The secrets that have no letter or digit.
    of_marks: Needles,
}

impl SecretScanner {
    /// A secret of which normalizing leaves nothing is never found.
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>, work: &WorkBudget) -> WorkResult<Self> {
        let (mut with_letters, mut of_marks) = (Vec::new(), Vec::new());
        for secret in secrets {
            let NormalizedText { letters, marks } = NormalizedText::of(secret.as_ref(), work)?;
            if !letters.is_empty() {
                with_letters.push(letters.into_bytes());
            } else if !marks.is_empty() {
                of_marks.push(marks.into_bytes());
            }
        }
        Ok(Self { with_letters: Needles::new(with_letters, work)?, of_marks: Needles::new(of_marks, work)? })
    }

    pub fn are_in(&self, text: &str, work: &WorkBudget) -> WorkResult<bool> {
        if self.with_letters.sorted.is_empty() && self.of_marks.sorted.is_empty() {
            return Ok(false);
        }
        let NormalizedText { letters, marks } = NormalizedText::of(text, work)?;
        Ok(self.with_letters.are_in(letters.as_bytes(), work)?
            || self.of_marks.are_in(marks.as_bytes(), work)?)
    }
}

/// How many of a needle's first bytes the filter knows.
const PREFIX: usize = 8;
const FILTER_BITS_PER_NEEDLE: usize = 128;

/// Byte strings to search for. At each place in a text, a filter says whether a needle may start there, and a
/// binary search says whether one does. This is built anew for each call, and unlike an automaton it takes
/// little more memory than the needles themselves.
#[derive(Default)]
struct Needles {
    /// None of these starts with another, since the shorter one would be found first anyway.
    sorted: Vec<Vec<u8>>,
    /// For each length that a needle's prefix has, the mask that keeps so many bytes of a window.
    masks: Vec<u64>,
    /// It has a bit set for the hash of each prefix. Its length is a power of two.
    filter: Vec<u64>,
}

impl Needles {
    fn new(mut sorted: Vec<Vec<u8>>, work: &WorkBudget) -> WorkResult<Self> {
        let Some(levels) = sorted.len().checked_ilog2() else { return Ok(Self::default()) };
        let sorting: u64 = sorted.iter().map(|needle| comparison_steps(needle)).sum();
        work.spend(sorting * u64::from(levels + 4))?;
        sorted.sort_unstable();
        sorted.dedup_by(|longer, shorter| longer.starts_with(shorter));
        let words = (sorted.len() * FILTER_BITS_PER_NEEDLE / 64).next_power_of_two().max(32);
        let (mut masks, mut filter) = (Vec::new(), vec![0; words]);
        for needle in &sorted {
            let mask = u64::MAX >> (8 * PREFIX.saturating_sub(needle.len()));
            if !masks.contains(&mask) {
                masks.push(mask);
            }
            let (word, bit) = slot(needle.iter().take(PREFIX).rfold(0, move_back), words);
            if let Some(word) = filter.get_mut(word) {
                *word |= bit;
            }
        }
        Ok(Self { sorted, masks, filter })
    }

    fn are_in(&self, text: &[u8], work: &WorkBudget) -> WorkResult<bool> {
        if self.sorted.is_empty() {
            return Ok(false);
        }
        work.spend_each(text.len(), 2 + 2 * self.masks.len() as u64)?;
        let mut window = 0;
        for (at, byte) in text.iter().enumerate().rev() {
            window = move_back(window, byte);
            let may_start = self.masks.iter().any(|mask| {
                let (word, bit) = slot(window & mask, self.filter.len());
                self.filter.get(word).is_some_and(|word| word & bit != 0)
            });
            if may_start && self.start(text.get(at..).unwrap_or_default(), work)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the text starts with a needle. The search is written out so that its steps never vary.
    fn start(&self, text: &[u8], work: &WorkBudget) -> WorkResult<bool> {
        let mut candidates = self.sorted.as_slice();
        while let (before, [needle, after @ ..]) = candidates.split_at(candidates.len() / 2) {
            work.spend(comparison_steps(needle))?;
            candidates = match text.get(..needle.len()).unwrap_or(text).cmp(needle) {
                std::cmp::Ordering::Equal => return Ok(true),
                std::cmp::Ordering::Less => before,
                std::cmp::Ordering::Greater => after,
            };
        }
        Ok(false)
    }
}

fn comparison_steps(needle: &[u8]) -> u64 {
    20 + needle.len() as u64 / 8
}

/// A window holds the next eight bytes of a text, with the first one lowest. This moves it back by one byte.
fn move_back(window: u64, byte: &u8) -> u64 {
    window << 8 | u64::from(*byte)
}

/// The word of the filter and the bit in it that stand for a prefix.
fn slot(prefix: u64, words: usize) -> (usize, u64) {
    let hash = (prefix ^ prefix >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 32) as usize & (words - 1), 1 << (hash >> 58))
}
