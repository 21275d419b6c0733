//! The `budget` gate: with this call, the task stays within its counts and totals.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use rust_decimal::Decimal;
use serde_json::Value;

use super::{GateInput, GateResult, Objection};
use crate::call::Call;
use crate::digest::Digest;
use crate::event::{Charge, LedgerCharge, Meter, MeterCharge};
use crate::json;
use crate::ledger::{LedgerReader, LedgerSource};
use crate::matchers::NoMatch;
use crate::policy::{Across, ApprovalRule, BudgetLimit, Grant};
use crate::state::TaskState;
use crate::verdict::{Reason, Verdict};
use crate::work::Price;

/// Folding a `per` argument and hashing it, once for the check and once for the charge.
const KEY_PRICE: Price = Price::new(500, 10, 50);

pub(super) fn check(input: &GateInput, grant: &Grant) -> GateResult {
    let mut result = Ok(());
    for limit in &grant.limits {
        if reads_unknown(input, &limit.meter) {
            let known = input.known.and_then(|known| known.budget.clone());
            result = known.unwrap_or_else(|| Objection::unless_passed(Verdict::Undecided));
        } else if exceeds(input, limit)? {
            let Meter { of, per } = &limit.meter;
            let what = of.as_ref().map_or("calls to".to_owned(), |amount| format!("more `{amount}` for"));
            let scope = per.as_ref().map_or(String::new(), |per| format!(" with this `{per}`"));
            let whose = match limit.across {
                Across::Task => "This task has",
                Across::Subject => "This user has",
                Across::All => "All tasks together have",
            };
            let window = limit.window.map(SignedDuration::from_millis);
            let when = window.map_or(String::new(), |window| format!(" within {window:#}"));
            return Err(spent(format!("{whose} no budget for {what} `{}`{scope}{when}.", input.call.action)));
        }
    }
    // An amount that cannot be counted is refused here, so that it is never put to a person.
    let ApprovalRule::OverTotal(limits) = &grant.approve else { return result };
    for limit in limits {
        if !reads_unknown(input, &limit.meter) {
            total_with_call(input, limit)?;
        } else if let Some(known) = input.known.and_then(|known| known.budget.clone()) {
            result = known;
        }
    }
    result
}

/// Whether this call takes the total past the limit.
pub(super) fn exceeds(input: &GateInput, limit: &BudgetLimit) -> GateResult<bool> {
    if reads_unknown(input, &limit.meter) {
        return Objection::unless_passed(Verdict::Undecided).map(|()| true);
    }
    let total = total_with_call(input, limit)?;
    match limit.bound.number(&input.matching) {
        // A limit that no decimal can hold is either far above every total, or next to nothing.
        Ok(bound) => Ok(json::decimal(bound).map_or(bound.as_f64() <= Some(1.0), |bound| total > bound)),
        Err(NoMatch::Unchecked(verdict)) => Err(Objection::unchecked(verdict, "The budget")),
        Err(_) => Ok(true),
    }
}

/// The meters and ledgers of every grant count the call, whichever grant allowed it.
pub(super) fn charge(input: &GateInput) -> Charge {
    let (args, Some(action)) = (&input.call.args, input.action) else {
        return Charge { calls: 1, ..Charge::default() };
    };
    let known = match input.matching.distance {
        0 => input.known.and_then(|known| known.charge.as_ref()),
        _ => input.known_ancestor().and_then(|known| known.charge.as_ref()),
    };
    let totals = action.meters.iter().map(|meter| {
        let known = known.filter(|_| reads_unknown(input, meter));
        known.and_then(|charge| charge.totals.iter().find(|it| it.meter == *meter).cloned()).unwrap_or_else(
            || {
                let (key, amount) =
                    (key(meter, args).unwrap_or_default(), amount(meter, args).unwrap_or_default());
                MeterCharge { meter: meter.clone(), key, amount }
            },
        )
    });
    let mut charge = Charge { calls: 1, totals: totals.collect(), ..Charge::default() };
    if let Some(known) = known.filter(|_| action.ledgers.iter().any(|(meter, _)| reads_unknown(input, meter)))
    {
        return Charge { totals: charge.totals, ..known.clone() };
    }
    for (meter, across) in &action.ledgers {
        let list = if *across == Across::Task { &mut charge.own_ledgers } else { &mut charge.ledgers };
        list.extend(ledger_charge(input, meter, *across));
    }
    charge
}

/// A ledger must keep a charge for as long as any kind of task adds it up.
fn ledger_charge(input: &GateInput, meter: &Meter, across: Across) -> Option<LedgerCharge> {
    let Call { action, args } = input.call;
    let amount = amount(meter, args).filter(|amount| !amount.is_zero())?;
    let ledger = ledger_name(input.matching.task, action, meter, across, &key(meter, args)?)?;
    let grants =
        input.policy.tasks.values().filter_map(|kind| kind.allow.get(action)).flat_map(|it| &it.grants);
    let limits = grants.flat_map(Grant::all_limits).filter(|it| it.uses_a_ledger());
    let windows: BTreeSet<_> =
        limits.filter(|it| (&it.meter, it.across) == (meter, across)).map(|it| it.window).collect();
    let forever = windows.contains(&None);
    Some(LedgerCharge {
        ledger,
        at: input.now,
        amount,
        windows: windows.into_iter().flatten().collect(),
        forever,
    })
}

/// Returns `None` for a subject's ledger, if the task has no subject.
fn ledger_name(task: &TaskState, action: &str, meter: &Meter, across: Across, key: &str) -> Option<Digest> {
    let subject = if across == Across::Subject { Some(task.subject()?.id()) } else { None };
    Some(Digest::of_json(&(across.name(), subject, action, &meter.of, &meter.per, key)).0)
}

/// What has been used of a limit. `key` stands for the value of its `per` argument.
pub(crate) fn used(
    task: &TaskState,
    shared: &LedgerReader,
    action: &str,
    limit: &BudgetLimit,
    key: &str,
) -> GateResult<Decimal> {
    let spending = task.spending(action);
    if !limit.uses_a_ledger() {
        return spending
            .map_or(Some(Decimal::ZERO), |spending| spending.total(&limit.meter, key))
            .ok_or_else(|| {
                spent("This task's earlier calls were made before this budget was, and cannot be counted.")
            });
    }
    let ledger = ledger_name(task, action, &limit.meter, limit.across, key).ok_or_else(|| {
        spent("This budget is kept for each user, and this task was opened with no `subject`.")
    })?;
    if limit.across == Across::Task {
        let own = spending.and_then(|spending| spending.ledgers());
        return Ok(own.map_or(Decimal::ZERO, |own| own.total(ledger, limit.window, shared.now)));
    }
    shared.total(ledger, limit.window).ok_or_else(|| Objection::unchecked(Verdict::Undecided, "The budget"))
}

fn total_with_call(input: &GateInput, limit: &BudgetLimit) -> GateResult<Decimal> {
    let meter = &limit.meter;
    let (of, per) = (meter.of.as_deref().unwrap_or_default(), meter.per.as_deref().unwrap_or_default());
    let uncountable =
        || spent(format!("`{of}` counts against a budget, so it must be a plain number, and not negative."));
    let amount = amount(meter, &input.call.args).ok_or_else(uncountable)?;
    if let Some(argument) = meter.per.as_ref().and_then(|per| input.call.args.get(per)) {
        input.matching.work.spend_on_text(argument.as_str().unwrap_or_default(), KEY_PRICE)?;
    }
    let key = key(meter, &input.call.args)
        .ok_or_else(|| spent(format!("A budget is kept for each `{per}`, so it must be given.")))?;
    let before = used(input.matching.task, input.matching.shared, &input.call.action, limit, &key)?;
    // A sum with more digits than a decimal holds would be rounded.
    let is_exact = |sum: &Decimal| *sum - before == amount && *sum - amount == before;
    before.checked_add(amount).filter(is_exact).ok_or_else(uncountable)
}

/// Returns `None` if the amount is missing, negative, not a number, or too long to add exactly.
fn amount(meter: &Meter, args: &Value) -> Option<Decimal> {
    let Some(argument) = &meter.of else { return Some(Decimal::ONE) };
    json::decimal(args.get(argument)?.as_number()?).filter(|amount| *amount >= Decimal::ZERO)
}

/// Spellings that a tool might take for one record share a total, such as `7` and `"007"`, or `"a"` and `"A"`.
fn key(meter: &Meter, args: &Value) -> Option<String> {
    let Some(argument) = &meter.per else { return Some(String::new()) };
    let folded: String =
        json::fold(json::scalar_text(args.get(argument)?)?.trim().trim_start_matches('0')).collect();
    Digest::of(folded).hex().as_str().get(..32).map(str::to_owned)
}

fn reads_unknown(input: &GateInput, meter: &Meter) -> bool {
    let args = &input.call.args;
    // If the arguments are hidden as a whole, one that seems to be missing is unknown too.
    let hidden_whole = json::children(args).next().is_none().then_some(args);
    let mut values = meter.of.iter().chain(&meter.per).filter_map(|name| args.get(name).or(hidden_whole));
    values.any(|value| input.matching.has_unknown_part(value))
}

fn spent(message: impl Into<String>) -> Objection {
    Objection::new(Reason::BudgetSpent, message)
}
