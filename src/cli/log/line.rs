//! A record in one line, for people.

use foldhash::HashMap;
use serde::Serialize;
use taskgate_core::event::{CallRecord, CloseRecord, Event, OpenRecord, PolicyRecord, ResultRecord};
use taskgate_core::text::shorten;
use taskgate_core::{Delivery, Gate, Reason, ReplyRecord};

use crate::store::JournalRecord;

const MAX_NAME: usize = 40;
const MAX_VALUE: usize = 80;

/// Describes records in their order. The lines hold agents' text, so they are not yet fit to print.
#[derive(Default)]
pub(super) struct Lines {
    /// The action of each call that has not ended, as a result's record does not repeat it.
    under_way: HashMap<(String, u64), String>,
}

impl Lines {
    pub(super) fn of(&mut self, record: &JournalRecord) -> String {
        let task = record.task.as_deref().unwrap_or("-");
        let what = match &record.event {
            Event::Segment(_) => format!("segment from record {}", record.seq),
            Event::Policy(policy) => in_force(policy),
            Event::Open(open) => opened(open),
            Event::Prompt(prompt) => format!("prompt {}", short(&prompt.text)),
            Event::Call(call) => self.called(task, call),
            Event::Result(result) => self.settled(task, result),
            Event::Report(report) => format!("#{} reported as {}", report.n, report.outcome),
            Event::Approval(ruling) => {
                let by = ruling.by.as_ref().map_or(String::new(), |by| format!(" by {}", short(by)));
                format!("#{} {}{by}", ruling.n, if ruling.approve { "approved" } else { "denied" })
            }
            Event::Reply(reply) => replied(reply),
            Event::History(history) => {
                format!("the client sent new results under {} id(s)", history.results.len())
            }
            Event::Close(close) => closed(close),
        };
        format!("{:.3}  {task}  {what}", record.at)
    }

    fn called(&mut self, task: &str, called: &CallRecord) -> String {
        let mut line = format!("#{} ", called.n);
        match &called.proposal {
            Some(call) => {
                let action = name(&call.action);
                line += &format!("{action} {}", short(&call.args));
                if called.refusal.is_none() && !called.is_only_checked() {
                    self.under_way.insert((task.to_owned(), called.n), action);
                }
            }
            None => line += "(not parsed)",
        }
        line += &match called.refusal.as_ref().map(|refusal| (refusal.gate, refusal.reason)) {
            None if called.is_only_checked() => {
                "  checked: it would be allowed, and nothing was sent".to_owned()
            }
            None => "  allowed".to_owned(),
            Some(_) if called.is_pending() => "  pending: waits for a person".to_owned(),
            Some((Some(gate), reason)) => format!("  blocked by {gate}: {reason}"),
            Some((None, reason)) => format!("  blocked: {reason}"),
        };
        for (gate, reason) in called.verdicts.refusals().filter(|(gate, _)| called.off.contains(*gate)) {
            line += &format!("; {gate} was off and would refuse: {reason}");
        }
        if called.hands_off {
            line += "; the task is handed off";
        }
        line
    }

    fn settled(&mut self, task: &str, settled: &ResultRecord) -> String {
        let action = self.under_way.remove(&(task.to_owned(), settled.n));
        let action = action.map(|action| format!(" {action}")).unwrap_or_default();
        let status = settled.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let error = settled.error.as_ref().map(|error| format!(": {}", shorten(error, MAX_VALUE)));
        format!("#{}{action}  {}{status}{}", settled.n, settled.outcome, error.unwrap_or_default())
    }
}

fn replied(reply: &ReplyRecord) -> String {
    let (gate, reason, how) = (Gate::Format, Reason::ContractBroken, reply.breaches.join("; "));
    let what = match reply.outcome {
        Delivery::Kept => "kept its contract".to_owned(),
        Delivery::KeptAfterRetry => "kept its contract after a retry".to_owned(),
        Delivery::AskedAgain => format!("asked for again by {gate}: {reason} ({how})"),
        Delivery::Withheld => format!("withheld by {gate}: {reason} ({how})"),
        Delivery::DeliveredBroken => format!("delivered; {gate} was off and would refuse: {reason} ({how})"),
    };
    format!("reply {}  {what}", reply.n)
}

fn in_force(policy: &PolicyRecord) -> String {
    let off = if policy.off.is_empty() { "all gates on".to_owned() } else { format!("off: {}", policy.off) };
    format!(
        "policy {:.12}  {}{off}",
        policy.hash.hex().as_str(),
        if policy.shadow { "shadow mode, " } else { "" }
    )
}

fn opened(opened: &OpenRecord) -> String {
    let params = if opened.params.is_empty() { String::new() } else { format!(" {}", short(&opened.params)) };
    format!("open {}{params}", name(&opened.kind))
}

fn closed(closed: &CloseRecord) -> String {
    format!("{}  {}", if closed.expired { "expired" } else { "close" }, closed.status)
}

/// Anything but a plain word is quoted, so that a name cannot pass for the rest of a line.
fn name(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    let name = shorten(name, MAX_NAME).into_owned();
    if is_plain { name } else { serde_json::Value::from(name).to_string() }
}

fn short(value: &impl Serialize) -> String {
    shorten(&serde_json::to_string(value).unwrap_or_default(), MAX_VALUE).into_owned()
}
