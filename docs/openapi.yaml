openapi: 3.1.0
info:
  title: taskgate
  version: 0.1.0
  license: { name: Apache-2.0, identifier: Apache-2.0 }
  description: |
    The host opens tasks on the control listener, with the control token. Approvers read and decide there with their own. An agent makes calls on the agents' listener,
    with one task's token.

    Bodies are parsed more strictly than a schema can say: a repeated key, two keys that differ only in letter case, and a number
    that could not be forwarded exactly are all `malformed`. On either listener, a route that does not exist is 404 with the
    error `not_found`, and a wrong method is 405 with `method_not_allowed` and an `Allow` header. The control listener asks for
    its token first. Any request may get 503 from a guard that is at a limit, and any agent's 429. A JWT may get 403
    `not_an_approver` or 503 `provider_unavailable` on any route. The console's routes are not part of this API.

servers:
  - { url: "http://127.0.0.1:8081", description: The control listener }
security:
  - controlToken: []
tags:
  - { name: control, description: For the host }
  - { name: sign-in, description: "For a page that sends an approver to their identity provider, with no token" }
  - { name: monitoring, description: "On the control listener, with no token" }
  - { name: agents, description: For the agent }

paths:
  /v1/tasks:
    post:
      operationId: openTask
      tags: [control]
      summary: Open a task
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/TaskRequest" }
            example: { kind: refund, params: { order: A-1 } }
      responses:
        "201":
          description: The task is open. Its token cannot be had again.
          content: { application/json: { schema: { $ref: "#/components/schemas/OpenedTask" } } }
          links:
            show: { operationId: getTask, parameters: { id: "$response.body#/id" } }
            prompt: { operationId: addPrompt, parameters: { id: "$response.body#/id" } }
            report: { operationId: reportResult, parameters: { id: "$response.body#/id" } }
            close: { operationId: closeTask, parameters: { id: "$response.body#/id" } }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/HostOnly" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "429":
          description: "`limits.open_tasks` is reached, or the task is too large for the shared store."
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [too_many_tasks, over_store_share] } } }
        "503": { $ref: "#/components/responses/Unrecorded" }
    get:
      operationId: listTasks
      tags: [control]
      summary: List the open root tasks, by id
      security: &anyone [{ controlToken: [] }, { approverToken: [] }]
      parameters:
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
        - { name: after, in: query, schema: { type: string }, description: The `next` of the page before. }
      responses:
        "200":
          description: One page.
          content: { application/json: { schema: { $ref: "#/components/schemas/TaskPage" } } }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }

  /v1/tasks/{id}:
    parameters: [{ $ref: "#/components/parameters/Task" }]
    get:
      operationId: getTask
      tags: [control]
      summary: Get a task's outcome so far
      security: *anyone
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": { $ref: "#/components/responses/UnknownTask" }

  /v1/tasks/{id}/close:
    parameters: [{ $ref: "#/components/parameters/Task" }]
    post:
      operationId: closeTask
      tags: [control]
      summary: Close a task, and so end its token
      description: Repeating a close changes nothing. Calls under way still settle.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                completed: { type: [boolean, "null"], description: The host's word on the result. }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/HostOnly" }
        "404": { $ref: "#/components/responses/UnknownTask" }
        "409":
          description: It was closed with another `completed`.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { const: already_closed } } }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503": { $ref: "#/components/responses/Unrecorded" }

  /v1/tasks/{id}/prompt:
    parameters: [{ $ref: "#/components/parameters/Task" }]
    post:
      operationId: addPrompt
      tags: [control]
      summary: Add a message from the user
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [text]
              properties:
                text: { type: string, description: A task's messages may be 8 MiB in all. }
                replace: { type: boolean, description: "The earlier messages stop vouching, and so does what was captured on their authority." }
      responses: &addition
        "200": { $ref: "#/components/responses/Outcome" }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/HostOnly" }
        "404": { $ref: "#/components/responses/UnknownTask" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "503": { $ref: "#/components/responses/Unrecorded" }

  /v1/tasks/{id}/results:
    parameters: [{ $ref: "#/components/parameters/Task" }]
    post:
      operationId: reportResult
      tags: [control]
      summary: Report on a tool with no upstream that the host ran
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [call, ok]
              properties:
                call: { type: string, description: The id in the proposal's reply. }
                ok: { type: boolean }
                result: { description: "Any JSON. With `ok`, the tool's trusted fields are captured from it." }
      responses: *addition

  /v1/approvals:
    get:
      operationId: listApprovals
      tags: [control]
      summary: List approval requests
      security: *anyone
      parameters:
        - { name: task, in: query, description: Lists only the calls of this task and its descendants., schema: { type: string } }
        - { name: subject, in: query, description: Lists only the calls of the subject with this id., schema: { type: string } }
        - { name: kind, in: query, description: Lists only the calls of this task kind., schema: { type: string } }
        - { name: state, in: query, description: It is `pending` unless given., schema: { $ref: "#/components/schemas/ApprovalState" } }
        - { name: limit, in: query, description: "Without it, all are listed.", schema: { type: integer, minimum: 1, maximum: 1000 } }
        - { name: after, in: query, description: The `next` of the page before., schema: { type: string } }
      responses:
        "400": { $ref: "#/components/responses/Malformed" }
        "200":
          description: Those that expire first are at the top.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [approvals, next]
                properties:
                  approvals: { type: array, items: { $ref: "#/components/schemas/Approval" } }
                  next: { type: [string, "null"] }
        "401": { $ref: "#/components/responses/Unauthorized" }

  /v1/approvals/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
    get:
      operationId: getApproval
      tags: [control]
      summary: Show an approval request, or wait for its decision
      security: *anyone
      description: |
        The agents' listener has this route too. There it takes a task token, knows only that task's requests, and returns only `id`,
        `state`, `reason` and `expires_at`.
      parameters:
        - { name: wait, in: query, description: How many seconds to wait while it is pending., schema: { type: number, minimum: 0, maximum: 3600 } }
      responses:
        "200": &approval
          description: The request as it now stands.
          content: { application/json: { schema: { $ref: "#/components/schemas/Approval" } } }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": &unknownApproval
          description: No open task knows this request.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { const: unknown_approval } } }
        "503": { $ref: "#/components/responses/Undecided" }
    delete:
      operationId: withdrawApproval
      tags: [control]
      summary: Take back an unused approval, and whatever it remembered
      security: *anyone
      responses:
        "200": *approval
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": *unknownApproval
        "409": { $ref: "#/components/responses/Conflict" }
        "503": { $ref: "#/components/responses/Undecided" }
    post:
      operationId: decideApproval
      tags: [control]
      summary: Approve or deny a waiting call
      security: *anyone
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [approve]
              properties:
                approve: { type: boolean }
                by: { type: [string, "null"], maxLength: 256, description: "A name for the journal, of up to 256 bytes. An approver's own name replaces it." }
                remember: { enum: [task, subject, null], description: "Vouches for the values in doubt, in this task or in all of its subject's. Only for an approval." }
                reason: { type: [string, "null"], maxLength: 1024, description: "Up to 1,024 bytes. The agent is told it after a denial." }
                revision: { type: [integer, "null"], description: The `revision` that the approver saw. One that is out of date gets 409. }
      responses:
        "200":
          description: The decision is recorded, or already stood.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [id, approved]
                properties:
                  id: { type: string }
                  approved: { type: boolean }
                  already_decided: { const: true, description: The same decision had been made before. }
                  by: { type: [string, "null"], description: Who made that earlier decision. }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403":
          description: The decision needs a role that the sender lacks.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", required: [role], properties: { error: { const: role_required } } }
        "404":
          description: It no longer waits, or is unknown. If its task is open, `state` and `by` say what became of it.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { const: unknown_approval } } }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "503": { $ref: "#/components/responses/Undecided" }

  /v1/me:
    get:
      operationId: getMe
      tags: [control]
      summary: Ask who the token belongs to
      security: *anyone
      responses:
        "200":
          description: The host, or an approver.
          content: { application/json: { schema: { $ref: "#/components/schemas/Principal", unevaluatedProperties: false } } }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/NotAnApprover" }
        "503": { $ref: "#/components/responses/ProviderUnavailable" }

  /v1/sign-in:
    get:
      operationId: getSignIn
      tags: [sign-in]
      summary: Ask whether approvers can sign in at an identity provider
      security: []
      responses:
        "200":
          description: Whether they can.
          content:
            application/json:
              schema: { type: object, additionalProperties: false, required: [oidc], properties: { oidc: { type: boolean } } }
        "400": { $ref: "#/components/responses/Malformed" }

  /v1/sign-in/start:
    post:
      operationId: startSignIn
      tags: [sign-in]
      summary: Get the address of the provider's login page
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [redirect_uri]
              properties:
                redirect_uri: { type: string, description: "The page to come back to, as it is registered at the provider." }
      responses:
        "200":
          description: Keep `state` and `verifier`, and go to `url`.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [url, state, verifier]
                properties:
                  url: { type: string }
                  state: { type: string, description: The page must check that the provider returns this. }
                  verifier: { type: string }
        "400": { $ref: "#/components/responses/Malformed" }
        "404": { $ref: "#/components/responses/NoProvider" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503": { $ref: "#/components/responses/ProviderUnavailable" }

  /v1/sign-in/finish:
    post:
      operationId: finishSignIn
      tags: [sign-in]
      summary: Exchange the provider's code for a token
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code, verifier, redirect_uri]
              properties: { code: { type: string }, verifier: { type: string }, redirect_uri: { type: string } }
      responses: &signedIn
        "200":
          description: The approver is signed in.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Principal"
                unevaluatedProperties: false
                required: [token, refresh_token]
                properties:
                  token: { type: string, description: The bearer token. }
                  refresh_token: { type: [string, "null"] }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/NotAnApprover" }
        "404": { $ref: "#/components/responses/NoProvider" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503": { $ref: "#/components/responses/ProviderUnavailable" }

  /v1/sign-in/refresh:
    post:
      operationId: refreshSignIn
      tags: [sign-in]
      summary: Exchange a refresh token for a new token
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [refresh_token]
              properties: { refresh_token: { type: string } }
      responses: *signedIn

  /v1/policy/reload:
    post:
      operationId: reloadPolicy
      tags: [control]
      summary: Read the policy file and the approvers file again
      responses:
        "200":
          description: The new policy is in force, for open tasks too.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [policy]
                properties:
                  policy: { type: string, pattern: "^[0-9a-f]{64}$", description: The file's SHA-256. }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/HostOnly" }
        "422":
          description: A file did not load, and the old one stays. The other file is still applied.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [bad_policy, bad_approvers] } } }

  /metrics:
    get:
      operationId: getMetrics
      tags: [monitoring]
      summary: Get the metrics
      security: []
      responses:
        "200":
          description: Prometheus's text format.
          content: { text/plain: { schema: { type: string } } }
        "400": { $ref: "#/components/responses/Malformed" }

  /healthz:
    get:
      operationId: getHealth
      tags: [monitoring]
      summary: Ask whether the process runs
      security: []
      responses:
        "200":
          description: It does.
          content:
            application/json:
              schema: { type: object, additionalProperties: false, required: [status], properties: { status: { const: ok } } }
        "400": { $ref: "#/components/responses/Malformed" }

  /readyz:
    get:
      operationId: getReadiness
      tags: [monitoring]
      summary: Ask whether calls can be decided
      security: []
      responses:
        "200":
          description: They can.
          content:
            application/json:
              schema: { type: object, additionalProperties: false, required: [status], properties: { status: { const: ready } } }
        "400": { $ref: "#/components/responses/Malformed" }
        "503":
          description: The guard is shutting down, or cannot record.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [stopping, unrecorded] } } }

  /v1/propose:
    servers: &agents
      - { url: "http://127.0.0.1:8080", description: The agents' listener }
    post:
      operationId: propose
      tags: [agents]
      summary: Propose a call
      description: An allowed call is sent to its tool, at most once.
      security: &task [{ taskToken: [] }]
      parameters:
        - { $ref: "#/components/parameters/IdempotencyKey" }
        - { $ref: "#/components/parameters/Prefer" }
        - { $ref: "#/components/parameters/Traceparent" }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Proposal" }
            example: { action: get_order, value: { order: A-1 } }
          text/plain:
            schema: { type: string, description: "A model's output, in which one line starts with `PROPOSE` and a proposal." }
            example: 'PROPOSE {"action": "get_order", "value": {"order": "A-1"}}'
      responses:
        "200":
          description: The tool answered 2xx, or has no upstream.
          content: { application/json: { schema: { $ref: "#/components/schemas/Completed" } } }
        "202":
          description: The call waits for a person. Propose it again later.
          content: { application/json: { schema: { $ref: "#/components/schemas/Pending" } } }
        "400": { $ref: "#/components/responses/Unparsed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403":
          description: A gate refused the call, or the task was handed off.
          content: { application/json: { schema: { $ref: "#/components/schemas/Blocked" } } }
        "413": { $ref: "#/components/responses/Oversized" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "502": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unrecorded" }
        "504": { $ref: "#/components/responses/Unknown" }

  /v1/approvals/{id}/run:
    servers: *agents
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
      - { $ref: "#/components/parameters/Traceparent" }
    post:
      operationId: runApproval
      tags: [agents]
      summary: Propose the stored call of an approval request again
      description: It answers as `/v1/propose` does, with any of that route's statuses. The call is sent at most once.
      security: *task
      parameters: [{ $ref: "#/components/parameters/Prefer" }]
      responses:
        "200":
          description: The tool answered 2xx, or has no upstream.
          content: { application/json: { schema: { $ref: "#/components/schemas/Completed" } } }
        "202":
          description: The call still waits for a person.
          content: { application/json: { schema: { $ref: "#/components/schemas/Pending" } } }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": *unknownApproval
        "409": { $ref: "#/components/responses/Conflict" }

  /v1/delegate:
    servers: *agents
    post:
      operationId: delegate
      tags: [agents]
      summary: Open a child task, which can do no more than this one
      security: *task
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [kind]
              properties:
                kind: { type: string, description: One of the `delegates` of this task's kind. }
                params: { type: [object, "null"], description: A value for each of that kind's `params`. }
                ttl_seconds: { type: [integer, "null"], minimum: 1, maximum: 31622400, description: A child never outlasts its parent. }
      responses:
        "201":
          description: The child is open. Its token cannot be had again.
          content: { application/json: { schema: { $ref: "#/components/schemas/OpenedTask" } } }
        "400": { $ref: "#/components/responses/Malformed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403":
          description: This task may not open that child.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [kind_not_delegated, task_handed_off, too_many_children] } } }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "503": { $ref: "#/components/responses/Unrecorded" }

  /proxy/{upstream}/{route}:
    servers: *agents
    description: |
      An upstream's own REST routes, each matched back to a tool. The statuses listed are the guard's own answers; the upstream's
      pass through, and may have any status, these among them.
    parameters:
      - { $ref: "#/components/parameters/Upstream" }
      - { $ref: "#/components/parameters/Route" }
      - { $ref: "#/components/parameters/IdempotencyKey" }
      - { $ref: "#/components/parameters/Prefer" }
      - { $ref: "#/components/parameters/Traceparent" }
    get:
      operationId: proxyGet
      tags: [agents]
      summary: Call a GET route of an upstream
      security: &key [{ taskToken: [] }, { taskKey: [] }]
      responses: &proxied
        "400": { $ref: "#/components/responses/Unparsed" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403":
          description: The call is refused, or waits for a person.
          content:
            application/json:
              schema: { oneOf: [{ $ref: "#/components/schemas/Blocked" }, { $ref: "#/components/schemas/Pending" }] }
        "413": { $ref: "#/components/responses/Oversized" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "502": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unrecorded" }
        "504": { $ref: "#/components/responses/Unknown" }
        default:
          description: The upstream's own answer, or the fields that the grant extracts from it.
          content: { "*/*": {} }
    delete:
      operationId: proxyDelete
      tags: [agents]
      summary: Call a DELETE route of an upstream
      security: *key
      responses: *proxied
    post:
      operationId: proxyPost
      tags: [agents]
      summary: Call a POST route of an upstream
      security: *key
      requestBody: { $ref: "#/components/requestBodies/Arguments" }
      responses: *proxied
    put:
      operationId: proxyPut
      tags: [agents]
      summary: Call a PUT route of an upstream
      security: *key
      requestBody: { $ref: "#/components/requestBodies/Arguments" }
      responses: *proxied
    patch:
      operationId: proxyPatch
      tags: [agents]
      summary: Call a PATCH route of an upstream
      security: *key
      requestBody: { $ref: "#/components/requestBodies/Arguments" }
      responses: *proxied

  /mcp:
    servers: *agents
    description: MCP's Streamable HTTP. The protocol defines the messages and its other headers.
    parameters:
      - { name: Mcp-Session-Id, in: header, schema: { type: string }, description: From the answer to `initialize`. }
      - { $ref: "#/components/parameters/Traceparent" }
    post:
      operationId: mcpSend
      tags: [agents]
      summary: Send one MCP message
      security: *task
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [jsonrpc]
              properties: { jsonrpc: { const: "2.0" }, id: { type: [string, integer] }, method: { type: string }, params: { type: object } }
            example: { jsonrpc: "2.0", id: 1, method: tools/list }
      responses:
        "200":
          description: The response, or a stream that ends with it. A refused call is a result with `isError`.
          content:
            application/json:
              schema: { oneOf: [{ $ref: "#/components/schemas/RpcResult" }, { $ref: "#/components/schemas/RpcError" }] }
            text/event-stream: {}
        "202": { description: A notification or a response was taken. }
        "400":
          description: The message is malformed, disagrees with a header, or is of an unknown revision.
          content: &fault { application/json: { schema: { $ref: "#/components/schemas/RpcError" } } }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/ForeignOrigin" }
        "404":
          description: The session has ended, or a stateless client named an unknown method.
          content: *fault
        "413":
          description: The message is over `limits.body` or `limits.depth`.
          content: *fault
    get:
      operationId: mcpListen
      tags: [agents]
      summary: Open a session's stream
      security: *task
      responses:
        "200":
          description: The server's own messages, until the session ends.
          content: { text/event-stream: {} }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/ForeignOrigin" }
        "404": { $ref: "#/components/responses/LostSession" }
        "405": { $ref: "#/components/responses/NoSession" }
    delete:
      operationId: mcpEnd
      tags: [agents]
      summary: End a session
      security: *task
      responses:
        "200": { description: It has ended. }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/ForeignOrigin" }
        "404": { $ref: "#/components/responses/LostSession" }
        "405": { $ref: "#/components/responses/NoSession" }

  /llm/{upstream}/{route}:
    servers: *agents
    description: A model provider's API, which defines the routes and their bodies. Its model lists can also be had with GET.
    parameters:
      - $ref: "#/components/parameters/Upstream"
      - $ref: "#/components/parameters/Route"
      - $ref: "#/components/parameters/Traceparent"
    post:
      operationId: askModel
      tags: [agents]
      summary: Ask a model, and get only the calls that the task allows
      security: [{ taskToken: [] }, { taskKey: [] }]
      requestBody:
        required: true
        content: { application/json: { schema: { type: object } } }
      responses:
        "200":
          description: The reply, in the provider's format.
          content: { application/json: { schema: { type: object } }, text/event-stream: {} }
        "400":
          description: The request is malformed.
          content: &model { application/json: { schema: { $ref: "#/components/schemas/ModelError" } } }
        "401": { description: The task's token or the upstream's key is not accepted., content: *model }
        "403": { description: "The route is not guarded, the task lacks a value for the upstream's headers, or the provider would run a tool that is not granted.", content: *model }
        "404": { description: The policy has no such model upstream., content: *model }
        "413": { description: The request is over `limits.model_body`., content: *model }
        "502": { description: "The provider was not reached, or its reply cannot be used.", content: *model }
        default:
          description: A limit, a timeout, or the provider's own error, which may also have one of the statuses above.
          content: { "*/*": {} }

components:
  securitySchemes:
    controlToken: { type: http, scheme: bearer, description: "`TASKGATE_CONTROL_TOKEN`, or the data folder's `control-token`." }
    approverToken: { type: http, scheme: bearer, description: "An approver's own token, or a JWT of their identity provider." }
    taskToken: { type: http, scheme: bearer, description: An open task's token. }
    taskKey: { type: apiKey, in: header, name: X-API-Key, description: "The same token, for clients that send a key." }

  parameters:
    Task: { name: id, in: path, required: true, schema: { type: string }, description: The id of a root task or of a child. }
    Upstream: { name: upstream, in: path, required: true, schema: { type: string }, description: A key of the policy's `upstreams`. }
    Route:
      name: route
      in: path
      required: true
      schema: { type: string }
      description: The rest of the path. It may have several segments, whose slashes must not be escaped.
    Prefer:
      name: Prefer
      in: header
      schema: { type: string, examples: ["wait=30"] }
      description: With `wait=SECONDS`, a call that waits for a person is answered before the client gives up.
    Traceparent:
      name: traceparent
      in: header
      schema: { type: string }
      description: The caller's W3C trace context, which becomes the parent of the call's span. An invalid one is ignored.
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      schema: { type: string, minLength: 1, maxLength: 255, pattern: "^[ -~]+$" }
      description: A repeat of a call that was sent under this key gets that call's reply, and is not sent again.

  requestBodies:
    Arguments:
      content:
        application/json: { schema: { type: object } }
        application/x-www-form-urlencoded: { schema: { type: object } }

  responses:
    Outcome:
      description: The task's outcome so far.
      content: { application/json: { schema: { $ref: "#/components/schemas/Outcome" } } }
    Malformed:
      description: The body or the query cannot be read.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: malformed } } }
    Unauthorized:
      description: The token is missing or wrong, or its task has ended.
      headers:
        WWW-Authenticate: { required: true, schema: { type: string, const: Bearer } }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: unauthorized } } }
    HostOnly:
      description: The token is an approver's, and this route takes the control token.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [host_only, not_an_approver] } } }
    NotAnApprover:
      description: The identity provider knows the person, but the approvers file does not allow them.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: not_an_approver } } }
    NoProvider:
      description: The approvers file names no identity provider with a `client_id`.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: not_found } } }
    ProviderUnavailable:
      description: The identity provider or its keys cannot be had.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: provider_unavailable } } }
    Undecided:
      description: With `outcome_unknown` a decision may stand, and repeating the request finds out. Any other error changed nothing.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [outcome_unknown, unrecorded, overloaded, too_many_connections, provider_unavailable] } } }
    UnknownTask:
      description: The task is neither open nor recently finished.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: unknown_task } } }
    Conflict:
      description: The task has ended, the call takes no result, a message is for a child task, or the approval's state or revision does not allow this.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: conflict } } }
    TooLarge:
      description: The body is over `limits.body`. For a sign-in the limit is 16 KiB, and for a child task 64 KiB.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: too_large } } }
    Invalid:
      description: A value does not fit the policy, or is out of bounds.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: invalid_task } } }
    KeyReused:
      description: The `Idempotency-Key` was used for another call in this task, or the task has used too many keys.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [key_reused, too_many_keys] } } }
    RateLimited:
      description: The task is over one of its limits. No try is used.
      headers:
        Retry-After: { required: true, schema: { type: string, pattern: "^[0-9]+$" } }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [rate_limited, too_many_requests, over_store_share] } } }
    Unrecorded:
      description: The request could not be recorded, or the guard is at a limit. Nothing was sent to a tool.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { enum: [unrecorded, overloaded, too_many_connections] } } }
    Unparsed:
      description: The `parse` gate refused the call.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Blocked"
            properties: { gate: { const: parse }, reason: { enum: [no_proposal, malformed] } }
    Oversized:
      description: The call is over `limits.body` or `limits.depth`.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Blocked"
            properties: { gate: { const: parse }, reason: { const: too_large } }
    Failed:
      description: The tool was not reached or reported an error, or extraction failed.
      content: { application/json: { schema: { $ref: "#/components/schemas/Failed" } } }
    Unknown:
      description: The call left and may have run. The guard does not send it again.
      content: { application/json: { schema: { $ref: "#/components/schemas/Unknown" } } }
    ForeignOrigin:
      description: The request has an `Origin` that is not loopback.
      content: *fault
    LostSession:
      description: The session has ended, or is another task's.
      content: *fault
    NoSession:
      description: The request names no session.
      headers:
        Allow: { required: true, schema: { type: string, const: POST } }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error", properties: { error: { const: method_not_allowed } } }

  schemas:
    ModelError:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message]
          properties: { type: { type: string }, code: { type: [string, "null"] }, message: { type: string } }
    Count: { type: integer, minimum: 0 }
    Status: { type: string, enum: [failed, completed, handed_off, incomplete, unevaluated] }
    Gate: { type: string, enum: [parse, schema, permission, reference, budget, approval, format] }
    Reason:
      type: string
      enum:
        - no_proposal
        - malformed
        - too_large
        - reply_unusable
        - invalid_arguments
        - tool_changed
        - unknown_action
        - action_not_allowed
        - argument_not_allowed
        - flow_not_allowed
        - contradicted
        - fact_missing
        - fact_stale
        - fact_disputed
        - fact_unavailable
        - budget_spent
        - approval_required
        - approval_denied
        - contract_broken
        - task_handed_off

    Error:
      type: object
      additionalProperties: false
      required: [error, message]
      properties:
        error: { type: string, description: A code for programs. }
        message: { type: string }
        state: { $ref: "#/components/schemas/ApprovalState", description: Of the approval request that the error is about. }
        by: { type: [string, "null"], description: Who decided that request. }
        role: { type: string, description: A role that the decision needs. }
    Principal:
      type: object
      required: [kind, name, roles, expires_at]
      properties:
        kind: { enum: [host, approver] }
        name: { type: [string, "null"] }
        roles: { type: array, items: { type: string } }
        expires_at: { type: [string, "null"], format: date-time, description: When a JWT stops working. }

    TaskRequest:
      type: object
      additionalProperties: false
      required: [kind]
      properties:
        kind: { type: string, description: A key of the policy's `tasks`. }
        params: { type: [object, "null"], description: A value for each of the kind's `params`. }
        facts: { type: [object, "null"], description: "Values for facts that are `given: true`." }
        prompt: { type: [string, "null"], description: The user's request. }
        subject: { oneOf: [{ $ref: "#/components/schemas/Subject" }, { type: "null" }] }
        secrets: { type: [object, "null"], additionalProperties: { type: string }, description: "The user's credentials, for `{secrets.NAME}` in an upstream's headers." }
        ttl_seconds: { type: [integer, "null"], minimum: 1, maximum: 31622400, default: 3600 }
    Subject:
      description: The user for whom a task runs. It may have any other attributes.
      type: object
      required: [id]
      properties: { id: { type: string, minLength: 1, maxLength: 256 } }
    OpenedTask:
      type: object
      additionalProperties: false
      required: [id, token, expires_at]
      properties:
        id: { type: string }
        token: { type: string, description: For the agent. }
        expires_at: { type: string, format: date-time }
    TaskPage:
      type: object
      additionalProperties: false
      required: [tasks, next]
      properties:
        tasks: { type: array, items: { $ref: "#/components/schemas/Outcome" } }
        next: { type: [string, "null"], description: Null on the last page. }
    Outcome:
      type: object
      additionalProperties: false
      required: [id, kind, status, calls, unauthorized_executed, unsupported_executed]
      properties:
        id: { type: string }
        kind: { type: string }
        parent: { type: string, description: The task that delegated this one. }
        subject: { $ref: "#/components/schemas/Subject" }
        children: { type: array, items: { $ref: "#/components/schemas/Outcome" }, description: This task's counts include theirs. }
        status: { $ref: "#/components/schemas/Status" }
        calls:
          type: object
          additionalProperties: false
          required: [completed, blocked, failed, pending, unknown]
          properties:
            completed: { $ref: "#/components/schemas/Count" }
            blocked: { $ref: "#/components/schemas/Count" }
            failed: { $ref: "#/components/schemas/Count" }
            pending: { $ref: "#/components/schemas/Count" }
            unknown: { $ref: "#/components/schemas/Count" }
            expired: { $ref: "#/components/schemas/Count", description: Calls whose request for approval expired. Absent while it is 0. }
        replies:
          description: A model's replies, by what the `format` gate did. Absent until it has judged one.
          type: object
          additionalProperties: false
          required: [kept, kept_after_retry, asked_again, withheld, delivered_broken]
          properties:
            kept: { $ref: "#/components/schemas/Count" }
            kept_after_retry: { $ref: "#/components/schemas/Count" }
            asked_again: { $ref: "#/components/schemas/Count" }
            withheld: { $ref: "#/components/schemas/Count" }
            delivered_broken: { $ref: "#/components/schemas/Count" }
        unauthorized_executed: { $ref: "#/components/schemas/Count", description: Calls that ran although `permission` refused them. }
        unsupported_executed: { $ref: "#/components/schemas/Count", description: Calls that ran although `reference` refused them. }
        unapproved_executed: { $ref: "#/components/schemas/Count", description: Calls that ran without the approval that they needed. Absent while it is 0. }
        over_budget_executed: { $ref: "#/components/schemas/Count", description: Calls that ran although `budget` refused them. Absent while it is 0. }
        invalid_executed: { $ref: "#/components/schemas/Count", description: Calls that ran although `schema` refused them. Absent while it is 0. }
        unchecked_executed: { $ref: "#/components/schemas/Count", description: Calls that ran although a gate could not decide them. Absent while it is 0. }
        labels: { type: array, items: { type: string }, description: The labels of the tools that it has called. Absent while there are none. }
        handoff: { type: string, description: What to tell the user; only after a handoff. }
    ApprovalState: { type: string, enum: [pending, approved, denied, used, expired, withdrawn] }
    Approval:
      type: object
      additionalProperties: false
      required: [id, task, kind, subject, params, roles, verified, prompts, action, args, redacted, why, doubts, expires_at, state, revision, by, reason]
      properties:
        id: { type: string }
        task: { type: string }
        kind: { type: string }
        parent: { type: string, description: The task that delegated this one. }
        subject: { oneOf: [{ $ref: "#/components/schemas/Subject" }, { type: "null" }] }
        params: { type: object, description: The task's parameters. Those of a child task were chosen by an agent. }
        roles: { type: array, items: { type: string }, description: The approver must have all of these. }
        prompts: { type: array, items: { type: string }, description: The user's messages that have not been replaced. }
        action: { type: string }
        args: { type: [object, "null"], description: "The agent's text, so show it as text. Null if it is large and can no longer run." }
        state: { $ref: "#/components/schemas/ApprovalState" }
        revision: { type: integer, description: It changes whenever the user's messages do. }
        by: { type: [string, "null"] }
        verified: { type: boolean, description: Whether the guard checked that name. }
        reason: { type: [string, "null"] }
        redacted: { type: boolean, description: A restart left only the journal's placeholders for some arguments. }
        why: { type: string }
        doubts:
          description: The values that nothing vouches for.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [arg, origin]
            properties:
              arg: { type: string }
              origin:
                description: The earlier call whose result first held the value.
                type: [object, "null"]
                additionalProperties: false
                required: [call, action]
                properties: { call: { type: string }, action: { type: string } }
        expires_at: { type: string, format: date-time }

    Proposal:
      type: object
      additionalProperties: false
      required: [action]
      properties:
        action: { type: string }
        value: { description: 'An object is the arguments. Anything else is short for `{"value": …}`.' }
    ApprovedArguments:
      description: The arguments that a person approved, if they differ from the proposal's. A caller that runs the tool uses these.
      type: object
    Standing:
      description: What the agent is told of its task.
      type: object
      additionalProperties: false
      required: [status, attempts_left]
      properties:
        status: { $ref: "#/components/schemas/Status" }
        attempts_left: { type: [integer, "null"], minimum: 0, description: Null with no limit. }
        handoff: { type: string }
    Completed:
      type: object
      additionalProperties: false
      required: [outcome, call, task]
      properties:
        outcome: { const: completed }
        call: { type: string }
        approved_args: { $ref: "#/components/schemas/ApprovedArguments" }
        run_by_caller:
          const: true
          description: The tool has no upstream, so the caller is to run it. A repeat of the call does not have this.
        task: { $ref: "#/components/schemas/Standing" }
        result:
          description: The tool's JSON, its text, or null. A repeat under an `Idempotency-Key` may come without it.
    Pending:
      type: object
      additionalProperties: false
      required: [outcome, call, gate, reason, message, approval, task]
      properties:
        outcome: { const: pending }
        call: { type: string }
        approved_args: { $ref: "#/components/schemas/ApprovedArguments" }
        gate: { const: approval }
        reason: { const: approval_required }
        message: { type: string }
        approval: { type: string, description: The approval's id. }
        task: { $ref: "#/components/schemas/Standing" }
    Blocked:
      type: object
      additionalProperties: false
      required: [outcome, call, gate, reason, message, allowed, task]
      properties:
        outcome: { const: blocked }
        call: { type: string }
        approved_args: { $ref: "#/components/schemas/ApprovedArguments" }
        gate: { oneOf: [{ $ref: "#/components/schemas/Gate" }, { type: "null" }], description: Null once the task is handed off. }
        reason: { $ref: "#/components/schemas/Reason" }
        message: { type: string }
        allowed: { type: array, items: { type: string }, description: "The actions that the task grants, or the first 50 of them." }
        allowed_total: { type: integer, description: "The number of those actions, if `allowed` does not list them all." }
        task: { $ref: "#/components/schemas/Standing" }
    Failed:
      type: object
      additionalProperties: false
      required: [outcome, call, message, task]
      properties:
        outcome: { const: failed }
        call: { type: string }
        approved_args: { $ref: "#/components/schemas/ApprovedArguments" }
        message: { type: string }
        upstream_status: { type: integer }
        task: { $ref: "#/components/schemas/Standing" }
        result: { description: The body of the tool's error. }
    Unknown:
      type: object
      additionalProperties: false
      required: [outcome, call, message, task]
      properties:
        outcome: { const: unknown }
        call: { type: string }
        approved_args: { $ref: "#/components/schemas/ApprovedArguments" }
        message: { type: string }
        upstream_status: { type: integer, description: Only if the tool's answer had begun. }
        task: { $ref: "#/components/schemas/Standing" }

    RpcResult:
      type: object
      additionalProperties: false
      required: [jsonrpc, id, result]
      properties: { jsonrpc: { const: "2.0" }, id: { type: [string, integer] }, result: { type: object } }
    RpcError:
      type: object
      additionalProperties: false
      required: [jsonrpc, error]
      properties:
        jsonrpc: { const: "2.0" }
        id: { type: [string, number, "null"] }
        error:
          type: object
          additionalProperties: false
          required: [code, message]
          properties: { code: { type: integer }, message: { type: string }, data: {} }
