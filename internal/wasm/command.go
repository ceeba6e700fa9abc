package wasm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/sys"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm/meter"
	"github.com/kzhost/kzhost/sdk/abi"
)

const (
	// exitPermanent is EX_DATAERR of sysexits.h.
	exitPermanent = 65
	// maxHeaderVariables bounds the work of wazero, which copies all variables to add one.
	maxHeaderVariables = 256
	// maxWiped is the largest memory that is wiped for the next run. That costs less
	// than the faults of fresh pages, but also touches those that the command did not.
	maxWiped = 16 << 20
)

// withInput gives a plain WASI command its message.
func (in *instance) withInput(sandbox wazero.ModuleConfig, m *message.Message) wazero.ModuleConfig {
	set := func(name, value string) {
		sandbox = sandbox.WithEnv("KZ_"+strings.Map(variableRune, name), strings.ReplaceAll(value, "\x00", "%00"))
	}
	set("ID", m.ID)
	set("TYPE", m.Type())
	set("VERSION", strconv.Itoa(m.Version()))
	set("ROUTING_KEY", m.RoutingKey)
	set("CORRELATION_ID", m.CorrelationID())
	set("ATTEMPT", strconv.Itoa(m.Attempt))
	set("QUEUE", m.Queue)
	set("CONTENT_TYPE", m.ContentType)
	if m.ContentEncoding != "" {
		set("CONTENT_ENCODING", m.ContentEncoding)
	}
	for name, value := range m.EachProperty {
		set("PROPERTY_"+name, value)
	}
	for _, key := range slices.Sorted(maps.Keys(in.grants.Config)) {
		set("CONFIG_"+key, in.grants.Config[key].Reveal())
	}
	for _, h := range m.Headers[:min(len(m.Headers), maxHeaderVariables)] {
		set("HEADER_"+h.Name, h.Value)
	}
	return sandbox.WithStdin(bytes.NewReader(m.Body))
}

func variableRune(r rune) rune {
	switch {
	case 'a' <= r && r <= 'z':
		return r - 'a' + 'A'
	case 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return r
	default:
		return '_'
	}
}

// runCommand runs a plain WASI command to its end, unless it has no message.
func (in *instance) runCommand(m *message.Message) message.Outcome {
	if m == nil {
		return message.Outcome{Kind: message.Done}
	}
	in.call.message = m
	_, err := in.callEach(meter.ExportStart, exportMain)
	stderr := strings.TrimSpace(in.output.finish(true))
	in.call.reason = cmp.Or(printable(stderr, maxReason), in.call.reason)

	exit, exited := errors.AsType[*sys.ExitError](err)
	if err == nil || exited && exit.ExitCode() == 0 {
		return in.returned(abi.Done, "")
	}
	var outcome message.Outcome
	switch {
	case !exited || in.memory.exhausted:
		outcome = in.crashed(err, "")
	case exit.ExitCode() == exitPermanent:
		outcome = in.returned(abi.Permanent, fmt.Sprintf("exit status %d", exitPermanent))
	default:
		outcome = in.returned(abi.Failed, fmt.Sprintf("exit status %d", exit.ExitCode()))
	}
	outcome.Detail = printableLines(strings.TrimSpace(stderr+"\n"+outcome.Detail), maxDetail)
	return outcome
}
