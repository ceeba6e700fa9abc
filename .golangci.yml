version: "2"

run:
  build-tags: [faults, install, record]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # These import nothing of ours.
        words:
          list-mode: lax
          files: ["**/internal/{message,timing,batch,health,bom}/**", "**/sdk/**", "!$test"]
          deny: [{pkg: github.com/kzhost/kzhost/internal/, desc: "imports point down: see docs/architecture.md"}]
        # Each layer may import the layers below it, and no other.
        foundations:
          list-mode: lax
          files: ["**/internal/{config,sqldb,broker,telemetry}/**", "!$test"]
          deny: [{pkg: github.com/kzhost/kzhost/internal/, desc: "imports point down: see docs/architecture.md"}]
          allow:
            - github.com/kzhost/kzhost/internal/message
            - github.com/kzhost/kzhost/internal/timing
            - github.com/kzhost/kzhost/internal/batch
            - github.com/kzhost/kzhost/internal/health
            - github.com/kzhost/kzhost/internal/bom
            - github.com/kzhost/kzhost/internal/config
            - github.com/kzhost/kzhost/internal/sqldb
        # Of the parts, only topology, deadletter and errkind are imported by another; a part may import its own subpackages.
        parts:
          list-mode: lax
          files: ["**/internal/{topology,contract,deadletter,errkind,throttle,dedup,outbox,webhook,wasm}/**", "!$test"]
          deny: [{pkg: github.com/kzhost/kzhost/internal/, desc: "imports point down: see docs/architecture.md"}]
          allow:
            - github.com/kzhost/kzhost/internal/message
            - github.com/kzhost/kzhost/internal/timing
            - github.com/kzhost/kzhost/internal/batch
            - github.com/kzhost/kzhost/internal/health
            - github.com/kzhost/kzhost/internal/bom
            - github.com/kzhost/kzhost/internal/config
            - github.com/kzhost/kzhost/internal/sqldb
            - github.com/kzhost/kzhost/internal/broker
            - github.com/kzhost/kzhost/internal/telemetry
            - github.com/kzhost/kzhost/internal/topology
            - github.com/kzhost/kzhost/internal/deadletter
            - github.com/kzhost/kzhost/internal/errkind
            - github.com/kzhost/kzhost/internal/wasm/meter
            - github.com/kzhost/kzhost/internal/contract
            - github.com/kzhost/kzhost/internal/outbox
            - github.com/kzhost/kzhost/internal/dedup
        # The way of a message, and what operators do.
        flows:
          list-mode: lax
          files: ["**/internal/{effect,schema,consumer,ops,ingest,plugindev,scaffold}/**", "!$test"]
          deny: [{pkg: github.com/kzhost/kzhost/internal/, desc: "imports point down: see docs/architecture.md"}]
          allow:
            - github.com/kzhost/kzhost/internal/message
            - github.com/kzhost/kzhost/internal/timing
            - github.com/kzhost/kzhost/internal/batch
            - github.com/kzhost/kzhost/internal/health
            - github.com/kzhost/kzhost/internal/bom
            - github.com/kzhost/kzhost/internal/config
            - github.com/kzhost/kzhost/internal/sqldb
            - github.com/kzhost/kzhost/internal/broker
            - github.com/kzhost/kzhost/internal/telemetry
            - github.com/kzhost/kzhost/internal/topology
            - github.com/kzhost/kzhost/internal/contract
            - github.com/kzhost/kzhost/internal/deadletter
            - github.com/kzhost/kzhost/internal/errkind
            - github.com/kzhost/kzhost/internal/throttle
            - github.com/kzhost/kzhost/internal/dedup
            - github.com/kzhost/kzhost/internal/outbox
            - github.com/kzhost/kzhost/internal/webhook
            - github.com/kzhost/kzhost/internal/wasm
            - github.com/kzhost/kzhost/internal/effect
            - github.com/kzhost/kzhost/internal/schema
        admin:
          files: ["**/internal/admin/**", "!$test"]
          deny: [{pkg: github.com/kzhost/kzhost/internal/host, desc: "the host gives admin what it needs, as an admin.Host"}]
        amqp:
          files: ["**/internal/**", "**/cmd/**", "!**/internal/{broker,testenv,devstack}/**", "!$test"]
          deny: [{pkg: github.com/rabbitmq/amqp091-go, desc: "only internal/broker speaks AMQP"}]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
