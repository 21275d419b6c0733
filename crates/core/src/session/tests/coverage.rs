//! The properties would also hold for worlds in which nothing happens. This checks that everything does.
//!
//! What must be reached is read from the product, so a new matcher, grant key, event or reason fails this
//! test until `testing/generate.rs` produces it and the twin knows it.

use std::cell::RefCell;

use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::twin::Twin;
use crate::event::{CallOutcome, Event};
use crate::testing::{Driver, World, seeded, worlds};
use crate::{Delivery, Enforcement, Fate, FateKind, Reason, TaskStatus};

#[test]
fn the_generated_worlds_reach_every_gate() {
    let reached = RefCell::new(Vec::new());
    let note = |world| {
        reached.borrow_mut().extend(reached_by(&world));
        Ok(())
    };
    TestRunner::new(seeded()).run(&worlds(), note).unwrap();
    let count = |wanted: &str| reached.borrow().iter().filter(|it| *it == wanted).count();

    assert!(count("result completed") > 200, "{} calls completed", count("result completed"));
    let rare: Vec<_> = Reason::ALL.iter().filter(|reason| count(reason.name()) < 10).collect();
    let missed: Vec<_> = required().into_iter().filter(|wanted| count(wanted) == 0).collect();
    assert!(rare.is_empty() && missed.is_empty(), "few worlds give {rare:?}, and none reaches {missed:?}");
}

fn reached_by(world: &World) -> Vec<String> {
    let (run, mut twin) = (world.run(Enforcement::default()), Twin::new(world));
    let mut reached = vec![format!("status {}", run.outcome.status)];
    for timed in &run.events {
        reached.extend(keys(&json!(timed.event)).map(|kind| format!("event {kind}")));
        match &timed.event {
            Event::Call(called) => reached.extend(Fate::of(called).reason.map(|it| it.to_string())),
            Event::Result(result) => reached.push(format!("result {}", result.outcome)),
            Event::Report(report) => reached.push(format!("report {}", report.outcome)),
            Event::Approval(decision) => reached.push(format!("approve {}", decision.approve)),
            Event::Close(closed) => reached.push(format!("expired {}", closed.expired)),
            Event::Reply(reply) => {
                reached.push(format!("reply {}", reply.outcome.name()));
                reached
                    .extend(Fate::of_reply(FateKind::Reply(reply.outcome)).reason.map(|it| it.to_string()));
            }
            _ => {}
        }
    }
    // The engine does not say which matchers it ran. The twin does, and it agrees with the engine.
    world.steps.iter().for_each(|step| drop(twin.play(step)));
    reached.extend(
        twin.reached.iter().map(|(key, ran)| format!("{key} {}", if *ran { "passes" } else { "refuses" })),
    );
    reached
}

fn required() -> Vec<String> {
    let schema = crate::policy::json_schema();
    let (matcher, grant) =
        (&schema["$defs"]["matcher"]["properties"], &schema["$defs"]["grant"]["properties"]);
    let words =
        [&matcher["each"]["anyOf"][0], &matcher["as"]].map(|choice| choice["enum"].as_array().unwrap());
    let words = words.into_iter().flatten().map(|word| word.as_str().unwrap());
    let mut required = Vec::new();
    for key in keys(matcher).chain(words) {
        required.extend([format!("{key} passes"), format!("{key} refuses")]);
    }
    required.extend(keys(grant).map(|key| format!("grant {key} passes")));

    // The error for an unknown kind of event lists all the known ones. Two of them belong to no task.
    let error = serde_json::from_value::<Event>(json!("?")).unwrap_err().to_string();
    let kinds: Vec<_> = error.split('`').skip(3).step_by(2).collect();
    assert!(kinds.contains(&"call"), "{error}");
    required.extend(
        kinds.iter().filter(|it| !["segment", "policy"].contains(it)).map(|it| format!("event {it}")),
    );

    required.extend(CallOutcome::ALL.iter().map(|outcome| format!("result {outcome}")));
    required.extend(TaskStatus::ALL.iter().map(|status| format!("status {status}")));
    let enforced = Delivery::ALL.iter().filter(|it| **it != Delivery::DeliveredBroken);
    required.extend(enforced.map(|delivery| format!("reply {}", delivery.name())));
    let others = [
        "report completed",
        "report failed",
        "approve true",
        "approve false",
        "expired true",
        "expired false",
    ];
    required.extend(others.map(str::to_owned));
    required
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().unwrap().keys().map(String::as_str)
}
