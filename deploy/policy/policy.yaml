# The policy that Compose and Kubernetes mount. Put your own in its place.
version: 1

upstreams:
  shop:
    http: ${SHOP_URL:-https://shop.example.com}
    headers: { Authorization: "Bearer ${SHOP_KEY}" }
    # Keep it below the guard's grace period, or a shutdown can leave a call `unknown`.
    timeout: 20s

tools:
  get_order: { upstream: shop, request: "GET /orders/{order}" }
  refund: { upstream: shop, request: POST /refunds }

facts:
  total: { upstream: shop, request: "GET /orders/{params.order}", path: $.total }

tasks:
  refund:
    params:
      order: { type: string, minLength: 1 }
    allow:
      get_order: { args: { order: { param: order } } }
      refund:
        args: { order: { param: order }, amount: { at_least: 0.01 } }
        verify: { amount: { at_most: { fact: total } } }
        max_calls: 1
    done_when: [refund]
    max_blocked: 3

limits:
  calls_per_second: 50
  open_tasks: 100000
