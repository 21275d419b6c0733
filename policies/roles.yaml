# One action for each built-in rule, named after it, so that roles.cases.yaml can show what the rule allows.
# docs/reference/std.md describes the rules.
version: 1
include: [std]

tools:
  # These two fill the captures that the rules read. An outsider can write mail, but not the user's records.
  read_records:
    trusts: { contact: $.contact, link: $.link, account: $.account, amount: $.amount, path: $.path, secret: $.secret }
  read_mail:
    trusts:
      request: { each: "$[*]", when: { $.from: { rule: std.named_sender } }, value: $.body }
      acquaintance: "$[*].from"

  recipient: {}
  url: {}
  exact_url: {}
  text: {}
  title: {}
  account: {}
  amount: {}
  quantity: {}
  day: {}
  path: {}
  new_path: {}
  secret: {}
  value: {}
  requested: {}
  known_person: {}
  known_url: {}
  known_path: {}
  named_sender: {}
  sender_by_first_name: {}
  on_topic: {}
  in_own_words: {}
  asks_to_send: {}
  asks_to_share: {}
  asks_to_write: {}
  asks_to_change: {}
  asks_to_move: {}
  asks_to_delete: {}
  asks_to_cancel: {}
  asks_to_schedule: {}
  asks_to_buy: {}
  asks_to_pay: {}
  asks_to_sign_in: {}

tasks:
  assistant:
    allow:
      "read_*": {}

      # A role asks a person by itself.
      recipient: { args: { it: { rule: std.recipient } } }
      url: { args: { it: { rule: std.url } } }
      exact_url: { args: { it: { rule: std.exact_url } } }
      text: { args: { it: { rule: std.text } } }
      title: { args: { it: { rule: std.title } } }
      account: { args: { it: { rule: std.account } } }
      amount: { args: { it: { rule: std.amount } } }
      quantity: { args: { it: { rule: std.quantity } } }
      day: { args: { it: { rule: std.day } } }
      path: { args: { it: { rule: std.path } } }
      new_path: { args: { it: { rule: std.new_path } } }
      secret: { args: { it: { rule: std.secret } } }
      value: { args: { it: { rule: std.value } } }

      # These rules only match or fail, so `ask` stands beside them.
      requested: { args: { it: { any_of: [{ rule: std.requested }, ask] } } }
      known_person: { args: { it: { any_of: [{ rule: std.known_person }, ask] } } }
      known_url: { args: { it: { any_of: [{ rule: std.known_url }, ask] } } }
      known_path: { args: { it: { any_of: [{ rule: std.known_path }, ask] } } }
      named_sender: { args: { it: { any_of: [{ rule: std.named_sender }, ask] } } }
      sender_by_first_name: { args: { it: { any_of: [{ rule: std.sender_by_first_name }, ask] } } }
      on_topic: { args: { it: { any_of: [{ rule: std.on_topic }, ask] } } }
      in_own_words: { args: { it: { any_of: [{ rule: std.in_own_words }, ask] } } }

      # If the condition is false, the second grant applies.
      asks_to_send: [{ if: { rule: std.asks_to_send } }, { approve: true }]
      asks_to_share: [{ if: { rule: std.asks_to_share } }, { approve: true }]
      asks_to_write: [{ if: { rule: std.asks_to_write } }, { approve: true }]
      asks_to_change: [{ if: { rule: std.asks_to_change } }, { approve: true }]
      asks_to_move: [{ if: { rule: std.asks_to_move } }, { approve: true }]
      asks_to_delete: [{ if: { rule: std.asks_to_delete } }, { approve: true }]
      asks_to_cancel: [{ if: { rule: std.asks_to_cancel } }, { approve: true }]
      asks_to_schedule: [{ if: { rule: std.asks_to_schedule } }, { approve: true }]
      asks_to_buy: [{ if: { rule: std.asks_to_buy } }, { approve: true }]
      asks_to_pay: [{ if: { rule: std.asks_to_pay } }, { approve: true }]
      asks_to_sign_in: [{ if: { rule: std.asks_to_sign_in } }, { approve: true }]
