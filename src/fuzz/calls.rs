//! Sequences of calls, results, rulings, waits and restarts, held against a ledger of what ran.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use taskgate_core::event::{Event, OpenRecord, PromptRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{AllowedCall, Call, Proposal, Session, SessionContext, TaskRequest, ToolOutcome};

pub(super) const POLICY: &str = "version: 1
upstreams: { bank: { http: 'http://127.0.0.1:9' } }
tools:
  payees: { upstream: bank, request: GET /payees, trusts: { payee: ['$.payees[*]'] } }
  pay: { upstream: bank, request: POST /pay }
  wipe: { upstream: bank, request: POST /wipe }
tasks:
  job:
    allow:
      payees: { args: any }
      pay:
        args: { to: { any_of: [{ seen: payee }, prompt, ask] }, amount: any }
        max_calls: 6
        max_total: { amount: { is: 10, per: to } }
    done_when: [pay]
    max_blocked: 40
approvals: { expires: 10m }
journal: { redact: [$.amount] }";
static LOADED: LazyLock<Policy> = LazyLock::new(|| super::policy(POLICY));
const PEOPLE: [&str; 4] = ["ann", "bob", "eve", "Ann"];
const START: Timestamp = Timestamp::UNIX_EPOCH;

/// No budget is overspent, no payee is paid unvouched or twice on one approval, and a restart changes nothing.
/// Each two bytes are a step and its operand.
pub fn calls(bytes: &[u8]) -> bool {
    let request = json!({ "kind": "job", "ttl_seconds": 1_000_000 });
    let opened = serde_json::from_value::<TaskRequest>(request).unwrap().open(&LOADED, START).unwrap();
    let mut run = Run { task: Session::new(opened.clone(), START), now: START, ledger: Ledger::default() };
    for step in bytes.chunks_exact(2).take(256) {
        let (pick, person) = (usize::from(step[1]), PEOPLE[usize::from(step[1] % 4)]);
        match step[0] % 8 {
            0 | 1 => {
                run.propose(["pay", "pay", "payees", "wipe"][usize::from(step[0] / 8 % 4)], person, pick / 4)
            }
            2 | 3 => run.answer(usize::from(step[0] / 8), person, pick / 4),
            4 => run.rule(pick / 2, pick % 2 == 0),
            5 => {
                run.ledger.vouched.push(person.to_owned());
                run.record(Event::Prompt(PromptRecord {
                    text: format!("Pay {person} please"),
                    replace: false,
                }));
            }
            6 => run.now += SignedDuration::from_mins(i64::from(step[1] % 16)),
            _ => run.restart(&opened),
        }
    }
    !run.ledger.payments.is_empty()
}

struct Run {
    task: Session,
    now: Timestamp,
    ledger: Ledger,
}

#[derive(Default)]
struct Ledger {
    journal: Vec<String>,
    in_flight: Vec<(AllowedCall<'static>, Call)>,
    /// Each payment that may have run: to whom, and how many halves.
    payments: HashMap<u64, (String, usize)>,
    vouched: Vec<String>,
    asked: HashMap<u64, Call>,
    approved: Vec<Call>,
    denied: Vec<Call>,
}

impl Run {
    fn record(&mut self, event: Event) {
        self.ledger.journal.push(serde_json::to_string(&event).unwrap());
        self.task.apply(&event);
    }

    fn propose(&mut self, action: &str, to: &str, halves: usize) {
        let amount = match halves {
            24..32 => json!(-1),
            32..40 => json!("1"),
            40..48 => Value::Null,
            _ => json!((halves % 24) as f64 / 2.0),
        };
        let call = Call { action: action.to_owned(), args: json!({ "to": to, "amount": amount }) };
        let decision = self
            .task
            .decide(SessionContext::new(&LOADED, self.now), Proposal::new(Ok(call.clone())))
            .unwrap();
        let (called, ledger) = (decision.record, &mut self.ledger);
        ledger.asked.insert(called.n, call.clone());
        if let Some(allowed) = decision.allowed {
            assert!(action != "wipe" && !self.task.handed_off && !ledger.denied.contains(&call));
            if action == "pay" {
                let approval = ledger.approved.iter().position(|it| *it == call);
                assert!(
                    approval.map(|at| ledger.approved.remove(at)).is_some()
                        || ledger.vouched.iter().any(|it| it == to)
                );
                ledger.payments.insert(called.n, (to.to_owned(), halves % 24));
                let paid = ledger.payments.values().filter(|(whom, _)| whom == to).map(|(_, halves)| halves);
                assert!(
                    !(24..48).contains(&halves) && paid.sum::<usize>() <= 20 && ledger.payments.len() <= 6
                );
            }
            ledger.in_flight.push((allowed, call));
        }
        self.record(Event::Call(called));
    }

    fn answer(&mut self, which: usize, payee: &str, how: usize) {
        let Some(at) = which.checked_rem(self.ledger.in_flight.len()) else { return };
        let (allowed, call) = self.ledger.in_flight.remove(at);
        let body = || Some(json!({ "payees": [payee], "note": PEOPLE }));
        let heard = match how % 5 {
            0 => ToolOutcome::Http { status: 200, body: &body },
            1 => ToolOutcome::Http { status: 500, body: &body },
            2 => ToolOutcome::Lost("lost"),
            3 => ToolOutcome::Http { status: 404, body: &body },
            _ => ToolOutcome::NeverSent("unreached"),
        };
        if how % 5 >= 3 {
            self.ledger.payments.remove(&allowed.n);
        } else if how.is_multiple_of(5) && call.action == "payees" {
            self.ledger.vouched.push(payee.to_owned());
        }
        self.record(Event::Result(allowed.settle(&self.task, heard).0));
    }

    fn rule(&mut self, back: usize, approve: bool) {
        let n = self.task.next_call().saturating_sub(1 + back as u64 % 8);
        let context = SessionContext::new(&LOADED, self.now);
        let Ok(Some(decision)) = self.task.decide_approval(context, n, approve, Default::default()) else {
            return;
        };
        let rulings = if approve { &mut self.ledger.approved } else { &mut self.ledger.denied };
        rulings.push(self.ledger.asked[&n].clone());
        self.record(decision);
    }

    fn restart(&mut self, opened: &OpenRecord) {
        let before = std::mem::replace(&mut self.task, Session::new(opened.clone(), START));
        self.ledger.journal.iter().for_each(|line| self.task.apply(&serde_json::from_str(line).unwrap()));
        assert_eq!(self.task.outcome("t", &LOADED, self.now), before.outcome("t", &LOADED, self.now));
        assert!(self.task.in_flight().eq(before.in_flight()));
    }
}
