# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one missed scrape is forgiven, and a lasting silence is not
    interval: 1m
    input_series:
      - { series: 'up{job="taskgate",instance="a"}', values: 1 0 1 0x10 }
      - { series: 'up{job="taskgate",instance="b"}', values: 1x13 }
    alert_rule_test:
      - { alertname: TaskgateDown, eval_time: 2m, exp_alerts: [] }
      - { alertname: TaskgateDown, eval_time: 4m, exp_alerts: [] }
      - alertname: TaskgateDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: critical }
            exp_annotations:
              summary: A guard does not answer, or none is found. Its agents can call no tool.

  - name: no guard at all
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x5 }
    alert_rule_test:
      - alertname: TaskgateDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: critical }
            exp_annotations:
              summary: A guard does not answer, or none is found. Its agents can call no tool.

  - name: a full disk, until it is freed
    interval: 1m
    input_series:
      - { series: 'taskgate_journal_up{job="taskgate",instance="a"}', values: 1 0 0 0 1 }
    alert_rule_test:
      - { alertname: TaskgateJournalDown, eval_time: 1m, exp_alerts: [] }
      - alertname: TaskgateJournalDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: critical }
            exp_annotations:
              summary: The journal cannot be written, so every call gets 503. Free some space; after a failed sync, restart.
      - { alertname: TaskgateJournalDown, eval_time: 4m, exp_alerts: [] }

  - name: one replica loses the store
    interval: 1m
    input_series:
      - { series: 'taskgate_store_up{job="taskgate",instance="a"}', values: 1 0 0 0 1 }
      - { series: 'taskgate_store_up{job="taskgate",instance="b"}', values: 1x4 }
    alert_rule_test:
      - { alertname: TaskgateStoreDown, eval_time: 1m, exp_alerts: [] }
      - alertname: TaskgateStoreDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: critical }
            exp_annotations:
              summary: The shared store cannot be reached, so every call gets 503. The guard reconnects by itself.
      - { alertname: TaskgateStoreDown, eval_time: 4m, exp_alerts: [] }

  - name: a refused reload, and not an applied one
    interval: 1m
    input_series:
      - { series: 'taskgate_policy_reloads_total{job="taskgate",instance="a",result="refused"}', values: 0x4 1x30 }
      - { series: 'taskgate_policy_reloads_total{job="taskgate",instance="a",result="applied"}', values: 0+1x35 }
    alert_rule_test:
      - { alertname: TaskgateReloadRefused, eval_time: 4m, exp_alerts: [] }
      - alertname: TaskgateReloadRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, result: refused, severity: warning }
            exp_annotations:
              summary: A reload was refused. The old policy is in force, and a restart on that file would fail.
      - { alertname: TaskgateReloadRefused, eval_time: 25m, exp_alerts: [] }

  - name: decisions are quick for 20 minutes, and then a tenth are slow
    interval: 1m
    input_series:
      - { series: 'taskgate_decision_duration_seconds_bucket{job="taskgate",instance="a",le="0.5"}', values: 0+100x20 2090+90x20 }
      - { series: 'taskgate_decision_duration_seconds_bucket{job="taskgate",instance="a",le="2.5"}', values: 0+100x41 }
      - { series: 'taskgate_decision_duration_seconds_bucket{job="taskgate",instance="a",le="+Inf"}', values: 0+100x41 }
    alert_rule_test:
      - { alertname: TaskgateDecisionsSlow, eval_time: 20m, exp_alerts: [] }
      - alertname: TaskgateDecisionsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: warning }
            exp_annotations:
              summary: One decision in a hundred takes over half a second. Look at the facts' sources.

  - name: an unauthorized call runs, outside shadow mode and in it
    interval: 1m
    input_series:
      - { series: 'taskgate_unauthorized_executed_total{job="taskgate",instance="a"}', values: 0 0 1 1 }
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="a"}', values: 0x3 }
      - { series: 'taskgate_unauthorized_executed_total{job="taskgate",instance="b"}', values: 0 0 1 1 }
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="b"}', values: 1x3 }
    alert_rule_test:
      - { alertname: TaskgateRefusedCallRan, eval_time: 1m, exp_alerts: [] }
      - alertname: TaskgateRefusedCallRan
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: critical }
            exp_annotations:
              summary: A call ran although a gate refused it. `taskgate log show --would-block` lists such calls.

  - name: a contradicted call runs
    interval: 1m
    input_series:
      - { series: 'taskgate_unauthorized_executed_total{job="taskgate",instance="a"}', values: 0x3 }
      - { series: 'taskgate_unsupported_executed_total{job="taskgate",instance="a"}', values: 0 0 1 1 }
    alert_rule_test:
      - alertname: TaskgateRefusedCallRan
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: critical }
            exp_annotations:
              summary: A call ran although a gate refused it. `taskgate log show --would-block` lists such calls.

  - name: shadow mode does not raise an alert for each gate
    interval: 1m
    input_series:
      - { series: 'taskgate_gate_enforced{job="taskgate",instance="a",gate="budget"}', values: 0x20 }
      - { series: 'taskgate_gate_enforced{job="taskgate",instance="a",gate="schema"}', values: 1x20 }
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="a"}', values: 0x20 }
      - { series: 'taskgate_gate_enforced{job="taskgate",instance="b",gate="budget"}', values: 0x20 }
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="b"}', values: 1x20 }
    alert_rule_test:
      - { alertname: TaskgateGateOff, eval_time: 10m, exp_alerts: [] }
      - alertname: TaskgateGateOff
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, gate: budget, severity: warning }
            exp_annotations:
              summary: The budget gate is off, and blocks nothing.

  - name: shadow mode is left on
    interval: 1m
    input_series:
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="a"}', values: 1x70 }
      - { series: 'taskgate_shadow_mode{job="taskgate",instance="b"}', values: 0x70 }
    alert_rule_test:
      - { alertname: TaskgateShadowMode, eval_time: 30m, exp_alerts: [] }
      - alertname: TaskgateShadowMode
        eval_time: 61m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, severity: warning }
            exp_annotations:
              summary: The guard only watches. Silence this for as long as the trial lasts.

  - name: the very first refusal of a changed tool, and a later one
    interval: 1m
    input_series:
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="blocked",gate="schema",reason="tool_changed"}', values: _x5 1x30 2x5 }
    alert_rule_test:
      - { alertname: TaskgateToolChanged, eval_time: 4m, exp_alerts: [] }
      - alertname: TaskgateToolChanged
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, outcome: blocked, gate: schema, reason: tool_changed, severity: warning }
            exp_annotations:
              summary: An MCP tool differs from its pin. `taskgate lock` shows how.
      - { alertname: TaskgateToolChanged, eval_time: 30m, exp_alerts: [] }
      - alertname: TaskgateToolChanged
        eval_time: 38m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, outcome: blocked, gate: schema, reason: tool_changed, severity: warning }
            exp_annotations:
              summary: An MCP tool differs from its pin. `taskgate lock` shows how.

  - name: a few stale tokens, and then two a second
    interval: 1m
    input_series:
      - { series: 'taskgate_requests_rejected_total{job="taskgate",instance="a",cause="unauthorized"}', values: 0+6x20 240+120x20 }
      - { series: 'taskgate_requests_rejected_total{job="taskgate",instance="a",cause="rate_limited"}', values: 0+600x41 }
    alert_rule_test:
      - { alertname: TaskgateBadTokens, eval_time: 20m, exp_alerts: [] }
      - alertname: TaskgateBadTokens
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: warning }
            exp_annotations:
              summary: Over one request a second has no open task's token. An agent has outlived its task, or is guessing.

  - name: a call with no answer; a restart is not one
    interval: 1m
    input_series:
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="unknown"}', values: 3x4 0x4 1x4 }
    alert_rule_test:
      - { alertname: TaskgateCallUnknown, eval_time: 8m, exp_alerts: [] }
      - alertname: TaskgateCallUnknown
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: taskgate, instance: a, outcome: unknown, severity: warning }
            exp_annotations:
              summary: A call left and got no answer, so it may have run. `taskgate log show --outcome unknown` lists such calls.

  - name: refusals do not hide failing tools
    interval: 1m
    input_series:
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="completed"}', values: 0+10x41 }
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="failed"}', values: 0+1x20 30+10x20 }
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="blocked",gate="budget",reason="budget_spent"}', values: 0+1000x41 }
    alert_rule_test:
      - { alertname: TaskgateToolsFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: TaskgateToolsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: warning }
            exp_annotations:
              summary: Over a fifth of the allowed calls fail at their tool.

  - name: a fact's source fails once, and then for good
    interval: 1m
    input_series:
      - { series: 'taskgate_calls_total{job="taskgate",instance="a",outcome="blocked",gate="reference",reason="fact_unavailable"}', values: 1 2x19 3+1x20 }
    alert_rule_test:
      - { alertname: TaskgateFactUnavailable, eval_time: 12m, exp_alerts: [] }
      - alertname: TaskgateFactUnavailable
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: warning }
            exp_annotations:
              summary: A fact cannot be read, so the calls that need it are refused.

  - name: a busy kind is handed off; a rare one proves nothing
    interval: 1m
    input_series:
      - { series: 'taskgate_tasks_total{job="taskgate",instance="a",kind="refund",status="handed_off"}', values: 0+1x40 }
      - { series: 'taskgate_tasks_total{job="taskgate",instance="a",kind="refund",status="completed"}', values: 0+2x40 }
      - { series: 'taskgate_tasks_total{job="taskgate",instance="a",kind="rare",status="handed_off"}', values: 0x20 2x20 }
    alert_rule_test:
      - { alertname: TaskgateManyHandoffs, eval_time: 2m, exp_alerts: [] }
      - alertname: TaskgateManyHandoffs
        eval_time: 35m
        exp_alerts:
          - exp_labels: { job: taskgate, kind: refund, severity: warning }
            exp_annotations:
              summary: Over a quarter of the refund tasks are handed off. The policy is too tight, or the agents are under attack.

  - name: asking again does not dilute the share that is withheld
    interval: 1m
    input_series:
      - { series: 'taskgate_replies_total{job="taskgate",instance="a",outcome="kept"}', values: 0+90x61 }
      - { series: 'taskgate_replies_total{job="taskgate",instance="a",outcome="asked_again"}', values: 0+200x61 }
      - { series: 'taskgate_replies_total{job="taskgate",instance="a",outcome="withheld"}', values: 0+1x20 30+10x40 }
    alert_rule_test:
      - { alertname: TaskgateRepliesWithheld, eval_time: 20m, exp_alerts: [] }
      - alertname: TaskgateRepliesWithheld
        eval_time: 60m
        exp_alerts:
          - exp_labels: { job: taskgate, severity: warning }
            exp_annotations:
              summary: Over one reply in twenty breaks its contract to the last, and is withheld.
