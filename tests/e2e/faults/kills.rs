//! SIGKILL at random moments, under load.

use std::thread;
use std::time::Duration;

use super::load::{self, Dice, Load};
use crate::rig::{Rig, wait_until};

/// Starts `count` guards with these flags for `serve`, and kills and restarts one of them, `kills` times.
pub fn survives(count: usize, flags: &str, kills: usize, seed: u64) {
    let guards: Vec<Rig> = (0..count).map(|_| load::guard(flags).start()).collect();
    let effects = || guards.iter().map(|guard| guard.tool.count()).sum::<usize>();
    let (load, mut dice) = (Load::new(&guards, seed), Dice(seed));
    load.during(|| {
        for _ in 0..kills {
            let (enough, victim) = (effects() + 1 + dice.below(30), dice.below(count));
            wait_until("more calls", || effects() >= enough);
            thread::sleep(Duration::from_micros(dice.below(3000) as u64));
            load.move_guard(victim, None);
            guards[victim].restart();
            load.move_guard(victim, Some(&guards[victim]));
        }
        let enough = effects() + 60;
        wait_until("the last calls", || effects() >= enough);
    });
    load.check(&guards);
    let results = guards.iter().flat_map(|guard| guard.folder.events("result"));
    let unknown = results.filter(|result| result["outcome"] == "unknown").count();
    println!(
        "{kills} kills: {} effects, {} requests cut off, {unknown} calls unknown",
        effects(),
        load.broken()
    );
    assert!(load.broken() > 0, "no kill met a request");
}

#[test]
fn a_hundred_kills_overspend_nothing_and_leave_no_effect_unrecorded() {
    survives(1, "", 100, 7);
}

#[test]
fn kills_are_as_harmless_with_one_worker_and_a_sync_for_each_call() {
    survives(1, "--workers 1 --fsync always", 10, 8);
}
