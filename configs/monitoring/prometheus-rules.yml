# Alert rules for `eefstream track --metrics` and `eefstream fleet --metrics`: see docs/metrics.md.
groups:
  - name: eefstream
    rules:
      # The second operand covers an event that starts and ends between two scrapes.
      - alert: EefstreamAlarm
        expr: >-
          eefstream_stream_alarm_kind == 1
          or time() - eefstream_stream_last_alarm_timestamp_seconds < 120
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} has raised an alarm: {{ $labels.kind }}"

      - alert: EefstreamStreamNotTested
        expr: sum without (state) (eefstream_stream_state{state=~"stalled|disconnected|flat|clipped"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is stalled, disconnected, flat or clipped"

      - alert: EefstreamDown
        expr: up{job="eefstream"} == 0 or eefstream_tracker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.tracker }} is not tracking"

      - alert: EefstreamSampleLoss
        expr: rate(eefstream_lost_samples_total[5m]) > 0.01 * rate(eefstream_samples_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.tracker }} loses over 1 % of its samples"

      - alert: EefstreamBadMessages
        expr: rate(eefstream_bad_messages_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.tracker }} rejects messages: see its log"

      - alert: EefstreamLag
        expr: eefstream_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.tracker }} lags by {{ $value | humanizeDuration }}"

      - alert: EefstreamDeliveryBacklog
        expr: eefstream_target_queued_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait for {{ $labels.target }}"

      - alert: EefstreamDeliveryLoss
        expr: increase(eefstream_target_dropped_messages_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages for {{ $labels.target }} were dropped"

      - alert: EefstreamSeriesOmitted
        expr: eefstream_omitted_streams > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} streams of {{ $labels.instance }} exceed the series limit"
