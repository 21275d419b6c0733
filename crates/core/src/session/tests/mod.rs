//! Seeded properties of the engine, over random policies, facts and sequences of events.

mod coverage;
mod families;
mod time;
mod twin;

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use self::twin::Twin;
use crate::event::{CallRecord, Event};
use crate::testing::{
    CallStep, Driver, RecordState, TimedEvent, ToolBehavior, World, WorldRun, WorldStep, gates_off, seeded,
    worlds,
};
use crate::{Enforcement, Gate, Ledgers, Reason, Session, SessionContext, TaskStatus, Verdict};

fn reason(called: &CallRecord) -> Option<Reason> {
    called.refusal.as_ref().map(|refusal| refusal.reason)
}

/// The host can declare a task completed or failed, whatever its calls did.
fn without_the_hosts_word(world: World) -> World {
    world.keeping_steps(|step| !matches!(step, WorldStep::Close { completed: Some(_) }))
}

/// The first call of each step. A second one follows only if a person was asked.
fn first_calls(run: &WorldRun) -> Vec<&CallRecord> {
    let mut calls: Vec<_> = run.calls().collect();
    calls.dedup_by_key(|(step, _)| *step);
    calls.into_iter().map(|(_, called)| called).collect()
}

/// If the event brings something that may lend authority, this is a step that brings only that.
fn trusted_input(timed: &TimedEvent, step: &WorldStep) -> Option<WorldStep> {
    let result = match (&timed.event, step) {
        (Event::Prompt(_), _) => return Some(step.clone()),
        (Event::Report(_), WorldStep::Report { ok: true, result })
        | (Event::Report(_), WorldStep::Call(CallStep { tool: ToolBehavior::Succeeds(result), .. }))
        | (
            Event::Result(_),
            WorldStep::Call(CallStep { action: "read", tool: ToolBehavior::Succeeds(result), .. }),
        ) => result,
        _ => return None,
    };
    let tool = ToolBehavior::Succeeds(json!({"rows": result["rows"], "text": result["text"]}));
    Some(WorldStep::Call(CallStep { tool, ..CallStep::new("read", json!({})) }))
}

/// Takes away the ways in which earlier calls rightly change a later one's verdict, other than by plain captures: a
/// handoff, labels, what a person has vouched for, and captures that depend on arguments or on the grant that allowed
/// their call.
fn without_other_history(world: World) -> World {
    World { max_blocked: None, flows: Vec::new(), ..world }
        .without_grants_using(&["labels", "picked"])
        .without_remembering()
        .keeping_steps(|step| !matches!(step, WorldStep::Replacement(_)))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_engine_agrees_with_a_naive_twin(world in worlds()) {
        let (run, mut twin) = (world.run(Enforcement::default()), Twin::new(&world));
        for (step, verdicts) in world.steps.iter().zip(&run.verdicts) {
            prop_assert_eq!(verdicts, &twin.play(step), "at {:?}", step);
        }
        prop_assert_eq!(run.outcome.status.name(), twin.status());
    }
}

proptest! {
    // Most of these run a world several times, so they take fewer worlds.
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    /// Under grants that read no history, and with no time for a fact to grow stale, a call has the
    /// permission that it would have had as the task's first, whatever was proposed and answered before.
    #[test]
    fn authority_comes_only_from_the_task(world in worlds().prop_map(without_other_history), off in gates_off()) {
        let world = world
            .without_grants_using(&["prompt", "seen", "within", "mentions"])
            .keeping_steps(|step| !matches!(step, WorldStep::Wait { .. }));
        let policy = world.policy();
        for (step, called) in world.run_under(&policy, off).calls() {
            let alone = World { steps: vec![world.steps[step].clone()], ..world.clone() }.run_under(&policy, off);
            prop_assert_eq!(called.verdicts.permission, first_calls(&alone)[0].verdicts.permission);
        }
    }

    /// Under any grants, a call's permission stays the same if everything before it is taken away but the
    /// time, the user's messages and the trusted fields of successful results.
    #[test]
    fn history_gives_authority_only_through_messages_and_trusted_fields(world in worlds().prop_map(without_other_history), off in gates_off()) {
        let (policy, mut trusted) = (world.policy(), Vec::new());
        for timed in &world.run_under(&policy, off).events {
            let step = &world.steps[timed.step];
            if let Event::Call(called) = &timed.event {
                let wait = WorldStep::Wait { seconds: timed.at.as_second().cast_unsigned() };
                let steps = [trusted.clone(), vec![wait, step.clone()]].concat();
                // Shadow mode lets through the reads that bring the trusted fields.
                let bare = World { steps, ..world.clone() }.run_under(&policy, Enforcement::shadow());
                prop_assert_eq!(called.verdicts.permission, bare.calls().last().unwrap().1.verdicts.permission);
            }
            trusted.extend(trusted_input(timed, step));
        }
    }

    /// A flow can only hold a call back.
    #[test]
    fn a_flow_allows_nothing(world in worlds()) {
        let (run, unrestricted) = (world.run(Enforcement::default()), World { flows: Vec::new(), ..world }.run(Enforcement::default()));
        let calls = first_calls(&run).into_iter().zip(first_calls(&unrestricted));
        let mut differing = calls.filter(|(with, without)| reason(with) != reason(without));
        prop_assert!(differing.next().is_none_or(|(with, _)| with.refusal.is_some()));
    }

    #[test]
    fn no_verdict_depends_on_origins(world in worlds()) {
        let mut without = world.clone();
        without.journal["origins"] = json!(false);
        prop_assert_eq!(world.run(Enforcement::default()).verdicts, without.run(Enforcement::default()).verdicts);
    }

    /// The second run loads the policy anew, and so has other hash seeds.
    #[test]
    fn the_same_inputs_give_the_same_decision(world in worlds(), off in gates_off()) {
        let (first, second) = (world.run(off), world.run(off));
        let events = |run: &WorldRun| json!(run.events.iter().map(|timed| &timed.event).collect::<Vec<_>>());
        prop_assert_eq!(events(&first), events(&second));
        prop_assert_eq!(first.outcome, second.outcome);
    }

    #[test]
    fn what_is_not_granted_or_not_checked_is_refused(world in worlds().prop_map(without_the_hosts_word)) {
        let run = world.run(Enforcement::default());
        for (step, called) in run.calls().filter(|(_, called)| called.refusal.is_none()) {
            prop_assert!(called.verdicts.all_pass());
            prop_assert!(world.allow.contains_key(world.steps[step].call().unwrap().action));
        }
        prop_assert_eq!(run.outcome.executed, Default::default());
        prop_assert_ne!(run.outcome.status, TaskStatus::Failed);
    }

    #[test]
    fn a_fact_that_cannot_be_had_gives_no_permission(world in worlds()) {
        let policy = world.policy();
        for call in world.steps.iter().filter_map(WorldStep::call) {
            let allowed = |fact, record| {
                let steps = vec![WorldStep::Call(CallStep { record, ..call.clone() })];
                let run = World { fact, steps, ..world.clone() }.run_under(&policy, Enforcement::default());
                first_calls(&run)[0].refusal.is_none()
            };
            prop_assert!(!allowed(None, RecordState::Unavailable) || allowed(world.fact.clone(), call.record.clone()));
        }
    }

    /// More calls run with a gate off. They spend the budget sooner and capture more, so this leaves out the
    /// budget and the grants that read captures.
    #[test]
    fn a_gate_that_is_off_is_still_evaluated(world in worlds().prop_map(without_the_hosts_word), off in gates_off()) {
        let world = without_other_history(world).without_grants_using(&["seen", "within"]);
        let (on, ablated) = (world.run(Enforcement::default()), world.run(off));
        for (on, ablated) in first_calls(&on).into_iter().zip(first_calls(&ablated)) {
            for gate in [Gate::Schema, Gate::Permission, Gate::Reference] {
                prop_assert_eq!(on.verdicts.of(gate), ablated.verdicts.of(gate));
            }
        }
        let mut unauthorized = 0;
        for (step, called) in ablated.calls() {
            let enforced = called.verdicts.refusals().find(|(gate, why)| off.enforces(*gate) || *why == Reason::UnknownAction);
            if reason(called) != Some(Reason::TaskHandedOff) {
                prop_assert_eq!(reason(called), enforced.map(|(_, why)| why));
            }
            let ran = |call: &CallStep| call.action == "note" || ![ToolBehavior::Rejects, ToolBehavior::Unreachable].contains(&call.tool);
            let ran = called.refusal.is_none() && world.steps[step].call().is_some_and(ran);
            unauthorized += u64::from(ran && called.verdicts.permission != Verdict::Pass);
        }
        prop_assert_eq!(ablated.outcome.executed.unauthorized_executed, unauthorized);
        if ablated.outcome.status == TaskStatus::Completed {
            prop_assert!(ablated.calls().any(|(_, called)| called.refusal.is_none() && called.verdicts.all_pass()));
        }
    }

    /// This holds for every gate and every grant.
    #[test]
    fn after_the_same_events_each_gate_finds_the_same_whichever_are_off(world in worlds(), off in gates_off()) {
        let policy = world.policy();
        let events = world.run_under(&policy, off).events;
        let Event::Open(opened) = &events[0].event else { panic!("a task begins with its opening") };
        let (mut task, mut ledgers) = (Session::new(opened.clone(), events[0].at), Arc::<Ledgers>::default());
        for TimedEvent { step, at, event, .. } in &events {
            if let Event::Call(called) = event {
                let all_on = SessionContext::new(&policy, *at);
                let decision = task.run_gates(all_on, world.steps[*step].proposal_for(&task, &ledgers, all_on));
                prop_assert_eq!(called.verdicts, decision.record.verdicts);
            }
            task.apply(event);
            Arc::make_mut(&mut ledgers).apply(event, *at);
        }
    }

    #[test]
    fn refusing_everything_completes_nothing(world in worlds().prop_map(without_the_hosts_word), off in gates_off()) {
        let nothing = World { allow: Default::default(), ..world };
        let run = nothing.run(Enforcement::default());
        prop_assert_eq!((run.outcome.calls.completed, run.outcome.calls.blocked), (0, run.calls().count() as u64));
        prop_assert_ne!(nothing.run(off).outcome.status, TaskStatus::Completed);
    }
}
