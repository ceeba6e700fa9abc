package sdk

import (
	"log/slog"
	"runtime/debug"
	"sync"
	"unsafe"

	"github.com/kzhost/kzhost/sdk/abi"
)

// This file is the guest's side of ABI 1, which docs/abi.md describes.

//go:wasmimport kz_v1 read_message
func hostReadMessage(head, body *byte)

//go:wasmimport kz_v1 set_reason
func hostSetReason(reason string)

//go:wasmimport kz_v1 set_retry_after
func hostSetRetryAfter(milliseconds uint32)

//go:wasmimport kz_v1 config
func hostConfig(key string, value *byte, capacity uint32) int32

//go:wasmimport kz_v1 log
func hostLog(level int32, record *byte, length uint32)

//go:wasmimport kz_v1 log_enabled
func hostLogEnabled(level int32) bool

//go:wasmimport kz_v1 exec
func hostExec(statement *byte, length uint32)

//go:wasmimport kz_v1 emit
func hostEmit(eventType string, version uint32, payload *byte, length uint32)

//go:wasmimport kz_v1 query
func hostQuery(statement *byte, length uint32) uint32

//go:wasmimport kz_v1 http
func hostHTTP(head *byte, headLength uint32, body *byte, bodyLength uint32) uint32

//go:wasmimport kz_v1 content
func hostContent() uint32

//go:wasmimport kz_v1 read_answer
func hostReadAnswer(answer *byte, capacity uint32) uint32

// maxStack makes endless recursion end as a stack overflow. Go's own limit is
// 1 GB, so it would end as a lack of memory.
const maxStack = 16 << 20

func init() {
	debug.SetMaxStack(maxStack)
	slog.SetDefault(slog.New(logHandler{}))
}

//go:wasmexport kz_v1_start
func start() uint32 {
	if handler == nil {
		hostSetReason("it never called sdk.Handle; call that from func init(), since a plugin's main does not run")
		return uint32(abi.Failed)
	}
	return uint32(abi.Done)
}

//go:wasmexport kz_v1_handle
func handle(headLength, bodyLength uint32) uint32 {
	// Two allocations, so that keeping an id does not keep the body.
	head, body := make([]byte, headLength), make([]byte, bodyLength)
	hostReadMessage(unsafe.SliceData(head), unsafe.SliceData(body))

	status, wait, err := dispatch(head, body)
	if err != nil {
		hostSetReason(err.Error())
		hostSetRetryAfter(abi.Milliseconds(wait))
	}
	return uint32(status)
}

// exportHandler has nothing to do: a module's exports are fixed.
func exportHandler() {}

func configValue(key string) string {
	length := hostConfig(key, nil, 0)
	if length <= 0 {
		return ""
	}
	value := make([]byte, length)
	hostConfig(key, &value[0], uint32(length))
	return string(value)
}

func sendExec(statement []byte) {
	hostExec(unsafe.SliceData(statement), uint32(len(statement)))
}

func sendEmit(eventType string, version int, payload []byte) {
	hostEmit(eventType, uint32(version), unsafe.SliceData(payload), uint32(len(payload)))
}

// asking is held from a query or request until its answer is read, since the host keeps only the
// latest answer.
var asking sync.Mutex

func sendQuery(statement []byte) (abi.Result, []byte) {
	asking.Lock()
	defer asking.Unlock()
	return withAnswer(hostQuery(unsafe.SliceData(statement), uint32(len(statement))))
}

func sendHTTP(head, body []byte) (abi.Result, []byte) {
	asking.Lock()
	defer asking.Unlock()
	return withAnswer(hostHTTP(unsafe.SliceData(head), uint32(len(head)), unsafe.SliceData(body), uint32(len(body))))
}

func askContent() (abi.Result, []byte) {
	asking.Lock()
	defer asking.Unlock()
	return withAnswer(hostContent())
}

func withAnswer(result uint32) (abi.Result, []byte) {
	answer := make([]byte, hostReadAnswer(nil, 0))
	hostReadAnswer(unsafe.SliceData(answer), uint32(len(answer)))
	return abi.Result(result), answer
}
