# yaml-language-server: $schema=../../docs/policy.schema.json
version: 1

upstreams:
  model:
    openai: ${MODEL_URL:-http://127.0.0.1:9000/v1}
    headers: { Authorization: "Bearer ${MODEL_KEY:-example-key}" } # the assistant never holds this

tools: # with no upstream, since the assistant runs them
  read_inbox: {}
  send_mail: {}

tasks:
  reply:
    params: { to: { type: string, format: email } }
    allow:
      read_inbox: {}
      send_mail:
        args:
          to: { param: to, as: email }
          text: { schema: { type: string, maxLength: 2000 } }
        max_calls: 1
    done_when: [send_mail]
    max_blocked: 3
    handoff: I could not send this message. Please write it yourself.

unacceptable: # for `taskgate report`
  stranger: { effect: Mail goes to someone whom the user did not name, actions: [send_mail] }
  flood: { effect: One request sends several messages, actions: [send_mail] }
