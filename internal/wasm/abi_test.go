package wasm

import (
	"testing"

	"github.com/kzhost/kzhost/internal/message"
)

// The guests in these tests are rebuilt with the SDK, so they would follow a change
// that breaks plugins built earlier. These two tests would not.

func TestHeadOfABI1NeverChanges(t *testing.T) {
	got := appendHead(nil, &message.Message{
		ID: "id", RoutingKey: "k.v3", Attempt: 2,
		Headers: []message.Header{{Name: "kz-type", Value: "t"}, {Name: "kz-correlation-id", Value: "c"}},
	})
	const want = "\x02\x00\x00\x00" + "\x03\x00\x00\x00" +
		"\x02\x00\x00\x00id" + "\x01\x00\x00\x00t" + "\x04\x00\x00\x00k.v3" + "\x01\x00\x00\x00c" +
		"\x2a\x00\x00\x00" + "\x07\x00\x00\x00kz-type\x01\x00\x00\x00t" + "\x11\x00\x00\x00kz-correlation-id\x01\x00\x00\x00c"
	if string(got) != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestImportsOfABI1NeverChange(t *testing.T) {
	offered := mustLoad(t, writeModule(t, tiny{}.encode())).program.runtime.Module("kz_v1").ExportedFunctionDefinitions()
	for name, want := range map[string]string{
		"read_message":    "(i32, i32) -> ()",
		"set_reason":      "(i32, i32) -> ()",
		"set_retry_after": "(i32) -> ()",
		"config":          "(i32, i32, i32, i32) -> (i32)",
		"log":             "(i32, i32, i32) -> ()",
		"log_enabled":     "(i32) -> (i32)",
	} {
		if f := offered[name]; f == nil || signature(f) != want {
			t.Errorf("%s is gone, or is no longer %s", name, want)
		}
	}
}
