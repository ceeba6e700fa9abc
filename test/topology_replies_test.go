package test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

const migrationClassic = "{type: classic, dead-letter: {type: quorum}}"

type managementItems []map[string]json.RawMessage

func (items managementItems) without(field string) managementItems {
	for _, item := range items {
		delete(item, field)
	}
	return items
}

// editManagement gives the world a management API whose lists of one kind pass through edit.
func (w *world) editManagement(kind string, edit func(url.Values, managementItems) managementItems) {
	api, err := url.Parse(testenv.ManagementURL(w.t))
	must(w.t, err)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(api)
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(r *http.Response) error {
			if !strings.HasPrefix(r.Request.URL.Path, "/api/"+kind+"/") {
				return nil
			}
			defer r.Body.Close()
			var items managementItems
			if err := json.NewDecoder(r.Body).Decode(&items); err != nil {
				return err
			}
			text, err := json.Marshal(edit(r.Request.URL.Query(), items))
			r.Body = io.NopCloser(bytes.NewReader(text))
			r.Header.Del("Content-Length")
			return err
		},
	})
	w.t.Cleanup(server.Close)
	w.configure("broker: {management-url: '"+server.URL+"'}", "")
}

// holdAsAStoppingHost takes n messages and stops consuming, and acks none until the channel closes.
func holdAsAStoppingHost(t *testing.T, ch *amqp.Channel, n int) {
	t.Helper()
	deliveries, err := ch.Consume(ordersQueue, "stopping", false, false, false, false, nil)
	must(t, err)
	for range n {
		<-deliveries
	}
	must(t, ch.Cancel("stopping", false))
}

func TestMigrationRefusesWhileMessagesAreHeldWhateverTheManagementAPILeavesOut(t *testing.T) {
	t.Parallel()
	const unacked = "messages_unacknowledged"
	for name, c := range map[string]struct {
		refusal string
		edit    func(url.Values, managementItems) managementItems
	}{
		"statistics are off": {"unacked (200)", func(query url.Values, items managementItems) managementItems {
			if query.Get("enable_queue_totals") == "true" {
				return items
			}
			return items.without(unacked)
		}},
		"there is no count": {"does not say how many", func(_ url.Values, items managementItems) managementItems {
			return items.without(unacked)
		}},
		"the queue is not listed": {`does not list queue "orders"`, func(_ url.Values, items managementItems) managementItems {
			return slices.DeleteFunc(items, func(item map[string]json.RawMessage) bool { return string(item["name"]) == `"orders"` })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := migrationWorld(t, migrationClassic, "")
			w.editManagement("queues", c.edit)
			w.migrationBacklog(200, amqp.Publishing{})
			must(t, w.withChannel(func(ch *amqp.Channel) error {
				holdAsAStoppingHost(t, ch, 200)
				w.wantMigrationRefused(c.refusal)
				return nil
			}))
			w.migrationTake(200, 0, 0)
		})
	}
}

func TestNoFieldThatTheManagementAPILeavesOutIsReadAsEmpty(t *testing.T) {
	w := migrationWorld(t, migrationClassic, "")
	testenv.SetPolicy(t, w.brokerURL, "harmless", "^orders$", map[string]any{"message-ttl": 1_000_000})
	topologyAPI(t, http.MethodPut, "operator-policies/"+w.vhost()+"/others", `{"pattern": "^other", "definition": {"max-length": 1}}`)
	policy := []string{"name", "pattern", "apply-to", "priority", "definition"}
	for kind, fields := range map[string][]string{
		"queues":    {"name", "type", "durable", "arguments"},
		"exchanges": {"name", "type"},
		"bindings":  {"source", "destination", "destination_type", "routing_key", "arguments"},
		"policies":  policy, "operator-policies": policy,
	} {
		command := []string{"topology", "migrate", ordersQueue}
		if kind == "exchanges" {
			command = []string{"topology", "plan"}
		}
		for _, field := range fields {
			w.editManagement(kind, func(_ url.Values, items managementItems) managementItems { return items.without(field) })
			if r := w.run(command...); r.code != 1 || !strings.Contains(r.stderr, `has no "`+field+`"`) {
				t.Fatalf("%s with no %s: exit %d, %s", kind, field, r.code, r.stderr)
			}
		}
	}
}

func (w *world) vhost() string {
	address, err := amqp.ParseURI(w.brokerURL)
	must(w.t, err)
	return address.Vhost
}

func TestMigrationSeesTheOperatorPolicyOfAClassicQueue(t *testing.T) {
	const changed = "{type: classic, arguments: {x-max-priority: 5}}"
	w := migrationWorld(t, "type: classic", changed)
	topologyAPI(t, http.MethodPut, "operator-policies/"+w.vhost()+"/cap", `{"pattern": "^(?!amq)orders$", "definition": {"max-length": 5}}`)
	// A user with the management tag alone must be able to see it.
	user, err := url.Parse(w.topologyUser())
	must(t, err)
	topologyAPI(t, http.MethodPut, "permissions/"+w.vhost()+"/"+user.User.Username(), `{"configure": "^$", "write": "^$", "read": "^$"}`)
	api, err := url.Parse(testenv.ManagementURL(t))
	must(t, err)
	api.User = user.User
	w.configure("broker: {management-url: '"+api.String()+"'}", changed)
	w.wantMigrationRefused("drops messages when it is full")
}
