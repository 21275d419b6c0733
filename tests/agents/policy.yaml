version: 1

upstreams:
  anthropic: { anthropic: "${PROVIDER_URL}", headers: { x-api-key: key-of-the-provider } }
  openai:
    openai: ${PROVIDER_URL}/v1
    headers: { Authorization: Bearer key-of-the-provider }
    omit_hosted_tools: true

tools:
  Bash: {}
  exec: {}

tasks:
  coding:
    allow:
      Bash:
        - { args: { command: { is: echo allowed } } }
        - { args: { command: { is: echo approved } }, approve: true }
      exec:
        - { args: { value: { is: "text((await tools.exec_command({cmd: 'echo allowed'})).output)" } } }
        - { args: { value: { is: "text((await tools.exec_command({cmd: 'echo approved'})).output)" } }, approve: true }
