producer: notifier

broker:
  url: ${AMQP_URL}

database:
  url: ${DATABASE_URL}

queues:
  - name: notifier.orders
    bind: [evt.order.placed]
    timeout: 10s
    wasm:
      path: plugin.wasm
      allow-hosts: ["${NOTIFY_HOST:-localhost:8080}"]
      config:
        url: ${NOTIFY_SCHEME:-http}://${NOTIFY_HOST:-localhost:8080}/notifications
        token: ${NOTIFY_TOKEN:-}    # optional; sent as a bearer token
