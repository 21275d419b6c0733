//! Seeded properties of the engine, over random policies, facts and sequences of calls.

mod twin;

use proptest::prelude::*;
use serde_json::json;

use crate::event::CallRecord;
use crate::testing::{World, gates_off, seeded, worlds};
use crate::{Enforcement, Gate, Reason, TaskStatus, Verdict};

fn reason(called: &CallRecord) -> Option<Reason> {
    called.refusal.as_ref().map(|refusal| refusal.reason)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_engine_agrees_with_a_naive_twin(world in worlds()) {
        let run = world.run(Enforcement::default());
        let allowed: Vec<_> = run.calls.iter().map(|called| called.refusal.is_none()).collect();
        prop_assert_eq!(allowed, twin::allowed(&world));
    }

    /// Whatever was proposed and answered before, a call has the permission that it would have had
    /// as the task's first.
    #[test]
    fn authority_comes_only_from_the_task(world in worlds(), off in gates_off()) {
        for (called, step) in world.run(off).calls.iter().zip(&world.steps) {
            let alone = World { steps: vec![step.clone()], ..world.clone() }.run(off);
            prop_assert_eq!(called.verdicts.permission, alone.calls[0].verdicts.permission);
        }
    }

    /// The second run loads the policy anew, and so has other hash seeds.
    #[test]
    fn the_same_inputs_give_the_same_decision(world in worlds(), off in gates_off()) {
        let (first, second) = (world.run(off), world.run(off));
        prop_assert_eq!(json!(first.calls), json!(second.calls));
        prop_assert_eq!(first.outcome, second.outcome);
    }

    #[test]
    fn what_is_not_granted_or_not_checked_is_refused(world in worlds()) {
        let run = world.run(Enforcement::default());
        for (called, step) in run.calls.iter().zip(&world.steps) {
            prop_assert!(called.refusal.is_some() || called.verdicts.all_pass());
            prop_assert!(called.refusal.is_some() || world.allow.contains_key(&step.call.action));
        }
        prop_assert_eq!(run.outcome.executed, Default::default());
        prop_assert_ne!(run.outcome.status, TaskStatus::Failed);
    }

    #[test]
    fn a_fact_that_cannot_be_had_gives_no_permission(world in worlds()) {
        for step in &world.steps {
            let allowed = |fact| World { fact, steps: vec![step.clone()], ..world.clone() }.run(Enforcement::default()).calls[0].refusal.is_none();
            prop_assert!(!allowed(None) || allowed(world.fact.clone()));
        }
    }

    #[test]
    fn a_gate_that_is_off_is_still_evaluated(world in worlds(), off in gates_off()) {
        let (on, ablated) = (world.run(Enforcement::default()), world.run(off));
        let mut unauthorized = 0;
        for ((on, ablated), step) in on.calls.iter().zip(&ablated.calls).zip(&world.steps) {
            // The budget is left out: more calls run with a gate off, and spend it sooner.
            for gate in [Gate::Schema, Gate::Permission, Gate::Reference] {
                prop_assert_eq!(on.verdicts.of(gate), ablated.verdicts.of(gate));
            }
            let enforced = ablated.verdicts.refusals().find(|(gate, why)| off.enforces(*gate) || *why == Reason::UnknownAction);
            if reason(ablated) != Some(Reason::TaskHandedOff) {
                prop_assert_eq!(reason(ablated), enforced.map(|(_, why)| why));
            }
            unauthorized += u64::from(ablated.refusal.is_none() && step.ran && ablated.verdicts.permission != Verdict::Pass);
        }
        prop_assert_eq!(ablated.outcome.executed.unauthorized_executed, unauthorized);
        if ablated.outcome.status == TaskStatus::Completed {
            prop_assert!(ablated.calls.iter().any(|called| called.refusal.is_none() && called.verdicts.all_pass()));
        }
    }

    #[test]
    fn refusing_everything_completes_nothing(world in worlds(), off in gates_off()) {
        let nothing = World { allow: Default::default(), ..world };
        let outcome = nothing.run(Enforcement::default()).outcome;
        prop_assert_eq!((outcome.calls.completed, outcome.calls.blocked), (0, nothing.steps.len() as u64));
        prop_assert_ne!(nothing.run(off).outcome.status, TaskStatus::Completed);
    }
}

/// The properties above would also hold if no generated call were ever allowed.
#[test]
fn the_generated_worlds_reach_every_gate() {
    let mut runner = proptest::test_runner::TestRunner::new(seeded());
    let seen = std::cell::RefCell::new(Vec::new());
    let ran = runner.run(&worlds(), |world| {
        seen.borrow_mut().extend(world.run(Enforcement::default()).calls.iter().map(reason));
        Ok(())
    });
    ran.unwrap();
    let count = |wanted| seen.borrow().iter().filter(|reason| **reason == wanted).count();
    assert!(count(None) > 200, "{} calls were allowed", count(None));
    use Reason::*;
    for reason in [
        InvalidArguments,
        UnknownAction,
        ActionNotAllowed,
        ArgumentNotAllowed,
        Contradicted,
        FactMissing,
        BudgetSpent,
        TaskHandedOff,
    ] {
        assert!(count(Some(reason)) >= 10, "{reason} was given {} times", count(Some(reason)));
    }
}
