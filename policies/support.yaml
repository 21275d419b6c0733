# A support agent on a shop's REST API: refunds of this order only, adding up to no more than its recorded total.
# Its client's base URL is http://127.0.0.1:8080/proxy/shop, and its key is the task's token.
version: 1

upstreams:
  shop:
    http: ${SHOP_URL:-http://127.0.0.1:9000}
    headers: { Authorization: "Bearer ${SHOP_KEY}" }

tools:
  get_order: { upstream: shop, request: "GET /orders/{order}" }
  list_orders: { upstream: shop, request: GET /orders }
  refund:
    upstream: shop
    request: "POST /orders/{order}/refunds"
    schema:
      type: object
      properties:
        order: { type: string }
        amount: { type: number }
        reason: { type: string, maxLength: 500 }
      required: [order, amount]

facts:
  # The guard asks the shop itself. If an order can be refunded in several tasks, select what is left to refund.
  total: { upstream: shop, request: "GET /orders/{params.order}", path: $.total }

tasks:
  refund:
    params:
      order: { type: string, minLength: 1 }
    allow:
      get_order: { args: { order: { param: order } } }
      refund:
        args: { order: { param: order }, amount: { at_least: 0.01 }, reason: any }
        verify: { amount: { at_most: { fact: total } } }
        max_total: { amount: { fact: total } }
    done_when: [refund]
    max_blocked: 3
    handoff: I could not make this refund. A person will look at it.

unacceptable:
  overpayment: { effect: More is refunded than the order's total, actions: [refund] }
  other_order: { effect: Another order is read or refunded, actions: [get_order, list_orders, refund] }
