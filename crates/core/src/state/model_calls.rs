//! Matches the tool results in a model client's history with the calls that were released to that client.
//!
//! A provider's id is not enough, because some servers name every call `call_0`, and each request repeats the
//! old results. So the results under each id are counted. A result belongs to a call only if it is the only
//! new one since that call, and no other call with the same id was waiting.

use std::collections::HashMap;

use crate::digest::Digest;
use crate::event::HistoryRecord;

/// How many ids one task keeps track of. Results under later ids are matched with no call.
const MAX_IDS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct ModelCalls(HashMap<Digest, IdState>);

#[derive(Clone, Copy, Debug, Default)]
struct IdState {
    results: usize,
    unanswered: Unanswered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Unanswered {
    #[default]
    None,
    Call(u64),
    /// Two calls waited at once, so it is no longer known which call a result belongs to.
    Several,
}

impl ModelCalls {
    pub(super) fn released(&mut self, id: Digest, n: u64) {
        if let Some(state) = self.entry(id) {
            state.unanswered =
                if state.unanswered == Unanswered::None { Unanswered::Call(n) } else { Unanswered::Several };
        }
    }

    pub(super) fn apply_history(&mut self, history: &HistoryRecord) {
        for &(id, results) in &history.results {
            if let Some(state) = self.entry(id) {
                state.results = results;
                if state.unanswered != Unanswered::Several {
                    state.unanswered = Unanswered::None;
                }
            }
        }
    }

    pub(super) fn id_count(&self) -> usize {
        self.0.len()
    }

    fn entry(&mut self, id: Digest) -> Option<&mut IdState> {
        if self.0.len() < MAX_IDS { Some(self.0.entry(id).or_default()) } else { self.0.get_mut(&id) }
    }

    /// Takes the ids of a history's results, in order. Returns what is new in that history, and for each new
    /// result that belongs to a call, its place in `ids` and the call's number.
    pub fn read(&self, ids: &[Digest]) -> (HistoryRecord, Vec<(usize, u64)>) {
        let mut counted = indexmap::IndexMap::<Digest, (usize, usize)>::new();
        for (at, id) in ids.iter().enumerate() {
            let (count, last) = counted.entry(*id).or_default();
            (*count, *last) = (*count + 1, at);
        }
        let (mut history, mut matched) = (HistoryRecord::default(), Vec::new());
        let mut room = 0..MAX_IDS.saturating_sub(self.0.len());
        for (id, (count, last)) in counted {
            let state = self.0.get(&id).copied().or_else(|| room.next().map(|_| IdState::default()));
            let Some(IdState { results, unanswered }) = state.filter(|state| count > state.results) else {
                continue;
            };
            history.results.push((id, count));
            if let Unanswered::Call(n) = unanswered
                && count == results + 1
            {
                matched.push((last, n));
            }
        }
        (history, matched)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_history(calls: &mut ModelCalls, ids: &[&str]) -> Vec<(usize, u64)> {
        let (history, matched) = calls.read(&ids.iter().map(Digest::of).collect::<Vec<_>>());
        calls.apply_history(&history);
        matched
    }

    #[test]
    fn a_reused_id_ties_only_the_result_that_is_new() {
        let mut calls = ModelCalls::default();
        assert_eq!(read_history(&mut calls, &["call_0"]), [], "it is from before the task");
        calls.released(Digest::of("call_0"), 1);
        assert_eq!(read_history(&mut calls, &["call_0"]), [], "the same request was sent again");
        assert_eq!(read_history(&mut calls, &["call_0", "other", "call_0"]), [(2, 1)]);
        calls.released(Digest::of("call_0"), 2);
        assert_eq!(read_history(&mut calls, &["call_0", "call_0"]), []);
        assert_eq!(read_history(&mut calls, &["call_0"; 3]), [(2, 2)]);
        assert_eq!(read_history(&mut calls, &["call_0"; 4]), []);
    }

    #[test]
    fn two_waiting_calls_or_two_new_results_tie_nothing() {
        let mut calls = ModelCalls::default();
        for (id, n) in [("a", 1), ("a", 2), ("b", 3)] {
            calls.released(Digest::of(id), n);
        }
        assert_eq!(read_history(&mut calls, &["a", "b", "b"]), []);
        calls.released(Digest::of("a"), 4);
        assert_eq!(read_history(&mut calls, &["a", "a"]), []);
    }
}
