package config

// This file is the shape of kzhost.yaml. A setting is one field: its tag has its
// key, default and range, and its type says how its text is parsed. A plain
// struct groups keys. The other tags are "required", and "shorthand" for the
// key whose value may stand in for its whole section.

type file struct {
	Producer        setting[name]     `key:"producer"`
	Broker          brokerSection     `key:"broker"`
	Database        databaseSection   `key:"database"`
	Exchanges       exchangesSection  `key:"exchanges"`
	Retry           retrySection      `key:"retry"`
	Dedup           dedupSection      `key:"dedup"`
	Outbox          outboxSection     `key:"outbox"`
	Queues          list[queueEntry]  `key:"queues"`
	Admin           adminSection      `key:"admin"`
	Log             logSection        `key:"log"`
	ShutdownTimeout setting[duration] `key:"shutdown-timeout" min:"1ms"`
}

type brokerSection struct {
	URL list[brokerURL] `key:"url" required:"true"`
	TLS tlsSection      `key:"tls"`
}

type tlsSection struct {
	CA   setting[text] `key:"ca"`
	Cert setting[text] `key:"cert"`
	Key  setting[text] `key:"key"`
}

type databaseSection struct {
	URL            setting[databaseURL] `key:"url"`
	MaxConnections setting[integer]     `key:"max-connections" default:"10" min:"2" max:"10000"`
}

type exchangesSection struct {
	Events     setting[exchangeName] `key:"events" default:"krizaka.events"`
	DeadLetter setting[exchangeName] `key:"dead-letter" default:"krizaka.dlx"`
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
	URL       setting[redisURL]  `key:"url"`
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
	Name       setting[TableName]  `key:"name" required:"true"`
	Unroutable setting[unroutable] `key:"unroutable" default:"retry"`
}

type queueEntry struct {
	Name        setting[queueName]      `key:"name" required:"true"`
	Bind        list[name]              `key:"bind"`
	Consumer    setting[name]           `key:"consumer"`
	Concurrency setting[integer]        `key:"concurrency" default:"32" min:"1" max:"65535"`
	Prefetch    setting[integer]        `key:"prefetch" min:"1" max:"65535"`
	Rate        setting[rate]           `key:"rate"`
	Timeout     setting[duration]       `key:"timeout" default:"20s" min:"1ms"`
	Pause       setting[boolean]        `key:"pause" default:"true"`
	Enabled     setting[boolean]        `key:"enabled" default:"true"`
	OnDone      setting[statement]      `key:"on-done"`
	Retry       retrySection            `key:"retry"`
	Dedup       dedupSection            `key:"dedup"`
	Webhook     setting[webhookSection] `key:"webhook"`
	Wasm        setting[wasmSection]    `key:"wasm"`
}

type webhookSection struct {
	URL     setting[webhookURL]            `key:"url" required:"true" shorthand:"true"`
	Secret  list[signingSecret]            `key:"secret"`
	Headers pairs[headerName, headerValue] `key:"headers"`
}

type wasmSection struct {
	Path       setting[text]                 `key:"path" required:"true" shorthand:"true"`
	SHA256     setting[digest]               `key:"sha256"`
	Config     pairs[text, text]             `key:"config"`
	Memory     setting[size]                 `key:"memory" default:"128MiB" min:"64KiB" max:"4GiB"`
	AllowHosts list[allowedHost]             `key:"allow-hosts"`
	SQL        pairs[name, statementSection] `key:"sql"`
}

type statementSection struct {
	Statement setting[statement] `key:"statement" required:"true" shorthand:"true"`
	Rows      setting[integer]   `key:"rows" min:"0"`
}

type adminSection struct {
	Listen setting[listenAddress] `key:"listen" default:"127.0.0.1:9464"`
}

type logSection struct {
	Level  setting[logLevel]  `key:"level" default:"info"`
	Format setting[logFormat] `key:"format" default:"auto"`
}
