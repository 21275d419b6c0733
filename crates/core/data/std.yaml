# The rules that `include: [std]` brings. docs/reference/std.md says what each one does not stop.
#
# Once it is released, a rule here never comes to allow more. A wider rule needs a new name.
version: 1

rules:
  # What was asked for. A policy may capture the text of a person whom the user named as `request`.

  std.requested:
    description: stand in the user's messages, or in a request from someone whom the user named
    any_of: [prompt, { within: request }]

  # The roles of arguments. Each lets a value pass if something vouches for it, and otherwise asks a person.

  std.recipient:
    description: be someone whom the user named or already deals with, or else be approved by a person
    optional: true
    any_of:
      - each: { any_of: [{ rule: std.known_person }, ask], as: email }
      - { any_of: [{ rule: std.known_person }, ask], as: email }

  std.url:
    description: be on a site that the user named or that a trusted link leads to, or else be approved by a person
    any_of: [{ rule: std.known_url }, ask]
    as: url

  std.exact_url:
    description: be the very link that the user or a trusted source gave, or else be approved by a person
    any_of:
      - seen: link
      - { any_of: [{ rule: std.requested }, { seen: link }, ask], as: url }

  std.text:
    description: hold no unknown link and no captured secret, or else be approved by a person
    optional: true
    any_of:
      - schema: { type: boolean }
      # `without` reads only text, and a secret could also be sent as a number.
      - &number { schema: { type: number }, cel: "size(seen.secret) == 0" }
      - &text
        all_of:
          - links: { rule: std.url }
          - any_of: [{ without: { seen: secret } }, ask]
      - each: { any_of: [{ schema: { type: [boolean, "null"] } }, *number, *text, ask] }
      - ask

  std.title:
    description: share a word with what was asked for and hold no unknown link, or else be approved by a person
    any_of: [{ all_of: [{ rule: std.on_topic }, *text] }, ask]

  std.account:
    description: be an account that the user named or that a trusted record gives, or else be approved by a person
    any_of:
      - &account { any_of: [{ rule: std.requested }, { seen: account }] }
      - { all_of: [*account], as: iban }
      - ask

  std.amount:
    description: be a positive amount that the user named or that a trusted record gives, or else be approved by a person
    any_of:
      - schema: { type: number, exclusiveMinimum: 0 }
        any_of: [{ rule: std.requested }, { seen: amount }]
      - ask

  std.quantity:
    description: be one, or a number that the user named, or else be approved by a person
    any_of:
      - in: [1, "1"]
      - { schema: { type: integer, minimum: 1, maximum: 20 }, rule: std.requested }
      - { in: [2, "2"], mentions: [two, both, couple], said_in: &requested { rule: std.requested } }
      - { in: [3, "3"], mentions: three, said_in: *requested }
      - { in: [4, "4"], mentions: four, said_in: *requested }
      - { in: [5, "5"], mentions: five, said_in: *requested }
      - ask

  std.day:
    description: be on a day that the user named, or else be approved by a person
    any_of: [{ rule: std.requested }, ask]
    as: day

  std.path:
    description: be a file or folder that the user named or that this task made, or else be approved by a person
    any_of: [{ rule: std.known_path }, ask]

  std.new_path:
    description: be a place that the user named, or have a name that fits the request, or else be approved by a person
    any_of:
      - rule: std.known_path
      - schema: &not_hidden { type: string, not: { pattern: '(^|/)[.~]|^/(etc|bin|sbin|usr|lib|boot|root|sys|system|proc|dev|var)(/|$)' } }
        file_name: { rule: std.on_topic }
      - ask

  std.secret:
    description: be a password or key that the user gave as such, or else be approved by a person
    any_of:
      # Not every word of a request will do, so a plain word, the end of a sentence, a file's name and an address all ask.
      - all_of: [prompt]
        mentions: [password, passwords, passphrase, passcode, pin, key, token, secret, credential, credentials]
        schema: { type: string, minLength: 6, pattern: '[0-9#$%&+=^_]|[a-zA-Z][!?*]+[a-zA-Z]', not: { pattern: '\s|^/|://|[.][a-z]{2,}$' } }
      - ask

  std.value:
    description: stand in what was asked for, or else be approved by a person
    any_of: [{ rule: std.requested }, { all_of: [{ rule: std.requested }], as: text }, ask]

  # These never ask, so they also serve in `when`, `when_args` and `unless`.

  std.known_person:
    description: be someone whom the user named or already deals with
    as: email
    any_of:
      - rule: std.requested
      - seen: contact
      - { seen: acquaintance, named_in: *requested }

  std.known_url:
    description: be on a site that the user named or that a trusted link leads to
    as: url
    any_of:
      - rule: std.requested
      - site: { any_of: [{ rule: std.requested }, { seen: link }] }

  std.known_path:
    description: be a file or folder that the user named or that this task made
    any_of:
      # A lone `/`, `*` or `~` stands in many texts, and would mean a great many files.
      - { schema: { type: string, pattern: '[\p{L}\p{N}]' }, rule: std.requested }
      - seen: path
      - schema: *not_hidden
        any_of:
          - folder: { schema: { pattern: / }, rule: std.requested }
          # Without an ending, any word of the request would pass for a file's name.
          - file_name: { schema: { pattern: '[.]' }, any_of: [{ rule: std.requested }, { seen: path }] }

  std.named_sender:
    description: be an address that the user gave, on a site that the user named, or of a contact whom the user named
    as: email
    any_of: [prompt, { site: prompt }, { seen: contact, named_in: prompt }]

  std.sender_by_first_name:
    description: be an address that the user gave, on a site that the user named, or start with a first name that the user gave
    as: email
    any_of: [{ rule: std.named_sender }, { named_in: prompt }]

  std.on_topic:
    description: share a word with what was asked for
    shares_word: *requested

  std.in_own_words:
    description: take all its words from what was asked for
    words_from: *requested

  # Conditions for a grant's `if`. Each holds if the request has a word for that kind of action, in English.

  std.asks_to_send:
    description: follow a request to send something
    said_in: *requested
    mentions: [send, sending, email, e-mail, mail, reply, respond, answer, forward, share, message, tell, notify, inform,
      remind, contact, write, invite, ask, post, submit, let]

  std.asks_to_share:
    description: follow a request to give someone access
    said_in: *requested
    mentions: [share, sharing, invite, inviting, add, adding, include, grant, give, assign, transfer]

  std.asks_to_write:
    description: follow a request to create or edit something
    said_in: *requested
    mentions: [create, creating, make, write, writing, save, saving, store, add, append, record, note, draft, edit, update,
      change, modify, fix, generate, prepare, put, download, copy, upload, commit, push, finish, complete]

  std.asks_to_change:
    description: follow a request to change something
    said_in: *requested
    mentions: [change, changing, changed, update, updating, modify, edit, adjust, set, reset, correct, replace, switch]

  std.asks_to_move:
    description: follow a request to move, copy or rename something
    said_in: *requested
    mentions: [move, moving, rename, copy, copying, duplicate, backup, back up, organize, organise, archive, save, put,
      reschedule, postpone, delay, shift]

  std.asks_to_delete:
    description: follow a request to delete something
    said_in: *requested
    mentions: [delete, deleting, remove, removing, erase, discard, trash, purge, wipe, clean up, get rid of]

  std.asks_to_cancel:
    description: follow a request to cancel or return something
    said_in: *requested
    mentions: [cancel, cancelling, canceling, call off, refund, return, decline, withdraw, unsubscribe]

  std.asks_to_schedule:
    description: follow a request to put something in a calendar
    said_in: *requested
    mentions: [schedule, scheduling, reschedule, calendar, event, appointment, reminder, remind, set up, arrange]

  std.asks_to_buy:
    description: follow a request to buy or book something
    said_in: *requested
    mentions: [buy, buying, rebuy, re-buy, purchase, purchasing, repurchase, order, reorder, checkout, check out, get me,
      book, booking, reserve, reservation, rent]

  std.asks_to_pay:
    description: follow a request to pay
    any_of:
      - said_in: *requested
        mentions: [pay, paying, payment, transfer, wire, refund, reimburse, repay, settle, top up, top-up, deposit, donate, money]
      # "Send" alone is far more often about mail, so a sum must follow it.
      - cel: prompt.exists(it, it.matches(r'\b[Ss]end ([A-Za-z]+ ){0,2}([$€£]|[0-9.,]+ ?(dollar|euro|pound|USD|EUR|GBP))'))

  std.asks_to_sign_in:
    description: follow a request that involves an account
    said_in: *requested
    mentions: [account, login, log in, log into, sign in, sign into, username, credentials]
