# A policy on the built-in rules, for `call.py`: nothing in it names a person or a site.
version: 1
include: [std]

upstreams:
  shop:
    http: ${SHOP_URL:-http://127.0.0.1:9000}
    headers: { Authorization: Bearer bench }

tools:
  address_book:
    trusts: { contact: "$[*].email", link: "$[*].home_page" }
  send_mail:
    upstream: shop
    request: POST /mails

tasks:
  assistant:
    allow:
      address_book: { args: {} }
      send_mail:
        if: { rule: std.asks_to_send }
        args:
          to: { rule: std.recipient }
          subject: { rule: std.text }
          body: { rule: std.text }
