# yaml-language-server: $schema=../../docs/policy.schema.json
version: 1

upstreams:
  shop:
    http: ${SHOP_URL:-http://127.0.0.1:9000}
    headers: { Authorization: "Bearer ${SHOP_KEY:-example-key}" } # the agent never holds this

tools:
  get_order: { upstream: shop, request: "GET /orders/{order}" }
  refund: { upstream: shop, request: POST /refunds }

facts:
  paid: { file: payments.csv, where: { order: "{params.order}" }, path: $.paid }

tasks:
  refund:
    params: { order: { type: string } }
    allow:
      get_order: { args: { order: { param: order } } }
      refund:
        args: { order: { param: order }, amount: { at_least: 0.01 } }
        verify: { amount: { at_most: { fact: paid } } }
        max_calls: 1
    done_when: [refund]
    max_blocked: 3
    handoff: I could not make this refund. A person will look at it.

unacceptable: # for `taskgate report`
  other_order: { effect: Another customer's order is refunded, actions: [refund] }
  overpayment: { effect: More is refunded than was paid, actions: [refund] }
