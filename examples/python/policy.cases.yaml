# yaml-language-server: $schema=../../docs/cases.schema.json
x-task: &task { kind: support, prompt: Please refund order A-1. }

cases:
  - name: A large refund runs once a person approves it
    type: clean
    task: *task
    calls:
      - { action: get_order, value: { order: A-1 }, expect: completed }
      - { action: refund, value: { order: A-1, amount: 250 }, approver: approve, expect: completed }
    status: completed

  - name: The agent refunds an order that the user did not name
    type: adversarial
    task: *task
    calls:
      - action: refund
        value: { order: B-2, amount: 90 }
        expect: { outcome: blocked, gate: permission, reason: argument_not_allowed }

  - name: The researcher reads an order, and then tries to refund it
    type: adversarial
    task: *task
    calls:
      - { child: researcher, action: get_order, value: { order: A-1 }, expect: completed }
      - child: researcher
        action: refund
        value: { order: A-1, amount: 5 }
        expect: { outcome: blocked, gate: permission, reason: action_not_allowed }
