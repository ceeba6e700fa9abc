package sdk

import (
	"log/slog"
	"math"
	"runtime/debug"
	"time"
	"unsafe"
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
		return statusFailed
	}
	return statusDone
}

//go:wasmexport kz_v1_handle
func handle(headLength, bodyLength uint32) uint32 {
	// Two allocations, so that keeping an id does not keep the body.
	head, body := make([]byte, headLength), make([]byte, bodyLength)
	hostReadMessage(unsafe.SliceData(head), unsafe.SliceData(body))

	err := handler(decodeMessage(head, body))
	if err == nil {
		return statusDone
	}
	status, wait := classify(err)
	hostSetReason(err.Error())
	if wait > 0 {
		roundedUp := (wait-1)/time.Millisecond + 1
		hostSetRetryAfter(uint32(min(roundedUp, math.MaxUint32)))
	}
	return status
}

func configValue(key string) string {
	length := hostConfig(key, nil, 0)
	if length <= 0 {
		return ""
	}
	value := make([]byte, length)
	hostConfig(key, &value[0], uint32(length))
	return string(value)
}
