producer: shop
broker: {url: "${AMQP_URL}", management-url: "${file:management-url}"}
database: {url: "${DATABASE_URL}"}
admin: {listen: "127.0.0.1:0"}
log: {format: json}
retry: {initial: 40s, max: 40s} # long enough to park
dedup: {retention: 36500d}      # so that the rows do not expire as the fixture ages
outbox:
  retention: 36500d
  max-attempts: 1
  tables: [{name: outbox}]
queues:
  - name: orders
    bind: [evt.order.placed]
    webhook: ${WEBHOOK_URL}
  - name: receipts
    bind: [evt.receipt.sent]
    dedup: {store: redis, url: "${file:redis-url}"}
    webhook: ${WEBHOOK_URL}
  - name: notes
    bind: [evt.note.written]
    wasm:
      path: plugin.wasm
      config: {emits: evt.receipt.sent}
      sql: {note: "INSERT INTO notes (id, body) VALUES ($1, $2)"}
  - name: payments
    bind: [evt.payment.made]
    order-by: body:/account
    webhook: ${WEBHOOK_URL}
  - name: emails
    bind: [evt.email.due]
    concurrency: 1
    prefetch: 1 # no room to wait in the host, so each failure parks
    webhook: ${WEBHOOK_URL}
  - name: shipments
    bind: [evt.shipment.sent]
    webhook: ${WEBHOOK_URL}
