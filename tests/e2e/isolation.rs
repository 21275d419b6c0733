//! What one task sends or receives costs that task, and no other.

mod memory;
mod results;
mod storage;

use serde_json::{Value, json};

use crate::rig::{Rig, Setup};

const MIB: usize = 1 << 20;

const POLICY: &str = r#"version: 1
upstreams:
  shop: { http: "${TOOL_URL}" }
  gpt: { openai: "${TOOL_URL}/v1", trust_client_results: true }
tools:
  note: { upstream: shop, request: POST /notes }
  file: { upstream: shop, request: GET /file }
  list: { upstream: shop, request: GET /list, trusts: { item: "$[*]" } }
  buy: { upstream: shop, request: POST /buy }
  wipe: { upstream: shop, request: POST /wipe }
facts:
  price: { upstream: shop, request: GET /price }
tasks:
  work:
    max_blocked: none
    allow: &grants
      note: { args: any }
      file: {}
      list: {}
      buy: { args: { item: { seen: item }, text: any }, verify: { item: { fact: price } } }
      wipe: { args: any, approve: true }
  brief:
    max_blocked: 2
    reply: { first_line: ".*" }
    allow: *grants
"#;

fn policy(more: &str) -> Setup {
    Rig::with(&format!("{POLICY}{more}\n"))
}

fn text(bytes: usize) -> Value {
    json!("x".repeat(bytes))
}

fn reserved(rig: &Rig) -> usize {
    rig.metric("taskgate_memory_reserved_bytes", &[]) as usize
}
