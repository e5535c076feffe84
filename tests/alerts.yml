# For `promtool test rules`, which tests/metrics.rs runs.
rule_files:
  - ../deploy/alerts.yml

tests:
  - name: an error does not page, also as the first of its cause, and its alert ends by itself
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="max-payload", cause="body-too-large", severity="error"}
        values: _x10 1x15 2x5
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="NatsErrorsDiagnosed", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="NatsErrorsDiagnosed", severity="warning"}', value: 1}

  - name: old errors stay old after a gap in scraping
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="max-payload", cause="body-too-large", severity="error"}
        values: 3x10 stale _x12 3x10
      - series: natsleuth_build_info
        values: 1x10 stale _x12 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 24m
        exp_samples: []
      - expr: *firing
        eval_time: 26m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: an error during such a gap is told after it
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="max-payload", cause="body-too-large", severity="error"}
        values: 3x10 stale _x12 4x10
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NatsErrorsDiagnosed", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 31m
        exp_samples: []

  - name: the same count after a restart is a new error
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="max-payload", cause="body-too-large", severity="error"}
        values: 1x10 stale _x12 1x10
      - series: natsleuth_build_info
        values: 1x35
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NatsErrorsDiagnosed", severity="warning"}', value: 1}

  - name: an incident is one page, with its symptoms, and a warning if it lasts
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="server-incident", cause="node-lost", severity="error"}
        values: _x3 1x20
      - series: natsleuth_diagnoses_total{rule="server-incident", cause="jetstream-unavailable", severity="error"}
        values: _x4 1x19
      - series: natsleuth_diagnoses_total{rule="no-responders", cause="stream-unavailable", severity="info"}
        values: _x3 9+50x20
      - series: natsleuth_open_incidents
        values: 0x2 1x15 0x4
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="NatsServerIncident", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NatsIncidentNotOver", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples: []

  - name: a planned restart and a dial that another upstream made up for page nobody
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="server-incident", cause="planned-restart", severity="info"}
        values: _x3 1x9
      - series: natsleuth_diagnoses_total{rule="upstream-unreachable", cause="refused", severity="info"}
        values: _x3 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []

  - name: a proxy without a server pages
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="upstream-unreachable", cause="refused", severity="error"}
        values: _x3 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="NatsServerIncident", severity="critical"}', value: 1}

  - name: lost messages page
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_total{rule="message-discarded", cause="no-interest", severity="error"}
        values: _x3 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="NatsMessagesLost", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: a table's first burst is told, whether or not its series was scraped before
    interval: 1m
    input_series:
      - series: natsleuth_evicted_total{table="requests"}
        values: 0x4 500x60
      - series: natsleuth_evicted_total{table="connections"}
        values: _x30 7x35
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="NatsleuthSheddingAnalysis", severity="info"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="NatsleuthSheddingAnalysis", severity="info"}', value: 1}
      - expr: *firing
        eval_time: 50m
        exp_samples: []

  - name: an object's error is routed by its labels, also as its first, and again after its series gave up its place
    interval: 1m
    input_series:
      - series: natsleuth_diagnoses_by_object_total{rule="r", cause="c", severity="error", stream="ORDERS", client="shop"}
        values: _x10 1x20 stale _x8 1x10
      - series: natsleuth_diagnoses_by_object_total{rule="r", cause="c", severity="warning", stream="MAIL", client="shop"}
        values: _x10 1x40
      - series: natsleuth_build_info
        values: 1x50
    alert_rule_test:
      - {alertname: NatsErrorsByObject, eval_time: 9m, exp_alerts: []}
      - alertname: NatsErrorsByObject
        eval_time: 11m
        exp_alerts: &routed
          - exp_labels: {rule: r, cause: c, severity: info, stream: ORDERS, client: shop}
            exp_annotations: {summary: natsleuth found r/c on stream ORDERS for client shop}
      - {alertname: NatsErrorsByObject, eval_time: 20m, exp_alerts: []}
      - {alertname: NatsErrorsByObject, eval_time: 33m, exp_alerts: []}
      - {alertname: NatsErrorsByObject, eval_time: 41m, exp_alerts: *routed}
