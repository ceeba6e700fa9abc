package topology

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

const managementTimeout = 30 * time.Second

// Management reads from RabbitMQ's HTTP API what AMQP cannot tell.
type Management struct {
	root    string
	account broker.Account
	client  *http.Client
}

// NewManagement returns nil if the file has no management-url.
func NewManagement(cfg config.Broker) *Management {
	if cfg.ManagementURL == "" {
		return nil
	}
	return &Management{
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
func list[T any](ctx context.Context, m *Management, what, query string, required ...string) (items []T, err error) {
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

func (m *Management) exchanges(ctx context.Context) ([]ExchangeDefinition, error) {
	return list[ExchangeDefinition](ctx, m, "exchanges", "", "name", "type")
}

// Destination is the queue or exchange that a binding leads to.
type Destination struct{ Kind, Name string }

// Bindings returns all bindings but those of the default exchange, each with the
// name of its destination for a Queue.
func (m *Management) Bindings(ctx context.Context) (map[Destination][]broker.Binding, error) {
	listed, err := list[BindingDefinition](ctx, m, "bindings", "", "source", "destination", "destination_type", "routing_key", "arguments")
	bindings := map[Destination][]broker.Binding{}
	for _, b := range listed {
		if to := (Destination{b.DestinationType, b.Destination}); b.Source != "" {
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

// DescribeBinding names a binding. Two bindings with one description route alike.
func DescribeBinding(b broker.Binding) string {
	text := fmt.Sprintf("from %q to %q by key %q", b.Exchange, b.Queue, b.Key)
	if len(b.Arguments) > 0 {
		text += " and " + broker.Text(b.Arguments)
	}
	return text
}

// BindingsWithout returns the bindings that are not among others.
func BindingsWithout(bindings, others []broker.Binding) (rest []broker.Binding) {
	seen := map[string]bool{}
	for _, b := range others {
		seen[DescribeBinding(b)] = true
	}
	for _, b := range bindings {
		if text := DescribeBinding(b); !seen[text] {
			rest, seen[text] = append(rest, b), true
		}
	}
	return rest
}

// queuesQuery asks the queues themselves. The plugin's statistics may be switched off,
// and are otherwise seconds old, and missing for a new queue.
const queuesQuery = "?disable_stats=true&enable_queue_totals=true" +
	"&columns=name,type,durable,arguments,messages_unacknowledged,policy,effective_policy_definition"

// ListedQueue is a queue as the HTTP API lists it.
type ListedQueue struct {
	QueueDefinition
	Type string `json:"type"`
	// Unacked is nil where the broker cannot count, as for a queue whose node is down.
	Unacked *int `json:"messages_unacknowledged"`
	// Policy is left out for a queue that has none.
	Policy string `json:"policy"`
	// Effective includes the operator policy. It is missing for a classic queue, and [] for no policy.
	Effective any `json:"effective_policy_definition"`
}

// listedPolicy is a policy or an operator policy as the HTTP API lists it.
type listedPolicy struct {
	Name       string       `json:"name"`
	Pattern    string       `json:"pattern"`
	ApplyTo    string       `json:"apply-to"`
	Priority   int          `json:"priority"`
	Definition broker.Table `json:"definition"`
}

func (m *Management) queues(ctx context.Context) (map[string]ListedQueue, error) {
	listed, err := list[ListedQueue](ctx, m, "queues", queuesQuery, "name", "type", "durable", "arguments")
	queues := map[string]ListedQueue{}
	for _, q := range listed {
		queues[q.Name] = q
	}
	return queues, err
}

// UnlistedError means that the management API does not list something that is known to exist.
type UnlistedError string

func (e UnlistedError) Error() string { return string(e) }

// Queue returns a queue that AMQP has shown to exist.
func (m *Management) Queue(ctx context.Context, name string) (ListedQueue, error) {
	queues, err := m.queues(ctx)
	q, listed := queues[name]
	if err == nil && !listed {
		err = UnlistedError(fmt.Sprintf("broker.management-url does not list queue %q; check that it is of the cluster in broker.url, and that every node is up", name))
	}
	return q, err
}

func (m *Management) policies(ctx context.Context, kind string) ([]listedPolicy, error) {
	return list[listedPolicy](ctx, m, kind, "", "name", "pattern", "apply-to", "priority", "definition")
}

// PolicyOf returns the settings that policies give a queue. A nil Management knows of none.
func (m *Management) PolicyOf(ctx context.Context, queue string) (broker.Table, error) {
	if m == nil {
		return broker.Table{}, nil
	}
	q, err := m.Queue(ctx, queue)
	if err != nil {
		return nil, err
	}
	if q.Effective != nil {
		effective, _ := q.Effective.(map[string]any)
		return tableOf(effective), nil
	}
	settings := broker.Table{}
	if q.Policy != "" {
		policies, err := m.policies(ctx, "policies")
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(policies, func(p listedPolicy) bool { return p.Name == q.Policy })
		if i < 0 {
			return nil, UnlistedError(fmt.Sprintf("broker.management-url does not list the policy %q of queue %q; try again", q.Policy, queue))
		}
		settings = tableOf(policies[i].Definition)
	}
	operators, err := m.policies(ctx, "operator-policies")
	return withOperatorPolicy(settings, q, operators), err
}

// withOperatorPolicy adds the operator policy of the highest priority that matches a queue.
// Of two numbers the lower holds, as on the broker. A pattern that Go cannot read, such as
// one with a lookahead, may match or not, so both it and the next that does are added.
func withOperatorPolicy(settings broker.Table, q ListedQueue, policies []listedPolicy) broker.Table {
	slices.SortStableFunc(policies, func(a, b listedPolicy) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, p := range policies {
		matches, unreadable := regexp.MatchString(p.Pattern, q.Name)
		if !matches && unreadable == nil || !slices.Contains([]string{"all", "queues", q.Type + "_queues"}, p.ApplyTo) {
			continue
		}
		stricter := tableOf(p.Definition)
		maps.DeleteFunc(stricter, func(name string, value any) bool {
			before, isNumber := settings[name].(int64)
			return isNumber && before < int64(broker.Int(value))
		})
		if maps.Copy(settings, stricter); matches {
			break
		}
	}
	return settings
}
