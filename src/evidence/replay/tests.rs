//! Seeded properties of replay, over the engine's random worlds.

use jiff::Timestamp;
use proptest::prelude::*;
use taskgate_core::testing::{Step, World, gates_off, seeded, worlds};
use taskgate_core::{Enforcement, TaskOutcome};

use super::{ChangeSubject, OutcomeChange, ReplayObserver, ReplaySetup, ReplayedTask, Replayer};
use crate::store::{JournalReader, TraceWriter};

#[derive(Default)]
struct Seen {
    outcomes: Vec<TaskOutcome>,
    changed: Vec<u64>,
}

impl ReplayObserver for Seen {
    fn change(&mut self, _: usize, change: &OutcomeChange) -> std::io::Result<()> {
        assert!(change.gate.is_some(), "no gate is responsible for {change:?}");
        if let ChangeSubject::Call { call, .. } = change.subject {
            self.changed.push(call);
        }
        Ok(())
    }

    fn task(&mut self, task: ReplayedTask) -> std::io::Result<()> {
        self.outcomes.extend(task.runs);
        Ok(())
    }
}

/// Records one world in a file, and replays it under another's policy.
fn replay(recorded: &World, then: Enforcement, under: &World, now: Enforcement) -> Seen {
    let mut trace = TraceWriter::new(tempfile::NamedTempFile::new().unwrap()).unwrap();
    recorded
        .run(then)
        .events
        .iter()
        .for_each(|event| trace.write(Timestamp::UNIX_EPOCH, Some("t"), event).unwrap());
    let (file, _) = trace.finish().unwrap();
    let (policy, runs) = (under.policy(), [now]);
    let mut replayer =
        Replayer::new(ReplaySetup { policy: &policy, runs: &runs, keep_steps: false }, Seen::default());
    JournalReader::new([file.path().to_owned()]).for_each(|record| replayer.feed(record.unwrap()).unwrap());
    replayer.finish().unwrap().1
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_same_policy_and_gates_give_the_live_outcomes(world in worlds(), off in gates_off(), shadow in prop::bool::weighted(0.1), redact: bool) {
        let (world, gates) = (World { redact, ..world }, if shadow { Enforcement::shadow() } else { off });
        let seen = replay(&world, gates, &world, gates);
        prop_assert_eq!(seen.outcomes, [world.run(gates).outcome]);
        prop_assert_eq!(seen.changed, [0; 0]);
    }

    /// With a tool that always succeeds, what replay assumes of a newly allowed call is true.
    #[test]
    fn another_policy_gives_what_it_would_have_given_live(world in worlds(), other in worlds(), then in gates_off(), now in gates_off()) {
        let world = World { steps: world.steps.into_iter().map(|step| Step { ran: true, ..step }).collect(), ..world };
        let other = World { allow: other.allow, max_blocked: other.max_blocked, ..world.clone() };
        let (seen, before, live) = (replay(&world, then, &other, now), world.run(then), other.run(now));
        let differs = before.calls.iter().zip(&live.calls).filter(|(a, b)| a.refusal.is_some() != b.refusal.is_some());
        prop_assert_eq!(seen.changed, differs.map(|(call, _)| call.n).collect::<Vec<_>>());
        prop_assert_eq!(seen.outcomes, [live.outcome]);
    }
}
