package config

// This file is the shape of kzhost.yaml. A setting is one field: its tag has its
// key, default and range, and its type says how its text is parsed. A plain
// struct groups keys. The other tags are "required", "shorthand" for the
// key whose value may be written for its whole section, and "stand-in" for how the
// value begins that an offline command gets in place of a secret: see offline.go.

type file struct {
	Producer        setting[name]     `key:"producer"`
	Broker          brokerSection     `key:"broker"`
	Database        databaseSection   `key:"database"`
	Exchanges       exchangesSection  `key:"exchanges"`
	Retry           retrySection      `key:"retry"`
	Dedup           dedupSection      `key:"dedup"`
	Outbox          outboxSection     `key:"outbox"`
	Queues          list[queueEntry]  `key:"queues"`
	Contracts       contractsSection  `key:"contracts"`
	Admin           adminSection      `key:"admin"`
	Log             logSection        `key:"log"`
	ShutdownTimeout setting[duration] `key:"shutdown-timeout" min:"1ms"`
}

type brokerSection struct {
	URL           list[brokerURL]  `key:"url" required:"true" stand-in:"amqps://unused.invalid/"`
	TLS           tlsSection       `key:"tls"`
	ManagementURL setting[httpURL] `key:"management-url" stand-in:"https://unused.invalid/"`
	Declare       setting[boolean] `key:"declare" default:"true"`
}

type tlsSection struct {
	CA   setting[text] `key:"ca" stand-in:"unused"`
	Cert setting[text] `key:"cert" stand-in:"unused"`
	Key  setting[text] `key:"key" stand-in:"unused"`

	loaded TLS
}

type databaseSection struct {
	URL            setting[databaseURL] `key:"url" stand-in:"postgres://unused.invalid/"`
	MaxConnections setting[integer]     `key:"max-connections" default:"10" min:"2" max:"10000"`
}

type exchangesSection struct {
	Events     setting[exchangeName] `key:"events" default:"krizaka.events"`
	DeadLetter setting[exchangeName] `key:"dead-letter" default:"krizaka.dlx"`
	Others     list[exchangeEntry]   `key:"others"`
}

type exchangeEntry struct {
	Name setting[exchangeName] `key:"name" required:"true"`
	Type setting[exchangeType] `key:"type" required:"true"`
}

type retrySection struct {
	MaxAttempts setting[integer]  `key:"max-attempts" default:"5" min:"1" max:"1000000"`
	Initial     setting[duration] `key:"initial" default:"500ms"`
	Multiplier  setting[number]   `key:"multiplier" default:"2" min:"1"`
	Max         setting[duration] `key:"max" default:"10s"`
}

type dedupSection struct {
	Store     setting[Store]     `key:"store" default:"postgres"`
	Table     setting[TableName] `key:"table" default:"processed_messages"`
	Retention setting[duration]  `key:"retention" default:"7d" min:"1s"`
	URL       setting[redisURL]  `key:"url" stand-in:"redis://unused.invalid?client_name="`
}

type outboxSection struct {
	Enabled       setting[boolean]  `key:"enabled" default:"true"`
	PollInterval  setting[duration] `key:"poll-interval" default:"50ms" min:"1ms"`
	BatchSize     setting[integer]  `key:"batch-size" default:"1000" min:"1" max:"100000"`
	PurgeInterval setting[duration] `key:"purge-interval" default:"1h" min:"1ms"`
	Retention     setting[duration] `key:"retention" default:"7d"`
	MaxAttempts   setting[integer]  `key:"max-attempts" default:"20" min:"1" max:"1000000"`
	Tables        list[tableEntry]  `key:"tables"`
}

type tableEntry struct {
	Name        setting[TableName]   `key:"name" required:"true"`
	Unroutable  setting[unroutable]  `key:"unroutable" default:"retry"`
	DatabaseURL setting[databaseURL] `key:"database-url" stand-in:"postgres://unused.invalid/"`
	OrderBy     setting[expression]  `key:"order-by"`
	Columns     columnsSection       `key:"columns"`
}

type columnsSection struct {
	ID            setting[columnName]         `key:"id" default:"id"`
	Exchange      setting[optionalExpression] `key:"exchange" default:"exchange"`
	RoutingKey    setting[expression]         `key:"routing-key" default:"routing_key"`
	MessageID     setting[optionalExpression] `key:"message-id" default:"message_id"`
	Payload       setting[expression]         `key:"payload" default:"payload"`
	Headers       setting[optionalExpression] `key:"headers" default:"headers"`
	CreatedAt     setting[optionalExpression] `key:"created-at" default:"created_at"`
	Expiration    setting[optionalExpression] `key:"expiration"`
	ContentType   setting[optionalExpression] `key:"content-type"`
	Priority      setting[optionalExpression] `key:"priority"`
	CorrelationID setting[optionalExpression] `key:"correlation-id"`
	Sequence      setting[optionalExpression] `key:"sequence"`
	PublishedAt   setting[optionalColumnName] `key:"published-at" default:"published_at"`
	Status        setting[statusSection]      `key:"status"`
	Attempts      setting[columnName]         `key:"attempts" default:"attempts"`
	NextAttemptAt setting[columnName]         `key:"next-attempt-at" default:"next_attempt_at"`
	LastError     setting[optionalColumnName] `key:"last-error"`
}

type statusSection struct {
	Column    setting[columnName] `key:"column" default:"status"`
	Pending   setting[name]       `key:"pending" required:"true"`
	Published setting[name]       `key:"published" required:"true"`
	Failed    setting[name]       `key:"failed"`
}

type queueEntry struct {
	Name        setting[queueName]         `key:"name" required:"true"`
	Bind        list[bindingEntry]         `key:"bind"`
	Type        setting[queueType]         `key:"type" default:"quorum"`
	Arguments   pairs[name, argument]      `key:"arguments"`
	Declare     setting[boolean]           `key:"declare" default:"true"`
	DeadLetter  setting[deadLetterSection] `key:"dead-letter"`
	MessageID   setting[idField]           `key:"message-id" default:"property"`
	OrderBy     setting[orderField]        `key:"order-by"`
	Consumer    setting[name]              `key:"consumer"`
	Concurrency setting[integer]           `key:"concurrency" default:"32" min:"1" max:"65535"`
	Prefetch    setting[integer]           `key:"prefetch" min:"1" max:"65535"`
	Rate        setting[rate]              `key:"rate"`
	Timeout     setting[duration]          `key:"timeout" default:"20s" min:"1ms"`
	Pause       setting[boolean]           `key:"pause" default:"true"`
	Enabled     setting[boolean]           `key:"enabled" default:"true"`
	OnDone      setting[statement]         `key:"on-done"`
	Expects     setting[text]              `key:"expects"`
	Retry       retrySection               `key:"retry"`
	Dedup       dedupSection               `key:"dedup"`
	Webhook     setting[webhookSection]    `key:"webhook" stand-in:"https://unused.invalid/"`
	Wasm        setting[wasmSection]       `key:"wasm"`
	Routes      list[routeEntry]           `key:"routes"`
}

type bindingEntry struct {
	Key       setting[bindingKey]   `key:"key" shorthand:"true"`
	Exchange  setting[name]         `key:"exchange"`
	Arguments pairs[name, argument] `key:"arguments"`
}

type deadLetterSection struct {
	Queue    setting[queueName] `key:"queue"`
	Exchange setting[name]      `key:"exchange"`
	Key      setting[name]      `key:"key"`
	Type     setting[queueType] `key:"type"`
	Declare  setting[boolean]   `key:"declare" default:"true"`

	off bool
}

type routeEntry struct {
	Match   setting[name]           `key:"match" required:"true"`
	Version setting[integer]        `key:"version" min:"1" max:"2147483647"`
	Webhook setting[webhookSection] `key:"webhook" stand-in:"https://unused.invalid/"`
	Wasm    setting[wasmSection]    `key:"wasm"`
}

type webhookSection struct {
	URL       setting[httpURL]               `key:"url" required:"true" shorthand:"true" stand-in:"https://unused.invalid/"`
	Secret    list[signingSecret]            `key:"secret" stand-in:"whsec_"`
	Headers   pairs[headerName, headerValue] `key:"headers" stand-in:"unused"`
	Method    setting[method]                `key:"method" default:"POST"`
	Statuses  pairs[status, outcome]         `key:"statuses"`
	Format    setting[webhookFormat]         `key:"format" default:"plain"`
	OAuth2    setting[oauth2Section]         `key:"oauth2"`
	TokenFile setting[text]                  `key:"token-file" stand-in:"unused"`
	Proxy     setting[proxyURL]              `key:"proxy" stand-in:"https://unused.invalid/"`
	TLS       tlsSection                     `key:"tls"`
}

type oauth2Section struct {
	TokenURL     setting[httpURL]        `key:"token-url" required:"true" stand-in:"https://unused.invalid/"`
	ClientID     setting[text]           `key:"client-id" required:"true" stand-in:"unused"`
	ClientSecret setting[text]           `key:"client-secret" required:"true" stand-in:"unused"`
	Scopes       list[name]              `key:"scopes"`
	Params       pairs[tokenParam, text] `key:"params" stand-in:"unused"`
}

type wasmSection struct {
	Path       setting[text]                 `key:"path" required:"true" shorthand:"true"`
	SHA256     setting[digest]               `key:"sha256"`
	Config     pairs[text, text]             `key:"config" stand-in:"unused"`
	Memory     setting[size]                 `key:"memory" default:"128MiB" min:"64KiB" max:"4GiB"`
	AllowHosts list[allowedHost]             `key:"allow-hosts"`
	SQL        pairs[name, statementSection] `key:"sql"`
}

type statementSection struct {
	Statement setting[statement] `key:"statement" required:"true" shorthand:"true"`
	Rows      setting[integer]   `key:"rows" min:"0"`
}

type contractsSection struct {
	Dir     setting[text]    `key:"dir"`
	Formats setting[formats] `key:"formats" default:"enforce"`
}

type adminSection struct {
	Listen setting[listenAddress] `key:"listen" default:"127.0.0.1:9464"`
	Token  setting[token]         `key:"token" stand-in:"unused"`
}

type logSection struct {
	Level  setting[logLevel]  `key:"level" default:"info"`
	Format setting[logFormat] `key:"format" default:"auto"`
}
