version: 1
upstreams:
  shop: { http: "${MOCK_URL:-https://shop.example.com}", headers: { X-User: "{secrets.key}" }, timeout: 2s }
  gpt: { openai: "${MOCK_URL:-https://models.example.com}/v1" }
  claude: { anthropic: "${MOCK_URL:-https://models.example.com}" }
tools:
  note: {}
  contacts: { trusts: { address: $.email } }
  mail: {}
  refund: { approval_ignores: [why] }
  order: { upstream: shop, request: "GET /orders/{id}" }
  cancel: { upstream: shop, request: POST /cancel }
facts:
  limit: { given: true }
tasks:
  support:
    delegates: [helper]
    allow:
      note: { args: any }
      contacts: { args: any }
      mail: { args: { to: { any_of: [prompt, { seen: address }, { subject: email }] } } }
      refund: { args: { amount: { at_most: 100 }, why: any }, approve: true, max_calls: 2 }
      order: { args: any }
      cancel: { args: any, approve: true }
  capped:
    allow:
      refund: { args: any, verify: { amount: { at_most: { fact: limit } } } }
  brief:
    max_blocked: 1
    handoff: A person will take over.
    allow:
      note: { args: any }
  helper:
    params: { topic: { type: string } }
    allow:
      note: { args: { text: { param: topic } } }
      refund: { args: any }
