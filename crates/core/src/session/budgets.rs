//! How much of each of a task's limits has been used, for people who look at the task.

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::Session;
use crate::gates::budget;
use crate::json;
use crate::ledger::{LedgerReader, LedgerSource};
use crate::policy::{BudgetLimit, Glob, Policy};

pub struct BudgetUse<'p> {
    /// The key under `allow`, which may be a glob.
    pub action: &'p str,
    pub limit: &'p BudgetLimit,
    /// Whether a person is asked past this limit. Otherwise the call is refused.
    pub asks: bool,
    /// This is `None` if it is a fact, or if the task lacks it.
    pub most: Option<Decimal>,
    /// This is `None` if there is no single total, as for a glob or a limit with `per`.
    pub used: Option<Decimal>,
}

impl Session {
    /// The limits in the grants of the task's own kind.
    pub fn budgets<'p>(
        &self,
        policy: &'p Policy,
        ledgers: &dyn LedgerSource,
        now: Timestamp,
    ) -> Vec<BudgetUse<'p>> {
        let (shared, mut budgets) = (LedgerReader::new(Some(ledgers), self.subject(), now), Vec::new());
        for (action, granted) in policy.tasks.get(&self.opened.kind).iter().flat_map(|kind| kind.allow.iter())
        {
            for grant in &granted.grants {
                budgets.extend(grant.all_limits().enumerate().map(|(index, limit)| {
                    let has_one_total = limit.meter.per.is_none() && Glob::of(action).is_none();
                    BudgetUse {
                        action,
                        limit,
                        asks: index >= grant.limits.len(),
                        most: limit.bound.number_in(self).and_then(json::decimal),
                        used: has_one_total
                            .then(|| budget::used(self, &shared, action, limit, "").ok())
                            .flatten(),
                    }
                }));
            }
        }
        budgets
    }
}
