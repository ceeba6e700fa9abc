-- The service's own table. kzhost's tables, and kzhost_publish, come from `kzhost db migrate`.
CREATE TABLE users (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text NOT NULL,
    email text NOT NULL UNIQUE
);
