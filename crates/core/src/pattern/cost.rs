//! Works out what a regular expression can cost: to compile, and for each byte of text.
//!
//! The `regex` crate builds a deterministic automaton as it goes, and then a byte takes a few nanoseconds. Some
//! patterns, such as `a.{50}b`, have more states than it can keep. A text can then make it follow every position
//! of the pattern that is in play, for each byte.

use foldhash::HashSet;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::start;
use regex_syntax::hir::{Hir, HirKind, Look};

const AUTOMATON_STEPS: u64 = 4;
/// Following one position of the pattern over one byte.
const POSITION_STEPS: u64 = 20;
/// With no more positions than this in play, there cannot be many states.
const FEW_POSITIONS: u64 = 8;
/// Looking up a Unicode class such as `\pL`.
const CLASS_STEPS: u64 = 100_000;
/// Folding the case of a class, which may span all of Unicode.
const FOLD_STEPS: u64 = 12_000_000;
pub const STEPS_PER_COMPILED_BYTE: u64 = 25;
const MAX_STATES: usize = 4_096;
const MAX_TRANSITIONS: usize = 65_536;

/// An upper bound that takes no time to work out, for a pattern that a call brings.
pub fn quick_steps_per_byte(pattern: &Hir) -> u64 {
    let positions = positions_in_play(pattern, &mut true);
    // The automaton cannot tell where a word ends in text that is not ASCII.
    let has_automaton = !pattern.properties().look_set().contains_word_unicode();
    if has_automaton && positions <= FEW_POSITIONS {
        return AUTOMATON_STEPS;
    }
    positions.saturating_add(3).saturating_mul(POSITION_STEPS)
}

/// What is done with a pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SearchKind {
    IsMatch,
    /// This goes on after the first match, to see how long it gets.
    Find,
    FindInAscii,
}

/// The price of testing a pattern that is compiled once. Returns `None` if the `regex` crate cannot read it.
pub fn steps_per_byte(pattern: &str) -> Option<u64> {
    steps_per_byte_of(SearchKind::IsMatch, pattern)
}

pub(super) fn steps_per_byte_of(search: SearchKind, pattern: &str) -> Option<u64> {
    let bound = quick_steps_per_byte(&regex_syntax::parse(pattern).ok()?);
    let is_cheap = bound == AUTOMATON_STEPS || has_small_automaton(search, pattern).is_some();
    Some(if is_cheap { AUTOMATON_STEPS } else { bound })
}

/// The price of parsing a pattern twice, which is worked out from its text alone.
pub fn parsing_steps(source: &str) -> u64 {
    let classes = source.matches(r"\p").count() + source.matches(r"\P").count();
    let flags = source.split("(?").skip(1).filter_map(|rest| rest.split([':', ')', '<']).next());
    let may_ignore_case = flags.into_iter().any(|flags| flags.contains('i'));
    // Only a class with a negation, an escape or a character that is not ASCII can be wide.
    let may_be_wide = source.contains(['^', '\\']) || !source.is_ascii();
    let foldable = classes + source.matches('[').count();
    let folded = if may_ignore_case && may_be_wide { foldable } else { 0 };
    50_000 + 3_000 * source.len() as u64 + CLASS_STEPS * classes as u64 + FOLD_STEPS * folded as u64
}

/// The price of compiling a pattern of the policy's once more.
pub fn compiling_steps(source: &str) -> u64 {
    let size = NFA::new(source).map_or(0, |compiled| compiled.memory_usage());
    parsing_steps(source) / 2 + STEPS_PER_COMPILED_BYTE * size as u64
}

/// How many positions a search can be at together. `is_loose` says whether this part of the pattern can start at
/// more than one place in the text, and is then set for the part that follows.
fn positions_in_play(pattern: &Hir, is_loose: &mut bool) -> u64 {
    match pattern.kind() {
        HirKind::Look(Look::Start) => {
            *is_loose = false;
            0
        }
        HirKind::Empty | HirKind::Look(_) => 0,
        HirKind::Literal(literal) if *is_loose => literal.0.len() as u64,
        HirKind::Literal(_) | HirKind::Class(_) => 1,
        HirKind::Capture(group) => positions_in_play(&group.sub, is_loose),
        HirKind::Concat(parts) => {
            parts.iter().map(|it| positions_in_play(it, is_loose)).fold(0, u64::saturating_add)
        }
        HirKind::Alternation(choices) => {
            let was_loose = std::mem::replace(is_loose, true);
            choices.iter().map(|it| positions_in_play(it, &mut { was_loose })).fold(0, u64::saturating_add)
        }
        HirKind::Repetition(repetition) => {
            let was_loose = *is_loose;
            let once = positions_in_play(&repetition.sub, is_loose);
            let copies = u64::from(repetition.max.unwrap_or(repetition.min).max(1));
            // If each copy has one place to start, only one of them is in play at a time.
            let copies_overlap = was_loose || *is_loose;
            *is_loose = copies_overlap || repetition.max != Some(repetition.min);
            if copies_overlap { once.saturating_mul(copies) } else { once }
        }
    }
}

/// Builds the whole automaton, and gives up if it is large.
fn has_small_automaton(search: SearchKind, pattern: &str) -> Option<()> {
    let is_ascii = search == SearchKind::FindInAscii;
    let config = DFA::config().minimum_cache_clear_count(Some(0)).unicode_word_boundary(is_ascii);
    let automaton = DFA::builder().configure(config).build(pattern).ok()?;
    let mut cache = automaton.create_cache();
    let bytes = automaton.byte_classes().representatives(..).filter_map(|unit| unit.as_u8());
    let bytes: Vec<_> = bytes.filter(|byte| byte.is_ascii() || !is_ascii).collect();
    let first = automaton.start_state(&mut cache, &start::Config::new()).ok()?;
    let (mut states, mut known, mut done) = (vec![first], HashSet::from_iter([first]), 0);
    while let Some(&state) = states.get(done) {
        if states.len() > MAX_STATES || done * bytes.len() > MAX_TRANSITIONS {
            return None;
        }
        for byte in &bytes {
            let next = automaton.next_state(&mut cache, state, *byte).ok()?;
            let stops = next.is_dead() || (next.is_match() && search == SearchKind::IsMatch);
            states.extend((!stops && known.insert(next)).then_some(next));
        }
        done += 1;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_with_very_many_states_is_dear() {
        let uuid = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$";
        for pattern in
            ["^[A-Za-z0-9+/=]*$", "^.{1,5000}$", "^[^@]{1,64}@[a-z.]{1,255}$", "password|secret", uuid]
        {
            assert_eq!(steps_per_byte(pattern), Some(AUTOMATON_STEPS), "{pattern}");
        }
        for pattern in ["a.{50}b", "^[ab]*a[ab]{50}$"] {
            assert!(steps_per_byte(pattern) > Some(50 * POSITION_STEPS), "{pattern}");
        }
        assert_eq!(steps_per_byte("(?=a)"), None);
    }
}
