//! Describes a journal record in one line of text.

use foldhash::HashMap;
use serde::Serialize;
use taskgate_core::event::{CallRecord, Event, OpenRecord, PolicyRecord, ResultRecord};
use taskgate_core::text::shorten;
use taskgate_core::{Delivery, Gate, Reason, ReplyRecord};

use crate::store::JournalRecord;

const MAX_NAME: usize = 40;
const MAX_VALUE: usize = 80;

/// Takes records in journal order. Its lines contain text from agents, which the caller must escape.
#[derive(Default)]
pub(super) struct RecordFormatter {
    /// The action of each call that has no result yet, because a result record does not repeat it.
    running_actions: HashMap<(String, u64), String>,
    /// How far below its root each child task is. Its lines are indented by that much.
    depths: HashMap<String, usize>,
}

impl RecordFormatter {
    pub(super) fn format(&mut self, record: &JournalRecord) -> String {
        let task = record.task.as_deref().unwrap_or("-");
        let what = match &record.event {
            Event::Segment(_) => format!("segment from record {}", record.seq),
            Event::Policy(policy) => format_policy(policy),
            Event::Open(open) => format_open(open),
            Event::Prompt(prompt) if prompt.replace => {
                format!("prompt {}, in place of the earlier ones", short_json(&prompt.text))
            }
            Event::Prompt(prompt) => format!("prompt {}", short_json(&prompt.text)),
            Event::Call(call) => self.format_call(task, call),
            Event::Result(result) => self.format_result(task, result),
            Event::Report(report) => format!("#{} reported as {}", report.n, report.outcome),
            Event::Approval(decision) => {
                let by = decision.by.as_ref().map_or(String::new(), |by| format!(" by {}", short_json(by)));
                let reason =
                    decision.reason.as_ref().map_or(String::new(), |it| format!(": {}", short_json(it)));
                let what = match (decision.approve, decision.withdrawn) {
                    (true, _) => "approved",
                    (false, true) => "approval taken back",
                    (false, false) => "denied",
                };
                let verified = if decision.verified { " (signed in)" } else { "" };
                let remember =
                    decision.remember.map_or(String::new(), |scope| format!(", remembered for the {scope}"));
                format!("#{} {what}{by}{verified}{remember}{reason}", decision.n)
            }
            Event::Reply(reply) => format_reply(reply),
            Event::History(history) => match history.usage {
                Some(it) => format!(
                    "a reply with hidden turns took {} request(s), {} tokens in and {} out",
                    it.requests, it.input_tokens, it.output_tokens
                ),
                None => format!("the client sent new results under {} id(s)", history.results.len()),
            },
            Event::Close(close) => {
                format!("{}  {}", if close.expired { "expired" } else { "close" }, close.status)
            }
        };
        if let Event::Open(OpenRecord { parent: Some(parent), .. }) = &record.event {
            self.depths.insert(task.to_owned(), self.depths.get(&**parent).unwrap_or(&0) + 1);
        }
        let branch = self.depths.get(task).map_or(String::new(), |depth| "  ".repeat(depth - 1) + "└ ");
        format!("{:.3}  {branch}{task}  {what}", record.at)
    }

    fn format_call(&mut self, task: &str, call: &CallRecord) -> String {
        let mut line = format!("#{} ", call.n);
        match &call.proposal {
            Some(proposal) => {
                let action = quote_name(&proposal.action);
                line += &format!("{action} {}", short_json(&proposal.args));
                if call.refusal.is_none() && !call.is_only_checked() {
                    self.running_actions.insert((task.to_owned(), call.n), action);
                }
            }
            None => line += "(not parsed)",
        }
        line += &match call.refusal.as_ref().map(|refusal| (refusal.gate, refusal.reason)) {
            None if call.is_only_checked() => {
                "  checked: it would be allowed, and nothing was sent".to_owned()
            }
            None => "  allowed".to_owned(),
            Some(_) if call.is_pending() => "  pending: waits for a person".to_owned(),
            Some((Some(gate), reason)) => format!("  blocked by {gate}: {reason}"),
            Some((None, reason)) => format!("  blocked: {reason}"),
        };
        for (gate, reason) in call.verdicts.refusals().filter(|(gate, _)| call.off.contains(*gate)) {
            line += &format!("; {gate} was off and would refuse: {reason}");
        }
        if call.hands_off {
            line += "; the task is handed off";
        }
        if call.ancestors.iter().any(|ancestor| ancestor.hands_off) {
            line += "; a task above it is handed off";
        }
        line
    }

    fn format_result(&mut self, task: &str, result: &ResultRecord) -> String {
        let action = self.running_actions.remove(&(task.to_owned(), result.n));
        let action = action.map(|action| format!(" {action}")).unwrap_or_default();
        let status = result.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let error = result.error.as_ref().map(|error| format!(": {}", shorten(error, MAX_VALUE)));
        format!("#{}{action}  {}{status}{}", result.n, result.outcome, error.unwrap_or_default())
    }
}

fn format_reply(reply: &ReplyRecord) -> String {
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

fn format_policy(policy: &PolicyRecord) -> String {
    let off = if policy.off.is_empty() { "all gates on".to_owned() } else { format!("off: {}", policy.off) };
    let shadow = if policy.shadow { "shadow mode, " } else { "" };
    format!("policy {:.12}  {shadow}{off}", policy.hash.hex().as_str())
}

fn format_open(opened: &OpenRecord) -> String {
    let params =
        if opened.params.is_empty() { String::new() } else { format!(" {}", short_json(&opened.params)) };
    let subject = opened.subject.as_ref().map_or(String::new(), |it| format!(" for {}", quote_name(it.id())));
    let parent = opened
        .parent
        .as_ref()
        .map_or(String::new(), |it| format!(", delegated by {}", shorten(it, MAX_NAME)));
    format!("open {}{params}{subject}{parent}", quote_name(&opened.kind))
}

/// Anything but a plain word is quoted, so that a name cannot imitate the rest of a line.
fn quote_name(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    let name = shorten(name, MAX_NAME).into_owned();
    if is_plain { name } else { serde_json::Value::from(name).to_string() }
}

fn short_json(value: &impl Serialize) -> String {
    shorten(&serde_json::to_string(value).unwrap_or_default(), MAX_VALUE).into_owned()
}
