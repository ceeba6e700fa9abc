# Every setting, none at its default.
producer: café
broker:
  url:
    - amqp://user:password@one:5672/
    - amqp://user:password@two:5672/
  management-url: http://user:password@one:15672
  declare: false
database:
  url: host=db dbname=app
  max-connections: 4
exchanges:
  events: shop.events
  dead-letter: shop.dlx
  others:
    - {name: shop.tagged, type: headers}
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
      database-url: postgres://other/app
      order-by: lower(account)
      columns:
        id: '"Key"'
        exchange: null
        routing-key: "'evt.' || type"
        message-id: ~
        payload: Body
        headers: null
        created-at: current_timestamp
        expiration: ttl
        content-type: mime
        priority: urgency
        correlation-id: saga
        sequence: position
        published-at: null
        status: {column: state, pending: 0, published: 1, failed: 2}
        attempts: tries
        next-attempt-at: due
        last-error: why
queues:
  - name: mail
    bind: [evt.user.*, "evt.#", {exchange: shop.tagged, arguments: {x-match: any, size: 5, code: "5"}}]
    type: classic
    arguments: {x-max-length: "${MOST:-10}", x-dead-letter-exchange: null, x-single-active-consumer: true}
    declare: false
    dead-letter: {queue: mail.dead, exchange: mail.dlx, key: dead, type: quorum, declare: false}
    message-id: header:mail-id
    order-by: body:/to/0
    expects: expected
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
      method: PUT
      statuses: {409: done, "404": permanent}
      format: cloudevents
      oauth2: {token-url: "https://login/token", client-id: mail, client-secret: hush, scopes: send, params: {audience: mail}}
      proxy: http://user:hush@proxy:3128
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
  - name: routed
    enabled: false
    routes:
      - {match: evt.*, version: 2, webhook: {url: "http://hook", token-file: token}}
  - {name: delayed, dead-letter: false}
contracts:
  dir: schemas
  formats: ignore
admin:
  listen: false
  token: hush
log:
  level: debug
  format: json
shutdown-timeout: 2m
