-- The tables that the kit recommends. Every contender gets them anew for every run.
DROP TABLE IF EXISTS outbox, processed_messages, kzhost_claims, wallets;

CREATE TABLE outbox (
    id              uuid PRIMARY KEY,
    exchange        varchar(100) NOT NULL,
    routing_key     varchar(255) NOT NULL,
    message_id      varchar(255) NOT NULL UNIQUE,
    payload         jsonb        NOT NULL,
    headers         jsonb        NOT NULL DEFAULT '{}',
    created_at      timestamptz  NOT NULL DEFAULT now(),
    next_attempt_at timestamptz  NOT NULL DEFAULT now(),
    published_at    timestamptz,
    attempts        int          NOT NULL DEFAULT 0
);
CREATE INDEX ON outbox (next_attempt_at) WHERE published_at IS NULL;

CREATE TABLE processed_messages (
    consumer     varchar(255) NOT NULL,
    message_id   varchar(255) NOT NULL,
    processed_at timestamptz  NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, message_id)
);
