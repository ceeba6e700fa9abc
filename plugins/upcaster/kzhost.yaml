producer: upcaster

broker:
  url: ${AMQP_URL}

database:
  url: ${DATABASE_URL}

outbox:
  tables:
    - name: outbox

queues:
  - name: upcaster.users
    bind: ["evt.user.#"]
    wasm:
      path: plugin.wasm
      config:    # each is a JSON object about the body's top-level fields
        rename: '{"name": "displayName"}'
        defaults: '{"locale": "en", "marketing": false}'
