//! Every way to run a policy gives the same verdicts on generated policies and events.
//!
//! Each test compares one way with the core's own run of the same worlds, so all of them agree with each
//! other. A batch of worlds shares one policy file, in which each world is a task kind.

mod cases;
mod library;
mod live;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use taskgate_core::Enforcement;
use taskgate_core::testing::{
    Driver, ROOT, World, WorldRun, WorldStep, families, journal_settings, policy_text, seeded, worlds,
};

const WORLDS_PER_BATCH: usize = 40;

struct Batch {
    worlds: Vec<World>,
    expected: Vec<WorldRun>,
    policy: String,
    /// The rounds before which the guard is killed, or the library's tasks are saved and restored.
    restarts: BTreeSet<usize>,
}

/// The same batches for every test, without the steps that its driver has no way to take. Every second
/// world has only steps that all the drivers can take.
fn batches(can_take: fn(&WorldStep) -> bool) -> impl Iterator<Item = Batch> {
    let mut runner = TestRunner::new(seeded());
    let generator = (
        prop::collection::vec(prop_oneof![worlds(), families()], WORLDS_PER_BATCH),
        prop::collection::btree_set(1..20_usize, 6),
    );
    journal_settings().into_iter().map(move |journal| {
        let (worlds, restarts) = generator.new_tree(&mut runner).unwrap().current();
        let is_common =
            |step: &WorldStep| live::can_take(step) && library::can_take(step) && cases::can_take(step);
        let prepare = |(index, world): (usize, World)| {
            let mut world = World { journal: journal.clone(), ..world };
            // After a restart or on another replica, a redacted value cannot be remembered.
            if journal.get("redact").is_some() {
                world = world.without_remembering();
            }
            world.keeping_steps(if index % 2 == 0 { is_common } else { can_take })
        };
        let worlds: Vec<_> = worlds.into_iter().enumerate().map(prepare).collect();
        let expected = worlds.iter().map(|world| world.run(Enforcement::default())).collect();
        Batch { policy: policy_text(&worlds), worlds, expected, restarts }
    })
}

impl Batch {
    /// Plays the worlds side by side, one step of each in a round, so that one restart interrupts them all.
    fn play<D: Driver>(&self, drivers: &mut [D], mut restart: impl FnMut(&mut [D])) {
        for round in 0..self.worlds.iter().map(|world| world.steps.len()).max().unwrap() {
            if self.restarts.contains(&round) {
                restart(drivers);
            }
            for ((world, expected), driver) in self.worlds.iter().zip(&self.expected).zip(&mut *drivers) {
                let Some(step) = world.steps.get(round) else { continue };
                assert_eq!(
                    driver.play(step),
                    expected.verdicts[round],
                    "at step {round}, {step:?}, of {world:?}"
                );
            }
        }
    }

    /// Requires that each task ended with the expected status and counts.
    #[track_caller]
    fn check_outcomes(&self, outcomes: &[Value]) {
        assert_eq!(outcomes.len(), self.worlds.len());
        for outcome in outcomes {
            let index: usize = outcome["kind"].as_str().unwrap().trim_start_matches("job").parse().unwrap();
            let expected = json!(self.expected[index].outcome).to_string();
            let names = [
                (ROOT, outcome["id"].as_str().unwrap()),
                ("job0", &format!("job{index}")),
                ("user0", &format!("user{index}")),
            ];
            let expected = names.iter().fold(expected, |text, (own, actual)| text.replace(own, actual));
            assert_eq!(
                *outcome,
                serde_json::from_str::<Value>(&expected).unwrap(),
                "in {:?}",
                self.worlds[index]
            );
        }
    }
}
