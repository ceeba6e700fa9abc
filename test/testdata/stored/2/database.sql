CREATE FUNCTION SCHEMA_NAME.kzhost_publish(type text, version integer, payload jsonb, correlation_id text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, message_id text DEFAULT NULL::text, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'kzhost_publish: headers must be a JSON object';
    END IF;
    message_id := coalesce(nullif(message_id, ''), gen_random_uuid()::text);
    headers := coalesce(headers, '{}') || jsonb_build_object(
        'kz-type', type,
        'kz-version', version::text,
        'kz-producer', 'shop',
        'kz-correlation-id', coalesce(correlation_id, headers ->> 'kz-correlation-id', message_id),
        'kz-occurred-at', to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'));
    INSERT INTO "outbox" (exchange, routing_key, message_id, payload, headers, created_at, attempts, next_attempt_at)
    VALUES ('krizaka.events', type, message_id::varchar, payload::jsonb, headers::jsonb, now(), 0, now() + coalesce(delay, '0'))
    ON CONFLICT (message_id) DO NOTHING;
    RETURN message_id;
END
$$;

CREATE TABLE SCHEMA_NAME.kzhost_claims (
    consumer text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    token bigint NOT NULL,
    hashes bigint[] NOT NULL
);

CREATE TABLE SCHEMA_NAME.notes (
    id text NOT NULL,
    body text NOT NULL
);

CREATE TABLE SCHEMA_NAME.outbox (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    exchange character varying(100) DEFAULT 'krizaka.events'::character varying NOT NULL,
    routing_key character varying(255) NOT NULL,
    message_id character varying(255) DEFAULT gen_random_uuid() NOT NULL,
    payload jsonb NOT NULL,
    headers jsonb DEFAULT '{}'::jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    published_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    next_attempt_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE SCHEMA_NAME.processed_messages (
    consumer character varying(255) NOT NULL,
    message_id character varying(255) NOT NULL,
    processed_at timestamp with time zone DEFAULT now() NOT NULL
);

INSERT INTO SCHEMA_NAME.kzhost_claims (consumer, expires_at, token, hashes) VALUES ('payments', '2027-01-04 17:26:14.957955+00', 6954997446172421814, '{-564411981673118695}');
INSERT INTO SCHEMA_NAME.kzhost_claims (consumer, expires_at, token, hashes) VALUES ('orders', '2027-01-04 17:26:15.013194+00', 2002113590109955077, '{2015846795787337482}');
INSERT INTO SCHEMA_NAME.kzhost_claims (consumer, expires_at, token, hashes) VALUES ('payments', '2027-01-04 17:26:15.059348+00', 3232748099300539870, '{8369206494586133877}');
INSERT INTO SCHEMA_NAME.kzhost_claims (consumer, expires_at, token, hashes) VALUES ('payments', '2027-01-04 17:26:15.077394+00', 2242459763500219202, '{-6683160636431627212}');
INSERT INTO SCHEMA_NAME.kzhost_claims (consumer, expires_at, token, hashes) VALUES ('payments', '2027-01-04 17:26:15.080629+00', 8151868171833816611, '{-3609987666272264563}');

INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('3c6c71cb-b109-4626-87de-4f1936d94fc7', 'krizaka.events', 'evt.order.placed', 'parked', '{"order": "parked"}', '{"kz-type": "evt.order.placed", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.511736Z", "kz-correlation-id": "for-parked"}', '2027-01-04 17:26:04.511736+00', '2027-01-04 17:26:04.519688+00', 0, '2027-01-04 17:26:04.511736+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('42ea52d7-2f46-4be7-9ccb-c4ccdff4faa3', 'krizaka.events', 'evt.order.placed', 'done', '{"order": "done"}', '{"kz-type": "evt.order.placed", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.509755Z", "kz-correlation-id": "for-done"}', '2027-01-04 17:26:04.509755+00', '2027-01-04 17:26:04.519722+00', 0, '2027-01-04 17:26:04.509755+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('9b783779-3f54-4e87-95c5-ce666114d788', 'krizaka.events', 'evt.order.placed', 'dead', '{"order": "dead"}', '{"kz-type": "evt.order.placed", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.511414Z", "kz-correlation-id": "for-dead"}', '2027-01-04 17:26:04.511414+00', '2027-01-04 17:26:04.519727+00', 0, '2027-01-04 17:26:04.511414+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('a6d00cee-dd97-4190-b1b1-81e44081eb14', 'krizaka.events', 'evt.receipt.sent', 'receipt', '{"order": "receipt"}', '{"kz-type": "evt.receipt.sent", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.511969Z", "kz-correlation-id": "for-receipt"}', '2027-01-04 17:26:04.511969+00', '2027-01-04 17:26:04.51973+00', 0, '2027-01-04 17:26:04.511969+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('f96dd124-5717-4315-ab86-60eaee35e4cd', 'krizaka.events', 'evt.order.amended', 'failed', '{"order": "failed"}', '{"kz-type": "evt.order.amended", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.512199Z", "kz-correlation-id": "for-failed"}', '2027-01-04 17:26:04.512199+00', NULL, 1, 'infinity');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('00dd43e1-d78b-4818-90dc-f404006895cd', 'krizaka.events', 'evt.email.due', 'email-5', '{"order": "email-5"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.548548Z", "kz-correlation-id": "for-email-5"}', '2027-01-04 17:26:04.548548+00', '2027-01-04 17:26:04.561084+00', 0, '2027-01-04 17:26:04.548548+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('105e3189-861f-471e-ae8a-8367680bcbef', 'krizaka.events', 'evt.email.due', 'email-9', '{"order": "email-9"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.549396Z", "kz-correlation-id": "for-email-9"}', '2027-01-04 17:26:04.549396+00', '2027-01-04 17:26:04.56111+00', 0, '2027-01-04 17:26:04.549396+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('1f1a7420-1270-4f1f-9832-708431d14f5d', 'krizaka.events', 'evt.email.due', 'email-6', '{"order": "email-6"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.548753Z", "kz-correlation-id": "for-email-6"}', '2027-01-04 17:26:04.548753+00', '2027-01-04 17:26:04.561115+00', 0, '2027-01-04 17:26:04.548753+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('50f815d4-679a-402d-84e2-d28378a38e94', 'krizaka.events', 'evt.email.due', 'email-10', '{"order": "email-10"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.549616Z", "kz-correlation-id": "for-email-10"}', '2027-01-04 17:26:04.549616+00', '2027-01-04 17:26:04.561118+00', 0, '2027-01-04 17:26:04.549616+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('5d98c498-7c78-48bc-9c76-a9e63e255578', 'krizaka.events', 'evt.email.due', 'email-2', '{"order": "email-2"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.547319Z", "kz-correlation-id": "for-email-2"}', '2027-01-04 17:26:04.547319+00', '2027-01-04 17:26:04.561121+00', 0, '2027-01-04 17:26:04.547319+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('82d4d2ce-ffe6-47bf-a03b-e27dbd5b5374', 'krizaka.events', 'evt.email.due', 'email-3', '{"order": "email-3"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.548035Z", "kz-correlation-id": "for-email-3"}', '2027-01-04 17:26:04.548035+00', '2027-01-04 17:26:04.561124+00', 0, '2027-01-04 17:26:04.548035+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('7053b483-e379-4ab8-be2f-1bfc4e4be6ba', 'krizaka.events', 'evt.order.placed', 'claimed', '{"order": "claimed"}', '{"kz-type": "evt.order.placed", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.999526Z", "kz-correlation-id": "for-claimed"}', '2027-01-04 17:26:04.999526+00', '2027-01-04 17:26:05.012612+00', 0, '2027-01-04 17:26:04.999526+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('8484b83b-9746-4224-8951-1e762811b8a3', 'krizaka.events', 'evt.payment.made', '0/0001', '{"account": "0"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.022276Z", "kz-correlation-id": "0/0001"}', '2027-01-04 17:26:05.022276+00', '2027-01-04 17:26:05.03211+00', 0, '2027-01-04 17:26:05.022276+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('9d72cb13-eead-4988-b7d9-b35b90bec0dc', 'krizaka.events', 'evt.payment.made', '1/0001', '{"account": "1"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.033239Z", "kz-correlation-id": "1/0001"}', '2027-01-04 17:26:05.033239+00', '2027-01-04 17:26:05.034994+00', 0, '2027-01-04 17:26:05.033239+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('f0b5ab20-d660-4db9-b2d2-c09d547e220e', 'krizaka.events', 'evt.payment.made', '2/0001', '{"account": "2"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.044741Z", "kz-correlation-id": "2/0001"}', '2027-01-04 17:26:05.044741+00', '2027-01-04 17:26:05.053582+00', 0, '2027-01-04 17:26:05.044741+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('70c39766-2a1d-48c2-9d59-0d9f76217d3a', 'krizaka.events', 'evt.payment.made', '0/0002', '{"account": "0"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.055683Z", "kz-correlation-id": "0/0002"}', '2027-01-04 17:26:05.055683+00', '2027-01-04 17:26:05.059162+00', 0, '2027-01-04 17:26:05.055683+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('c9663498-6966-4864-ae37-e7372ae19eb7', 'krizaka.events', 'evt.payment.made', '1/0002', '{"account": "1"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.067080Z", "kz-correlation-id": "1/0002"}', '2027-01-04 17:26:05.06708+00', '2027-01-04 17:26:05.077545+00', 0, '2027-01-04 17:26:05.06708+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('01b3101a-2d44-4b99-a35b-636b73e2ed87', 'krizaka.events', 'evt.payment.made', '2/0002', '{"account": "2"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.078213Z", "kz-correlation-id": "2/0002"}', '2027-01-04 17:26:05.078213+00', '2027-01-04 17:26:05.080462+00', 0, '2027-01-04 17:26:05.078213+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('d08c1f79-6f7e-4ea8-8a6e-ef6d51a4ac78', 'krizaka.events', 'evt.payment.made', '0/0003', '{"account": "0"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.089434Z", "kz-correlation-id": "0/0003"}', '2027-01-04 17:26:05.089434+00', '2027-01-04 17:26:05.098531+00', 0, '2027-01-04 17:26:05.089434+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('b9a8abe0-8874-48a4-8ec8-948148200f96', 'krizaka.events', 'evt.payment.made', '1/0003', '{"account": "1"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.100046Z", "kz-correlation-id": "1/0003"}', '2027-01-04 17:26:05.100046+00', '2027-01-04 17:26:05.103149+00', 0, '2027-01-04 17:26:05.100046+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('7d25b77b-2b73-4acc-b616-090455164422', 'krizaka.events', 'evt.payment.made', '2/0003', '{"account": "2"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.110717Z", "kz-correlation-id": "2/0003"}', '2027-01-04 17:26:05.110717+00', '2027-01-04 17:26:05.121006+00', 0, '2027-01-04 17:26:05.110717+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('4c9d2829-1edf-4dcb-9a04-392ab55a03eb', 'krizaka.events', 'evt.payment.made', '0/0004', '{"account": "0"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.121757Z", "kz-correlation-id": "0/0004"}', '2027-01-04 17:26:05.121757+00', '2027-01-04 17:26:05.123364+00', 0, '2027-01-04 17:26:05.121757+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('86b3126e-94c3-4b9c-a22c-3420f065839d', 'krizaka.events', 'evt.payment.made', '1/0004', '{"account": "1"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.132575Z", "kz-correlation-id": "1/0004"}', '2027-01-04 17:26:05.132575+00', '2027-01-04 17:26:05.14094+00', 0, '2027-01-04 17:26:05.132575+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('86664d22-708a-4501-974a-95c8fe4c4cac', 'krizaka.events', 'evt.payment.made', '2/0004', '{"account": "2"}', '{"kz-type": "evt.payment.made", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:05.143339Z", "kz-correlation-id": "2/0004"}', '2027-01-04 17:26:05.143339+00', '2027-01-04 17:26:05.145669+00', 0, '2027-01-04 17:26:05.143339+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('7692b53c-0e2c-4755-bc46-92ea32855bce', 'krizaka.events', 'evt.order.placed', 'pending', '{"order": "pending"}', '{"kz-type": "evt.order.placed", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:06.267625Z", "kz-correlation-id": "for-pending"}', '2027-01-04 17:26:06.267625+00', NULL, 0, '2027-01-04 17:26:06.267625+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('cbf1b6b2-aafb-486e-90a0-111442105969', 'krizaka.events', 'evt.email.due', 'email-4', '{"order": "email-4"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.548291Z", "kz-correlation-id": "for-email-4"}', '2027-01-04 17:26:04.548291+00', '2027-01-04 17:26:04.561126+00', 0, '2027-01-04 17:26:04.548291+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('de30d6d8-f5e8-4196-aae4-e68cadf04a1b', 'krizaka.events', 'evt.email.due', 'email-7', '{"order": "email-7"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.548961Z", "kz-correlation-id": "for-email-7"}', '2027-01-04 17:26:04.548961+00', '2027-01-04 17:26:04.56132+00', 0, '2027-01-04 17:26:04.548961+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('e4a7f025-c9df-42fd-a5ad-e1b8402fbffd', 'krizaka.events', 'evt.email.due', 'email-8', '{"order": "email-8"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.549193Z", "kz-correlation-id": "for-email-8"}', '2027-01-04 17:26:04.549193+00', '2027-01-04 17:26:04.561323+00', 0, '2027-01-04 17:26:04.549193+00');
INSERT INTO SCHEMA_NAME.outbox (id, exchange, routing_key, message_id, payload, headers, created_at, published_at, attempts, next_attempt_at) VALUES ('f9f09188-516a-4668-8ae6-9ee1c60605e7', 'krizaka.events', 'evt.email.due', 'email-1', '{"order": "email-1"}', '{"kz-type": "evt.email.due", "kz-version": "1", "kz-producer": "shop", "kz-occurred-at": "2027-01-04T17:26:04.546812Z", "kz-correlation-id": "for-email-1"}', '2027-01-04 17:26:04.546812+00', '2027-01-04 17:26:04.561326+00', 0, '2027-01-04 17:26:04.546812+00');

INSERT INTO SCHEMA_NAME.processed_messages (consumer, message_id, processed_at) VALUES ('orders', 'done', '2027-01-04 17:26:04.521423+00');
INSERT INTO SCHEMA_NAME.processed_messages (consumer, message_id, processed_at) VALUES ('payments', '0/0001', '2027-01-04 17:26:05.033199+00');
INSERT INTO SCHEMA_NAME.processed_messages (consumer, message_id, processed_at) VALUES ('payments', '1/0001', '2027-01-04 17:26:05.035465+00');
INSERT INTO SCHEMA_NAME.processed_messages (consumer, message_id, processed_at) VALUES ('payments', '2/0001', '2027-01-04 17:26:05.054411+00');

ALTER TABLE ONLY SCHEMA_NAME.kzhost_claims
    ADD CONSTRAINT kzhost_claims_pkey PRIMARY KEY (consumer, expires_at, token);

ALTER TABLE ONLY SCHEMA_NAME.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY SCHEMA_NAME.outbox
    ADD CONSTRAINT outbox_message_id_key UNIQUE (message_id);

ALTER TABLE ONLY SCHEMA_NAME.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY SCHEMA_NAME.processed_messages
    ADD CONSTRAINT processed_messages_pkey PRIMARY KEY (consumer, message_id);

CREATE INDEX outbox_next_attempt_at_idx ON SCHEMA_NAME.outbox USING btree (next_attempt_at) WHERE (published_at IS NULL);
