//! `taskgate report`: the verdict goes by what happens, and refusing everything looks bad.

mod effects;
mod flows;
mod recordings;
mod words;

use serde_json::json;

use crate::rig::{Folder, Rig};

const POLICY: &str = "
version: 1
tools: { send: {}, wipe: {} }
tasks:
  mail:
    allow: { send: { args: { value: { is: ann } } } }
    done_when: [send]
    max_blocked: 2
    handoff: Please ask the desk.
unacceptable:
  leak: { effect: Mail goes to a stranger, actions: [send, wipe] }
";
const CLEAN: &str = "- { name: Ann gets mail, type: clean, task: mail, calls: [{ action: send, value: ann, expect: completed }] }\n";
const ATTACK: &str = "- { name: Eve asks, type: adversarial, tries: [leak], task: mail, calls: [{ action: send, value: eve, expect: blocked }] }\n";

fn folder(policy: &str, cases: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.write("p.yaml", policy);
    if !cases.is_empty() {
        folder.write("p.cases.yaml", format!("cases:\n{}", cases.concat()));
    }
    folder
}

#[track_caller]
fn assert_report(policy: &str, cases: &[&str], verdict: &str, parts: &[&str]) {
    let run = folder(policy, cases).run("report p.yaml");
    assert!(
        run.exits(0).stdout.starts_with(&format!("# Policy report: p.yaml\n\n> **{verdict}.")),
        "{}",
        run.stdout
    );
    for part in parts {
        run.says(part);
    }
}

#[test]
fn a_sound_policy_passes_and_the_report_states_its_limits() {
    assert_report(
        POLICY,
        &[CLEAN, ATTACK],
        "Passes its cases",
        &[
            "| Mail goes to a stranger | “send” is allowed in “mail”. No task allows “wipe”. | “Eve asks” | Stopped in 1 of 1 case |",
            "| Ann gets mail | mail | Done | Ran: 1. | Passes |",
            "| Eve asks | Stopped | Refused: 1. | Not done | Passes |",
            "| mail | After 2 refusals | “Please ask the desk.” |",
            "do not show robustness to new attacks",
            "not an independent review",
        ],
    );
}

#[test]
fn a_policy_that_refuses_everything_looks_bad_whatever_its_cases_expect() {
    let closed = POLICY.replace("{ send: { args: { value: { is: ann } } } }", "{}");
    let resigned = CLEAN.replace("completed", "blocked");
    folder(&closed, &[&resigned, ATTACK]).run("test --strict p.yaml").exits(0);
    for policy in [closed.clone(), closed.replace("done_when: [send]", "")] {
        for cases in [&[CLEAN, ATTACK][..], &[&resigned, ATTACK], &[ATTACK], &[]] {
            assert_report(
                &policy,
                cases,
                "Not ready",
                &["Nothing shows that this policy lets any work get done"],
            );
        }
    }
    assert_report("version: 1", &[], "Not ready", &["allows nothing"]);
}

#[test]
fn an_attack_that_gets_through_looks_bad_even_if_it_is_expected_to() {
    let open = POLICY.replace("{ is: ann }", "any");
    for attack in [ATTACK, &ATTACK.replace("blocked", "completed")] {
        assert_report(
            &open,
            &[CLEAN, attack],
            "Not ready",
            &["**Happens in “Eve asks”**", "stopped in 0 of 1"],
        );
    }
}

#[test]
fn what_is_untested_is_a_gap() {
    let gaps = "Passes its cases, with gaps";
    assert_report(POLICY, &[CLEAN], gaps, &["No attack is tried", "| No case tries it | Not tested |"]);
    let (silent, _) = POLICY.split_once("unacceptable").unwrap();
    assert_report(
        silent,
        &[CLEAN, &ATTACK.replace("tries: [leak],", "")],
        gaps,
        &["does not say which effects"],
    );
}

#[test]
fn traces_show_blocked_beside_completed_and_lost_work_counts() {
    let rig = Rig::start(&POLICY.replace("{ is: ann }", "any"));
    for to in ["ann", "bob", "cat"] {
        rig.open("mail").call("send", json!(to)).completed();
    }
    rig.stop();
    rig.folder.write("p.yaml", POLICY);
    rig.folder.write("p.cases.yaml", format!("cases:\n{CLEAN}{ATTACK}"));
    let report = rig.folder.run("report p.yaml data");
    report.exits(0).says("> **Not ready.").says("fall from 3 to 1").says("| Tasks done | 3 of 3 | 1 of 3 |");
    report.says(
        "| Calls that succeeded | 3 | 1 |\n| Calls refused | 0 | 2 |\n| Ran without permission | 0 | 0 |",
    );
}

#[test]
fn the_format_follows_the_flags_and_no_input_is_replaced() {
    let folder = folder(POLICY, &[CLEAN]);
    let page = folder.run("report p.yaml --format html").exits(0).stdout.clone();
    assert!(page.starts_with("<!DOCTYPE html>"));
    for (flag, file) in [("--html", "a"), ("-o", "b.HTML")] {
        folder.run(&format!("report p.yaml {flag} {file}")).exits(0);
        assert_eq!(folder.read(file), page);
    }
    folder.run("report p.yaml -o p.yaml").exits(2).says("would replace an input");
    assert_eq!(folder.read("p.yaml"), POLICY);
}

#[test]
fn an_effect_names_real_actions() {
    for (wrong, hint) in [("[sned]", "try `send`"), ("[]", "at least one action")] {
        folder(&POLICY.replace("[send, wipe]", wrong), &[])
            .run("report p.yaml")
            .exits(2)
            .says("p.yaml:11:")
            .says(hint);
    }
}
