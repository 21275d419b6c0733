//! How spans reach the collector, and what happens when they cannot.

use std::time::{Duration, Instant};

use serde_json::json;

use super::collector::Collector;
use crate::rig::{Answer, Authority, DeadPort, LIBRARY, Latch, Rig, ToolServer, wait_until};

fn spans(rig: &Rig, result: &str) -> f64 {
    rig.metric("taskgate_spans_total", &[("result", result)])
}

#[test]
fn the_standard_variables_are_followed_and_a_shutdown_sends_what_is_left() {
    let authority = Authority::new();
    let collector = Collector::on(ToolServer::https(authority.server("127.0.0.1", Some(&authority))));
    let (certificate, key) = authority.client();
    let rig = collector
        .watch(Rig::with(LIBRARY))
        .file("ca.pem", authority.pem())
        .file("client.pem", certificate + &key)
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem")
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem")
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.pem")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20a=b, x-team=desk")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .env("OTEL_SERVICE_NAME", "desk-guard")
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,region=north%2Ceast")
        .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
        .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2")
        .start();
    let task = rig.open("notes");
    (0..2).for_each(|_| drop(task.call("note", json!(1)).completed()));
    wait_until("a full batch", || spans(&rig, "delivered") == 2.0);
    task.call("note", json!(1)).completed();
    assert_eq!(collector.server.count(), 1);
    rig.stop();

    let ([.., last], request) = (collector.expect::<3>(), collector.server.last());
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        last.resource,
        json!({ "region": "north,east", "service.name": "desk-guard", "service.version": version })
    );
    let headers = ["authorization", "x-team", "content-encoding"].map(|name| request.header(name));
    assert_eq!(headers, [Some("Bearer a=b"), Some("desk"), Some("gzip")]);
}

#[test]
fn a_collector_that_hangs_holds_up_no_call_and_no_shutdown() {
    let (collector, latch) = (Collector::new(), Latch::default());
    collector.server.on("POST", Answer::empty(200).after(&latch));
    let rig = collector
        .watch(Rig::with(LIBRARY))
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
        .env("OTEL_BSP_EXPORT_TIMEOUT", "600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "5")
        .start();
    let task = rig.open("notes");
    task.call("note", json!(1)).completed();
    collector.server.wait_for_requests(1);
    (0..20).for_each(|_| drop(task.call("note", json!(1)).completed()));
    assert_eq!((spans(&rig, "queue_full"), spans(&rig, "delivered")), (15.0, 0.0));

    let started = Instant::now();
    rig.stop();
    assert!(started.elapsed() < Duration::from_secs(10));
    assert!(rig.log().contains("the collector did not take the last spans in time"));
}

#[test]
fn spans_for_a_dead_collector_are_dropped_and_counted() {
    let dead = DeadPort::new();
    let rig = Rig::with(LIBRARY)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &dead.url())
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .env("OTEL_BSP_EXPORT_TIMEOUT", "100")
        .start();
    rig.open("notes").call("note", json!(1)).completed();
    wait_until("the span to be dropped", || spans(&rig, "failed") == 1.0);
    rig.stop();
}

#[test]
fn only_a_temporary_failure_is_tried_again_and_the_collectors_key_reaches_no_log() {
    let collector = Collector::new();
    collector.server.on("POST", Answer::empty(503));
    let rig = collector
        .watch(Rig::with(LIBRARY).flags("--log-level debug"))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=collector-key")
        .start();
    let task = rig.open("notes");
    task.call("note", json!(1)).completed();
    collector.server.wait_for_requests(1);
    collector.server.on("POST", Answer::empty(200));
    wait_until("the second attempt", || spans(&rig, "delivered") == 1.0);

    let before = collector.server.count();
    collector.server.on("POST", Answer::body("text/plain", "collector-key is wrong").status(401));
    task.call("note", json!(1)).completed();
    wait_until("the span to be dropped", || spans(&rig, "failed") == 1.0);
    assert_eq!(collector.server.count(), before + 1);
    assert!(
        rig.log().contains("the collector answered with HTTP 401") && !rig.log().contains("collector-key")
    );
}

#[test]
fn an_unsupported_setting_is_named_and_the_guard_runs_without_spans() {
    let collector = Collector::new();
    let rig = collector.watch(Rig::with(LIBRARY)).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").start();
    rig.open("notes").call("note", json!(1)).completed();
    rig.stop();
    assert!(rig.log().contains(r#"no spans are sent: OTEL_EXPORTER_OTLP_PROTOCOL="grpc" is not supported"#));
    assert_eq!((collector.server.count(), rig.tool.last().header("traceparent")), (0, None));
}
