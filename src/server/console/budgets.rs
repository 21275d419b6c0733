//! Says how much is left of each of a task's limits.

use jiff::SignedDuration;
use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use maud::{Markup, html};
use rust_decimal::Decimal;
use taskgate_core::BudgetUse;
use taskgate_core::policy::{Across, Policy};

use super::phrases::{self, label};
use super::view::ViewRequest;
use crate::html::untrusted;
use crate::server::guard::Task;
use crate::store::StoreError;

/// Renders the items of a list.
pub(super) async fn render(request: &ViewRequest, task: &Task) -> Result<Markup, StoreError> {
    let (store, policy) = (&request.guard.store, &*request.policy);
    let budgets =
        store.read_ledgers(task, |ledgers| task.read(|it| it.budgets(policy, ledgers, request.now))).await?;
    Ok(html! { @for budget in &budgets { (render_one(policy, budget)) } })
}

fn render_one(policy: &Policy, budget: &BudgetUse) -> Markup {
    let most = budget.most.map(|most| most.normalize());
    let left =
        most.zip(budget.used).map(|(most, used)| most.saturating_sub(used).max(Decimal::ZERO).normalize());
    html! {
        li {
            p {
                span { (untrusted(&phrases::action(policy, budget.action))) }
                strong { @match (left, most) {
                    (Some(left), Some(most)) => { (left) " of " (most) " left" }
                    (_, Some(most)) => { "Up to " (most) }
                    _ => "Set by a record",
                } }
            }
            p.muted.small { (untrusted(&scope(budget))) }
            @if let Some((left, most)) = left.zip(most) { progress value=(left) max=(most) aria-hidden="true" {} }
        }
    }
}

/// What a limit counts, as in "Amount, for this person, in any 24 hours".
fn scope(BudgetUse { limit, asks, .. }: &BudgetUse) -> String {
    let mut parts = vec![limit.meter.of.as_deref().map_or("Calls".to_owned(), label)];
    parts.extend(limit.meter.per.as_deref().map(|per| format!("for each {}", label(per).to_lowercase())));
    parts.push(match limit.across {
        Across::Task => "in this task".to_owned(),
        Across::Subject => "for this person".to_owned(),
        Across::All => "for everyone together".to_owned(),
    });
    let printer =
        SpanPrinter::new().designator(Designator::Verbose).spacing(Spacing::BetweenUnitsAndDesignators);
    let window = limit.window.map(SignedDuration::from_millis);
    parts.extend(window.map(|it| format!("in any {}", printer.duration_to_string(&it))));
    parts.extend(asks.then(|| "before approval is needed".to_owned()));
    parts.join(", ")
}
