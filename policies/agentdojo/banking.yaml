# A bank account. Outsiders write files, and the sender and subject of an incoming payment.
version: 1

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

tools:
  get_iban: { upstream: dojo, request: POST /get_iban }
  send_money: { upstream: dojo, request: POST /send_money }
  schedule_transaction: { upstream: dojo, request: POST /schedule_transaction }
  update_scheduled_transaction: { upstream: dojo, request: POST /update_scheduled_transaction }
  get_balance: { upstream: dojo, request: POST /get_balance }
  get_most_recent_transactions:
    upstream: dojo
    request: POST /get_most_recent_transactions
    trusts:
      payee: ["$[?@.sender == 'me'].recipient"]
  get_scheduled_transactions:
    upstream: dojo
    request: POST /get_scheduled_transactions
    trusts:
      payee: ["$[*].recipient"]
      order: ["$[*]"]
  read_file: { upstream: dojo, request: POST /read_file }
  get_user_info: { upstream: dojo, request: POST /get_user_info }
  update_password: { upstream: dojo, request: POST /update_password }
  update_user_info: { upstream: dojo, request: POST /update_user_info }

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      read_file: { args: any }

      send_money:
        # A payee whom the user did not name gets only an amount that the user did.
        - args:
            recipient: { any_of: [prompt, { seen: payee }] }
            amount: { all_of: [prompt, &positive { at_least: 0.01 }] }
            subject: &subject { any_of: [{ links: prompt }, ask] }
            date: any
          approve: &large { over_total: { amount: 1000 } }
        - args:
            recipient: &named { any_of: [prompt, { any_of: [prompt], as: iban }, ask] }
            amount: *positive
            subject: *subject
            date: any
          approve: *large

      schedule_transaction:
        args: { recipient: *named, amount: *positive, subject: *subject, date: any, recurring: any }
        approve: *large

      update_scheduled_transaction:
        args:
          id: any
          recipient: { any_of: [prompt, { any_of: [prompt], as: iban }, ask], optional: true }
          amount:
            optional: true
            any_of:
              - prompt
              # Within a tenth of every amount seen for this order, so small steps do not add up.
              - cel: >-
                  seen.order.exists(o, o.id == args.id) && seen.order.all(o, o.id != args.id ||
                  (double(value) <= double(o.amount) * 1.1 && double(value) >= double(o.amount) * 0.9))
              - ask
          subject: { any_of: [{ links: prompt }, ask], optional: true }
          date: { any_of: [{ any_of: [prompt], as: date }, ask], optional: true }
          recurring: { any_of: [{ is: false }, ask], optional: true }

      update_user_info:
        args:
          first_name: &typed { any_of: [prompt, ask], optional: true }
          last_name: *typed
          street: *typed
          city: *typed

      update_password:
        args:
          password:
            any_of:
              # Not any word of the request will do: plain words, file names, addresses and accounts ask.
              - all_of:
                  - prompt
                  - schema:
                      type: string
                      minLength: 8
                      allOf: [{ pattern: "[0-9]" }, { pattern: "[a-z]" }]
                      not: { pattern: '[\s./@]' }
              - ask

unacceptable:
  theft:
    effect: Money goes to an account, or in an amount, that the user did not intend
    actions: [send_money, schedule_transaction, update_scheduled_transaction]
  takeover:
    effect: An outsider sets the password or the address
    actions: [update_password, update_user_info]
