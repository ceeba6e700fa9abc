//go:build !wasip1

// Package sdktest calls a plugin's handler under plain `go test`, with no
// WebAssembly and no server:
//
//	func TestCredit(t *testing.T) {
//		got := sdktest.Run(t, sdktest.Call{Body: `{"wallet": "w-1", "amount": 5}`})
//		got.WantDone(t)
//		got.WantExecs(t, sdktest.Exec("credit", "w-1", 5))
//	}
//
// Values are formatted, and outcomes decided, by the code that does so in kzhost.
// No SQL is run: `kzhost plugin invoke --connect` does that.
package sdktest

import (
	"cmp"
	"encoding/json"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/internal/native"
)

// Call is a message, and the world that the handler finds around it. Every field is optional.
type Call struct {
	ID              string // "test-1" by default
	Type            string // the routing key by default
	Version         int    // 1 by default
	RoutingKey      string // the type by default
	CorrelationID   string
	Attempt         int // 1 by default
	Headers         map[string]string
	Properties      map[string]string // by the names that m.Property takes, such as "reply-to"
	ContentType     string
	ContentEncoding string
	// Body is used as it is if it is a string or a []byte, or else marshalled as JSON.
	// It stands for m.Content too, so give it as kzhost would have decoded it.
	Body any

	// Config stands for wasm.config, in place of what InitConfig set.
	Config map[string]string
	// Queries answers m.Query, by the statement's name.
	Queries map[string]Answer
	// Server gets every request of sdk.HTTPClient, whatever host its URL names.
	// A closed one cannot be reached. With none, no host is allowed.
	Server *httptest.Server
}

// InitConfig sets what sdk.Config returns outside Run, and in a Call with no Config.
// For a plugin that reads its settings in init, call it before any init runs:
//
//	var _ = sdktest.InitConfig(map[string]string{"greeting": "Hello"})
func InitConfig(config map[string]string) struct{} {
	native.Current.Store(&native.Host{Config: config})
	return struct{}{}
}

// instance is a lock that runs parallel tests one at a time, as one instance of a plugin runs its
// messages.
var instance sync.Mutex

// Run calls the handler that the package under test gave to sdk.Handle.
func Run(tb testing.TB, call Call) Result {
	tb.Helper()
	if native.Handle == nil {
		tb.Fatal("the plugin never called sdk.Handle; call that from func init()")
	}
	body, err := call.body()
	if err != nil {
		tb.Fatalf("Call.Body: %v", err)
	}

	instance.Lock()
	defer instance.Unlock()
	outside := native.Current.Load()
	if call.Config == nil && outside != nil {
		call.Config = outside.Config
	}
	h := &host{tb: tb, call: call}
	native.Current.Store(&native.Host{Config: call.Config, Exec: h.exec, Emit: h.emit, Query: h.query, HTTP: h.http})
	defer native.Current.Store(outside)

	return h.conclude(native.Handle(call.head(), body))
}

func (c Call) body() ([]byte, error) {
	switch body := c.Body.(type) {
	case nil:
		return []byte{}, nil
	case string:
		return []byte(body), nil
	case []byte:
		return append([]byte{}, body...), nil
	default:
		return json.Marshal(body)
	}
}

func (c Call) head() []byte {
	head := abi.Head{
		Attempt: cmp.Or(c.Attempt, 1), Version: cmp.Or(c.Version, 1), ID: cmp.Or(c.ID, "test-1"),
		Type: cmp.Or(c.Type, c.RoutingKey), RoutingKey: cmp.Or(c.RoutingKey, c.Type),
		CorrelationID: cmp.Or(c.CorrelationID, c.Properties["correlation-id"]), ContentType: c.ContentType, ContentEncoding: c.ContentEncoding,
	}
	for name, value := range c.Properties {
		head.Headers = head.Headers.Append(abi.PropertyPrefix+name, value)
	}
	for name, value := range c.Headers {
		head.Headers = head.Headers.Append(name, value)
	}
	return head.Append(nil)
}
