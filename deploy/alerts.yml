# Example alerts on natsleuth's metrics, which docs/metrics.md describes. Only `critical` is meant to page.
groups:
  - name: natsleuth
    rules:
      # A proxy that has restarted lacks the series of causes that it has not found again. Here they are 0.
      - record: natsleuth:diagnoses:total
        expr: >-
          natsleuth_diagnoses_total
          or 0 * last_over_time(natsleuth_diagnoses_total[1d]) and on (job, instance) natsleuth_build_info

      # increase() alone misses a cause's first finding, and what was found during a gap in scraping.
      - record: natsleuth:diagnoses:increase5m
        expr: >-
          sum by (rule, cause, severity) (
            natsleuth:diagnoses:total - last_over_time(natsleuth:diagnoses:total[1d] offset 5m) > 0
            or natsleuth:diagnoses:total unless last_over_time(natsleuth:diagnoses:total[1d] offset 5m)
            or increase(natsleuth:diagnoses:total[5m])
          )

      # The same two by stream, consumer and client. An idle series may have given up its place, and is 0 here.
      - record: natsleuth:diagnoses_by_object:total
        expr: >-
          natsleuth_diagnoses_by_object_total
          or 0 * last_over_time(natsleuth_diagnoses_by_object_total[1h]) and on (job, instance) natsleuth_build_info

      - record: natsleuth:diagnoses_by_object:increase5m
        expr: >-
          sum by (rule, cause, severity, account, account_name, stream, consumer, client) (
            natsleuth:diagnoses_by_object:total - last_over_time(natsleuth:diagnoses_by_object:total[1h] offset 5m) > 0
            or natsleuth:diagnoses_by_object:total unless last_over_time(natsleuth:diagnoses_by_object:total[1h] offset 5m)
            or increase(natsleuth:diagnoses_by_object:total[5m])
          )

      # For Alertmanager to route to whoever owns the account, the stream, the consumer or the client.
      - alert: NatsErrorsByObject
        expr: natsleuth:diagnoses_by_object:increase5m{rule!~"server-incident|upstream-unreachable", severity="error"} > 0
        labels:
          severity: info
        annotations:
          summary: >-
            natsleuth found {{ $labels.rule }}/{{ $labels.cause }}
            {{- with $labels.stream }} on stream {{ . }}{{ end }}
            {{- with $labels.consumer }}, consumer {{ . }}{{ end }}
            {{- with $labels.client }} for client {{ . }}{{ end }}

      # One page, however many faults and symptoms follow.
      - alert: NatsServerIncident
        expr: >-
          sum(natsleuth:diagnoses:increase5m{rule=~"server-incident|upstream-unreachable", severity!="info"}) > 0
        labels:
          severity: critical
        annotations:
          summary: A NATS server is lost, frozen, restarted or unreachable, and clients are affected
          description: The proxy's page and output say which server, and whether it is over.

      - alert: NatsIncidentNotOver
        expr: natsleuth_open_incidents > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not seen the servers recover"

      - record: natsleuth:losses:increase5m
        expr: >-
          natsleuth:diagnoses:increase5m{
            rule=~"message-discarded|duplicate-dropped|max-deliver-exhausted|slow-consumer", severity="error"
          }

      - alert: NatsMessagesLost
        expr: natsleuth:losses:increase5m > 0
        labels:
          severity: critical
        annotations:
          summary: "Messages were lost: {{ $labels.rule }}/{{ $labels.cause }}"
          description: "The proxy's output has the details. See: natsleuth explain {{ $labels.rule }}"

      # Any other error can wait for the morning.
      - alert: NatsErrorsDiagnosed
        expr: >-
          natsleuth:diagnoses:increase5m{rule!~"server-incident|upstream-unreachable", severity="error"} > 0
          unless natsleuth:losses:increase5m
        labels:
          severity: warning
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
          severity: warning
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

      # The second line is for a burst before the first scrape.
      - alert: NatsleuthSheddingAnalysis
        expr: >-
          sum by (instance) (increase(natsleuth_evicted_total[15m])) > 0
          or sum by (instance) (natsleuth_evicted_total unless last_over_time(natsleuth_evicted_total[1d] offset 15m)) > 0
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
