-- message_id is not unique: kzhost drops duplicates, and a copy that comes after
-- dedup.retention belongs in the trail, not in the dead-letter queue.
CREATE TABLE audit_trail (
    position       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    message_id     text NOT NULL,
    type           text NOT NULL,
    version        integer NOT NULL,
    correlation_id text,
    producer       text,
    occurred_at    timestamptz,
    body           bytea NOT NULL,
    recorded_at    timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON audit_trail (message_id);

-- An RFC 3339 time, or else NULL, so that a bad header cannot keep its message out of
-- the trail. A bare cast would also take 'yesterday', or a time with no zone.
CREATE FUNCTION audit_time(header text) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF header ~* '^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$' THEN
        RETURN header::timestamptz;
    END IF;
    RETURN NULL;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;
