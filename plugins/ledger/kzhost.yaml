producer: ledger

broker:
  url: ${AMQP_URL}

database:
  url: ${DATABASE_URL}

outbox:
  tables:
    - name: outbox

queues:
  - name: ledger.credits
    bind: [cmd.wallet.credit]
    wasm:
      path: plugin.wasm
      sql:
        credit:
          statement: UPDATE wallets SET balance = balance + $2 WHERE id = $1
          rows: 1    # a credit to an unknown wallet is retried, then dead-lettered
