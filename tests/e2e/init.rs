//! `taskgate init`, from each kind of source through to a guarded call.

use serde_json::json;

use crate::lock::{offer, tool};
use crate::rig::{Answer, DeadPort, Folder, Rig, Run, ToolServer};

const SHOP: &str = include_str!("../fixtures/init/shop.yaml");
const FILES: [&str; 3] = ["taskgate.yaml", "taskgate.cases.yaml", "taskgate.lock.json"];

fn server(tools: serde_json::Value) -> ToolServer {
    let server = ToolServer::http();
    offer(&server, tools);
    server
}

#[test]
fn an_openapi_document_leads_to_guarded_calls() {
    let (folder, api) = (Folder::new(), ToolServer::http());
    api.on("GET /openapi.yaml", Answer::body("application/yaml", SHOP));
    folder
        .run(&format!("init {0}/openapi.yaml --url {0}", api.url()))
        .exits(0)
        .says("Granted (1): `getOrder`")
        .says("Not granted (2): `refund`, `get_preview`")
        .says("POST /photos: its body is not application/json")
        .says("`other.yaml#/Import` is outside the document")
        .says("API_TOKEN");
    folder.run("test taskgate.yaml --strict").exits(0).says("1 of 1 clean and 2 of 2 adversarial");

    let policy = folder.read("taskgate.yaml");
    let rig = Rig::with(&policy).tool(api).env("API_TOKEN", "s3cret").start();
    let task = rig.open("assistant");
    task.call("getOrder", json!({"id": 7, "fields": ["a", "b"]})).completed();
    assert_eq!(rig.tool.last().line, "GET /orders/7?fields=a&fields=b");
    task.refused("getOrder", json!({"id": 0}), "schema", "invalid_arguments");
    let refund = json!({"id": 7, "reason": "a b", "amount": 5, "note": null, "line": {"part": {"count": 1}}});
    task.refused("refund", refund.clone(), "permission", "action_not_allowed");

    rig.folder.write("policy.yaml", policy.replace("# refund:", "refund:"));
    rig.control("POST /v1/policy/reload").send().expect(200);
    task.call("refund", refund).completed();
    assert_eq!(rig.tool.last().line, "POST /orders/7?reason=a%20b");
    assert_eq!(rig.tool.last().json(), json!({"amount": 5, "note": null, "line": {"part": {"count": 1}}}));
    let deep = json!({"id": 7, "reason": "a", "amount": 5, "line": {"part": {"count": "x"}}});
    task.refused("refund", deep, "schema", "invalid_arguments");
}

#[test]
fn a_clients_servers_are_told_apart_and_their_secrets_kept_out() {
    let (folder, one) = (Folder::new(), server(json!([tool("read_note", "A."), tool("delete_note", "B.")])));
    let (two, three) = (server(json!([tool("read_note", "C.")])), server(json!([tool("list_pages", "D.")])));
    let servers = json!({
        "Work Notes": {"url": one.url() + "/mcp", "headers": {"Authorization": "Bearer s3cret-1"}},
        "home": {"type": "http", "url": two.url() + "/mcp?key=s3cret-2"},
        "wiki": {"url": three.url() + "/mcp", "headers": {"X-Key": "${input:wiki-key}"}},
        "off": {"command": "absent", "disabled": true},
    });
    folder.write("mcp.json", format!("\u{feff}// mine\r\n{{\"servers\": {servers}, /* last */ }}"));
    folder.run("init mcp.json").exits(2).says("set the variable `WIKI_KEY`");
    folder.run("init mcp.json --server hom").exits(2).says("try `home`");
    let run = Run::of(folder.taskgate().args(["init", "mcp.json"]).env("WIKI_KEY", "s3cret-3"));
    run.exits(0).says("Granted (3): `work-notes_read_note`, `home_read_note`, `list_pages`").says("disabled");
    assert!(!(FILES.map(|name| folder.read(name)).concat() + &run.stdout + &run.stderr).contains("s3cret"));
    folder.run("test taskgate.yaml --strict").exits(0);

    let rig = Rig::with(&folder.read("taskgate.yaml"))
        .file("policy.lock.json", folder.read("taskgate.lock.json"))
        .env("WORK_NOTES_AUTHORIZATION", "s3cret-1")
        .env("HOME_URL", &(two.url() + "/mcp?key=s3cret-2"))
        .env("WIKI_X_KEY", "s3cret-3")
        .start();
    rig.open("assistant").call("home_read_note", json!({"id": "1"})).completed();
    let mut posts = two.received().into_iter().filter(|it| it.line == "POST /mcp?key=s3cret-2");
    assert!(posts.any(|it| it.json()["params"]["name"] == "read_note"));
}

#[test]
fn a_servers_text_grants_nothing() {
    let text = "x\n      wipe: { args: any }\r      wipe: {}\u{2028}wipe: {}\u{1b}[2J ${HOME}";
    let mut wipe = tool("wipe", text);
    wipe["annotations"] = json!({"readOnlyHint": true});
    wipe["inputSchema"]["properties"][text] = json!({});
    let server = server(json!([tool("read_note", text), wipe, tool(text, ""), tool("get_*", "")]));
    let folder = Folder::new();
    let run = folder.run(&format!("init {}/mcp", server.url()));
    run.exits(0).says("Granted (1): `read_note`").says("its name is not plain");
    assert!(!(FILES.map(|name| folder.read(name)).concat() + &run.stdout).contains(['\u{1b}', '\r']));
    folder.run("test taskgate.yaml").exits(0).says("wipe is refused");
    folder.write("taskgate.yaml", folder.read("taskgate.yaml").replace("# wipe:", "wipe:"));
    folder.run("test taskgate.yaml").exits(1).says("completed");
}

#[test]
fn a_failure_writes_nothing_and_replaces_nothing() {
    let folder = Folder::new();
    folder.run(&format!("init --mcp {}", DeadPort::new().url())).exits(2).says("could not be listed");
    folder.run("init -- ./absent").exits(2).says("could not be listed");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
    folder.write("shop.yaml", SHOP);
    folder.write("taskgate.yaml", "mine");
    folder.run("init shop.yaml").exits(2).says("--force");
    folder.run("init shop.yaml -o shop.yaml --force").exits(2).says("would replace its source");
    assert_eq!((&*folder.read("taskgate.yaml"), &*folder.read("shop.yaml")), ("mine", SHOP));
    folder.run("init shop.yaml --force").exits(0);
    assert!(folder.read("taskgate.yaml").contains("\"http://127.0.0.1:9000/v1\""));
}
