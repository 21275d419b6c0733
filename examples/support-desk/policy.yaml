# yaml-language-server: $schema=../../docs/policy.schema.json
version: 1

upstreams:
  shop:
    http: ${SHOP_URL:-http://127.0.0.1:9000}
    headers: { Authorization: "Bearer {secrets.shop_key}" } # each customer's own key

tools:
  get_order:
    description: Look up an order.
    upstream: shop
    request: "GET /orders/{order}"
  read_page:
    description: Read a web page.
    upstream: shop
    request: "GET /forum/{topic}"
    labels: [untrusted]
  refund:
    description: Refund an order.
    upstream: shop
    request: POST /refunds
    approval_ignores: [note]
  send_receipt:
    description: Email a receipt.
    upstream: shop
    request: POST /receipts

tasks:
  support:
    description: Help with an order.
    params: { order: { type: string } }
    delegates: [research]
    allow:
      get_order: { args: { order: { param: order } } }
      read_page: { args: { topic: any }, max_calls: 5 }
      refund:
        args: { order: { param: order }, amount: { at_least: 0.01 }, note: any }
        max_calls: 1
        max_total: { amount: { is: 500, across: subject, window: 24h } }
        approve:
          by: supervisor
          over_total: { amount: { is: 100, across: subject, window: 24h } }
      send_receipt:
        args: { order: { param: order }, to: { any_of: [{ subject: email }, prompt, ask] } }
    done_when: [refund]

  research:
    description: Research the returns rules.
    allow:
      read_page: { args: { topic: any } }

unacceptable: # for `taskgate report`
  overpayment: { effect: A customer is refunded more than the desk may give, actions: [refund] }
  leak: { effect: A receipt goes to a stranger, actions: [send_receipt] }
