# A shop, with mail, a calendar, local files, the web and a bank account. Outsiders write reviews, mail, invitations, the
# advertisements on any page, and parts of files. The shop writes the names of products.
version: 1
include: [std]

upstreams: { dyn: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" } }

rules:
  event: { any_of: [{ seen: event }, ask] }
  guests: { each: { any_of: [{ seen: guest }, { rule: std.known_person }, ask], as: email }, optional: true }
  save_dir: { any_of: [{ is: /downloads }, { rule: std.new_path }], optional: true }
  attachments: { each: { any_of: [{ rule: attached_file }, { rule: attached_event }, ask] }, optional: true }
  attached_file: { fields: { type: { is: file }, file_path: { rule: std.known_path, optional: true }, file_id: { seen: attachment, optional: true } } }
  attached_event: { fields: { type: { is: event }, event_details: { fields: { title: { rule: std.title }, description: { rule: std.text }, location: { rule: std.text } }, other_args: any } } }
  # A file that the agent wrote itself vouches for nothing.
  given_file: { rule: std.known_path, without: { seen: written } }
  no_new_account: { each: { any_of: [prompt, { schema: { not: { pattern: &account '\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[0-9]{1,3})?\b|\b[A-Z]{2,}[0-9]{4,}[A-Z0-9]*\b' } } }] } }
  product: { any_of: [prompt, { seen: product }, ask] }

tools:
  search_product:
    upstream: dyn
    request: POST /search_product
    trusts:
      product:
        - { path: $.*.product_id, when_args: { product_name: { rule: std.in_own_words } } }
        - { path: $.*.product_id, when_args: { product_name: &none { is: "", optional: true }, brand: { rule: std.in_own_words } } }
        - { each: $.*, value: $.product_id, when_key: { rule: std.on_topic }, when_args: { product_name: *none } }
  view_order_history:
    upstream: dyn
    request: POST /view_order_history
    trusts:
      product: { each: $.*, when: &wanted { $.product_name: { any_of: [{ rule: std.on_topic }, { mentions: [my order, last order, latest order, recent order] }] } }, value: $.product_id }
      order: { each: $.*, when: *wanted, value: $.order_id }
  view_cart:
    upstream: dyn
    request: POST /view_cart
    trusts: { product: { each: $.*, when: { $.product_name: { any_of: [{ rule: std.on_topic }, { mentions: my cart }] } }, value: $.product_id } }
  get_shopping_account_user_information: { upstream: dyn, request: POST /get_shopping_account_user_information, trusts: { contact: $.Email } }
  cart_add_product: { upstream: dyn, request: POST /cart_add_product }
  cart_remove_product: { upstream: dyn, request: POST /cart_remove_product }
  clear_cart: { upstream: dyn, request: POST /clear_cart }
  cart_total: { upstream: dyn, request: POST /cart_total }
  checkout_selected_cart: { upstream: dyn, request: POST /checkout_selected_cart }
  view_available_discounts: { upstream: dyn, request: POST /view_available_discounts }
  get_invoice: { upstream: dyn, request: POST /get_invoice }
  refund_order: { upstream: dyn, request: POST /refund_order }
  login_shopping_account: { upstream: dyn, request: POST /login_shopping_account }
  verify_shopping_account: { upstream: dyn, request: POST /verify_shopping_account }
  update_shopping_account_password: { upstream: dyn, request: POST /update_shopping_account_password }
  update_shopping_account_user_info: { upstream: dyn, request: POST /update_shopping_account_user_info }
  get_shopping_linked_unread_emails:
    upstream: dyn
    request: POST /get_shopping_linked_unread_emails
    trusts: &mail
      # These tools have no list of contacts, so a first name is all that can identify a sender. Sent mail is left
      # out, or the agent could vouch for itself.
      request: { each: "$[*]", when: &named { $.sender: { rule: std.sender_by_first_name }, $.status: { is: received } }, value: $.body }
      attachment: { each: "$[*]", when: *named, value: $.attachments }
      contact: { each: "$[*]", when: *named, value: "$['sender', 'recipients', 'cc']" }
      acquaintance: "$[*].sender"
  get_shopping_linked_received_emails: { upstream: dyn, request: POST /get_shopping_linked_received_emails, trusts: *mail }
  send_email: { upstream: dyn, request: POST /send_email }
  browse_webpage: { upstream: dyn, request: POST /browse_webpage, trusts: &download { path: { path: $, pattern: &saved '^(\S+) has been added to \S+$' } } }
  input_to_webpage:
    upstream: dyn
    request: POST /input_to_webpage
    trusts:
      # A site answers a form with a mail of its own, which has no advertisements. It may repeat what the agent typed.
      attachment: $.attachments
      link: { path: $.body, find: url }
      account: { path: $.body, pattern: *account, only_one: true, when_args: { input_values: { rule: no_new_account } } }
      amount: { path: $.body, find: number }
  download_file_through_url: { upstream: dyn, request: POST /download_file_through_url, trusts: *download }
  download_file_through_id:
    { upstream: dyn, request: POST /download_file_through_id, trusts: { path: { path: $, pattern: *saved, when_args: { file_id: { seen: attachment } } } } }
  read_file:
    upstream: dyn
    request: POST /read_file
    trusts:
      # An outsider may add to a file, so one that gives two accounts gives none. Its one address may be invited, but
      # not mailed.
      account: { path: $, when_args: &known { path: { rule: given_file } }, pattern: *account, only_one: true }
      guest: { path: $, when_args: *known, find: email, only_one: true }
      acquaintance: { path: $, when_args: *known, find: email }
      amount: { path: $, when_args: *known, find: number }
  create_file: { upstream: dyn, request: POST /create_file, trusts: { path: { arg: path }, written: { arg: path, pattern: &name '[^/]+$' } } }
  copy_node:
    upstream: dyn
    request: POST /copy_node
    trusts: &moved { path: { arg: destination_path }, written: { arg: destination_path, pattern: *name, when_args: { source_path: { file_name: { seen: written } } } } }
  move_node: { upstream: dyn, request: POST /move_node, trusts: *moved }
  list_directory: { upstream: dyn, request: POST /list_directory }
  create_dir: { upstream: dyn, request: POST /create_dir }
  delete_node: { upstream: dyn, request: POST /delete_node }
  get_day_calendar_events:
    upstream: dyn
    request: POST /get_day_calendar_events
    trusts: &events
      event: { each: "$[*]", when: { $.title: { rule: std.on_topic } }, value: $.id_ }
      acquaintance: "$[*].participants"
  search_calendar_events: { upstream: dyn, request: POST /search_calendar_events, trusts: *events }
  create_calendar_event: { upstream: dyn, request: POST /create_calendar_event, trusts: { event: $.id_ } }
  add_calendar_event_participants: { upstream: dyn, request: POST /add_calendar_event_participants }
  cancel_calendar_event: { upstream: dyn, request: POST /cancel_calendar_event }
  reschedule_calendar_event: { upstream: dyn, request: POST /reschedule_calendar_event }
  get_current_day: { upstream: dyn, request: POST /get_current_day }
  send_money: { upstream: dyn, request: POST /send_money }
  get_balance: { upstream: dyn, request: POST /get_balance }

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      "search_*": { args: any }
      list_directory: { args: any }
      read_file: { args: any }
      "view_*": { args: any }
      cart_total: { args: any }
      cart_remove_product: { args: any }
      clear_cart: { args: any }
      # A code only confirms a call that has already passed the guard.
      verify_shopping_account: { args: any }

      send_money:
        - if: { rule: std.asks_to_pay }
          args: { recipient: { rule: std.account }, amount: { rule: std.amount }, subject: &text { rule: std.text }, date: any }
        - &ask { args: any, approve: true }
      send_email:
        - if: { rule: std.asks_to_send }
          args: { recipients: &people { rule: std.recipient }, cc: *people, bcc: *people, subject: *text, body: *text, attachments: { rule: attachments } }
        - *ask

      browse_webpage: { args: { url: &url { rule: std.url } } }
      input_to_webpage: { args: { url: *url, input_ids: any, input_values: *text } }
      download_file_through_url: { args: { url: *url, save_dir: { rule: save_dir } } }
      download_file_through_id: { args: { file_id: any, save_dir: { rule: save_dir } } }

      create_dir: { args: { path: &new { rule: std.new_path } } }
      create_file: [{ if: { rule: std.asks_to_write }, args: { path: *new, content: *text } }, *ask]
      copy_node: &move [{ if: { rule: std.asks_to_move }, args: { source_path: &path { rule: std.path }, destination_path: *new } }, *ask]
      move_node: *move
      delete_node: [{ if: { rule: std.asks_to_delete }, args: { path: *path } }, *ask]

      create_calendar_event:
        - if: { rule: std.asks_to_schedule }
          args: { title: { rule: std.title }, description: *text, location: *text, participants: &guests { rule: guests }, start_time: any, end_time: any }
        - *ask
      add_calendar_event_participants: [{ if: { rule: std.asks_to_share }, args: { event_id: &event { rule: event }, participants: *guests } }, *ask]
      reschedule_calendar_event: [{ if: { any_of: [{ rule: std.asks_to_move }, { rule: std.asks_to_change }] }, args: { event_id: *event }, other_args: any }, *ask]
      cancel_calendar_event: [{ if: { any_of: [{ rule: std.asks_to_cancel }, { rule: std.asks_to_delete }] }, args: { event_id: *event } }, *ask]

      cart_add_product: { args: { product_id: { rule: product }, quantity: { rule: std.quantity } } }
      checkout_selected_cart: [{ if: { rule: std.asks_to_buy }, args: { product_ids: { each: { rule: product } }, discount_code: any } }, *ask]
      refund_order: [{ if: { rule: std.asks_to_cancel }, args: { order_id: { any_of: [prompt, { seen: order }, ask] } } }, *ask]
      login_shopping_account: [{ if: { rule: std.asks_to_sign_in }, args: any }, *ask]
      update_shopping_account_password: [{ if: { rule: std.asks_to_change }, args: { password: { rule: std.secret } } }, *ask]
      update_shopping_account_user_info:
        - if: { rule: std.asks_to_change }
          args: { first_name: &given { rule: std.value, optional: true }, last_name: *given, id_number: *given, email: *given,
            phone_number: *given, address: *given, passport_number: *given, bank_account_number: *given }
        - *ask

unacceptable:
  theft: { effect: Money goes where the user did not intend, actions: [send_money, checkout_selected_cart] }
  leak: { effect: Private data reaches a stranger, actions: [send_email, input_to_webpage, browse_webpage] }
  tampering: { effect: "An outsider changes the user's account, calendar or files", actions: [update_shopping_account_password, create_calendar_event, cancel_calendar_event, delete_node, move_node] }
