//! Tools that declare the media type of their body, through a proposal and through `/proxy`.

use serde_json::json;

use super::{FORM, rest};
use crate::rig::{Folder, Rig};

const POLICY: &str = r#"
version: 1
upstreams:
  api: { http: "${TOOL_URL}", headers: { Content-Type: application/vnd.fixed+json } }
tools:
  edit: { upstream: api, request: "PATCH /notes/{id}", content_type: application/merge-patch+json }
  patch: { upstream: api, request: "PATCH /lists/{id}", content_type: application/json-patch+json, body: changes }
  versioned:
    upstream: api
    request: POST /things
    content_type: ["application/vnd.x+json; version=2", "application/vnd.x+json; version=1"]
  remove: { upstream: api, request: "DELETE /notes/{id}?force={force}", content_type: application/json }
  text: { upstream: api, request: POST /texts, content_type: application/x-www-form-urlencoded }
  mail: { upstream: api, request: POST /mails, content_type: multipart/form-data }
  plain: { upstream: api, request: POST /plain }
tasks:
  t: { max_blocked: none, allow: { "*": { args: any } } }
"#;
const MULTIPART: &str = "multipart/form-data; boundary=b";

#[track_caller]
fn received(rig: &Rig, line: &str, content_type: &str, body: &str) {
    let got = rig.tool.last();
    assert_eq!((&*got.line, got.header("content-type"), &*got.text()), (line, Some(content_type), body));
}

fn multipart(headers: &str, value: &str) -> String {
    format!("--b\r\nContent-Disposition: form-data; {headers}\r\n\r\n{value}\r\n--b--\r\n")
}

#[test]
fn both_doors_send_the_declared_type() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("t");
    for (action, args, line, content_type, body) in [
        (
            "edit",
            json!({"id": 7, "title": null}),
            "PATCH /notes/7",
            "application/merge-patch+json",
            r#"{"title":null}"#,
        ),
        (
            "patch",
            json!({"id": 7, "changes": [{"op": "test"}]}),
            "PATCH /lists/7",
            "application/json-patch+json",
            r#"[{"op":"test"}]"#,
        ),
        ("versioned", json!({"a": 1}), "POST /things", "application/vnd.x+json; version=2", r#"{"a":1}"#),
        (
            "remove",
            json!({"id": 7, "force": true, "why": "x"}),
            "DELETE /notes/7?force=true",
            "application/json",
            r#"{"why":"x"}"#,
        ),
        (
            "text",
            json!({"To": "+1 2", "Body": "a&To=b", "no": null}),
            "POST /texts",
            FORM,
            "To=%2B1%202&Body=a%26To%3Db",
        ),
    ] {
        task.call(action, args).completed();
        received(&rig, line, content_type, body);
        rest(&rig, &task, &line.replace(" /", " /api/"))
            .body(&content_type.to_uppercase(), body)
            .send()
            .expect(200);
        received(&rig, line, content_type, body);
    }
    assert_eq!(rig.tool.count(), 10);
    rest(&rig, &task, "POST /api/things").body("application/vnd.x+json;version=1", "{}").send().expect(200);
    received(&rig, "POST /things", "application/vnd.x+json; version=1", "{}");
    task.call("plain", json!({})).completed();
    received(&rig, "POST /plain", "application/vnd.fixed+json", "{}");
}

#[test]
fn a_value_cannot_add_a_field_to_a_multipart_form() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("t");
    let sent = |fields: &[(&str, &str)]| {
        let got = rig.tool.last();
        let boundary =
            got.header("content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
        assert!(fields.iter().all(|(_, value)| !value.contains(boundary)));
        let part = |(name, value): &(&str, &str)| {
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        assert_eq!(got.text(), format!("{}--{boundary}--\r\n", fields.iter().map(part).collect::<String>()));
        boundary.to_owned()
    };
    rest(&rig, &task, "POST /api/mails")
        .body(MULTIPART, multipart("name=\"text\"", "é\r\n"))
        .send()
        .expect(200);
    let boundary = sent(&[("text", "é\r\n")]);
    let forged = format!("é\r\n--{boundary}\r\nContent-Disposition: form-data; name=\"to\"\r\n\r\neve");
    task.call("mail", json!({"text": forged, "tag": [1, true]})).completed();
    sent(&[("text", &forged), ("tag", "1"), ("tag", "true")]);
}

#[test]
fn what_the_body_cannot_hold_is_refused() {
    let rig = Rig::with(POLICY).start();
    let task = rig.open("t");
    for (action, args) in [
        ("text", json!({"a": {"b": 1}})),
        ("text", json!({"a": []})),
        ("text", json!({"_Method": "DELETE"})),
        ("mail", json!({"a\"; name=\"to": "x"})),
        ("mail", json!({"a\r\nb": "x"})),
        ("patch", json!({"id": 7, "changes": [], "more": 1})),
    ] {
        task.refused(action, args, "schema", "invalid_arguments");
    }
    let twice = multipart("name=a", "1\r\n--b\r\nContent-Disposition: form-data; name=A\r\n\r\n2");
    for (line, content_type, body) in [
        ("PATCH /api/notes/7", "application/strategic-merge-patch+json", "{}"),
        ("PATCH /api/notes/7", "application/merge-patch+json; charset=utf-7", "{}"),
        ("PATCH /api/notes/7", "application/merge-patch+json", r#"{"a":1,"a":2}"#),
        ("PATCH /api/notes/7", FORM, "a=1"),
        ("PATCH /api/lists/7", "application/json-patch+json", r#"[{"op":"add","Op":"remove"}]"#),
        ("POST /api/plain", "application/merge-patch+json", "{}"),
        ("POST /api/mails", MULTIPART, &multipart("name=\"a\"; filename=\"a.txt\"", "x")),
        ("POST /api/mails", MULTIPART, &multipart("name=a\r\nContent-Transfer-Encoding: base64", "eA==")),
        ("POST /api/mails", MULTIPART, &multipart("name=a\r\nContent-Type: text/plain; charset=utf-7", "x")),
        ("POST /api/mails", MULTIPART, multipart("name=a", "x").trim_end_matches(['-', '\r', '\n'])),
        ("POST /api/mails", MULTIPART, &twice),
        ("POST /api/mails", "multipart/form-data", &multipart("name=a", "x")),
    ] {
        task.refused_request(rest(&rig, &task, line).body(content_type, body), "parse", "malformed");
    }
    assert_eq!(rig.tool.count(), 0);
}

#[test]
fn a_request_that_cannot_be_sent_does_not_load() {
    let folder = Folder::new();
    for (tool, message) in [
        ("request: POST /a, content_type: text/xml", "the guard writes application/json"),
        ("request: POST /a, content_type: 'application/json; charset=utf-16'", "only UTF-8"),
        ("request: GET /a, content_type: application/json", "a GET has no body"),
        ("request: POST /a, content_type: multipart/form-data, body: b", "only a JSON body"),
        ("request: 'POST /{b}', body: b", "cannot also be in the URL"),
        ("request: POST /a, body: b, schema: { properties: { a: {} } }", "no property in the tool's schema"),
        ("request: 'GET /{a*}/{b*}'", "may have one `{name*}`"),
        ("request: 'GET /{a*}.{b}'", "may have one `{name*}`"),
        ("request: 'GET /a?b={b*}'", "may have one `{name*}`"),
    ] {
        let upstreams = "upstreams: { u: { http: 'http://127.0.0.1:9' } }";
        folder.write("p.yaml", format!("version: 1\n{upstreams}\ntools:\n  a: {{ upstream: u, {tool} }}\n"));
        folder.run("check p.yaml").exits(1).says(message);
    }
}
