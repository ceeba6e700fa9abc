package topology

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

const managementTimeout = 30 * time.Second

// management reads from RabbitMQ's HTTP API what AMQP cannot tell.
type management struct {
	root    string
	account broker.Account
	client  *http.Client
}

// newManagement returns nil if the file has no management-url.
func newManagement(cfg config.Broker) *management {
	if cfg.ManagementURL == "" {
		return nil
	}
	return &management{
		root:    strings.TrimSuffix(strings.TrimSuffix(cfg.ManagementURL.Reveal(), "/"), "/api"),
		account: broker.AccountOf(cfg),
		client: &http.Client{
			Timeout:       managementTimeout,
			Transport:     &http.Transport{TLSClientConfig: cfg.TLS.Client(), DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// list decodes all of the vhost's queues, exchanges, bindings or policies, each of which must have the required fields.
func list[T any](ctx context.Context, m *management, what, query string, required ...string) (items []T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.root+"/api/"+what+"/"+url.PathEscape(m.account.Vhost)+query, nil)
	if err != nil {
		return nil, errors.New("broker.management-url is not a URL") // err would quote the password
	}
	if request.URL.User == nil {
		request.SetBasicAuth(m.account.User, m.account.Password.Reveal())
	}
	response, err := m.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("broker.management-url: list %s: %w", what, errors.Unwrap(err)) // without the URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("broker.management-url: list %s: %s; it must be the root of the management plugin, for a user with the management tag and access to vhost %q",
			what, response.Status, m.account.Vhost)
	}
	var listed []json.RawMessage
	if err = json.NewDecoder(response.Body).Decode(&listed); err == nil && listed == nil {
		err = errors.New("it is null")
	}
	items = make([]T, len(listed))
	for i := 0; i < len(listed) && err == nil; i++ {
		items[i], err = decode[T](listed[i], required)
	}
	if err != nil {
		return nil, fmt.Errorf("broker.management-url: list %s: the answer is not RabbitMQ's: %w", what, err)
	}
	return items, nil
}

// decode refuses an item that lacks a required field, which would otherwise read as zero or empty.
func decode[T any](text json.RawMessage, required []string) (item T, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return item, err
	}
	for _, name := range required {
		if value := fields[name]; value == nil || string(value) == "null" {
			return item, fmt.Errorf("an entry has no %q", name)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&item)
	return item, err
}

func (m *management) exchanges(ctx context.Context) ([]ExchangeDefinition, error) {
	return list[ExchangeDefinition](ctx, m, "exchanges", "", "name", "type")
}

// destination is the queue or exchange that a binding leads to.
type destination struct{ kind, name string }

// bindings returns all bindings but those of the default exchange, each with the
// name of its destination for a Queue.
func (m *management) bindings(ctx context.Context) (map[destination][]broker.Binding, error) {
	listed, err := list[BindingDefinition](ctx, m, "bindings", "", "source", "destination", "destination_type", "routing_key", "arguments")
	bindings := map[destination][]broker.Binding{}
	for _, b := range listed {
		if to := (destination{b.DestinationType, b.Destination}); b.Source != "" {
			bindings[to] = append(bindings[to], broker.Binding{Queue: b.Destination, Exchange: b.Source, Key: b.RoutingKey, Arguments: tableOf(b.Arguments)})
		}
	}
	return bindings, err
}

// tableOf gives decoded JSON the types that AMQP can carry.
func tableOf(object map[string]any) broker.Table {
	table := broker.Table{}
	for name, value := range object {
		table[name] = fieldOf(value)
	}
	return table
}

func fieldOf(value any) any {
	switch v := value.(type) {
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return whole
		}
		fraction, _ := v.Float64() // the broker wrote it from one
		return fraction
	case map[string]any:
		return tableOf(v)
	case []any:
		for i := range v {
			v[i] = fieldOf(v[i])
		}
	}
	return value
}

// describe names a binding. Two bindings with one description route alike.
func describe(b broker.Binding) string {
	text := fmt.Sprintf("from %q to %q by key %q", b.Exchange, b.Queue, b.Key)
	if len(b.Arguments) > 0 {
		text += " and " + broker.Text(b.Arguments)
	}
	return text
}

// without returns the bindings that are not among others.
func without(bindings, others []broker.Binding) (rest []broker.Binding) {
	seen := map[string]bool{}
	for _, b := range others {
		seen[describe(b)] = true
	}
	for _, b := range bindings {
		if text := describe(b); !seen[text] {
			rest, seen[text] = append(rest, b), true
		}
	}
	return rest
}
