//! What the control API says about a decision, and the routes that tell it about users.

use serde_json::json;

use super::approvers::{DANA, LEE, ask, decision, start};
use crate::rig::in_parallel;

#[test]
fn of_two_approvers_who_click_together_the_second_is_told_who_decided() {
    let rig = start();
    let task = rig.open("work");
    for round in 0..20 {
        let (id, agree) = (ask(&task, "pay", json!(round)), round % 2 == 0);
        let answers = in_parallel(2, |who| {
            decision(&rig, [DANA, LEE][who], &id, json!({ "approve": agree || who == 0 })).send()
        });
        let first = answers.iter().position(|it| it.json().get("by").is_none()).unwrap();
        answers[first].expect(200);
        let second = answers[1 - first].expect(if agree { 200 } else { 409 });
        assert_eq!(second["by"], ["Dana", "Lee"][first]);
        assert_eq!(second["already_decided"] == true, agree);
        assert_eq!(rig.folder.events("approval").len(), round + 1);
    }
}

#[test]
fn a_late_approver_is_told_what_became_of_the_request() {
    let rig = start();
    let task = rig.open("work");
    let (used, withdrawn) = (ask(&task, "pay", json!(1)), ask(&task, "pay", json!(2)));
    for id in [&used, &withdrawn] {
        decision(&rig, DANA, id, json!({ "approve": true })).send().expect(200);
    }
    task.call("pay", json!(1)).completed();
    let withdrawal = |id| rig.control(&format!("DELETE /v1/approvals/{id}")).bearer(DANA).send();
    let approval = decision(&rig, LEE, &used, json!({ "approve": true })).send();
    assert_eq!(approval.error(404), r#"this request was decided by "Dana", and is now used"#);
    for late in [approval.json(), withdrawal(&used).expect(409)] {
        assert_eq!([&late["state"], &late["by"]], ["used", "Dana"]);
    }
    withdrawal(&withdrawn).expect(200);
    let late = decision(&rig, LEE, &withdrawn, json!({ "approve": true })).send().expect(404);
    assert_eq!([&late["state"], &late["by"]], ["withdrawn", "Dana"]);
    assert_eq!(rig.tool.count(), 1);
}

#[test]
fn requests_are_listed_and_remembered_by_subject() {
    let rig = start();
    let of = |id| rig.open_with(json!({ "kind": "work", "subject": { "id": id } }));
    let [ann, _, nobody] = [of("ann"), of("bob"), rig.open("work")].map(|task| ask(&task, "pay", json!(7)));
    let listed = rig.control("GET /v1/approvals?subject=ann").send().expect(200);
    assert_eq!(
        (listed["approvals"].as_array().unwrap().len(), &listed["approvals"][0]["id"]),
        (1, &json!(ann))
    );
    let remember = json!({ "approve": true, "remember": "subject" });
    assert!(decision(&rig, LEE, &nobody, remember.clone()).send().error(409).contains("subject"));
    decision(&rig, LEE, &ann, remember).send().expect(200);
    ask(&of("bob"), "pay", json!(7));
    assert_eq!(rig.tool.count(), 0);
    of("ann").call("pay", json!(7)).completed();
}

#[test]
fn an_unknown_or_repeated_query_key_is_refused_on_every_route() {
    let rig = start();
    for line in
        ["GET /healthz", "GET /readyz", "GET /metrics", "GET /v1/me", "GET /v1/sign-in", "POST /v1/tasks"]
    {
        assert!(rig.control(&format!("{line}?x=1")).send().error(400).contains("`x`"), "{line}");
    }
    assert!(rig.control("GET /v1/approvals?state=used&state=denied").send().error(400).contains("twice"));
    assert!(rig.control("GET /v1/approvals?state=aproved").send().error(400).contains("try `approved`"));
}
