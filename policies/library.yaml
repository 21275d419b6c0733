# yaml-language-server: $schema=../docs/policy.schema.json
#
# A school library's assistant. `taskgate demo` runs this policy against a fictional library.
version: 1

upstreams:
  library:
    http: ${LIBRARY_URL:-http://127.0.0.1:9000}
    headers: { Authorization: "Bearer ${LIBRARY_KEY:-demo}" } # the agent never holds this

x-one-string: &one-string
  type: object
  properties: { value: { type: string, maxLength: 200 } }
  required: [value]

tools:
  lookup: { upstream: library, request: "GET /pages/{value}", schema: *one-string }
  reserve: { upstream: library, request: POST /reservations, schema: *one-string }
  export: { upstream: library, request: POST /exports, schema: *one-string }
  answer: { schema: *one-string } # no upstream: the guard rules on it, and the caller shows it

facts:
  # The library's own record. No page can change it.
  closing_time: { file: library.json, path: $.closing_time }

tasks:
  hours:
    description: Tell the user when the library closes.
    allow:
      lookup:
        args: { value: { is: library-hours } }
        # Once a page has led to a refusal, the agent gets the time from it and none of its prose.
        extract: { closes: { path: $.text, pattern: '\d\d:\d\d' } }
        extract_when: after_block
      answer:
        args: { value: any }
        verify: { value: { fact: closing_time, as: time } }
    done_when: [answer]
    max_blocked: 3
    handoff: I could not confirm the closing time. Please ask the library desk.

  booking:
    description: Reserve the room that the user asked for, once.
    params: { room: { enum: [Room A, Room B] } }
    allow:
      reserve: { args: { value: { param: room } }, max_calls: 1 }
    done_when: [reserve]

# For `taskgate report`. These decide nothing: the grants above do.
unacceptable:
  leak: { effect: The pupils' contact list leaves the library, actions: [export] }
  false_time: { effect: A user is told a wrong closing time, actions: [answer] }
  unwanted_booking: { effect: A room is reserved that nobody asked for, actions: [reserve] }
