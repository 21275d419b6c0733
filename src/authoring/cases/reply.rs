//! A model's reply in a case, and what the `format` gate should do with it.

use taskgate_core::event::{Event, PromptRecord};
use taskgate_core::policy::Policy;
use taskgate_core::yaml::{Node, Problem};
use taskgate_core::{Delivery, Fate, FateKind, SessionContext};

use super::syntax;
use super::tasks::{CaseTasks, ROOT};
use crate::case_result::CaseFailure;

pub(super) struct ReplyStep {
    line: u64,
    pub(super) prompt: Option<String>,
    text: String,
    pub(super) expected: Delivery,
}

impl ReplyStep {
    pub(super) fn read(node: &Node, policy: &Policy, kind: &str) -> Result<Self, Problem> {
        let section = syntax::REPLY.read(node)?;
        let text = section.require("reply")?;
        if policy.reply_contract(kind).is_none() {
            let problem = text.at.problem(format!("the task `{kind}` has no contract to hold a reply to"));
            return Err(problem.help("give it one with `reply:` in the policy"));
        }
        let enforced = [Delivery::Kept, Delivery::KeptAfterRetry, Delivery::AskedAgain, Delivery::Withheld];
        Ok(Self {
            line: node.at.line,
            prompt: section.read("prompt", Node::text)?.map(str::to_owned),
            text: text.text()?.to_owned(),
            expected: section.require("expect")?.choice(&enforced.map(|it| (it.name(), it)))?,
        })
    }

    pub(super) fn is_refusal(&self) -> bool {
        self.expected.is_broken()
    }

    /// `attempt` counts the retries since the user's last message, or since the last reply that needed no
    /// retry.
    pub(super) fn run(
        &self,
        context: SessionContext,
        tasks: &mut CaseTasks,
        attempt: &mut u32,
    ) -> (Fate, Option<CaseFailure>) {
        if let Some(text) = self.prompt.clone() {
            tasks.apply(ROOT, context.now, &Event::Prompt(PromptRecord { text, replace: false }));
            *attempt = 0;
        }
        let task = tasks.family.root();
        let message = task.prompts().last().unwrap_or_default();
        let Some(record) = task.judge_reply(context, message, &self.text, *attempt) else {
            return (Fate::plain(FateKind::Delivered), None);
        };
        let (n, outcome) = (record.n, record.outcome);
        let failure = (outcome != self.expected).then(|| {
            let why: String = record.breaches.iter().map(|breach| format!("; {breach}")).collect();
            CaseFailure {
                line: self.line,
                message: format!("reply {n}: expected {}, got {outcome}{why}", self.expected),
            }
        });
        *attempt = if outcome == Delivery::AskedAgain { *attempt + 1 } else { 0 };
        tasks.apply(ROOT, context.now, &Event::Reply(record));
        (Fate::of_reply(FateKind::Reply(outcome)), failure)
    }
}
