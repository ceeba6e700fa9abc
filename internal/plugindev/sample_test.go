package plugindev

import (
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func TestASampleHasTheVersionThatReachesThePlugin(t *testing.T) {
	q := config.Queue{Routes: []config.Route{
		{Match: "evt.paid", Version: 2, Wasm: &config.Wasm{}},
		{Match: "#", Webhook: &config.Webhook{}},
	}}
	for want, headers := range [][]message.Header{nil, {{Name: message.HeaderVersion, Value: "1"}}} {
		m := Sample(&config.Config{}, q, message.Message{Headers: headers})
		if got := handlerFor(q.Handlers(), m.RoutingKey, m.Version()); got != want {
			t.Errorf("%s at version %d takes route %d, want %d", m.RoutingKey, m.Version(), got, want)
		}
	}
}
