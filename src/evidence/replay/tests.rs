//! Seeded properties of replay, over the core's random worlds.

use proptest::prelude::*;
use serde_json::json;
use taskgate_core::event::Event;
use taskgate_core::testing::{
    ToolBehavior, World, WorldRun, WorldStep, families, gates_off, seeded, similar_worlds, worlds,
};
use taskgate_core::{Enforcement, Fate, FateKind, TaskOutcome};

use super::{
    Caveat, Caveats, ChangeSubject, OutcomeChange, ReplayObserver, ReplaySetup, ReplayedTask, Replayer,
};
use crate::store::{JournalReader, TraceWriter};

#[derive(Default)]
struct Seen {
    outcomes: Vec<TaskOutcome>,
    changed: Vec<u64>,
    /// What became of each call and reply.
    fates: Vec<Fate>,
    caveats: Caveats,
}

impl ReplayObserver for Seen {
    fn change(&mut self, _: usize, change: &OutcomeChange) -> std::io::Result<()> {
        let fails_only_in_extraction =
            [change.was, change.now].map(|it| it.outcome).contains(&FateKind::Failed)
                && !change.was.is_held_back()
                && !change.now.is_held_back();
        assert!(change.gate.is_some() || fails_only_in_extraction, "no gate is responsible for {change:?}");
        if let ChangeSubject::Call { call, .. } = change.subject {
            self.changed.push(call);
        }
        Ok(())
    }

    fn task(&mut self, task: ReplayedTask) -> std::io::Result<()> {
        self.outcomes.extend(task.runs);
        self.fates.extend(task.steps.iter().map(|step| step.runs[0].fate));
        Ok(())
    }
}

/// Writes a run to a file, and replays it under a world's policy.
fn replay(recorded: &WorldRun, under: &World, now: Enforcement) -> Seen {
    let mut trace = TraceWriter::new(tempfile::NamedTempFile::new().unwrap()).unwrap();
    recorded.events.iter().for_each(|timed| trace.write(timed.at, Some(&timed.task), &timed.event).unwrap());
    let (file, _) = trace.finish().unwrap();
    let (policy, runs) = (under.policy(), [now]);
    let mut replayer =
        Replayer::new(ReplaySetup { keep_steps: true, ..ReplaySetup::new(&policy, &runs) }, Seen::default());
    JournalReader::new([file.path().to_owned()]).for_each(|record| replayer.feed(record.unwrap()).unwrap());
    let (mut summary, seen) = replayer.finish().unwrap();
    Seen { caveats: summary.runs.remove(0).caveats, ..seen }
}

/// The outcome, gate and reason of each call and reply. Replay keeps those of the first 25 at least.
fn fates(run: &WorldRun, count: usize) -> Vec<Fate> {
    let mut fates = Vec::new();
    for timed in &run.events {
        match &timed.event {
            Event::Call(called) => fates.push(Fate::of(called)),
            Event::Result(result) => *fates.last_mut().unwrap() = Fate::ended(result.outcome),
            Event::Reply(reply) => fates.push(Fate::of_reply(FateKind::Reply(reply.outcome))),
            _ => {}
        }
    }
    fates.truncate(count.max(25));
    fates
}

/// The same task under the other world's grants. No person is asked, since who is asked depends on the grants.
fn under_two_policies(world: World, other: World) -> (World, World) {
    let mut world = World { journal: json!({"results": true}), ..world }.keeping_steps(|step| {
        !matches!(step, WorldStep::Decide { .. } | WorldStep::Replies(_) | WorldStep::Report { .. })
    });
    for step in &mut world.steps {
        if let WorldStep::Call(call) = step {
            call.approver = None;
        }
    }
    let other = World { allow: other.allow, max_blocked: other.max_blocked, ..world.clone() };
    (world, other)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    #[test]
    fn the_same_policy_and_gates_give_the_live_outcomes(world in prop_oneof![worlds(), families()], off in prop::option::of(gates_off()), shadow in prop::bool::weighted(0.1)) {
        let gates = if shadow { Enforcement::shadow() } else { off.unwrap_or_default() };
        let live = world.run(gates);
        let seen = replay(&live, &world, gates);
        prop_assert_eq!(&seen.fates, &fates(&live, seen.fates.len()));
        prop_assert_eq!(seen.outcomes, [live.outcome]);
        prop_assert_eq!(seen.changed, [0; 0]);
    }

    /// With a tool that always succeeds, and grants that need neither its results nor a fact that has to be
    /// fetched, what replay assumes of a newly allowed call is true.
    #[test]
    fn another_policy_gives_what_it_would_have_given_live((world, other) in similar_worlds(), then in gates_off(), now in gates_off()) {
        let mut world = world.keeping_steps(|step| !matches!(step, WorldStep::Close { .. }));
        for step in &mut world.steps {
            if let WorldStep::Call(call) = step {
                call.tool = ToolBehavior::Succeeds(json!({"text": "Done"}));
            }
        }
        let (world, other) = under_two_policies(world, other.without_grants_using(&["seen", "within", "record"]));
        let (before, live) = (world.run(then), other.run(now));
        let seen = replay(&before, &other, now);
        let differs = before.calls().zip(live.calls()).filter(|((_, a), (_, b))| Fate::of(a).outcome != Fate::of(b).outcome);
        prop_assert_eq!(seen.changed, differs.map(|((_, call), _)| call.n).collect::<Vec<_>>());
        prop_assert_eq!(seen.outcomes, [live.outcome]);
    }

    /// This holds for any grants and any results. The recording has no gate on, so that most results are known.
    #[test]
    fn another_policy_gives_what_it_would_have_given_live_unless_a_caveat_says_why((world, other) in similar_worlds(), now in gates_off()) {
        let (world, other) = under_two_policies(world, other);
        let (seen, live) = (replay(&world.run(Enforcement::shadow()), &other, now), other.run(now));
        let assumptions = [Caveat::AssumedCompleted, Caveat::Undecided, Caveat::HostReportDropped];
        prop_assume!(assumptions.into_iter().all(|caveat| seen.caveats.count(caveat) == 0));
        prop_assert_eq!(&seen.fates, &fates(&live, seen.fates.len()));
        prop_assert_eq!(seen.outcomes, [live.outcome]);
    }
}
