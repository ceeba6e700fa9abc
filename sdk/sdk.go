// Package sdk is what a kzhost plugin written in Go imports. A plugin registers
// one function, from init, and kzhost calls it for each message:
//
//	func init() {
//		sdk.Handle(func(m *sdk.Message) error {
//			slog.Info("handled", "type", m.Type)
//			return nil
//		})
//	}
//
//	func main() {}
//
// Build it with:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm
//
// Inside kzhost, log/slog's default logger writes to the host's log. The package
// uses the standard library alone, and compiles natively too, for editors and tests.
package sdk

// handler is global because a module's exports are: one instance is one plugin.
var handler func(*Message) error

// Handle registers the function that is called for each message. Call it once,
// from init: a plugin's main never runs.
//
// A nil result acknowledges the message. An error fails this attempt, and the
// message is tried again, unless the error is [Permanent].
//
// An instance handles one message at a time. kzhost runs several instances and
// may replace one between calls, so global variables are good only as a cache.
func Handle(handle func(*Message) error) {
	if handler != nil {
		panic("sdk.Handle was called twice; a plugin has one handler")
	}
	handler = handle
}

// Config returns the value of key under the queue's wasm.config, or "" if there
// is none. It may be called from init. Outside kzhost it returns "".
func Config(key string) string {
	return configValue(key)
}
