# yaml-language-server: $schema=../../docs/policy.schema.json
version: 1

tools: # no `upstream`, so these are functions in your own process
  get_order: {}
  refund: {}

tasks:
  support:
    delegates: [researcher]
    allow:
      get_order: { args: { order: prompt } } # only an order that the user named
      refund:
        args: { order: prompt, amount: { at_least: 0.01 } }
        approve: { over_total: { amount: 100 } } # beyond this, a person decides
    done_when: [refund]

  researcher: # a sub-agent, which may only read
    allow:
      get_order: { args: { order: prompt } }
