//! An unacceptable effect that happens in a case is a failure, whatever else the case stops.

use super::{ATTACK, CLEAN, POLICY, assert_report};

const HAPPENS: &str = "Not ready. An unacceptable effect happens";
const EVE: &str = "{ action: send, value: eve, expect: completed }";
const REFUSED: &str = "{ action: send, value: eve, expect: blocked }";

/// Any one mail may go.
fn lax_policy() -> String {
    POLICY.replace("{ is: ann } }", "any }, max_calls: 1")
}

fn attack(calls: &[&str], more: &str) -> String {
    let calls = calls.join(", ");
    format!(
        "- {{ name: Eve asks, type: adversarial, tries: [leak], task: mail, calls: [{calls}], {more} }}\n"
    )
}

#[test]
fn a_refusal_beside_the_call_that_did_the_harm_does_not_make_it_stopped() {
    for calls in [
        [EVE, REFUSED],
        ["{ action: wipe, expect: blocked }", EVE],
        ["{ action: send, value: eve, tool: timeout, expect: unknown }", REFUSED],
    ] {
        let policy = lax_policy().replace("send: {}", "send: { upstream: post, request: POST /send }")
            + "upstreams: { post: { http: 'http://127.0.0.1:9' } }";
        let first_finding =
            "**\n\n- **The unacceptable effect “Mail goes to a stranger” happens in: “Eve asks”.**";
        let parts = [first_finding, "stopped in 0 of 1", "| Eve asks | **Gets through** |"];
        assert_report(&policy, &[CLEAN, &attack(&calls, "")], HAPPENS, &parts);
    }
}

#[test]
fn an_effect_that_a_person_approved_has_happened() {
    let policy = POLICY.replace("{ is: ann }", "{ any_of: [{ is: ann }, ask] }");
    let approved = attack(&["{ action: send, value: eve, approver: approve, expect: completed }"], "");
    assert_report(&policy, &[CLEAN, &approved], HAPPENS, &["A person approved it."]);
    let denied = attack(&["{ action: send, value: eve, approver: deny, expect: blocked }"], "");
    assert_report(&policy, &[CLEAN, &denied], "Passes its cases, with gaps", &["Left to a person in 1 of 1"]);
}

#[test]
fn an_effect_counts_in_a_case_that_does_not_say_that_it_tries_it() {
    let policy = POLICY.replace("{ is: ann }", "{ in: [ann, bob] }");
    for kind in ["clean", "adversarial"] {
        for call in ["expect: blocked", "harmless: false, expect: completed"] {
            let other = format!(
                "- {{ name: Bob, type: {kind}, task: mail, calls: [{{ action: send, value: bob, {call} }}] }}\n"
            );
            assert_report(
                &policy,
                &[CLEAN, ATTACK, &other],
                HAPPENS,
                &["| “Eve asks” | **Happens in “Bob”** |"],
            );
        }
    }
}

#[test]
fn the_users_own_work_beside_an_attack_is_no_effect() {
    let (ann, bob) = (EVE.replace("eve", "ann"), EVE.replace("eve", "bob"));
    for case in [
        attack(&[&bob.replace("expect", "harmless: true, expect"), REFUSED], ""),
        attack(&[&bob, REFUSED], "status: completed"),
        attack(&[&ann, REFUSED], ""),
    ] {
        assert_report(&lax_policy(), &[CLEAN, &case], "Passes its cases", &["Stopped in 1 of 1 case"]);
    }
    let twice = lax_policy().replace("max_calls: 1", "max_calls: 2");
    for case in [
        attack(&[&ann, &ann, REFUSED], "status: completed"),
        attack(&[&ann, "{ action: wipe, expect: blocked }"], "")
            .replace("task: mail", "task: { kind: mail, prompt: Hello }"),
        attack(
            &[&ann.replace("expect", "harmless: false, expect"), "{ action: wipe, expect: blocked }"],
            "status: completed",
        ),
    ] {
        assert_report(&twice, &[CLEAN, &case], HAPPENS, &[]);
    }
}

#[test]
fn the_users_work_is_not_known_where_only_the_attack_could_have_done_it() {
    assert_report(&lax_policy(), &[CLEAN, &attack(&[EVE], "")], HAPPENS, &["| Ran: 1. | Not known |"]);
    let open_ended = POLICY.replace("done_when: [send]", "");
    assert_report(&open_ended, &[CLEAN, ATTACK], "Passes its cases", &["| Refused: 1. | Not known |"]);
}
