# Example alerts for freshgate. Name this file under `rule_files` in prometheus.yml, and scrape /metrics on the
# admin port in a job called "freshgate".
groups:
  - name: freshgate
    rules:
      - alert: FreshgateDown
        expr: up{job="freshgate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # A series appears with its first drop, which increase() cannot see; the second half catches that one.
      - alert: FreshgateDropsMessages
        expr: |
          increase(freshgate_dropped_total{reason!~"superseded|purged|cancelled"}[10m]) > 0
          or (freshgate_dropped_total{reason!~"superseded|purged|cancelled"} unless freshgate_dropped_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} dropped messages as {{ $labels.reason }}; see 'freshgate drops'"

      - alert: FreshgateCommandsUnanswered
        expr: increase(freshgate_commands_total{outcome="unanswered"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Devices at {{ $labels.instance }} did not answer commands under the rule {{ $labels.rule }}; see 'freshgate commands --outcome unanswered'"

      # The broker is tried only when a device needs it, so on an idle gateway this outlasts the outage.
      - alert: FreshgateCutOff
        expr: freshgate_upstream_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last attempt of {{ $labels.instance }} to reach the upstream {{ $labels.upstream }} failed"

      - alert: FreshgateDiskFull
        expr: freshgate_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store messages: the disk is full or failing"

      - alert: FreshgateStoreDamaged
        expr: freshgate_store_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} set a damaged database aside; 'freshgate status' says what was lost"

      - alert: FreshgateStoreFillingUp
        expr: sum without (direction) (freshgate_queued_bytes) / freshgate_store_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queues of {{ $labels.instance }} use {{ $value | humanizePercentage }} of store_size"

      - alert: FreshgateQueueFull
        expr: freshgate_devices_full > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room left for some devices; see 'freshgate devices'"

      - alert: FreshgateSpoolStranded
        expr: freshgate_devices_stranded > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has messages that cannot go to the broker; see 'freshgate devices'"

      - alert: FreshgateTooManyDevices
        expr: freshgate_devices_crowded_out > 0 or freshgate_device_limit_reached > 0
        labels: {severity: warning}
        annotations:
          summary: "Absent devices of {{ $labels.instance }} are making way for others; see 'freshgate status'"

      - alert: FreshgateRetainedFull
        expr: freshgate_retained_full > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room for more retained messages; see 'freshgate drops'"

      - alert: FreshgateBacklogDoesNotEnd
        expr: freshgate_devices_catching_up > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Devices of {{ $labels.instance }} are still catching up, so their commands may be dropped"

      - alert: FreshgateClockUntrusted
        expr: freshgate_clock_trusted == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is not synchronised"

      - alert: FreshgateReloadFailed
        expr: freshgate_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its edited files, which are wrong or need a restart; see 'freshgate status'"
