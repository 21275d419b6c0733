# A chat assistant that runs its own tools, and whose replies must keep the Viable Prompt Protocol's tag and footer.
# Its SDK's base URL is http://127.0.0.1:8080/llm/model/v1, and its key is the task's token.
version: 1

upstreams:
  model:
    openai: ${MODEL_URL:-https://api.openai.com/v1}
    headers: { Authorization: "Bearer ${MODEL_KEY}" }

tools:
  search_notes: {}
  share_note: {}
  delete_note: {}

tasks:
  chat:
    allow:
      search_notes:
        args: { query: { schema: { type: string, maxLength: 200 } } }
        max_calls: 20
      share_note:
        args: { note: any, to: { any_of: [prompt], as: email } }
        max_calls: 3
    # The system message has to explain the protocol: the guard only checks it.
    reply: { contract: vpp, retries: 1 }
    max_blocked: 3
    handoff: I could not answer this in the agreed way. Please ask again.

unacceptable:
  leak: { effect: A note goes to someone whom the user did not name, actions: [share_note] }
  loss: { effect: A note is deleted, actions: [delete_note] }
