//go:build !wasip1

package sdk

import (
	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/internal/native"
)

// In a native build, package sdktest is the host.

func exportHandler() { native.Handle = dispatch }

func configValue(key string) string {
	if host := native.Current.Load(); host != nil {
		return host.Config[key]
	}
	return ""
}

func testHost() *native.Host {
	host := native.Current.Load()
	if host == nil || host.Exec == nil {
		panic("outside kzhost, Exec, Emit, Query and HTTPClient work only within sdktest.Run")
	}
	return host
}

func sendExec(statement []byte) { testHost().Exec(statement) }

func sendEmit(eventType string, version int, payload []byte) {
	testHost().Emit(eventType, version, payload)
}

func sendQuery(statement []byte) (abi.Result, []byte) { return testHost().Query(statement) }

func sendHTTP(head, body []byte) (abi.Result, []byte) { return testHost().HTTP(head, body) }

// askContent is never reached, since sdktest takes a body as already decoded.
func askContent() (abi.Result, []byte) { return abi.Error, []byte("only kzhost decodes bodies") }
