openapi: 3.0.3
info:
  title: kzhost
  version: "1"
  description: >-
    What a host serves on `admin.listen`. Without `admin.token` it serves only /healthz, /readyz and /metrics.
    Under /v1/, a query parameter that is unknown, empty or repeated is refused, and so is a body where none is described.
    Every response has an X-Request-Id. Later versions may add fields to a response.
  license: {name: Apache-2.0}
security: [{token: []}]

paths:
  /healthz:
    get:
      operationId: alive
      summary: The process lives
      security: []
      responses: {"200": {$ref: "#/components/responses/Text"}}
  /readyz:
    get:
      operationId: ready
      summary: The host is relaying and consuming; a 503 names what is down
      security: []
      responses: {"200": {$ref: "#/components/responses/Text"}, "503": {$ref: "#/components/responses/Problem"}}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics, for Prometheus
      security: []
      responses: {"200": {$ref: "#/components/responses/Text"}}
  /:
    get:
      operationId: console
      summary: The console's page, which asks for the token
      security: []
      responses:
        "200": {description: The page, content: {text/html: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /console/{file}:
    get:
      operationId: consoleFile
      summary: One of the console's files
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: The file, content: {"text/*": {}, image/svg+xml: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/openapi.yaml:
    get:
      operationId: openAPI
      summary: This file
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/flow:
    get:
      operationId: flow
      summary: How the file connects tables, exchanges, queues and handlers
      responses:
        "200":
          description: The file as it is now loaded
          content: {application/json: {schema: {$ref: "#/components/schemas/Flow"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      operationId: status
      summary: The backlog of each table and queue
      description: Callers share one answer for a second. A part that cannot be read has an error in place of its numbers.
      responses:
        "200":
          description: What the servers hold
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/activity:
    get:
      operationId: activity
      summary: What this host has done, and what is paused
      responses:
        "200":
          description: Counts that only grow, until a reload replaces their queue or relay
          content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/trace:
    get:
      operationId: trace
      summary: The story of a message
      description: Give exactly one parameter. It reads through every DLQ that is not empty.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
      responses:
        "200":
          description: The messages that match, which may be none
          content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events/{type}:
    post:
      operationId: publish
      summary: Publish one event
      parameters:
        - {name: type, in: path, required: true, description: The routing key, schema: {type: string, maxLength: 255}}
        - {name: Idempotency-Key, in: header, description: The message id; a repeated one is handled once, schema: {type: string, minLength: 1, maxLength: 255}}
        - {name: traceparent, in: header, description: The trace that the event continues, schema: {type: string}}
        - {name: version, in: query, description: The event's version, schema: {type: integer, minimum: 1}}
        - {name: delay, in: query, description: How long to hold it back; such as 90s, schema: {type: string}}
        - {name: correlationId, in: query, description: By default the message id, schema: {type: string, maxLength: 255}}
      requestBody:
        description: The bare event, of 16 MiB at most
        required: true
        content: {application/json: {schema: {}}}
      responses:
        "202":
          description: The event is durable
          content: {application/json: {schema: {$ref: "#/components/schemas/Published"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/pause:
    post:
      operationId: pause
      summary: Stop consuming a queue on this host
      parameters:
        - $ref: "#/components/parameters/queue"
      responses:
        "200":
          description: It is paused, until it is resumed or the host restarts
          content: {application/json: {schema: {$ref: "#/components/schemas/PauseState"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/queues/resume:
    post:
      operationId: resume
      summary: Consume a paused queue again
      parameters:
        - $ref: "#/components/parameters/queue"
      responses:
        "200":
          description: It is not paused
          content: {application/json: {schema: {$ref: "#/components/schemas/PauseState"}}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/dlq/summary:
    get:
      operationId: summarizeDeadLetters
      summary: Dead letters by cause
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The causes, the largest first
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dlq/list:
    get:
      operationId: listDeadLetters
      summary: Dead letters, without their content
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/listLimit"
      responses:
        "200":
          description: The first that match
          content: {application/json: {schema: {$ref: "#/components/schemas/Letters"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dlq/show:
    get:
      operationId: showDeadLetter
      summary: The first dead letter that matches, whole
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: digest, in: query, description: Of a letter that has no id, schema: {type: string}}
      responses:
        "200":
          description: The dead letter
          content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dlq/export:
    get:
      operationId: exportDeadLetters
      summary: Every dead letter that matches, whole
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: A Record on each line; the response is broken off if it cannot be completed, content: {application/x-ndjson: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dlq/replay:
    post:
      operationId: replayDeadLetters
      summary: Send dead letters back to their queue
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
        - {name: rate, in: query, description: At most this many; such as 50/s, schema: {type: string}}
        - {name: force, in: query, description: Delete done records so that those letters run again, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/ShownGroups"}
      responses:
        "202": {$ref: "#/components/responses/Started"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dlq/drop:
    post:
      operationId: dropDeadLetters
      summary: Delete dead letters for good
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
      requestBody: {$ref: "#/components/requestBodies/ShownGroups"}
      responses:
        "202": {$ref: "#/components/responses/Started"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/outbox/list:
    get:
      operationId: listFailedRows
      summary: Failed rows, without their payloads
      parameters:
        - {name: backingOff, in: query, description: In their place the rows that could not be published and will be tried again, schema: {type: boolean}}
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/listLimit"
      responses:
        "200":
          description: The first that match
          content: {application/json: {schema: {$ref: "#/components/schemas/Rows"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/outbox/retry:
    post:
      operationId: retryFailedRows
      summary: Make failed rows due again
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
      requestBody: {$ref: "#/components/requestBodies/ShownRows"}
      responses:
        "202": {$ref: "#/components/responses/Started"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/outbox/drop:
    post:
      operationId: dropFailedRows
      summary: Delete failed rows for good
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/dryRun"
      requestBody: {$ref: "#/components/requestBodies/ShownRows"}
      responses:
        "202": {$ref: "#/components/responses/Started"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/jobs:
    get:
      operationId: listJobs
      summary: This host's latest 50 jobs
      responses:
        "200":
          description: The newest first
          content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/jobs/{job}:
    get:
      operationId: showJob
      summary: A job's progress or result
      parameters:
        - $ref: "#/components/parameters/job"
      responses:
        "200":
          description: The job
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/jobs/{job}/stop:
    post:
      operationId: stopJob
      summary: Stop a job, leaving in place what it has not reached
      parameters:
        - $ref: "#/components/parameters/job"
      responses:
        "200":
          description: The job, which is stopping unless it has ended
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The value of admin.token}

  parameters:
    queue: {name: queue, in: query, required: true, description: The work queue as the file names it, schema: {type: string}}
    table: {name: table, in: query, description: One outbox table; by default all, schema: {type: string}}
    id: {name: id, in: query, description: A message id, schema: {type: string}}
    ref: {name: ref, in: query, description: The ref of one dead letter, schema: {type: string}}
    key: {name: key, in: query, description: A row's primary key; with several tables it needs table, schema: {type: string}}
    type: {name: type, in: query, description: An event type or a topic pattern, schema: {type: string}}
    reason: {name: reason, in: query, description: A part of the reason in any case, schema: {type: string}}
    group: {name: group, in: query, description: A cause exactly as the summary gives it, schema: {type: string}}
    correlationId: {name: correlationId, in: query, description: The envelope's correlation id, schema: {type: string}}
    where: {name: where, in: query, description: "body:/json/pointer=VALUE, header:NAME=VALUE or routing-key=VALUE", schema: {type: string}}
    since: {name: since, in: query, description: "How long ago, such as 2h, or a time in RFC 3339", schema: {type: string}}
    until: {name: until, in: query, description: As for since, schema: {type: string}}
    limit: {name: limit, in: query, description: Only the first so many, schema: {type: integer, minimum: 1}}
    listLimit: {name: limit, in: query, description: Only the first so many, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    all: {name: all, in: query, description: Needed when there is no filter, schema: {type: boolean}}
    dryRun: {name: dryRun, in: query, description: Count and change nothing, schema: {type: boolean}}
    job: {name: job, in: path, required: true, schema: {type: string}}

  requestBodies:
    ShownGroups:
      description: Groups of a summary. With them, a match is changed only if one of these counted it.
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Shown"}}}}
    ShownRows:
      description: Items of a list. With them, a match is changed only if it is one of these.
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/ShownRow"}}}}

  responses:
    Text: {description: Plain text, content: {text/plain: {}}}
    Problem:
      description: An RFC 9457 problem
      headers: {X-Request-Id: {required: true, schema: {type: string}}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Started:
      description: The job has begun, and goes on without the client. A short one may have ended.
      headers: {Location: {required: true, description: Where to follow it, schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}

  schemas:
    Problem:
      type: object
      required: [type, title, status, detail, code, requestId]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        code: {type: string, enum: [unauthorized, not_found, method_not_allowed, being_read, not_set_up, too_large, invalid, busy, internal, not_ready, unavailable, timeout, stopping]}
        requestId: {type: string}
        errors: {type: array, items: {$ref: "#/components/schemas/Fault"}, description: With a 422}
    Fault:
      type: object
      required: [field, code, message]
      properties:
        field: {type: string}
        code: {type: string, enum: [required, unknown, invalid, too-long, contract]}
        message: {type: string}
    Published:
      type: object
      required: [id]
      properties:
        id: {type: string, description: The message id}
    PauseState:
      type: object
      required: [queue, paused]
      properties:
        queue: {type: string}
        paused: {type: boolean}
    Flow:
      type: object
      required: [producer, eventsExchange, tables, queues]
      properties:
        producer: {type: string}
        eventsExchange: {type: string}
        tables: {type: array, items: {type: string}}
        queues: {type: array, items: {$ref: "#/components/schemas/FlowQueue"}}
    FlowQueue:
      type: object
      required: [name, bindings, handlers]
      properties:
        name: {type: string}
        bindings: {type: array, items: {$ref: "#/components/schemas/Binding"}}
        handlers: {type: array, items: {$ref: "#/components/schemas/Handler"}, description: None if this host does not consume it}
    Binding:
      type: object
      required: [exchange, key]
      properties:
        exchange: {type: string}
        key: {type: string}
    Handler:
      type: object
      required: [match, kind, name]
      properties:
        match: {type: string}
        kind: {type: string, enum: [webhook, wasm]}
        name: {type: string, description: A webhook's host or a plugin's file name}
    Status:
      type: object
      required: [at, tables, queues]
      properties:
        at: {type: string, format: date-time}
        tables: {type: array, items: {$ref: "#/components/schemas/TableStatus"}}
        queues: {type: array, items: {$ref: "#/components/schemas/QueueStatus"}}
    TableStatus:
      type: object
      required: [name]
      properties:
        name: {type: string}
        due: {type: integer}
        delayed: {type: integer}
        backingOff: {type: integer}
        failed: {type: integer}
        oldestDueSeconds: {type: number}
        capped: {type: boolean, description: A count has stopped at its limit}
        error: {type: string}
    QueueStatus:
      type: object
      required: [name]
      properties:
        name: {type: string}
        deadLetterQueue: {type: string}
        depth: {type: integer, description: Ready and not held by a consumer}
        consumers: {type: integer}
        parked: {type: integer, description: In its wait queues}
        deadLetters: {type: integer}
        error: {type: string}
    Activity:
      type: object
      required: [at, down, relays, queues]
      properties:
        at: {type: string, format: date-time}
        down: {type: array, items: {type: string}, description: As on /readyz}
        relays: {type: array, items: {$ref: "#/components/schemas/RelayActivity"}}
        queues: {type: array, items: {$ref: "#/components/schemas/QueueActivity"}}
    RelayActivity:
      type: object
      required: [table, published]
      properties:
        table: {type: string}
        published: {type: integer}
    QueueActivity:
      type: object
      required: [queue, paused, standby, received, done, duplicates, parked, deadLettered, targets]
      properties:
        queue: {type: string}
        paused: {type: boolean, description: By an operator}
        standby: {type: boolean, description: It is ordered and another host serves it}
        received: {type: integer}
        done: {type: integer}
        duplicates: {type: integer}
        parked: {type: integer}
        deadLettered: {type: integer}
        targets: {type: array, items: {$ref: "#/components/schemas/TargetActivity"}}
    TargetActivity:
      type: object
      required: [match, kind, calls, failures]
      properties:
        match: {type: string}
        kind: {type: string, enum: [webhook, wasm]}
        calls: {type: integer}
        failures: {type: integer}
        pausedAt: {type: string, format: date-time, description: While it is down and probed}
        cause: {type: string}
    Trace:
      type: object
      required: [messages, truncated, notes, errors]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Story"}}
        truncated: {type: boolean, description: More than 100 match}
        notes: {type: array, items: {type: string}, description: What the answer cannot show}
        errors: {type: array, items: {type: string}, description: What could not be read}
    Story:
      type: object
      required: [id, rows, consumers]
      properties:
        id: {type: string}
        rows: {type: array, items: {$ref: "#/components/schemas/Row"}}
        consumers: {type: array, items: {$ref: "#/components/schemas/ConsumerState"}}
    ConsumerState:
      type: object
      required: [queue, consumer, state]
      properties:
        queue: {type: string}
        consumer: {type: string}
        state: {type: string, enum: [done, running, dead, none, unknown]}
        doneAt: {type: string, format: date-time}
        deadLetters: {type: array, items: {$ref: "#/components/schemas/Letter"}}
    Rows:
      type: object
      required: [items, truncated]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Row"}}
        truncated: {type: boolean}
    Row:
      type: object
      required: [table, key, id, exchange, routingKey, correlationId, state, attempts]
      properties:
        table: {type: string}
        key: {type: string, description: Its primary key}
        id: {type: string}
        exchange: {type: string}
        routingKey: {type: string}
        correlationId: {type: string}
        state: {type: string, enum: [pending, published, failed, other]}
        status: {type: string, description: In the table's own status column}
        attempts: {type: integer}
        lastError: {type: string}
        createdAt: {type: string, format: date-time}
        nextAttemptAt: {type: string, format: date-time}
        publishedAt: {type: string, format: date-time}
    Summary:
      type: object
      required: [queue, total, matched, groups, ungrouped]
      properties:
        queue: {type: string}
        total: {type: integer}
        matched: {type: integer}
        groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
        ungrouped: {type: integer, description: Matches with a cause beyond the first 1000}
    Group:
      type: object
      required: [group, count, types, newest, exampleId, exampleReason]
      properties:
        group: {type: string}
        count: {type: integer}
        types: {type: array, items: {type: string}, description: The first five}
        first: {type: string, format: date-time}
        last: {type: string, format: date-time}
        newest: {type: string, description: The greatest of its letters' refs}
        exampleId: {type: string}
        exampleReason: {type: string}
    Shown:
      type: object
      required: [group, count]
      properties:
        group: {type: string}
        count: {type: integer}
        last: {type: string, format: date-time, description: Without it only letters with no time are changed}
        newest: {type: string, description: Without it a new letter with no time can take the place of one that was counted}
    ShownRow:
      type: object
      required: [table, key]
      properties:
        table: {type: string}
        key: {type: string}
    Letters:
      type: object
      required: [items, truncated]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Letter"}}
        truncated: {type: boolean}
    Letter:
      type: object
      required: [ref, id, type, group, reason, exchange, routingKey, size]
      properties:
        ref: {type: string, description: Tells it from every other letter while it is in the DLQ}
        id: {type: string}
        type: {type: string}
        correlationId: {type: string}
        digest: {type: string, description: Only with no id; the same for letters of the same content}
        group: {type: string, description: The reason with its ids and numbers masked}
        reason: {type: string}
        detail: {type: string, description: A stack or the start of a response}
        exchange: {type: string}
        routingKey: {type: string}
        attempts: {type: integer}
        failedAt: {type: string, format: date-time}
        size: {type: integer, description: Of the body in bytes}
    Record:
      type: object
      required: [format, queue, ref, id, type, group, reason, exchange, routingKey, size, body]
      properties:
        format: {type: string}
        queue: {type: string}
        ref: {type: string, description: Tells it from every other letter while it is in the DLQ}
        id: {type: string}
        type: {type: string}
        correlationId: {type: string}
        digest: {type: string, description: Only with no id; the same for letters of the same content}
        group: {type: string, description: The reason with its ids and numbers masked}
        reason: {type: string}
        detail: {type: string, description: A stack or the start of a response}
        exchange: {type: string}
        routingKey: {type: string}
        attempts: {type: integer}
        failedAt: {type: string, format: date-time}
        size: {type: integer, description: Of the body in bytes}
        properties: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        headers: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        body: {type: string}
        bodyEncoding: {type: string, description: base64 if the body is not UTF-8}
        content: {type: string, description: The body decoded if it is compressed or otherwise encoded text}
    Value:
      type: object
      required: [type, value]
      properties:
        type: {type: string}
        value: {type: string}
        encoding: {type: string}
        items: {type: array, items: {$ref: "#/components/schemas/Value"}}
        fields: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
    Jobs:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
    Job:
      type: object
      required: [id, kind, state, startedAt, seen]
      properties:
        id: {type: string}
        kind: {type: string, enum: [dlq-replay, dlq-drop, outbox-retry, outbox-drop]}
        queue: {type: string}
        table: {type: string}
        state: {type: string, enum: [running, stopping, stopped, done, failed]}
        startedAt: {type: string, format: date-time}
        endedAt: {type: string, format: date-time}
        seen: {type: integer, description: How many it has looked at}
        total: {type: integer, description: How many it will look at}
        letters: {$ref: "#/components/schemas/LettersChanged"}
        rows: {$ref: "#/components/schemas/RowsChanged"}
        error: {$ref: "#/components/schemas/Problem"}
    LettersChanged:
      type: object
      required: [queue, dryRun, matched, removed, done]
      properties:
        queue: {type: string}
        dryRun: {type: boolean}
        matched: {type: integer}
        removed: {type: integer, description: Replayed or dropped}
        done: {type: integer, description: Matches that are recorded as done}
        doneIds: {type: array, items: {type: string}, description: The first twenty of those}
        warning: {type: string, description: Why a replay that succeeded had to go slowly}
    RowsChanged:
      type: object
      required: [matched, changed, dryRun]
      properties:
        matched: {type: integer}
        changed: {type: integer}
        dryRun: {type: boolean}
