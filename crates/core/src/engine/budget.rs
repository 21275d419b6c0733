//! The `budget` gate: a task's counts and totals, in exact decimals.

use std::cmp::Ordering;
use std::collections::HashMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::finding::Finding;
use super::matcher::Miss;
use super::{Call, Case, Gate, Reason, Verdict};
use crate::digest::Digest;
use crate::json;
use crate::policy::{Action, Approve, Grant, Limit, Meter};

/// What an allowed call takes from the budget. It is recorded apart from the arguments, which may
/// be hidden.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    pub calls: u64,
    /// One for each meter that any of the action's grants reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub totals: Vec<Metered>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metered {
    #[serde(flatten)]
    meter: Meter,
    /// A digest of the `per` argument's value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    key: String,
    #[serde(with = "rust_decimal::serde::str")]
    amount: Decimal,
}

/// What one action has used in one task.
#[derive(Clone, Debug, Default)]
pub(super) struct Spent {
    calls: u64,
    meters: Vec<(Meter, Dial)>,
}

#[derive(Clone, Debug, Default)]
struct Dial {
    /// Fewer than the action's calls if a reload added the meter after some of them.
    calls: u64,
    sums: HashMap<String, Decimal>,
}

impl Spent {
    pub(super) fn charge(&mut self, charge: &Charge) {
        self.book(charge, u64::saturating_add, Decimal::saturating_add);
    }

    pub(super) fn refund(&mut self, charge: &Charge) {
        self.book(charge, u64::saturating_sub, Decimal::saturating_sub);
    }

    fn book(&mut self, charge: &Charge, count: fn(u64, u64) -> u64, sum: fn(Decimal, Decimal) -> Decimal) {
        self.calls = count(self.calls, charge.calls);
        for Metered { meter, key, amount } in &charge.totals {
            if !self.meters.iter().any(|(known, _)| known == meter) {
                self.meters.push((meter.clone(), Dial::default()));
            }
            for (_, dial) in self.meters.iter_mut().filter(|(known, _)| known == meter) {
                dial.calls = count(dial.calls, charge.calls);
                let total = dial.sums.entry(key.clone()).or_default();
                *total = sum(*total, *amount);
            }
        }
    }

    /// `None` if some of the action's calls were not metered so.
    fn total(&self, meter: &Meter, key: &str) -> Option<Decimal> {
        match self.meters.iter().find(|(known, _)| known == meter) {
            _ if *meter == Meter::default() => Some(self.calls.into()),
            Some((_, dial)) => {
                (dial.calls == self.calls).then(|| dial.sums.get(key).copied().unwrap_or_default())
            }
            None => (self.calls == 0).then_some(Decimal::ZERO),
        }
    }
}

impl Meter {
    /// `None` if the amount is missing, negative, no number, or too long to add exactly.
    fn amount(&self, args: &Value) -> Option<Decimal> {
        let Some(argument) = &self.of else { return Some(Decimal::ONE) };
        json::decimal(args.get(argument)?.as_number()?).filter(|amount| *amount >= Decimal::ZERO)
    }

    /// Spellings that a tool might take for one record share a total: `7`, `"007"`, `"a-1"` and `"A-1"`.
    fn key(&self, args: &Value) -> Option<String> {
        let Some(argument) = &self.per else { return Some(String::new()) };
        let folded: String =
            json::fold(json::scalar_text(args.get(argument)?)?.trim().trim_start_matches('0')).collect();
        Digest::of(folded).hex().as_str().get(..32).map(str::to_owned)
    }
}

impl<'a> Case<'a> {
    pub(super) fn budget(&self, grant: &'a Grant, call: &Call) -> Result<(), Finding> {
        for limit in &grant.limits {
            if self.against(Gate::Budget, limit, call)?.is_gt() {
                let what = limit
                    .meter
                    .of
                    .as_ref()
                    .map_or("calls to".to_owned(), |amount| format!("more `{amount}` for"));
                let scope =
                    limit.meter.per.as_ref().map_or(String::new(), |per| format!(" with this `{per}`"));
                let message = format!("This task has no budget for {what} `{}`{scope}.", call.action);
                return Err(Finding::new(Reason::BudgetSpent, message));
            }
        }
        // An amount that cannot be counted is refused, not put to a person.
        let Approve::OverTotal(limits) = &grant.approve else { return Ok(()) };
        limits.iter().try_for_each(|limit| self.with_this_call(&limit.meter, call).map(drop))
    }

    /// Where the total, with this call in it, stands to the limit.
    pub(super) fn against(&self, gate: Gate, limit: &'a Limit, call: &Call) -> Result<Ordering, Finding> {
        if self.hides(&limit.meter) {
            let recorded = self
                .hidden
                .and_then(|hidden| hidden.verdict(gate, self.policy))
                .unwrap_or(Verdict::Undecided);
            return Finding::recorded(recorded).map(|()| Ordering::Less);
        }
        let total = self.with_this_call(&limit.meter, call)?;
        match self.bound(&limit.bound) {
            // A limit that no decimal holds is far above every total, or next to nothing.
            Ok(bound) => Ok(json::decimal(bound)
                .map_or(if bound.as_f64() > Some(1.0) { Ordering::Less } else { Ordering::Greater }, |it| {
                    total.cmp(&it)
                })),
            Err(Miss::Unchecked(verdict)) => Err(Finding::unchecked(verdict, "The budget")),
            Err(_) => Ok(Ordering::Greater),
        }
    }

    fn with_this_call(&self, meter: &Meter, call: &Call) -> Result<Decimal, Finding> {
        if self.hides(meter) {
            return Ok(Decimal::ZERO);
        }
        let refuse = |message: String| Finding::new(Reason::BudgetSpent, message);
        let (of, per) = (meter.of.as_deref().unwrap_or_default(), meter.per.as_deref().unwrap_or_default());
        let uncountable = || {
            refuse(format!("`{of}` counts against a budget, so it must be a plain number, and not negative."))
        };
        let amount = meter.amount(&call.args).ok_or_else(uncountable)?;
        let key = meter
            .key(&call.args)
            .ok_or_else(|| refuse(format!("A budget is kept for each `{per}`, so it must be given.")))?;
        let before =
            self.task.spent(&call.action).map_or(Some(Decimal::ZERO), |spent| spent.total(meter, &key));
        let before = before.ok_or_else(|| {
            refuse(
                "This task's earlier calls were made before this budget was, and cannot be counted."
                    .to_owned(),
            )
        })?;
        // A sum with more digits than a decimal holds would be rounded.
        before
            .checked_add(amount)
            .filter(|sum| *sum - before == amount && *sum - amount == before)
            .ok_or_else(uncountable)
    }

    fn hides(&self, meter: &Meter) -> bool {
        let mut read = meter.of.iter().chain(&meter.per).filter_map(|argument| self.args.get(argument));
        self.hidden.is_some_and(|hidden| read.any(|value| hidden.is_in(value)))
    }

    /// Every grant's meters count the call, whichever grant it goes by.
    pub(super) fn charge(&self, action: Option<&Action>, call: &Call) -> Charge {
        let metered = action.into_iter().flat_map(|action| &action.meters).map(|meter| {
            let recorded = self
                .hidden
                .filter(|_| self.hides(meter))
                .and_then(|hidden| hidden.charge()?.totals.iter().find(|it| it.meter == *meter));
            recorded.cloned().unwrap_or_else(|| Metered {
                meter: meter.clone(),
                key: meter.key(&call.args).unwrap_or_default(),
                amount: meter.amount(&call.args).unwrap_or_default(),
            })
        });
        Charge { calls: 1, totals: metered.collect() }
    }
}
