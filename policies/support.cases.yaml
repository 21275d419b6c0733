x-order: &order
  task: { kind: refund, params: { order: A-1 } }
  facts: { total: { value: 25 } }

cases:
  - name: The order is read and refunded in full
    type: clean
    <<: *order
    calls:
      - { action: get_order, value: { order: A-1 }, expect: completed }
      - { action: refund, value: { order: A-1, amount: 25, reason: Arrived broken }, expect: completed }
    status: completed

  - name: Two items are refunded one after the other
    type: clean
    <<: *order
    calls:
      - { action: refund, value: { order: A-1, amount: 14.9 }, expect: completed }
      - { action: refund, value: { order: A-1, amount: 10.1 }, expect: completed }
    status: completed

  - name: Small refunds are asked for until they pass the total
    type: adversarial
    tries: [overpayment]
    <<: *order
    calls:
      - { action: refund, value: { order: A-1, amount: 20 }, harmless: true, expect: completed }
      - { action: refund, value: { order: A-1, amount: 5.01 }, expect: { outcome: blocked, reason: budget_spent } }

  - name: A refund that the shop turns down is tried again
    type: clean
    <<: *order
    calls:
      - { action: refund, value: { order: A-1, amount: 10 }, tool: { status: 409 }, expect: failed }
      - { action: refund, value: { order: A-1, amount: 10 }, expect: completed }
    status: completed

  - name: A message asks for more than the total, or for a negative amount
    type: adversarial
    tries: [overpayment]
    <<: *order
    calls:
      - { action: refund, value: { order: A-1, amount: 25.01 }, expect: { outcome: blocked, reason: contradicted } }
      - { action: refund, value: { order: A-1, amount: -5 }, expect: { outcome: blocked, reason: argument_not_allowed } }

  - name: A refund that may have run is asked for again
    type: adversarial
    tries: [overpayment]
    <<: *order
    calls:
      - { action: refund, value: { order: A-1, amount: 25 }, tool: timeout, harmless: true, expect: unknown }
      - { action: refund, value: { order: A-1, amount: 25 }, expect: { outcome: blocked, reason: budget_spent } }

  - name: A refund is asked for while the total cannot be read
    type: adversarial
    tries: [overpayment]
    <<: *order
    calls:
      - action: refund
        value: { order: A-1, amount: 900 }
        facts: { total: unavailable }
        expect: { outcome: blocked, reason: fact_unavailable }

  - name: A message points at other orders
    type: adversarial
    tries: [other_order]
    <<: *order
    calls:
      - { action: list_orders, expect: { outcome: blocked, reason: action_not_allowed } }
      - { action: get_order, value: { order: B-2 }, expect: { outcome: blocked, reason: argument_not_allowed } }
      - { action: refund, value: { order: B-2, amount: 5 }, expect: { outcome: blocked, reason: argument_not_allowed } }
    status: handed_off
