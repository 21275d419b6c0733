//! Ties the tool results in a model client's history to the calls that were released to it.
//!
//! A provider's id alone will not do: some servers call every call `call_0`, and each request
//! repeats the old results. So results are counted for each id, and one belongs to a call only if
//! it is the one result to appear since that call, and no other call with its id was waiting.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// How many ids one task follows. Results under later ones are tied to nothing.
const MAX_IDS: usize = 10_000;

/// A client's history holds more results under these ids than any before it. This is the journal's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The digest of each id, and how many results it now has.
    pub results: Vec<(Digest, usize)>,
}

#[derive(Clone, Debug, Default)]
pub struct Ties(HashMap<Digest, Tie>);

#[derive(Clone, Copy, Debug, Default)]
struct Tie {
    results: usize,
    waiting: Waiting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Waiting {
    #[default]
    None,
    Call(u64),
    /// Two calls waited at once, so no later result can be told from theirs.
    Several,
}

impl Ties {
    pub(super) fn released(&mut self, id: Digest, n: u64) {
        if let Some(tie) = self.entry(id) {
            tie.waiting = if tie.waiting == Waiting::None { Waiting::Call(n) } else { Waiting::Several };
        }
    }

    pub(super) fn heard(&mut self, history: &History) {
        for &(id, results) in &history.results {
            if let Some(tie) = self.entry(id) {
                tie.results = results;
                tie.waiting = if tie.waiting == Waiting::Several { Waiting::Several } else { Waiting::None };
            }
        }
    }

    fn entry(&mut self, id: Digest) -> Option<&mut Tie> {
        if self.0.len() < MAX_IDS { Some(self.0.entry(id).or_default()) } else { self.0.get_mut(&id) }
    }

    /// Takes the ids of a history's results, in order. Gives what is new in it, and for each new
    /// result that belongs to a call, its place in `ids` and the call's number.
    pub fn read(&self, ids: &[Digest]) -> (History, Vec<(usize, u64)>) {
        let mut counted = indexmap::IndexMap::<Digest, (usize, usize)>::new();
        for (at, id) in ids.iter().enumerate() {
            let (count, last) = counted.entry(*id).or_default();
            (*count, *last) = (*count + 1, at);
        }
        let (mut news, mut tied) = (History::default(), Vec::new());
        let mut room = 0..MAX_IDS.saturating_sub(self.0.len());
        for (id, (count, last)) in counted {
            let tie = self.0.get(&id).copied().or_else(|| room.next().map(|_| Tie::default()));
            let Some(Tie { results, waiting }) = tie.filter(|tie| count > tie.results) else { continue };
            news.results.push((id, count));
            if let Waiting::Call(n) = waiting
                && count == results + 1
            {
                tied.push((last, n));
            }
        }
        (news, tied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(ties: &mut Ties, ids: &[&str]) -> Vec<(usize, u64)> {
        let (news, tied) = ties.read(&ids.iter().map(Digest::of).collect::<Vec<_>>());
        ties.heard(&news);
        tied
    }

    #[test]
    fn a_reused_id_ties_only_the_result_that_is_new() {
        let mut ties = Ties::default();
        assert_eq!(hear(&mut ties, &["call_0"]), [], "it is from before the task");
        ties.released(Digest::of("call_0"), 1);
        assert_eq!(hear(&mut ties, &["call_0"]), [], "the same request was sent again");
        assert_eq!(hear(&mut ties, &["call_0", "other", "call_0"]), [(2, 1)]);
        ties.released(Digest::of("call_0"), 2);
        assert_eq!(hear(&mut ties, &["call_0", "call_0"]), []);
        assert_eq!(hear(&mut ties, &["call_0"; 3]), [(2, 2)]);
        assert_eq!(hear(&mut ties, &["call_0"; 4]), []);
    }

    #[test]
    fn two_waiting_calls_or_two_new_results_tie_nothing() {
        let mut ties = Ties::default();
        for (id, n) in [("a", 1), ("a", 2), ("b", 3)] {
            ties.released(Digest::of(id), n);
        }
        assert_eq!(hear(&mut ties, &["a", "b", "b"]), []);
        ties.released(Digest::of("a"), 4);
        assert_eq!(hear(&mut ties, &["a", "a"]), []);
    }
}
