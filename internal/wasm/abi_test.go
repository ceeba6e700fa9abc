package wasm

import (
	"testing"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/sdk/abi"
)

// The guests in these tests are rebuilt with the SDK, so they would follow a change
// that breaks plugins built earlier. These tests would not.

func TestHeadOfABI1NeverChanges(t *testing.T) {
	var in instance
	in.encodeHead(&message.Message{
		ID: "id", RoutingKey: "k.v3", Attempt: 2, ContentType: "a/b", ContentEncoding: "br",
		Headers: []message.Header{{Name: "kz-type", Value: "t"}, {Name: "kz-correlation-id", Value: "c"}},
	})
	got := in.head
	const want = "\x02\x00\x00\x00" + "\x03\x00\x00\x00" +
		"\x02\x00\x00\x00id" + "\x01\x00\x00\x00t" + "\x04\x00\x00\x00k.v3" + "\x01\x00\x00\x00c" +
		"\x2a\x00\x00\x00" + "\x07\x00\x00\x00kz-type\x01\x00\x00\x00t" + "\x11\x00\x00\x00kz-correlation-id\x01\x00\x00\x00c" +
		"\x03\x00\x00\x00a/b" + "\x02\x00\x00\x00br" + "\x01\x00\x00\x00"
	if string(got) != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestImportsOfABI1NeverChange(t *testing.T) {
	offered := mustLoad(t, writeModule(t, tiny{}.encode())).program.runtime.Module("kz_v1").ExportedFunctionDefinitions()
	for name, want := range map[string]string{
		"read_message":    "(i32, i32) -> ()",
		"content":         "() -> (i32)",
		"set_reason":      "(i32, i32) -> ()",
		"set_retry_after": "(i32) -> ()",
		"config":          "(i32, i32, i32, i32) -> (i32)",
		"log":             "(i32, i32, i32) -> ()",
		"log_enabled":     "(i32) -> (i32)",
		"exec":            "(i32, i32) -> ()",
		"emit":            "(i32, i32, i32, i32, i32) -> ()",
		"query":           "(i32, i32) -> (i32)",
		"http":            "(i32, i32, i32, i32) -> (i32)",
		"read_answer":     "(i32, i32) -> (i32)",
	} {
		if f := offered[name]; f == nil || signature(f) != want {
			t.Errorf("%s is gone, or is no longer %s", name, want)
		}
	}
}

func TestFramesOfABI1NeverChange(t *testing.T) {
	const zero, one, two, null = "\x00\x00\x00\x00", "\x01\x00\x00\x00", "\x02\x00\x00\x00", "\xff\xff\xff\xff"
	header := map[string][]string{"k": {"v"}}
	for want, got := range map[string][]byte{
		one + "s" + one + "7" + zero + null:                 abi.Statement{Name: "s", Args: [][]byte{[]byte("7"), {}, nil}}.Encode(),
		one + two + one + "c" + one + "7" + null:            abi.Rows{Columns: []string{"c"}, Values: [][][]byte{{[]byte("7")}, {nil}}}.Encode(),
		two + one + "M" + one + "U" + one + "k" + one + "v": abi.Request{Timeout: 2e6, Method: "M", URL: "U", Header: header}.EncodeHead(),
		two + one + "b" + one + "k" + one + "v":             abi.Response{Status: 2, Body: []byte("b"), Header: header}.Encode(),
	} {
		if string(got) != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}
