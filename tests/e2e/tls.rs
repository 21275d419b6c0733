//! HTTPS upstreams: a private authority and client certificates.

use serde_json::json;

use crate::rig::{Authority, LIBRARY, Rig, Setup, ToolServer};

const CA: &str = "ca_file: ca.pem";
const MUTUAL: &str = "ca_file: ca.pem\n    client_cert: client.pem\n    client_key: client.key";

fn with_keys(keys: &str) -> Setup {
    Rig::with(&LIBRARY.replace("http: ${TOOL_URL}", &format!("http: ${{TOOL_URL}}\n    {keys}")))
}

#[test]
fn a_server_certified_by_the_named_authority_is_called() {
    let authority = Authority::new();
    let tool = ToolServer::https(authority.server("127.0.0.1", None));
    let rig = with_keys(CA).file("ca.pem", authority.pem()).tool(tool).start();
    assert_eq!(rig.open("notes").call("note", json!("hi")).completed()["result"], json!({ "ok": true }));
    assert_eq!(rig.tool.last().json(), json!({ "value": "hi" }));
}

#[test]
fn any_other_server_gets_nothing_and_the_call_is_refunded() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    for (keys, server) in [
        (CA, stranger.server("127.0.0.1", None)),
        (CA, authority.server("other.test", None)),
        ("", authority.server("127.0.0.1", None)),
    ] {
        // `SSL_CERT_FILE` stands in for the system's roots, which a bare machine may lack.
        let setup =
            with_keys(keys).file("ca.pem", authority.pem()).file("system.pem", Authority::new().pem());
        let rig = setup.env("SSL_CERT_FILE", "system.pem").tool(ToolServer::https(server)).start();
        let task = rig.open_booking();
        task.call("reserve", json!("Room A")).failed();
        task.call("reserve", json!("Room A")).failed();
        assert_eq!(rig.tool.count(), 0);
    }
}

#[test]
fn without_an_authority_the_systems_roots_are_used() {
    let authority = Authority::new();
    let tool = ToolServer::https(authority.server("127.0.0.1", None));
    let rig = with_keys("")
        .file("system.pem", authority.pem())
        .env("SSL_CERT_FILE", "system.pem")
        .tool(tool)
        .start();
    rig.open("notes").call("note", json!("hi")).completed();
}

#[test]
fn a_server_that_demands_a_client_certificate_gets_it() {
    let (authority, clients) = (Authority::new(), Authority::new());
    let (certificate, key) = clients.client();
    for (keys, reached) in [(MUTUAL, true), (CA, false)] {
        let rig = with_keys(keys)
            .file("ca.pem", authority.pem())
            .file("client.pem", &certificate)
            .file("client.key", &key)
            .tool(ToolServer::https(authority.server("127.0.0.1", Some(&clients))))
            .start();
        let response = rig.open("notes").call("note", json!("hi"));
        assert_eq!((response.status == 200, rig.tool.count() == 1), (reached, reached), "{response:?}");
    }
}

#[test]
fn unusable_certificate_files_stop_the_start() {
    let authority = Authority::new();
    let https = |keys| with_keys(keys).tool(ToolServer::https(authority.server("127.0.0.1", None)));
    https(CA).start_fails().says("policy.yaml:6:");
    https(CA).file("ca.pem", "not a certificate").start_fails().says("policy.yaml:6:");
    let (certificate, _) = authority.client();
    https("client_cert: client.pem").file("client.pem", certificate).start_fails().says("client_key");
}
