producer: audit # only for trying it out with `kzhost publish`
broker:
  url: ${AMQP_URL}
database:
  url: ${DATABASE_URL}
queues:
  - name: audit.trail
    bind: "#"
    wasm:
      path: audit.wasm
      config:
        skip: evt.health.pinged, evt.cache.warmed # whole types, with commas between
      sql:
        record:
          statement: >-
            INSERT INTO audit_trail (message_id, type, version, correlation_id, producer, occurred_at, body)
            VALUES ($1, $2, $3, nullif($4, ''), $5, audit_time($6), $7)
          rows: 1
