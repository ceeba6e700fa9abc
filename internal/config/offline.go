package config

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// LoadOffline is Load for a command that runs where the secrets are not, such as in CI.
// Each address, credential and plugin setting gets a stand-in that leads nowhere, and no
// certificate is read. The exceptions are the keys in used, such as "database.url".
// Of "broker.url" a command can use the user and the vhost, never the password.
func LoadOffline(path string, environ []string, used ...string) (*Config, error) {
	return loadFile(path, environ, options{offline: true, used: used})
}

// PluginSettings returns the keys of what a queue's plugins are given, for LoadOffline.
func (c *Config) PluginSettings(queue string) []string {
	i := slices.IndexFunc(c.Queues, func(q Queue) bool { return q.Name == queue })
	keys := []string{fmt.Sprintf("queues[%d].wasm", i)}
	for route := range c.Queues[i].Routes {
		keys = append(keys, fmt.Sprintf("queues[%d].routes[%d].wasm", i, route))
	}
	return keys
}

func (o options) uses(key string) bool {
	return !o.offline || slices.ContainsFunc(o.used, func(used string) bool { return key == used || strings.HasPrefix(key, used+".") })
}

// passwordReference is a reference that is the whole of a URL's password.
var passwordReference = regexp.MustCompile(`:\$\{[^}]*\}@`)

// expand replaces each ${...} in a value. Offline, a value with a stand-in is replaced whole, and
// its references need not resolve.
func (d *decoder) expand(in input) (input, error) {
	if in.absent() || in.node.Kind != yaml.ScalarNode {
		return in, nil
	}
	if d.offline && !in.literal && strings.HasPrefix(in.at.key, "broker.url") {
		in.node = &yaml.Node{Kind: yaml.ScalarNode, Value: passwordReference.ReplaceAllString(in.node.Value, ":unused@")}
	}
	expanded, err := d.expander.input(in)
	if d.standIn == "" || err == nil && expanded.absent() {
		return expanded, err
	}
	// The stand-in ends in a hash of the value, so that rules which compare values still work: two
	// tables in one database still share a URL, and tables in two databases still do not.
	identity := in.node.Value
	if err == nil && expanded.node.Value != "" {
		identity = expanded.node.Value
	}
	return literal(fmt.Sprintf("%s%08x", d.standIn, crc32.ChecksumIEEE([]byte(identity))), in.at), nil
}

// standInForVariables fills in the database and Redis URLs that an offline file leaves out. In
// production they may come from KZHOST_* variables, so their absence here is no error.
func (f *file) standInForVariables(o options) {
	needsDatabase := slices.ContainsFunc(f.Outbox.Tables.value, func(t setting[tableEntry]) bool { return !t.value.DatabaseURL.given })
	for i := range f.Queues.value {
		q := &f.Queues.value[i].value
		needsDatabase = needsDatabase || q.consumed() && q.Dedup.Store.value == StorePostgres
		if o.offline && !q.Dedup.URL.given {
			q.Dedup.URL.value, q.Dedup.URL.given = "redis://unused.invalid", true
		}
	}
	if url := &f.Database.URL; needsDatabase && !url.given && !o.uses("database.url") {
		url.value, url.given = "postgres://unused.invalid", true
	}
}
