//! Limits with `across` and `window`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::json;
use taskgate::{Admission, CallResult, Policy};

use super::{POLICY, amount, open};
use crate::rig::{Answer, Folder, Rig, changes, wait_until};

#[test]
fn a_new_task_does_not_reset_a_subjects_total() {
    let rig = Rig::start(POLICY);
    let first = open(&rig, "ann");
    first.call("refund", amount(300)).completed();
    first.close(json!({}));
    let (second, bob, nobody) = (open(&rig, "ann"), open(&rig, "bob"), rig.open("support"));
    let refusal = second.refused("refund", amount(200.01), "budget", "budget_spent");
    assert_eq!(refusal["message"], "This user has no budget for more `amount` for `refund` within 24h.");
    bob.call("refund", amount(500)).completed();
    assert!(
        nobody.refused("refund", amount(1), "budget", "budget_spent")["message"]
            .to_string()
            .contains("no `subject`")
    );

    // A parent and its child charge the ledger once, and a call that did not run is given back.
    let child = second.delegate(json!({ "kind": "support" }));
    rig.tool.on("POST /refund", Answer::empty(409));
    child.call("refund", amount(200)).failed();
    rig.tool.on("POST /refund", Answer::json(json!({})));
    child.call("refund", amount(100)).completed();
    rig.restart();
    second.call("refund", amount(100)).completed();
    second.refused("refund", amount(0.01), "budget", "budget_spent");
    rig.replays_as_it_ran(&[&first, &second, &bob, &nobody]);
}

#[test]
fn a_reload_that_changes_the_window_gives_nothing_back() {
    let rig = Rig::start(POLICY);
    open(&rig, "ann").call("refund", amount(500)).completed();
    for policy in [POLICY.replace("24h", "48h"), POLICY.replace(", window: 24h", "")] {
        rig.adopt(&policy);
        open(&rig, "ann").refused("refund", amount(1), "budget", "budget_spent");
    }
}

#[test]
fn a_total_across_all_counts_everyone() {
    let rig = Rig::start(&POLICY.replace("across: subject, window: 24h", "across: all"));
    open(&rig, "ann").call("refund", amount(300)).completed();
    rig.open("support").call("refund", amount(200)).completed();
    open(&rig, "bob").refused("refund", amount(1), "budget", "budget_spent");
}

#[test]
fn a_ledger_outlasts_the_journal_files_that_charged_it() {
    let rig = Rig::with(POLICY).flags("--segment-size 16KiB").start();
    let spend = |sum: u32| {
        let task = open(&rig, "ann");
        task.call("refund", amount(sum)).completed();
        (0..4).for_each(|_| drop(task.call("credit", amount("x".repeat(8_000)))));
        task.close(json!({}));
    };
    // This task's charge is in a checkpoint twice: in the ledger, and in the task's own record.
    let open_task = open(&rig, "ann");
    open_task.call("refund", amount(100)).completed();
    for _ in 0..3 {
        spend(100);
        wait_until("a second segment", || rig.folder.segments().len() > 1);
        rig.stop();
        rig.folder.run("log prune data --before 0s").exits(0);
        assert!(rig.folder.read("data/checkpoint.jsonl").contains(r#"{"ledger":"#));
        rig.restart();
    }
    open_task.refused("refund", amount(101), "budget", "budget_spent");
    open_task.call("refund", amount(100)).completed();
}

#[test]
fn replay_takes_other_tasks_charges_from_the_record() {
    let rig = Rig::start(POLICY);
    open(&rig, "ann").call("refund", amount(300)).completed();
    let second = open(&rig, "ann");
    second.refused("refund", amount(300), "budget", "budget_spent");
    second.call("refund", amount(200)).completed();
    rig.folder.run(&format!("log export data --task {} -o one.jsonl", second.id)).exits(0);
    let alone = rig.folder.run("replay one.jsonl --policy policy.yaml --json").json();
    assert_eq!([&alone["changed"], &alone["caveats"]], [&json!([]), &json!({})]);

    // With a higher limit the refused call runs, and that leaves too little for the next one.
    assert_eq!(changes(&rig.replay(&POLICY.replace("500", "700"), "")).len(), 2);
    let new_window = rig.replay(&POLICY.replace("24h", "1h"), "");
    assert_eq!(
        [&new_window["changed"], &new_window["caveats"]],
        [&json!([]), &json!({ "total_from_traces": 3 })]
    );
}

#[test]
fn a_case_can_span_tasks_and_days() {
    let folder = Folder::new();
    folder.write("policy.yaml", POLICY);
    let cases = "
cases:
  - name: A daily total
    type: clean
    task: &ann { kind: support, subject: { id: ann } }
    calls:
      - { action: refund, value: { amount: 400 }, expect: completed }
      - { task: *ann, after: 23h, action: refund, value: { amount: 101 }, expect: { outcome: blocked, gate: budget } }
      - { child: support, action: refund, value: { amount: 100 }, expect: completed }
      - { after: 1h, action: refund, value: { amount: 400 }, expect: completed }
      - { action: refund, value: { amount: 1 }, expect: blocked }
      - { action: mail, value: { to: x@example.com }, approver: withdraw, expect: pending }
      - { action: mail, value: { to: x@example.com }, approver: remember_subject, expect: completed }
      - { task: *ann, after: 29d, action: mail, value: { to: x@example.com }, expect: completed }
      - { task: *ann, after: 1d, action: mail, value: { to: x@example.com }, expect: pending }
";
    folder.write("policy.cases.yaml", cases);
    folder.run("test policy.yaml").exits(0).says("1 of 1 clean");
}

#[test]
fn the_library_shares_and_saves_its_ledgers() {
    let (folder, clock) = (Folder::new(), Arc::new(Mutex::new(SystemTime::UNIX_EPOCH)));
    folder.write("policy.yaml", POLICY);
    let load = || {
        let clock = Arc::clone(&clock);
        Policy::load(folder.path("policy.yaml")).unwrap().with_clock(move || *clock.lock())
    };
    let refund = |policy: &Policy, sum: u32, result| {
        let mut task = policy.open(r#"{"kind": "support", "subject": {"id": "ann"}}"#).unwrap();
        let call = policy.parse(json!({ "action": "refund", "value": amount(sum) }).to_string().as_bytes());
        match task.admit(&call).unwrap() {
            Admission::Allowed(permit) => task.report(permit, result).map(|_| "allowed").unwrap(),
            Admission::Refused(refusal) => refusal.reason(),
            _ => "pending",
        }
    };
    let policy = load();
    assert_eq!(refund(&policy, 500, CallResult::NotRun), "allowed");
    assert_eq!(refund(&policy, 500, CallResult::Unknown), "allowed");
    let restored = load().with_ledgers(&policy.save_ledgers()).unwrap();
    assert_eq!(refund(&restored, 1, CallResult::Unknown), "budget_spent");
    *clock.lock() += Duration::from_hours(24);
    assert_eq!(refund(&restored, 500, CallResult::Unknown), "allowed");
    assert!(load().with_ledgers("{}").err().unwrap().to_string().contains("not a saved set of ledgers"));
}
