//! One task's replies in one run: each goes through the `format` gate again.

use std::collections::VecDeque;

use taskgate_core::policy::Policy;
use taskgate_core::{Delivery, Enforcement, ReplyRecord};

use super::{Caveat, Caveats, FateKind};

/// A retry never comes if its request fails, so only this many are waited for.
const MAX_AWAITED: usize = 1024;

/// The retries that were asked for at the time: the attempt of each, and whether this run asks too.
#[derive(Default)]
pub(super) struct Retries(VecDeque<(u32, bool)>);

impl Retries {
    /// What becomes of a recorded reply in this run.
    pub(super) fn judge(
        &mut self,
        policy: &Policy,
        kind: &str,
        enforcement: Enforcement,
        replied: &ReplyRecord,
        caveats: &mut Caveats,
    ) -> FateKind {
        let awaited = self.0.iter().rposition(|(attempt, _)| *attempt == replied.attempt);
        let is_asked_for = awaited.and_then(|at| self.0.remove(at)).is_none_or(|(_, asks)| asks);
        let now = match policy.reply_contract(kind) {
            _ if !is_asked_for => FateKind::NotAskedFor,
            None => FateKind::Delivered,
            Some(contract) => {
                let is_broken = contract.is_broken_by(&replied.lines).unwrap_or_else(|| {
                    if replied.policy != policy.hash {
                        caveats.note(Caveat::ReplyNotRecorded);
                    }
                    replied.outcome.is_broken()
                });
                FateKind::Reply(contract.delivery(is_broken, replied.attempt, enforcement))
            }
        };
        let asks = now == FateKind::Reply(Delivery::AskedAgain);
        if replied.outcome == Delivery::AskedAgain {
            self.0.drain(..self.0.len().saturating_sub(MAX_AWAITED - 1));
            self.0.push_back((replied.attempt.saturating_add(1), asks));
        } else if asks {
            caveats.note(Caveat::RetryNotRecorded);
        }
        now
    }
}
