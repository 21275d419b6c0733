version: 1

upstreams:
  shop: { mcp: "${SHOP_URL}" }

tools:
  refund: { upstream: shop }

tasks:
  support:
    params:
      order: { type: string }
    allow:
      refund:
        args:
          order: { param: order }
          amount: { at_least: 0, at_most: 120 }
