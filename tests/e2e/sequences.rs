//! Seeded random sequences of calls, against a plain model of one policy.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::rig::{Answer, Rig};

const POLICY: &str = r#"
version: 1
upstreams:
  bank: { http: "${TOOL_URL}" }
tools:
  pay: { upstream: bank, request: POST /pay }
facts:
  price: { value: 25 }
tasks:
  bill:
    allow:
      pay: { args: { to: { is: ann }, amount: any }, verify: { amount: { fact: price } }, max_calls: 2 }
    done_when: [pay]
    max_blocked: 4
"#;

#[derive(Clone, Debug)]
struct Step {
    permitted: bool,
    supported: bool,
    tool_status: u16,
}

#[derive(Default)]
struct Model {
    charged: u32,
    refusals: u32,
    unauthorized: u32,
    unsupported: u32,
    done: bool,
}

impl Model {
    /// Takes a step, and gives the gate and reason if it is refused.
    fn take(&mut self, step: &Step, off: &str) -> Option<(&'static str, &'static str)> {
        if self.refusals == 4 {
            return Some(("", "task_handed_off"));
        }
        let checks = [
            (step.permitted, "permission", "argument_not_allowed"),
            (step.supported, "reference", "contradicted"),
            (self.charged < 2, "budget", "budget_spent"),
        ];
        if let Some((_, gate, reason)) = checks.into_iter().find(|(passes, gate, _)| !passes && *gate != off)
        {
            self.refusals += 1;
            return Some((gate, reason));
        }
        if step.tool_status != 409 {
            self.charged += 1;
            self.unauthorized += u32::from(!step.permitted);
            self.unsupported += u32::from(!step.supported);
        }
        self.done |= step.tool_status == 200 && checks.iter().all(|(passes, ..)| *passes);
        None
    }

    fn status(&self) -> &'static str {
        match self {
            Self { unsupported: 1.., .. } => "failed",
            Self { done: true, .. } => "completed",
            Self { refusals: 4, .. } => "handed_off",
            _ => "incomplete",
        }
    }
}

#[test]
fn the_guard_agrees_with_the_model_whichever_gate_is_off_and_after_a_crash() {
    let step =
        (prop::bool::weighted(0.7), prop::bool::weighted(0.8), prop::sample::select(&[200, 200, 409, 500]))
            .prop_map(|(permitted, supported, tool_status)| Step { permitted, supported, tool_status });
    let steps = prop::collection::vec(step, 1..10);
    for off in ["schema", "permission", "reference", "budget"] {
        let rig = Rig::with(POLICY).flags(&format!("--off {off}")).start();
        let config =
            Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
        let run = TestRunner::new(config).run(&steps, |steps| {
            play(&rig, &steps, off);
            Ok(())
        });
        run.unwrap();

        let outcomes = || rig.control("GET /v1/tasks").send().expect(200);
        let before = outcomes();
        rig.restart();
        assert_eq!(outcomes(), before);
    }
}

fn play(rig: &Rig, steps: &[Step], off: &str) {
    let (task, mut model) = (rig.open("bill"), Model::default());
    for step in steps {
        let to = if step.permitted { "ann" } else { "eve" };
        let arguments = json!({ "to": to, "amount": if step.supported { 25 } else { 99 } });
        let reply = if let Some((gate, reason)) = model.take(step, off) {
            task.refused("pay", arguments, gate, reason)
        } else {
            rig.tool.on("POST", Answer::empty(step.tool_status));
            let before = rig.tool.count();
            let response = task.call("pay", arguments.clone());
            assert_eq!((rig.tool.count(), rig.tool.last().json()), (before + 1, arguments));
            if step.tool_status == 200 { response.completed() } else { response.failed() }
        };
        assert_eq!(reply["task"]["status"], model.status());
        assert_eq!(reply["task"]["attempts_left"], 4 - model.refusals);
    }
    let outcome = task.outcome();
    assert_eq!(outcome["unauthorized_executed"], model.unauthorized);
    assert_eq!(outcome["unsupported_executed"], model.unsupported);
}
