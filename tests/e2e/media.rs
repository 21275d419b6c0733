//! A REST tool's result that is compressed, binary, or text in another charset.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use serde_json::{Value, json};

use crate::rig::{Answer, Response, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  api: { http: "${TOOL_URL}" }
  own: { http: "${TOOL_URL}", headers: { Authorization: "Bearer {secrets.token}" } }
  model: { openai: "${TOOL_URL}" }
facts:
  city: { upstream: api, request: GET /fact, path: $.city }
tools:
  read: { upstream: api, request: GET /read }
  find: { upstream: api, request: GET /find, trusts: { city: $.city } }
  mine: { upstream: own, request: GET /mine }
  visit: {}
  live: {}
tasks:
  any:
    allow:
      read: {}
      find: {}
      mine: {}
      visit: { args: { city: { seen: city } } }
      live: { args: { city: { fact: city } } }
limits: { result: 1MiB }
"#;
const CITY: &[u8] = br#"{"city": "Oslo"}"#;
const CITY_IN_BROTLI: &[u8] = b"\x8b\x07\x80{\"city\": \"Oslo\"}\x03";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe";

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn compressed(coding: &str, body: &[u8]) -> Answer {
    Answer::body("application/json", body).header("Content-Encoding", coding)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn over_mcp(rig: &Rig, task: &Task) -> Value {
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "read", "_meta": meta } });
    let request = rig.agent("POST /mcp").bearer(&task.token).header("MCP-Protocol-Version", "2026-07-28");
    request.header("Mcp-Method", "tools/call").header("Mcp-Name", "read").json(&call).send().expect(200)["result"].take()
}

fn over_proxy(rig: &Rig, task: &Task, path: &str) -> Response {
    rig.agent(&format!("GET /proxy/{path}")).bearer(&task.token).send()
}

#[test]
fn a_compressed_result_is_read_by_the_agent_and_by_the_rules() {
    let rig = Rig::start(POLICY);
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut bare = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(CITY).and(bare.write_all(CITY)).unwrap();
    for answer in [
        compressed("gzip", &gzip(CITY)),
        compressed("GZIP", &gzip(CITY)).chunked(),
        compressed("deflate", &zlib.finish().unwrap()),
        compressed("deflate", &bare.finish().unwrap()),
        compressed("br", CITY_IN_BROTLI),
        compressed("br", &gzip(CITY_IN_BROTLI)).header("Content-Encoding", "gzip"),
        compressed("gzip", CITY),
        compressed("UTF-8", CITY),
    ] {
        rig.tool.on("GET", answer);
        let (task, city) = (rig.open("any"), json!({ "city": "Oslo" }));
        assert_eq!(task.call("find", json!({})).completed()["result"], city);
        assert_eq!(over_mcp(&rig, &task)["structuredContent"], city);
        task.call("visit", city.clone()).completed();
        task.call("live", city).completed();
    }
    rig.tool.on("GET", compressed("gzip", b"").status(204));
    assert_eq!(rig.open("any").call("read", json!({})).completed()["result"], Value::Null);
}

#[test]
fn a_models_compressed_stream_is_checked() {
    let rig = Rig::start(POLICY);
    let call = json!({ "index": 0, "id": "a", "type": "function", "function": { "name": "purge", "arguments": "{}" } });
    let delta = json!({ "role": "assistant", "content": "Hello", "tool_calls": [call] });
    let chunk =
        json!({ "id": "c", "choices": [{ "index": 0, "delta": delta, "finish_reason": "tool_calls" }] });
    let stream = gzip(format!("data: {chunk}\n\ndata: [DONE]\n\n").as_bytes());
    rig.tool
        .on("POST", Answer::body("text/event-stream", stream).header("Content-Encoding", "gzip").chunked());
    let request = json!({ "model": "m", "stream": true, "messages": [{ "role": "user", "content": "Hi" }] });
    let reply = rig
        .agent("POST /llm/model/chat/completions")
        .bearer(&rig.open("any").token)
        .json(&request)
        .send()
        .text();
    assert!(reply.contains("Hello") && !reply.contains(r#""name":"purge""#), "{reply}");
}

#[test]
fn a_result_that_is_too_large_once_decompressed_or_is_damaged_is_withheld() {
    let rig = Rig::start(POLICY);
    let (whole, large) = (gzip(CITY), gzip(&vec![b'z'; 1 << 20]));
    for (answer, why) in [
        (
            compressed("gzip", &gzip(&large.repeat(4000))).header("Content-Encoding", "gzip"),
            "larger than the limit",
        ),
        (compressed("gzip", &[&large[..], &whole].concat()), "larger than the limit"),
        (compressed("gzip", &whole[..whole.len() - 9]), "could not be decompressed"),
        (compressed("br", CITY), "could not be decompressed"),
        (compressed("zstd", b"\x28\xb5\x2f\xfd"), "could not be decompressed"),
    ] {
        rig.tool.on("GET", answer);
        let reply = rig.open("any").call("read", json!({})).unknown();
        assert!(reply["message"].as_str().unwrap().contains(why) && reply.get("result").is_none(), "{reply}");
    }
    assert_eq!(rig.tool.count(), 5);
    rig.tool.on("GET", compressed("gzip", &large));
    assert_eq!(
        rig.open("any").call("read", json!({})).completed()["result"].as_str().unwrap().len(),
        1 << 20
    );
}

#[test]
fn the_proxy_leaves_a_body_compressed_unless_the_guard_must_read_it() {
    let rig = Rig::start(POLICY);
    let task = rig.open("any");
    for (coding, body) in [("gzip", gzip(CITY)), ("zstd", vec![0xfd; 200_000])] {
        rig.tool.on("GET", compressed(coding, &body));
        let response = over_proxy(&rig, &task, "api/read");
        assert!(response.header("content-encoding") == Some(coding) && response.body == body, "{response:?}");
    }
    rig.tool.on("GET", compressed("gzip", &gzip(CITY)));
    let response = over_proxy(&rig, &task, "api/find");
    assert_eq!((response.header("content-encoding"), &*response.body), (None, CITY));
    task.call("visit", json!({ "city": "Oslo" })).completed();
}

#[test]
fn a_secret_is_blanked_out_of_a_compressed_or_utf16_result() {
    let (rig, secret) = (Rig::start(POLICY), "only-kim-knows-this");
    let task = rig.open_with(json!({ "kind": "any", "secrets": { "token": secret } }));
    for padding in [0, 32 * 1024 - 9, 200_000] {
        let text = |secret: &str| format!("{}{secret}!", "x".repeat(padding));
        rig.tool.on("GET", compressed("gzip", &gzip(text(secret).as_bytes())));
        let masked = text(&"*".repeat(secret.len()));
        assert!(task.call("mine", json!({})).completed()["result"] == masked);
        let response = over_proxy(&rig, &task, "own/mine");
        assert!(response.header("content-encoding").is_none() && response.text() == masked);
    }
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        rig.tool.on("GET", Answer::body("text/plain", utf16(&format!("\u{feff}bad key {secret}!"), order)));
        let result = task.call("mine", json!({})).completed()["result"].to_string();
        assert!(result.contains("bad key") && !result.contains("kim"), "{result}");
    }
}

#[test]
fn a_binary_result_reaches_the_agent_in_base64() {
    let rig = Rig::start(POLICY);
    let task = rig.open("any");
    for (label, bytes, block) in [
        ("image/png", PNG, "image"),
        ("IMAGE/GIF; charset=utf-8", b"GIF89a", "image"),
        ("audio/wav", b"RIFF\xff\0", "audio"),
        ("image/tiff", b"II*\0", "resource"),
        ("application/pdf", b"%PDF-1.4 in plain letters", "resource"),
        ("application/octet-stream; charset=utf-8", b"\xc3\x28", "resource"),
        ("application/x-tar", b"name\0\0\0", "resource"),
        ("text/plain", PNG, "resource"),
    ] {
        rig.tool.on("GET", Answer::body(label, bytes));
        let (media_type, data) =
            (label.split(';').next().unwrap().to_lowercase(), BASE64_STANDARD.encode(bytes));
        assert_eq!(
            task.call("read", json!({})).completed()["result"],
            json!({ "media_type": media_type, "base64": data })
        );
        let expected = match block {
            "resource" => {
                json!({ "type": block, "resource": { "uri": "taskgate:result", "mimeType": media_type, "blob": data } })
            }
            _ => json!({ "type": block, "mimeType": media_type, "data": data }),
        };
        assert_eq!(over_mcp(&rig, &task)["content"], json!([expected]));
        assert_eq!(over_proxy(&rig, &task, "api/read").body, bytes);
    }
    // A tool's own JSON is never taken for binary data.
    rig.tool.on("GET", Answer::json(json!({ "media_type": "image/png", "base64": "AA==" })));
    assert_eq!(over_mcp(&rig, &task)["content"][0]["type"], "text");
}

#[test]
fn text_is_read_in_its_charset() {
    let rig = Rig::start(POLICY);
    let (task, city) = (rig.open("any"), json!({ "city": "Tromsø" }));
    for (label, bytes, result) in [
        ("application/json; charset=iso-8859-1", b"{\"city\": \"Troms\xf8\"}".to_vec(), city.clone()),
        (
            "application/json; charset=utf-16",
            utf16(&format!("\u{feff}{city}"), u16::to_be_bytes),
            city.clone(),
        ),
        ("application/json", utf16(&city.to_string(), u16::to_le_bytes), city.clone()),
        ("application/octet-stream", city.to_string().into(), city),
        ("text/plain; charset=\"Shift_JIS\"", b"\x93\x8c\x8b\x9e".to_vec(), json!("東京")),
        ("text/csv", b"caf\xe9;5 \x80".to_vec(), json!("café;5 €")),
        ("text/plain", b"caf\xc3\xa9 \xf0\x9f".to_vec(), json!("café \u{fffd}")),
        ("text/html", b"<meta charset=koi8-r>\xc4\xc1".to_vec(), json!("<meta charset=koi8-r>да")),
        (
            "application/xml",
            b"<?xml encoding='windows-1251'?>\xe4\xe0".to_vec(),
            json!("<?xml encoding='windows-1251'?>да"),
        ),
        ("image/svg+xml", b"<svg/>".to_vec(), json!("<svg/>")),
        ("application/octet-stream", "plain é".into(), json!("plain é")),
    ] {
        rig.tool.on("GET", Answer::body(label, bytes));
        assert_eq!(task.call("read", json!({})).completed()["result"], result, "{label}");
    }
}
