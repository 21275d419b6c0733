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
