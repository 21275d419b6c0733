//! Takes one task's recorded replies through the `format` gate again, in one run.

use std::collections::VecDeque;

use taskgate_core::policy::Policy;
use taskgate_core::{Delivery, Enforcement, ReplyRecord};

use super::{Caveat, Caveats, FateKind};

/// A retry never comes if its request fails, so only this many are waited for.
const MAX_AWAITED: usize = 1024;

/// The retries that were asked for at the time. Each has its attempt number, and whether this run asks for it
/// too.
#[derive(Default)]
pub(super) struct Retries(VecDeque<(u32, bool)>);

impl Retries {
    /// Returns what becomes of a recorded reply in this run.
    pub(super) fn judge(
        &mut self,
        policy: &Policy,
        kind: &str,
        enforcement: Enforcement,
        reply: &ReplyRecord,
        caveats: &mut Caveats,
    ) -> FateKind {
        let awaited = self.0.iter().rposition(|(attempt, _)| *attempt == reply.attempt);
        let is_asked_for = awaited.and_then(|at| self.0.remove(at)).is_none_or(|(_, asks)| asks);
        let now = match policy.reply_contract(kind) {
            _ if !is_asked_for => FateKind::NotAskedFor,
            None => FateKind::Delivered,
            Some(contract) => {
                let is_broken = contract.is_broken_by(&reply.lines).unwrap_or_else(|| {
                    if reply.policy != policy.hash {
                        caveats.note(Caveat::ReplyNotRecorded);
                    }
                    reply.outcome.is_broken()
                });
                FateKind::Reply(contract.delivery(is_broken, reply.attempt, enforcement))
            }
        };
        let asks = now == FateKind::Reply(Delivery::AskedAgain);
        if reply.outcome == Delivery::AskedAgain {
            self.0.drain(..self.0.len().saturating_sub(MAX_AWAITED - 1));
            self.0.push_back((reply.attempt.saturating_add(1), asks));
        } else if asks {
            caveats.note(Caveat::RetryNotRecorded);
        }
        now
    }
}
