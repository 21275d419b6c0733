//! Works out what matching a regular expression can cost for each byte of text.
//!
//! The `regex` crate builds a deterministic automaton as it goes, and then a byte takes a few nanoseconds. Some
//! patterns, such as `a.{50}b`, have more states than it can keep. A text can then make it follow every position
//! of the pattern that is in play, for each byte.

use foldhash::HashSet;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::util::start;
use regex_syntax::hir::{Hir, HirKind, Look};

const AUTOMATON_STEPS: u64 = 4;
/// Following one position of the pattern over one byte.
const POSITION_STEPS: u64 = 20;
/// With no more positions than this in play, there cannot be many states.
const FEW_POSITIONS: u64 = 8;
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

/// The price of a pattern that is compiled once. Returns `None` if the `regex` crate cannot read it.
pub fn steps_per_byte(pattern: &str) -> Option<u64> {
    let bound = quick_steps_per_byte(&regex_syntax::parse(pattern).ok()?);
    Some(if bound > AUTOMATON_STEPS && has_small_automaton(pattern).is_some() {
        AUTOMATON_STEPS
    } else {
        bound
    })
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
fn has_small_automaton(pattern: &str) -> Option<()> {
    let automaton =
        DFA::builder().configure(DFA::config().minimum_cache_clear_count(Some(0))).build(pattern).ok()?;
    let mut cache = automaton.create_cache();
    let bytes: Vec<_> =
        automaton.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()).collect();
    let first = automaton.start_state(&mut cache, &start::Config::new()).ok()?;
    let (mut states, mut known, mut done) = (vec![first], HashSet::from_iter([first]), 0);
    while let Some(&state) = states.get(done) {
        if states.len() > MAX_STATES || done * bytes.len() > MAX_TRANSITIONS {
            return None;
        }
        for byte in &bytes {
            let next = automaton.next_state(&mut cache, state, *byte).ok()?;
            // A search stops at the first match.
            states.extend((!next.is_dead() && !next.is_match() && known.insert(next)).then_some(next));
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
