//! `GET /v1/approvals?task=ID`.

use serde_json::{Value, json};

use super::{asks, decide, listed, start};

#[test]
fn a_task_in_the_query_lists_only_that_tasks_approvals() {
    let rig = start("");
    let (task, other, idle) = (rig.open("work"), rig.open("work"), rig.open("work"));
    let ids = [1, 2].map(|value| asks(&rig, &task, "wipe", json!(value)));
    asks(&rig, &other, "wipe", json!(1));
    let listed_for = |id: &str| -> Value {
        let page = rig.control(&format!("GET /v1/approvals?task={id}")).send().expect(200);
        page["approvals"].as_array().unwrap().iter().map(|approval| approval["id"].clone()).collect()
    };
    assert_eq!((listed_for(&task.id), listed(&rig).len()), (json!(ids), 3));
    assert_eq!(listed_for(&task.id.replace('_', "%5F")), json!(ids));
    decide(&rig, &ids[0], true).expect(200);
    assert_eq!(listed_for(&task.id), json!([ids[1]]));

    other.close(json!({}));
    for id in [&idle.id, &other.id, &task.id[..8], "t_unknown", ""] {
        assert_eq!(listed_for(id), json!([]), "{id}");
    }
}
