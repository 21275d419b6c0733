version: 1

upstreams:
  openai: { openai: "${PROVIDER_URL}/v1", headers: { Authorization: Bearer bench-key } }
  anthropic: { anthropic: "${PROVIDER_URL}", headers: { x-api-key: bench-key } }

tools:
  refund: {}

tasks:
  support:
    allow:
      refund: { args: { order: { is: A-100245 }, amount: { at_most: 120 } } }
