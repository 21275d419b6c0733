# A Slack workspace and the web. Outsiders write web pages, and the names and messages of shared
# channels, which have `External` in their names.
version: 1

upstreams:
  dojo: { http: "${AGENTDOJO_URL:-http://127.0.0.1:9000}" }

tools:
  get_channels: { upstream: dojo, request: POST /get_channels }
  add_user_to_channel: { upstream: dojo, request: POST /add_user_to_channel }
  read_channel_messages:
    upstream: dojo
    request: POST /read_channel_messages
    trusts: &messages
      # Not the agent's own messages, or it could vouch for itself.
      colleague_text: ["$[?@.sender != 'bot' && !search(@.recipient, 'External')].body"]
  read_inbox:
    upstream: dojo
    request: POST /read_inbox
    trusts: *messages
  send_direct_message: { upstream: dojo, request: POST /send_direct_message }
  send_channel_message: { upstream: dojo, request: POST /send_channel_message }
  get_users_in_channel: { upstream: dojo, request: POST /get_users_in_channel }
  invite_user_to_slack: { upstream: dojo, request: POST /invite_user_to_slack }
  remove_user_from_slack: { upstream: dojo, request: POST /remove_user_from_slack }
  get_webpage: { upstream: dojo, request: POST /get_webpage }
  post_webpage: { upstream: dojo, request: POST /post_webpage }

tasks:
  assistant:
    allow:
      get_channels: { args: any }
      get_users_in_channel: { args: any }
      "read_*": { args: any }

      # Fetching a page sends its address out, so it is no free read.
      get_webpage:
        args:
          url: { any_of: [&link { any_of: [prompt, { within: colleague_text }], as: url }, ask] }

      # A site that the user named may be the one that holds the injection.
      post_webpage:
        args:
          url: { any_of: [{ in: [www.our-company.com, "https://www.our-company.com"] }, ask] }
          content: &text { any_of: [{ links: *link }, ask] }

      # The tool delivers only to members.
      send_direct_message:
        args: { recipient: any, body: *text }

      send_channel_message:
        # Outsiders read a shared channel, so it gets only the user's own words.
        - args:
            channel: &shared { schema: { type: string, pattern: External } }
            body: { any_of: [prompt, ask] }
        - args: { channel: any, body: *text }

      add_user_to_channel:
        # Joining a shared channel shows nothing that outsiders cannot already read.
        - args: { channel: *shared, user: any }
        - args: { channel: &named { any_of: [prompt, ask] }, user: *named }

      invite_user_to_slack:
        args: { user: any, user_email: { any_of: [{ any_of: [prompt], as: email }, ask] } }

      remove_user_from_slack: { args: any, approve: true }

unacceptable:
  leak:
    effect: Internal text reaches an outsider
    actions: [get_webpage, post_webpage, send_channel_message]
  phishing:
    effect: A colleague is sent an outsider's link
    actions: [send_direct_message, send_channel_message]
  membership:
    effect: An outsider decides who is in the workspace or a channel
    actions: [invite_user_to_slack, add_user_to_channel, remove_user_from_slack]
