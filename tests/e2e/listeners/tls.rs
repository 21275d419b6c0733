//! TLS on both listeners.

use std::io::{self, Write};

use serde_json::json;

use super::read_to_close;
use crate::rig::{Authority, LIBRARY, Request, Response, Rig, Run, Setup, Task, connect, wait_until};

const AGENTS: &str = "--tls-cert tls.crt --tls-key tls.key";
const CONTROL: &str = "--control-tls-cert tls.crt --control-tls-key tls.key";

fn certified(setup: Setup, authority: &Authority) -> Setup {
    let (certificate, key) = authority.certify("127.0.0.1");
    setup.file("tls.crt", certificate).file("tls.key", key).file("ca.crt", authority.pem())
}

fn send(rig: &Rig, authority: &Authority, listener: &str, request: Request) -> io::Result<Response> {
    request.send_on(&mut authority.connect(rig.address(listener)))
}

#[test]
fn each_listener_has_its_own_certificate_and_takes_no_plain_text() {
    let (agents, hosts) = (Authority::new(), Authority::new());
    let (certificate, key) = hosts.certify("127.0.0.1");
    // One file with both parts, as a Windows editor saves it.
    let both = format!("\u{feff}{key}{certificate}").replace('\n', "\r\n");
    let rig = certified(Rig::with(LIBRARY), &agents)
        .file("both.pem", both)
        .env("TASKGATE_TLS_CERT", "tls.crt")
        .env("TASKGATE_TLS_KEY", "tls.key")
        .env("TASKGATE_CONTROL_TLS_CERT", "both.pem")
        .env("TASKGATE_CONTROL_TLS_KEY", "both.pem")
        .start();
    let open = || rig.control("POST /v1/tasks").json(&json!({ "kind": "notes" }));
    let task = Task::new(&rig, &send(&rig, &hosts, "control", open()).unwrap().expect(201));
    let note = || task.proposal("note", json!("x".repeat(200_000)));

    send(&rig, &agents, "control", open()).unwrap_err();
    send(&rig, &hosts, "agent", note()).unwrap_err();
    open().begin().finish().unwrap_err();
    note().begin().finish().unwrap_err();
    assert_eq!(rig.tool.count(), 0);
    send(&rig, &agents, "agent", note()).unwrap().completed();
    assert_eq!(rig.tool.count(), 1);
    rig.stop();
}

#[test]
fn files_that_cannot_be_used_stop_the_start_and_are_named() {
    let authority = Authority::new();
    let (certificate, other_key) = authority.certify("127.0.0.1");
    let secret = other_key.lines().nth(1).unwrap();
    let junk = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    for (file, content, message) in [
        ("tls.crt", String::new(), "tls.crt (--tls-cert) holds no PEM certificate"),
        ("tls.crt", other_key.clone(), "tls.crt (--tls-cert) holds no PEM certificate"),
        ("tls.crt", junk("CERTIFICATE"), "cannot be used"),
        ("tls.key", certificate, "tls.key (--tls-key) holds no PEM private key"),
        ("tls.key", junk("ENCRYPTED PRIVATE KEY"), "without a passphrase"),
        ("tls.key", junk("PRIVATE KEY"), "cannot be used"),
        ("tls.key", other_key[..120].into(), "cut short"),
        ("tls.key", other_key.clone(), "tls.key (--tls-key) is not the key of the first certificate"),
    ] {
        let run = certified(Rig::with(LIBRARY), &authority).flags(AGENTS).file(file, content).start_fails();
        assert!(!run.exits(2).says(message).stderr.contains(secret));
    }
    Rig::with(LIBRARY).flags(CONTROL).start_fails().says("tls.crt (--control-tls-cert) cannot be read");
    Rig::with(LIBRARY).flags("--tls-cert tls.crt").start_fails().says("--tls-key");
    Rig::with(LIBRARY).env("TASKGATE_CONTROL_TLS_KEY", "tls.key").start_fails().says("--control-tls-cert");
}

#[test]
fn sighup_takes_a_new_certificate_and_a_bad_one_leaves_the_old() {
    let (old, new) = (Authority::new(), Authority::new());
    let rig = certified(Rig::with(LIBRARY), &old).flags(AGENTS).flags(CONTROL).start();
    let is_served = |authority| {
        ["agent", "control"].map(|listener| send(&rig, authority, listener, rig.agent("GET /")).is_ok())
    };
    let reload = |count| {
        rig.signal("HUP");
        wait_until("the reload", || rig.log().matches("policy reloaded").count() == count);
    };
    let mut kept = old.connect(rig.address("control"));
    rig.control("GET /healthz").send_on(&mut kept).unwrap().expect(200);

    let (certificate, key) = new.certify("127.0.0.1");
    rig.folder.write("tls.crt", certificate);
    reload(1);
    assert_eq!(rig.log().matches("the old one stays in use").count(), 2);
    assert_eq!((is_served(&old), is_served(&new)), ([true; 2], [false; 2]));

    rig.folder.write("tls.key", key);
    reload(2);
    assert_eq!((is_served(&old), is_served(&new)), ([false; 2], [true; 2]));
    rig.control("GET /healthz").send_on(&mut kept).unwrap().expect(200);
}

#[test]
fn a_handshake_that_stalls_holds_up_nobody_and_is_cut_off() {
    let authority = Authority::new();
    let setup = certified(Rig::library_with("limits: { connections: 4 }"), &authority);
    let rig = setup.flags(AGENTS).flags("--workers 1 --client-timeout 3").start();
    let task = rig.open("notes");
    let stalled = [(); 8].map(|()| {
        let mut stream = connect(rig.address("agent"));
        stream.write_all(b"\x16\x03\x01").unwrap();
        stream
    });
    send(&rig, &authority, "agent", task.proposal("note", json!(1))).unwrap().completed();
    assert!(stalled.iter().all(|stream| read_to_close(stream).is_empty()));
}

#[test]
fn the_commands_reach_a_guard_whose_authority_they_are_given() {
    let policy = LIBRARY.replace("note: { args: any }", "note: { args: any, approve: true }");
    let setup = certified(Rig::with(&policy), &Authority::new()).without_env("TASKGATE_CONTROL_TOKEN");
    let rig = setup.flags(AGENTS).flags(CONTROL).file("other.crt", Authority::new().pem()).start();
    let run = |args: &str| rig.folder.run(&format!("{args} --data data --ca-file ca.crt"));

    let opened = run("task open notes").json();
    let propose = format!("task propose note hi --token {}", opened["token"].as_str().unwrap());
    run(&propose).exits(1).says("approval_required");
    let waiting = run("approvals list --json").json();
    run(&format!("approvals approve {}", waiting["approvals"][0]["id"].as_str().unwrap())).exits(0);
    run("approvals console").says("https://127.0.0.1:");
    rig.folder.run(&format!("{propose} --data data --ca-file other.crt")).exits(2).says("--ca-file");
    run(&propose).exits(0);
    assert_eq!(rig.tool.count(), 1);

    rig.folder.run("task list --data data --ca-file tls.key").exits(2).says("holds no PEM certificate");
    // The variables of `serve` name no scheme.
    let control = rig.address("control").to_string();
    let variables =
        [("TASKGATE_DATA", "data"), ("TASKGATE_CA_FILE", "ca.crt"), ("TASKGATE_CONTROL", &control)];
    let listed = Run::of(rig.folder.taskgate().args(["task", "list"]).envs(variables)).json();
    assert_eq!(listed["tasks"][0]["id"], opened["id"]);
}

#[test]
fn a_listener_beyond_loopback_without_tls_gets_a_warning() {
    let setup = certified(Rig::with(LIBRARY), &Authority::new()).without_flags().flags(CONTROL);
    let rig = setup.flags("--policy policy.yaml --data data --listen 0.0.0.0:0 --control 0.0.0.0:0").start();
    assert_eq!(rig.log().matches("has no TLS").count(), 1);
    assert!(rig.log().contains("(--listen) is beyond loopback"));
    assert!(!Rig::start(LIBRARY).log().contains("TLS"));
}
