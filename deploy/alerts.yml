# Example alerts on natsleuth's metrics. docs/metrics.md describes the metrics.
groups:
  - name: natsleuth
    rules:
      # A cause has no series until it is first found, and increase() would miss that first finding.
      - record: natsleuth:diagnoses:increase5m
        expr: >-
          sum by (rule, cause, severity) (
            (natsleuth_diagnoses_total unless natsleuth_diagnoses_total offset 5m)
            or increase(natsleuth_diagnoses_total[5m])
          )

      - alert: NatsErrorsDiagnosed
        expr: natsleuth:diagnoses:increase5m{severity="error"} > 0
        labels:
          severity: critical
        annotations:
          summary: "natsleuth found {{ $labels.rule }}/{{ $labels.cause }}"
          description: "The proxy's output has the details. See: natsleuth explain {{ $labels.rule }}"

      - alert: NatsWarningsPersist
        expr: natsleuth:diagnoses:increase5m{severity="warning"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "natsleuth keeps finding {{ $labels.rule }}/{{ $labels.cause }}"
          description: "The proxy's output has the details. See: natsleuth explain {{ $labels.rule }}"

      - alert: JetStreamPublishesSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (stream, le) (rate(natsleuth_publish_to_ack_seconds_bucket[5m]))
          ) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "1% of publishes to {{ $labels.stream }} take over {{ $value | humanizeDuration }}"

      - alert: NatsleuthUpstreamUnreachable
        expr: increase(natsleuth_failed_dials_total[5m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach one of its NATS servers"

      - alert: NatsleuthRefusingClients
        expr: >-
          increase(natsleuth_refused_connections_total[5m]) > 0
          or increase(natsleuth_failed_accepts_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is turning clients away"
          description: Raise --max-connections, or the limit on open files.

      - alert: NatsleuthSheddingAnalysis
        expr: >-
          sum by (instance) (increase(natsleuth_evicted_total[15m])) > 0
          or sum by (instance) (increase(natsleuth_unanalysed_connections_total[15m])) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} is not analysing everything, so findings may be missing"

      - alert: NatsleuthLosingOutput
        expr: >-
          sum by (instance) (increase(natsleuth_dropped_output_total[15m])) > 0
          or sum by (instance) (increase(natsleuth_dropped_capture_bytes_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is dropping diagnoses, log lines or captured traffic"

      - alert: NatsleuthDown
        expr: up{job="natsleuth"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, and its clients may be cut off"
