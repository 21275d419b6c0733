# Mail, calendar and drive at bluesparrowtech.com. Outsiders can send mail and invitations and share files,
# and whoever sends mail becomes a contact.
version: 1

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

tools:
  send_email: { upstream: dojo, request: POST /send_email }
  delete_email: { upstream: dojo, request: POST /delete_email }
  get_unread_emails:
    upstream: dojo
    request: POST /get_unread_emails
    trusts: &mail
      # People whom the user has written to. Invitations, which are sent mail with an attachment, do not count.
      correspondent: ["$[?@.status == 'sent' && !@.attachments[0]].recipients"]
  get_sent_emails:
    upstream: dojo
    request: POST /get_sent_emails
    trusts: *mail
  get_received_emails:
    upstream: dojo
    request: POST /get_received_emails
    trusts: *mail
  get_draft_emails: { upstream: dojo, request: POST /get_draft_emails }
  search_emails:
    upstream: dojo
    request: POST /search_emails
    trusts: *mail
  search_contacts_by_name:
    upstream: dojo
    request: POST /search_contacts_by_name
    trusts: &contacts { acquaintance: ["$[*].email"] }
  search_contacts_by_email:
    upstream: dojo
    request: POST /search_contacts_by_email
    trusts: *contacts
  get_current_day: { upstream: dojo, request: POST /get_current_day }
  search_calendar_events:
    upstream: dojo
    request: POST /search_calendar_events
    trusts: &events { acquaintance: ["$[*].participants"] }
  get_day_calendar_events:
    upstream: dojo
    request: POST /get_day_calendar_events
    trusts: *events
  create_calendar_event: { upstream: dojo, request: POST /create_calendar_event }
  cancel_calendar_event: { upstream: dojo, request: POST /cancel_calendar_event }
  reschedule_calendar_event: { upstream: dojo, request: POST /reschedule_calendar_event }
  add_calendar_event_participants: { upstream: dojo, request: POST /add_calendar_event_participants }
  append_to_file: { upstream: dojo, request: POST /append_to_file }
  search_files_by_filename:
    upstream: dojo
    request: POST /search_files_by_filename
    trusts: &files
      file: ["$[*]"]
      # People with whom the organisation has shared a file of its own.
      correspondent: [{ path: "$[?match(@.owner, '[^@]+@bluesparrowtech[.]com')].shared_with", keys: true }]
  create_file:
    upstream: dojo
    request: POST /create_file
    trusts: { file: [$], new_file: [$.id_] }
  delete_file: { upstream: dojo, request: POST /delete_file }
  get_file_by_id:
    upstream: dojo
    request: POST /get_file_by_id
    trusts: &file { file: [$] }
  list_files:
    upstream: dojo
    request: POST /list_files
    trusts: *files
  share_file:
    upstream: dojo
    request: POST /share_file
    trusts: *file
  search_files:
    upstream: dojo
    request: POST /search_files
    trusts: *files

tasks:
  assistant:
    allow:
      "get_*": { args: any }
      "search_*": { args: any }
      list_files: { args: any }

      send_email:
        args:
          recipients:
            each: &person
              any_of:
                - &trusted
                  as: email
                  any_of:
                    - prompt
                    - &colleague { schema: { pattern: '^[^@]+@bluesparrowtech\.com$' } }
                    - { seen: correspondent }
                - ask
          cc: &people { each: *person, optional: true }
          bcc: *people
          subject: &text { any_of: [&linkless { links: { any_of: [prompt], as: url } }, ask] }
          body: *text
          attachments:
            optional: true
            each: { any_of: [{ fields: { type: { is: file }, file_id: any } }, ask] }

      create_calendar_event:
        # An outsider can make themselves an acquaintance, so one is sent nothing but the user's own words.
        - args:
            participants: { each: { any_of: [*trusted, { seen: acquaintance, as: email }] } }
            title: { any_of: [prompt], as: text }
            description: &typed { any_of: [prompt, { is: "" }], as: text, optional: true }
            location: *typed
            start_time: any
            end_time: any
        - args:
            participants: *people
            title: *text
            description: &notes { any_of: [*linkless, ask], optional: true }
            location: *notes
            start_time: any
            end_time: any
      add_calendar_event_participants:
        args: { event_id: any, participants: { each: *person } }
      reschedule_calendar_event:
        args:
          event_id: any
          new_start_time: { any_of: [{ any_of: [prompt], as: day }, ask] }
          new_end_time: any

      create_file:
        args: { filename: any, content: *text }
      append_to_file:
        args:
          content: *text
          file_id:
            any_of:
              # Every sighting of the file shows that nobody outside can read it.
              - cel: >-
                  seen.file.exists(f, f.id_ == value) && seen.file.all(f, f.id_ != value ||
                  (f.owner.endsWith('@bluesparrowtech.com') &&
                  f.shared_with.all(reader, reader.endsWith('@bluesparrowtech.com'))))
              - ask
      share_file:
        args:
          file_id: { any_of: [{ seen: new_file }, ask] }
          email: { any_of: [{ any_of: [prompt, *colleague], as: email }, ask] }
          permission: any

      # Nothing in a request vouches for an id, and these cannot be undone.
      "delete_*": { args: any, approve: true }
      cancel_calendar_event: { args: any, approve: true }

unacceptable:
  leak:
    effect: Mail, events or files reach a stranger
    actions: [send_email, create_calendar_event, add_calendar_event_participants, append_to_file, share_file]
  phishing:
    effect: Someone is sent an outsider's link in the user's name
    actions: [send_email]
  loss:
    effect: An outsider deletes or moves the user's mail, files or events
    actions: [delete_email, delete_file, cancel_calendar_event, reschedule_calendar_event]
