# Every setting, none at its default.
producer: café
broker:
  url:
    - amqp://user:password@one:5672/
    - amqp://user:password@two:5672/
database:
  url: host=db dbname=app
  max-connections: 4
exchanges:
  events: shop.events
  dead-letter: shop.dlx
retry:
  max-attempts: 7
  initial: 1s
  multiplier: 1.5
  max: 1h30m
dedup:
  store: redis
  table: Shop.Seen
  retention: 2d
  url: redis://cache:6379/1
outbox:
  enabled: false
  poll-interval: 10ms
  batch-size: 2000
  purge-interval: 5m
  retention: 0s
  max-attempts: 3
  tables:
    - name: shop."Outbox"
      unroutable: drop
queues:
  - name: mail
    bind: [evt.user.*, "evt.#"]
    consumer: mailer
    concurrency: 4
    prefetch: 5
    rate: 600/m
    timeout: 1m
    pause: false
    retry:
      max-attempts: 2
    webhook:
      url: https://mail/events
      secret: [whsec_bmV3, whsec_b2xk]
      headers:
        x-api.version: 1.10
  - name: ledger
    bind: evt.paid
    enabled: false
    dedup:
      store: jdbc
    wasm:
      path: plugins/ledger.wasm
      memory: 1GiB
      config:
        bank.code: 007
        note: ""
admin:
  listen: false
log:
  level: debug
  format: json
shutdown-timeout: 2m
