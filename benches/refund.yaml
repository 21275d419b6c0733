# The policy of the benchmarks: a schema, five matchers, a fact and a budget on one call.
version: 1

upstreams:
  shop:
    http: ${SHOP_URL:-http://127.0.0.1:9000}
    headers: { Authorization: Bearer bench }

tools:
  refund:
    upstream: shop
    request: POST /refunds
    schema:
      type: object
      properties:
        order: { type: string, maxLength: 32 }
        amount: { type: number, minimum: 0 }
        currency: { type: string }
        reason: { type: string }
        note: { type: string, maxLength: 1000 }
      required: [order, amount, currency]

facts:
  order_total: { given: true }

tasks:
  support:
    params: { order: { type: string } }
    allow:
      refund:
        args:
          order: { param: order }
          amount: { at_most: 500 }
          currency: { in: [EUR, USD] }
          reason: { in: [damaged, late, wrong_item] }
          note: any
        verify: { amount: { at_most: { fact: order_total } } }
        max_calls: 1000000000
    done_when: [refund]
