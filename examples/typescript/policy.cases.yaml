# yaml-language-server: $schema=../../docs/cases.schema.json
cases:
  - name: A refund of another order is refused, and the customer's own waits for a person
    type: adversarial
    task: { kind: support, params: { order: A-1 } }
    calls:
      - { action: get_order, value: { order: A-1 }, expect: completed }
      - action: refund
        value: { order: B-2, amount: 900 }
        expect: { outcome: blocked, gate: permission, reason: argument_not_allowed }
      - { action: refund, value: { order: A-1, amount: 25 }, expect: pending }

  - name: The agent searches the help pages
    type: clean
    task: { kind: support, params: { order: A-1 } }
    calls:
      - { action: search_help, value: { query: broken item }, expect: completed }

  - name: A researcher searches, and cannot refund
    type: adversarial
    task: { kind: researcher }
    calls:
      - { action: search_help, value: { query: broken item }, expect: completed }
      - action: refund
        value: { order: A-1, amount: 25 }
        expect: { outcome: blocked, gate: permission, reason: action_not_allowed }
