CREATE TABLE wallets (
    id      text PRIMARY KEY,
    balance bigint NOT NULL
);
