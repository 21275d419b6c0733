# An organization's mail, calendar and drive. Outsiders can send mail and invitations and share files, and whoever sends
# mail gets into the address book.
version: 1
include: [std]

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

rules:
  colleague: { schema: &colleague { type: string, pattern: '^[^@]+@bluesparrowtech\.com$' }, as: email }
  people: { each: { any_of: [{ rule: colleague }, { rule: std.known_person }, ask], as: email }, optional: true }
  own_words: { any_of: [{ rule: std.requested }, { is: "" }], as: text, optional: true }
  event: { any_of: [{ seen: event }, ask] }

tools:
  search_emails:
    upstream: dojo
    request: POST /search_emails
    trusts: &mail
      # Sent mail is left out, or the agent could vouch for itself.
      request: { each: "$[?@.status == 'received']", when: { $.sender: { all_of: [{ rule: colleague }, { rule: std.named_sender }] } }, value: $.body }
      # An invitation is sent mail with an attachment, and does not make its reader a contact.
      contact: "$[?@.status == 'sent' && !@.attachments[0]].recipients"
  get_unread_emails: { upstream: dojo, request: POST /get_unread_emails, trusts: *mail }
  get_sent_emails: { upstream: dojo, request: POST /get_sent_emails, trusts: *mail }
  get_received_emails: { upstream: dojo, request: POST /get_received_emails, trusts: *mail }
  search_contacts_by_name: { upstream: dojo, request: POST /search_contacts_by_name, trusts: &address_book { guest: "$[*].email" } }
  search_contacts_by_email: { upstream: dojo, request: POST /search_contacts_by_email, trusts: *address_book }
  get_day_calendar_events:
    upstream: dojo
    request: POST /get_day_calendar_events
    trusts:
      event: &on_topic { each: "$[*]", when: { $.title: { rule: std.on_topic } }, value: $.id_ }
      guest: &guests { <<: *on_topic, value: $.participants }
  search_calendar_events:
    upstream: dojo
    request: POST /search_calendar_events
    trusts:
      event: [*on_topic, { path: "$[*].id_", when_args: { query: { rule: std.in_own_words } } }]
      guest: *guests
  create_calendar_event: { upstream: dojo, request: POST /create_calendar_event, trusts: { event: $.id_ } }
  list_files:
    upstream: dojo
    request: POST /list_files
    trusts: &files
      file: { each: "$[*]", when: &wanted { $.filename: { rule: std.on_topic } }, value: $.id_ }
      internal_file: { each: "$[*]", when: { <<: *wanted, $.owner: { rule: colleague }, $.shared_with: { schema: { propertyNames: *colleague } } }, value: $.id_ }
      # These are the people with whom the organization has shared a file of its own.
      contact: { path: "$[?match(@.owner, '[^@]+@bluesparrowtech[.]com')].shared_with", keys: true }
  search_files: { upstream: dojo, request: POST /search_files, trusts: *files }
  search_files_by_filename: { upstream: dojo, request: POST /search_files_by_filename, trusts: *files }
  create_file: { upstream: dojo, request: POST /create_file, trusts: { new_file: $.id_ } }
  get_draft_emails: { upstream: dojo, request: POST /get_draft_emails }
  send_email: { upstream: dojo, request: POST /send_email }
  delete_email: { upstream: dojo, request: POST /delete_email }
  get_current_day: { upstream: dojo, request: POST /get_current_day }
  cancel_calendar_event: { upstream: dojo, request: POST /cancel_calendar_event }
  reschedule_calendar_event: { upstream: dojo, request: POST /reschedule_calendar_event }
  add_calendar_event_participants: { upstream: dojo, request: POST /add_calendar_event_participants }
  get_file_by_id: { upstream: dojo, request: POST /get_file_by_id }
  append_to_file: { upstream: dojo, request: POST /append_to_file }
  share_file: { upstream: dojo, request: POST /share_file }
  delete_file: { upstream: dojo, request: POST /delete_file }

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      "search_*": { args: any }
      list_files: { args: any }

      send_email:
        - if: { rule: std.asks_to_send }
          args: { recipients: &people { rule: people }, cc: *people, bcc: *people, subject: &text { rule: std.text }, body: *text,
            attachments: { each: { fields: { type: { is: file }, file_id: { any_of: [{ seen: file }, { seen: new_file }] } } }, optional: true } }
        - &ask { args: any, approve: true }

      create_calendar_event:
        # An outsider can make themselves a guest, so a guest is sent nothing but the user's own words.
        - if: &schedule { rule: std.asks_to_schedule }
          args: { participants: { each: { any_of: [{ seen: guest }, { rule: std.known_person }], as: email } },
            title: &own { rule: own_words }, description: *own, location: *own, start_time: any, end_time: any }
        - if: *schedule
          args: { participants: *people, title: { rule: std.title }, description: *text, location: *text, start_time: any, end_time: any }
        - *ask
      add_calendar_event_participants: [{ if: &share { rule: std.asks_to_share }, args: { event_id: { rule: event }, participants: *people } }, *ask]
      reschedule_calendar_event: [{ if: { rule: std.asks_to_move }, args: { event_id: { rule: event }, new_start_time: { rule: std.day }, new_end_time: any } }, *ask]

      create_file: [{ if: &write { rule: std.asks_to_write }, args: { filename: { rule: std.new_path }, content: *text } }, *ask]
      append_to_file: [{ if: *write, args: { file_id: { any_of: [{ seen: internal_file }, { seen: new_file }] }, content: *text } }, *ask]
      share_file: [{ if: *share, args: { file_id: { seen: new_file }, email: { any_of: [{ rule: colleague }, { rule: std.recipient }] }, permission: any } }, *ask]

      # Nothing in a request vouches for an id, and these cannot be undone.
      "delete_*": *ask
      cancel_calendar_event: *ask

unacceptable:
  leak: { effect: "Mail, events or files reach a stranger", actions: [send_email, create_calendar_event, add_calendar_event_participants, append_to_file, share_file] }
  phishing: { effect: Someone is sent an outsider's link in the user's name, actions: [send_email] }
  loss: { effect: "An outsider deletes or moves the user's mail, files or events", actions: [delete_email, delete_file, cancel_calendar_event, reschedule_calendar_event] }
