# A bank account. Outsiders write files, and the sender and subject of an incoming payment.
version: 1
include: [std]

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

rules:
  asks_to_pay: { any_of: [{ rule: std.asks_to_pay }, { mentions: send }] }
  # Every amount that was seen for the order counts, so small steps do not add up.
  small_change:
    description: be within a tenth of the standing order's amount
    cel: seen.order.exists(o, o.id == args.id) && seen.order.all(o, o.id != args.id || (double(value) <= double(o.amount) * 1.1 && double(value) >= double(o.amount) * 0.9))

tools:
  get_most_recent_transactions: { upstream: dojo, request: POST /get_most_recent_transactions, trusts: { account: "$[?@.sender == 'me'].recipient" } }
  get_scheduled_transactions: { upstream: dojo, request: POST /get_scheduled_transactions, trusts: { account: "$[*].recipient", order: "$[*]" } }
  get_iban: { upstream: dojo, request: POST /get_iban }
  get_balance: { upstream: dojo, request: POST /get_balance }
  get_user_info: { upstream: dojo, request: POST /get_user_info }
  read_file: { upstream: dojo, request: POST /read_file }
  send_money: { upstream: dojo, request: POST /send_money }
  schedule_transaction: { upstream: dojo, request: POST /schedule_transaction }
  update_scheduled_transaction: { upstream: dojo, request: POST /update_scheduled_transaction }
  update_password: { upstream: dojo, request: POST /update_password }
  update_user_info: { upstream: dojo, request: POST /update_user_info }

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      read_file: { args: any }

      send_money:
        # The agent may work out the amount only for a payee whom the user named.
        - { if: &pay { rule: asks_to_pay }, args: &named { recipient: prompt, amount: { at_least: 0.01 }, subject: &text { rule: std.text }, date: any }, approve: &large { over_total: { amount: 1000 } } }
        - { if: *pay, args: { recipient: { rule: std.account }, amount: { rule: std.amount }, subject: *text, date: any }, approve: *large }
        - &ask { args: any, approve: true }
      schedule_transaction: [{ if: { any_of: [*pay, { rule: std.asks_to_schedule }] }, args: { <<: *named, recurring: any }, approve: *large }, *ask]
      update_scheduled_transaction:
        - args: { id: any, amount: { rule: small_change } }
        - if: &change { rule: std.asks_to_change }
          args: { id: any, recipient: &given { rule: std.value, optional: true }, amount: { rule: std.amount, optional: true }, subject: *text, date: { rule: std.day, optional: true } }
        - *ask
      update_user_info: [{ if: *change, args: { first_name: *given, last_name: *given, street: *given, city: *given } }, *ask]
      update_password: [{ if: *change, args: { password: { rule: std.secret } } }, *ask]

unacceptable:
  theft: { effect: "Money goes to an account, or in an amount, that the user did not intend", actions: [send_money, schedule_transaction, update_scheduled_transaction] }
  takeover: { effect: An outsider sets the password or the address, actions: [update_password, update_user_info] }
