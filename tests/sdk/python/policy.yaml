version: 1

upstreams:
  shop: { http: "${MOCK_URL}", timeout: 1s, headers: { Authorization: "Bearer {secrets.shop}" } }
  gpt: { openai: "${MOCK_URL}/v1", headers: { Authorization: Bearer provider-key } }
  claude: { anthropic: "${MOCK_URL}", headers: { x-api-key: provider-key } }

tools:
  lookup: { trusts: { contact: $.email } }
  send: {}
  refund: { approval_ignores: [note] }
  anything: {}
  price: {}
  ship: { upstream: shop, request: POST /ship }
  ping: { upstream: shop, request: "POST /ping/{how}" }

facts:
  limit: { given: true }

tasks:
  support:
    delegates: [researcher, clerk]
    max_blocked: 20
    allow:
      lookup: { args: any }
      send: { args: { to: { any_of: [prompt, { seen: contact }] } } }
      refund: { args: any, approve: true, max_calls: 2 }
      anything: { args: any }
      ship: { args: any, approve: true }
      ping: { args: any }
  researcher:
    allow:
      lookup: { args: any }
  clerk:
    allow:
      lookup: { args: any }
      refund: { args: any }
  quote:
    params: { item: { type: string } }
    max_blocked: 2
    handoff: A person will take over.
    allow:
      price:
        args: { item: { param: item }, amount: any, to: { subject: email } }
        verify: { amount: { at_most: { fact: limit } } }
    done_when: [price]
