# yaml-language-server: $schema=../../docs/policy.schema.json
version: 1

tools:
  get_order: {} # with no upstream, a tool runs in your process
  refund: {}
  search_help: {}

tasks:
  support:
    params: { order: { type: string } }
    delegates: [researcher]
    allow:
      get_order: { args: { order: { param: order } } }
      refund:
        args: { order: { param: order }, amount: { at_least: 0.01 } }
        approve: true
        max_calls: 1
      search_help: { args: any }
    done_when: [refund]

  researcher:
    allow:
      search_help: { args: any, max_calls: 3 }
