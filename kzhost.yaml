# The demo: `make demo` runs this file on a throw-away RabbitMQ and PostgreSQL,
# beside the sign-up service in examples/signup. docs/configuration.md has every setting.

# The name that this service's events carry.
producer: signup

broker:
  url: ${AMQP_URL}

database:
  url: ${DATABASE_URL}

# The service writes a user and an event in one transaction. kzhost publishes
# each row that commits to this table.
outbox:
  tables:
    - name: outbox

# Each queue gets its own copy of the events that it binds. Around every call of
# its handler, kzhost drops duplicates, retries failures (5 attempts, from 500 ms
# apart) and moves what cannot succeed to <name>.dlq.
queues:
  # A handler can be a WebAssembly plugin, which runs inside kzhost...
  - name: signup.welcome
    bind: [evt.user.registered]
    wasm:
      path: plugins/welcome.wasm    # built from plugins/welcome
      config: {greeting: Welcome aboard}

  # ...or a webhook, in any language. 2xx means done.
  - name: signup.activation
    bind: [evt.user.*]
    webhook:
      url: http://127.0.0.1:${DEMO_SIGNUP_PORT:-9465}/events
      # Signs each request. This one is public, so it is good only for the demo.
      secret: whsec_Zm9yIHRoZSBkZW1vIG9ubHksIG5vdCBhIHNlY3JldA==

# Serves /healthz, /readyz and /metrics.
admin:
  listen: 127.0.0.1:${DEMO_ADMIN_PORT:-9464}
