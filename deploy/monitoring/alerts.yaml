# Prometheus alert rules for kzhost. Every host reports the same tables and queues, hence max, not sum.
# KzhostDown expects the scrape job to be named kzhost.
groups:
  - name: kzhost
    rules:
      - alert: KzhostOutboxBehind
        expr: max by (job, table) (kzhost_outbox_oldest_due_age_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A row of {{ $labels.table }} has been due for {{ $value | humanizeDuration }}."
          runbook: docs/operations.md#the-outbox-backlog-grows

      - alert: KzhostFailedRows
        expr: max by (job, table) (kzhost_outbox_failed_rows) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has {{ $value }} failed rows."
          runbook: docs/operations.md#rows-have-failed

      - alert: KzhostDeadLetters
        expr: max by (job, queue) (kzhost_queue_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} dead letters."
          runbook: docs/operations.md#dead-letters-after-a-bad-deploy

      - alert: KzhostManyDeadLettered
        expr: |
          sum by (job, queue) (rate(kzhost_messages_total{result="dead-lettered"}[5m]))
          > 0.05 * sum by (job, queue) (rate(kzhost_messages_total{result=~"done|dead-lettered"}[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} dead-letters more than one message in twenty."
          runbook: docs/operations.md#dead-letters-after-a-bad-deploy

      - alert: KzhostQueueBehind
        expr: |
          max by (job, queue) (kzhost_queue_depth)
          > 300 * sum by (job, queue) (rate(kzhost_messages_total{result!="parked"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} holds {{ $value }} messages, more than five minutes of work."
          runbook: docs/operations.md#a-queues-backlog-grows

      - alert: KzhostNoConsumer
        expr: |
          max by (job, queue) (kzhost_queue_depth) > 0
          and max by (job, queue) (kzhost_queue_consumers) == 0
          and max by (job, queue) (kzhost_queue_paused) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }} has messages and no consumer."
          runbook: docs/operations.md#a-host-is-not-ready

      - alert: KzhostHandlerPaused
        expr: max by (job, queue, route) (kzhost_target_paused) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The handler for {{ $labels.route }} on {{ $labels.queue }} is down, and its messages wait."
          runbook: docs/operations.md#a-handler-or-a-queue-is-paused

      - alert: KzhostHandlerFailing
        expr: |
          max by (job, queue, route) (avg_over_time(kzhost_target_failure_share[5m])) > 0.4
          and sum by (job, queue, route) (rate(kzhost_calls_total{outcome!~"done|permanent"}[5m])) > 0
          and max by (job, queue, route) (min_over_time(kzhost_target_paused[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The handler for {{ $labels.route }} on {{ $labels.queue }} fails {{ $value | humanizePercentage }} of its calls."
          runbook: docs/operations.md#a-handler-or-a-queue-is-paused

      - alert: KzhostQueueLeftPaused
        expr: max by (job, queue) (kzhost_queue_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Someone paused {{ $labels.queue }} over an hour ago."
          runbook: docs/operations.md#a-handler-or-a-queue-is-paused

      - alert: KzhostTableUnreadable
        expr: kzhost_outbox_readable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read table {{ $labels.table }}."
          runbook: docs/operations.md#a-host-is-not-ready

      - alert: KzhostQueueUnreadable
        expr: kzhost_queue_readable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read queue {{ $labels.queue }} or its DLQ."
          runbook: docs/operations.md#a-host-is-not-ready

      - alert: KzhostNotReady
        expr: kzhost_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck starting, or a part of it is down; its /readyz says why."
          runbook: docs/operations.md#a-host-is-not-ready

      - alert: KzhostDown
        expr: up{job="kzhost"} == 0 or absent(up{job="kzhost"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A host does not answer on /metrics."
          runbook: docs/operations.md#a-host-is-not-ready

      - alert: KzhostReloadFailed
        expr: increase(kzhost_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload, and still runs its previous file."
          runbook: docs/operations.md#changing-the-file
