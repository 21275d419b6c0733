//! Many tasks race for one subject's ledger.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::{POLICY, amount, open};
use crate::replicas::store::Store;
use crate::replicas::{at, folders, replicas};
use crate::rig::{Answer, Latch, Request, Rig, Task, in_parallel, wait_until};

const SUBJECTS: [&str; 2] = ["ann", "bob"];
const TASKS: usize = 12;
/// 71 of these fit into a subject's 500.
const AMOUNT: u32 = 7;

fn policy() -> String {
    POLICY.replace(r#""${TOOL_URL}" }"#, r#""${TOOL_URL}", headers: { X-User: "{subject.id}" } }"#)
}

fn refunds_sent(rig: &Rig, subject: &str) -> usize {
    rig.tool.received().iter().filter(|request| request.header("x-user") == Some(subject)).count()
}

fn open_tasks(rig: &Rig) -> Vec<Task<'_>> {
    (0..TASKS).map(|index| open(rig, SUBJECTS[index % 2])).collect()
}

/// Each task refunds, at one guard after another, until its subject's total is spent.
fn race_exactly(guards: &[Rig]) {
    let tasks = open_tasks(&guards[0]);
    in_parallel(TASKS, |index| {
        for guard in guards.iter().cycle().skip(index / 2) {
            let response = at(guard, &tasks[index]).call("refund", amount(AMOUNT));
            if response.status != 200 {
                return drop(response.blocked("budget", "budget_spent"));
            }
        }
    });
    assert_eq!(SUBJECTS.map(|subject| refunds_sent(&guards[0], subject)), [71, 71]);
    let traces = folders(&Vec::from_iter(guards));
    let replay = guards[0].folder.run(&format!("replay {traces} --policy policy.yaml --json")).json();
    assert_eq!([&replay["changed"], &replay["caveats"]], [&json!([]), &json!({})]);
}

/// The same, while the last guard is killed again and again. A call that was cut off may have run, and so stays
/// charged. Every charge is therefore either a refund that the tool got or a call whose outcome is unknown.
fn race_through_kills(guards: &[Rig]) {
    let (tasks, is_over, victim) = (open_tasks(&guards[0]), AtomicBool::new(false), guards.last().unwrap());
    let try_refund = |guard: &Rig, task: &Task| {
        let address = guard.try_address("agent")?;
        let request = Request::new(address, "POST /v1/propose").bearer(&task.token);
        let request = request.json(&json!({ "action": "refund", "value": amount(AMOUNT) }));
        std::net::TcpStream::connect(address).and_then(|mut stream| request.send_on(&mut stream)).ok()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for sent in [10, 40, 70, 100] {
                wait_until("more refunds", || guards[0].tool.count() >= sent || is_over.load(SeqCst));
                victim.restart();
            }
        });
        in_parallel(TASKS, |index| {
            for guard in guards.iter().cycle().skip(index / 2) {
                match try_refund(guard, &tasks[index]) {
                    Some(response) if response.status == 403 => {
                        return drop(response.blocked("budget", "budget_spent"));
                    }
                    Some(_) => {}
                    None => std::thread::sleep(std::time::Duration::from_millis(20)),
                }
            }
        });
        is_over.store(true, SeqCst);
    });
    wait_until("the calls that were cut off to end", || tasks.iter().all(|task| task.calls("pending") == 0));
    for (first, subject) in SUBJECTS.into_iter().enumerate() {
        let count = |outcome| {
            tasks.iter().skip(first).step_by(2).map(|task| task.calls(outcome) as usize).sum::<usize>()
        };
        assert_eq!(count("completed") + count("unknown"), 71);
        assert!((count("completed")..=71).contains(&refunds_sent(&guards[0], subject)));
        open(victim, subject).call("refund", amount(4)).blocked("budget", "budget_spent");
        open(victim, subject).call("refund", amount(3)).completed();
    }
}

#[test]
fn one_guard_is_exact() {
    race_exactly(&[Rig::start(&policy())]);
}

#[test]
fn one_guard_is_exact_through_kills() {
    race_through_kills(&[Rig::start(&policy())]);
}

#[test]
#[ignore = "needs valkey-server"]
fn two_replicas_are_exact() {
    let store = Store::start("");
    race_exactly(&replicas(&policy(), [&store.url(); 2]));
    let keys: Vec<String> = store.ask(&["KEYS", "taskgate:v1:ledger:*"]);
    let hours_left = keys.iter().map(|key| store.ask::<u64>(&["TTL", key]).div_ceil(3_600));
    assert_eq!(hours_left.collect::<Vec<_>>(), [25, 25], "a ledger leaves the store after its window");
}

#[test]
#[ignore = "needs valkey-server"]
fn two_replicas_are_exact_through_kills() {
    let store = Store::start("");
    race_through_kills(&replicas(&policy(), [&store.url(); 2]));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_sees_what_another_has_refunded_remembered_and_forgotten() {
    let store = Store::start("");
    let [a, b] = replicas(POLICY, [&store.url(); 2]);
    let (here, there, to) = (open(&a, "ann"), open(&b, "ann"), || json!({ "to": "x@example.com" }));
    let asked = here.waits("mail", to());
    here.decide(&asked, json!({ "approve": true, "remember": "subject" })).expect(200);
    there.call("mail", to()).completed();
    a.control(&format!("DELETE /v1/approvals/{asked}")).send().expect(200);
    there.waits("mail", to());

    let latch = Latch::default();
    a.tool.on("POST /refund", Answer::empty(409).after(&latch));
    let rejected = here.proposal("refund", amount(500)).begin();
    a.tool.wait_for_requests(2);
    there.call("refund", amount(1)).blocked("budget", "budget_spent");
    latch.release();
    rejected.finish().unwrap().failed();
    a.tool.on("POST /refund", Answer::empty(200));
    there.call("refund", amount(500)).completed();
}
