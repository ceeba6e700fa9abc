// Package native joins the SDK to sdktest where there is no WebAssembly between
// them. Its variables stand for a module's imports and exports, which are global too.
package native

import (
	"sync/atomic"
	"time"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Host is what a plugin imports.
type Host struct {
	Config map[string]string
	Exec   func(statement []byte)
	Emit   func(eventType string, version int, payload []byte)
	Query  func(statement []byte) (abi.Result, []byte)
	HTTP   func(head, body []byte) (abi.Result, []byte)
}

var (
	// Current is nil until sdktest sets it. Between calls it has only Config.
	Current atomic.Pointer[Host]

	// Handle is what a plugin exports. sdk.Handle sets it.
	Handle func(head, body []byte) (abi.Status, time.Duration, error)
)
