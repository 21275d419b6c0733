//! The kinds of body and path that an OpenAPI document can describe, and choosing among its operations.

use serde_json::json;

use crate::rig::{Folder, Rig, ToolServer};

const NOTES: &str = include_str!("../../fixtures/init/notes.yaml");

#[test]
fn each_operation_reaches_the_api_as_the_document_describes_it() {
    let (folder, api) = (Folder::new(), ToolServer::http());
    folder.write("notes.yaml", NOTES);
    folder
        .run(&format!("init notes.yaml --url {}", api.url()))
        .exits(0)
        .says("POST /uploads: it needs `file`, and it is a file")
        .says("a `pattern`: the guard cannot run it")
        .says("the optional `photo`: it is a file")
        .says("the optional `Extra`: a form cannot hold it as text");
    folder.run("test taskgate.yaml --strict").exits(0);
    let policy = folder.read("taskgate.yaml") + "  all: { allow: { \"*\": { args: any } } }\n";
    let rig = Rig::with(&policy).tool(api).start();
    let task = rig.open("all");
    for (action, args, line, content_type, body) in [
        (
            "update_note",
            json!({"id": 7, "title": "a"}),
            "PATCH /notes/7",
            "application/merge-patch+json",
            r#"{"title":"a"}"#,
        ),
        (
            "replace_note",
            json!({"id": 7, "payload": {"id": 8}}),
            "PUT /notes/7",
            "application/vnd.api+json",
            r#"{"id":8}"#,
        ),
        (
            "delete_note",
            json!({"id": 7, "reason": "a"}),
            "DELETE /notes/7",
            "application/json",
            r#"{"reason":"a"}"#,
        ),
        (
            "update_list",
            json!({"id": 7, "payload": [1]}),
            "PATCH /lists/7",
            "application/json-patch+json",
            "[1]",
        ),
        (
            "send_message",
            json!({"To": "+1", "with[]": ["a", "b"]}),
            "POST /messages?beta=true&with%5B%5D=a&with%5B%5D=b",
            "application/x-www-form-urlencoded",
            "To=%2B1",
        ),
        (
            "create_post",
            json!({"text": "a"}),
            "POST /posts",
            "multipart/form-data; boundary=",
            "name=\"text\"\r\n\r\na\r\n",
        ),
        ("get_file", json!({"path": "src/a.rs"}), "GET /files/src/a.rs", "", ""),
        ("get_page", json!({"proxy": "a/b"}), "GET /gateway/a/b", "", ""),
        // With its slash, this value would make the path of another operation.
        ("get_branch", json!({"name": "main/keys"}), "GET /branches/main%2Fkeys", "", ""),
    ] {
        task.call(action, args).completed();
        let direct = rig.tool.last();
        let label = direct.header("content-type").unwrap_or_default();
        assert!(
            direct.line == line && label.starts_with(content_type) && direct.text().contains(body),
            "{action}"
        );

        let request = rig.agent(&line.replacen(' ', " /proxy/api", 1)).bearer(&task.token);
        if label.is_empty() { request } else { request.body(label, direct.text()) }.send().expect(200);
        let proxied = rig.tool.last();
        assert_eq!((&*proxied.line, proxied.text()), (line, direct.text()));
        assert_eq!(proxied.header("content-type"), direct.header("content-type"));
    }
    assert_eq!(rig.tool.count(), 18);
}

#[test]
fn tags_and_filters_choose_operations() {
    let folder = Folder::new();
    folder.write("notes.yaml", NOTES);
    let init = |flags: &[&str]| {
        let command = ["init", "notes.yaml", "--url", "http://127.0.0.1:9", "--force"];
        crate::rig::Run::of(folder.taskgate().args(command).args(flags))
    };
    for (flags, expected) in [
        (&["--tag", "messages"][..], "send_message create_post"),
        (
            &["--tag", "Messages", "--tag", "Notes", "--filter", "*e_note"],
            "update_note replace_note delete_note",
        ),
        (&["--filter", "PATCH *", "--filter", "/files/*"], "update_note update_list get_file"),
    ] {
        assert!(!init(flags).exits(0).stdout.contains("/uploads"));
        let policy = taskgate_core::yaml::value(&folder.read("taskgate.yaml")).unwrap();
        assert_eq!(
            policy["tools"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" "),
            expected
        );
    }
    init(&["--tag", "Note"]).exits(2).says("try `Notes`");
    init(&["--filter", "nothing"]).exits(2).says("among those that --filter matches");
}
