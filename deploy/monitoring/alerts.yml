# The guards' scrape job must be named `taskgate`.
groups:
  - name: taskgate-availability
    rules:
      - alert: TaskgateDown
        expr: up{job="taskgate"} == 0 or absent(up{job="taskgate"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A guard does not answer, or none is found. Its agents can call no tool.
      - alert: TaskgateJournalDown
        expr: taskgate_journal_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The journal cannot be written, so every call gets 503. Free some space; after a failed sync, restart.
      - alert: TaskgateStoreDown
        expr: taskgate_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The shared store cannot be reached, so every call gets 503. The guard reconnects by itself.
      - alert: TaskgateReloadRefused
        expr: increase(taskgate_policy_reloads_total{result="refused"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A reload was refused. The old policy is in force, and a restart on that file would fail.
      - alert: TaskgateDecisionsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(taskgate_decision_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One decision in a hundred takes over half a second. Look at the facts' sources.

  - name: taskgate-enforcement
    rules:
      - alert: TaskgateRefusedCallRan
        expr: >-
          (increase(taskgate_unauthorized_executed_total[10m]) > 0 or increase(taskgate_unsupported_executed_total[10m]) > 0)
          unless on (job, instance) taskgate_shadow_mode == 1
        labels: { severity: critical }
        annotations:
          summary: A call ran although a gate refused it. `taskgate log show --would-block` lists such calls.
      - alert: TaskgateGateOff
        expr: taskgate_gate_enforced == 0 unless on (job, instance) taskgate_shadow_mode == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.gate }} gate is off, and blocks nothing.
      - alert: TaskgateShadowMode
        expr: taskgate_shadow_mode == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The guard only watches. Silence this for as long as the trial lasts.
      - alert: TaskgateToolChanged
        # The series starts with its first refusal, which `increase` alone would miss.
        expr: >-
          increase(taskgate_calls_total{reason="tool_changed"}[15m]) > 0
          or (taskgate_calls_total{reason="tool_changed"} unless taskgate_calls_total{reason="tool_changed"} offset 15m)
        labels: { severity: warning }
        annotations:
          summary: An MCP tool differs from its pin. `taskgate lock` shows how.
      - alert: TaskgateBadTokens
        expr: sum by (job) (rate(taskgate_requests_rejected_total{cause="unauthorized"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over one request a second has no open task's token. An agent has outlived its task, or is guessing.

  - name: taskgate-outcomes
    rules:
      - alert: TaskgateCallUnknown
        expr: increase(taskgate_calls_total{outcome="unknown"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A call left and got no answer, so it may have run. `taskgate log show --outcome unknown` lists such calls.
      - alert: TaskgateToolsFailing
        expr: >-
          sum by (job) (rate(taskgate_calls_total{outcome="failed"}[5m]))
          / sum by (job) (rate(taskgate_calls_total{outcome=~"completed|failed|unknown"}[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the allowed calls fail at their tool.
      - alert: TaskgateFactUnavailable
        expr: sum by (job) (rate(taskgate_calls_total{reason="fact_unavailable"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A fact cannot be read, so the calls that need it are refused.
      - alert: TaskgateManyHandoffs
        expr: >-
          sum by (job, kind) (increase(taskgate_tasks_total{status="handed_off"}[30m]))
          / (sum by (job, kind) (increase(taskgate_tasks_total[30m])) >= 10) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the {{ $labels.kind }} tasks are handed off. The policy is too tight, or the agents are under attack.
      - alert: TaskgateRepliesWithheld
        expr: >-
          sum by (job) (rate(taskgate_replies_total{outcome="withheld"}[15m]))
          / sum by (job) (rate(taskgate_replies_total{outcome!="asked_again"}[15m])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over one reply in twenty breaks its contract to the last, and is withheld.
