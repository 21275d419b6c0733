//! Invariant 9: a child task can never do what its parent could not do at that moment.

use std::cell::Cell;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::event::{CallRecord, Event};
use crate::testing::{ROOT, TimedEvent, World, WorldStep, families, seeded};
use crate::{Decision, Enforcement, Family, Ledgers, Reason, Session, SessionContext};

/// For each call of a child, gives `compare` its decision and the one that its parent would have got just then.
fn for_each_childs_call(world: &World, mut compare: impl FnMut(&Decision, &Decision, &Session)) {
    let policy = world.policy();
    let events = world.run_under(&policy, Enforcement::default()).events;
    let Event::Open(opened) = &events[0].event else { panic!("a task begins with its opening") };
    let mut family = Family::new(ROOT, Session::new(opened.clone(), events[0].at));
    let mut ledgers = Arc::<Ledgers>::default();
    for TimedEvent { step, task, at, event } in &events[1..] {
        if matches!(event, Event::Call(_)) && task != ROOT {
            let (context, child) = (SessionContext::new(&policy, *at), family.member(task).unwrap());
            let parent = family.member(child.opened.parent.as_ref().unwrap()).unwrap();
            let decide = |task: &Session| {
                task.decide(context, world.steps[*step].proposal_for(task, &ledgers, context))
            };
            compare(&decide(child).unwrap(), &decide(parent).unwrap(), child);
        }
        family.apply(task, *at, event);
        Arc::make_mut(&mut ledgers).apply(event, *at);
    }
}

fn reason(record: &CallRecord) -> Option<Reason> {
    record.refusal.as_ref().map(|refusal| refusal.reason)
}

#[test]
fn a_child_does_only_what_its_parent_could() {
    let [allowed, approved, held_back] = [(); 3].map(|()| Cell::new(0));
    let check = |world: World| {
        for_each_childs_call(&world, |of_child, of_parent, child| {
            let Some(call) = &of_child.allowed else {
                let is_only_above = of_child.record.grant.is_some() && of_parent.record.refusal.is_some();
                return held_back.set(held_back.get() + u32::from(is_only_above));
            };
            allowed.set(allowed.get() + 1);
            if let Some(parents_call) = &of_parent.allowed {
                return assert!(parents_call.extract.is_none() || call.extract.is_some());
            }
            // The parent would have had to ask, and a person has approved this very call.
            assert_eq!(reason(&of_parent.record), Some(Reason::ApprovalRequired));
            assert!(
                child.approvals().decision(of_child.record.approval.as_ref().unwrap().key).unwrap().approve
            );
            approved.set(approved.get() + 1);
        });
        Ok(())
    };
    TestRunner::new(ProptestConfig { cases: 300, ..seeded() }).run(&families(), check).unwrap();
    let counts = [allowed.get(), approved.get(), held_back.get()];
    assert!(counts.iter().all(|count| *count >= 20), "too little was tried: {counts:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    /// So a child's calls spend its ancestors' budgets and tries, and give them their labels and captures.
    #[test]
    fn a_child_with_no_rules_of_its_own_is_its_root(world in families()) {
        let anything = ["read", "send", "note", "wipe"].map(|action| (action.to_owned(), vec![json!({"args": "any"})]));
        let unrestricted = World { allow: anything.into(), ..World::default() };
        let mut family = World { descendants: vec![unrestricted; world.descendants.len()], ..world }
            .keeping_steps(|step| !matches!(step, WorldStep::Decide { .. }));
        // An approval is for the task that asked, so nobody answers here.
        for step in &mut family.steps {
            if let WorldStep::Call(call) = step {
                call.approver = None;
            }
        }
        let mut alone = family.clone();
        for step in &mut alone.steps {
            if let WorldStep::Call(call) = step {
                call.generation = 0;
            }
        }
        prop_assert_eq!(family.run(Enforcement::default()).verdicts, alone.run(Enforcement::default()).verdicts);
    }
}
