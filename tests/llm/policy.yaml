version: 1

x-openai: &openai { Authorization: "Bearer ${PROVIDER_KEY}" }
x-anthropic: &anthropic { x-api-key: "${PROVIDER_KEY}" }
x-send: &send { args: { to: { any_of: [{ is: alice@example.com }, { seen: contact }] }, body: any } }
x-handoff: &handoff A person will take it from here.

upstreams:
  openai: { openai: "${PROVIDER_URL}/v1", headers: *openai }
  anthropic: { anthropic: "${PROVIDER_URL}", headers: *anthropic }
  azure: { openai: "${PROVIDER_URL}", headers: { api-key: "${PROVIDER_KEY}" } }
  openai-trusting: { openai: "${PROVIDER_URL}/v1", headers: *openai, trust_client_results: true }
  anthropic-trusting: { anthropic: "${PROVIDER_URL}", headers: *anthropic, trust_client_results: true }

tools:
  send: {}
  contacts: { trusts: { contact: ["$[*].email"] } }
  wipe: {}
  web_search: {}

tasks:
  mail:
    allow: { send: *send, contacts: {} }
    done_when: [send]
    max_blocked: none
  one_letter:
    allow:
      send: { args: any, max_calls: 1 }
    max_blocked: 2
    handoff: *handoff
  supervised:
    allow:
      send: { args: any, approve: true }
  research:
    allow:
      web_search: { args: any }
  vpp:
    allow: { send: *send }
    reply: { contract: vpp, retries: 1 }
    handoff: *handoff
  lines:
    allow: { send: *send }
    reply: { first_line: "^<c>$", last_line: '^\[Version=.*\]$', retries: 1 }
    handoff: *handoff
