package main

import (
	"testing"

	"github.com/kzhost/kzhost/sdk/sdktest"
)

var _ = sdktest.InitConfig(map[string]string{
	"rename":   `{"name": "displayName", "from": "to", "to": "from", "lang": "locale"}`,
	"defaults": `{"locale": "en"}`,
})

func TestFieldsAreRenamedAndDefaulted(t *testing.T) {
	for old, want := range map[string]string{
		`{}`:                             `{"locale": "en"}`,
		`{"name": "Ada", "lang": "fr"}`:  `{"displayName": "Ada", "locale": "fr"}`,
		`{"locale": null}`:               `{"locale": null}`,
		`{"from": 1, "to": {"name": 2}}`: `{"to": 1, "from": {"name": 2}, "locale": "en"}`,
		`{"n": [123456789012345678901234567890, 0.10000000000000000001]}`: `{"n": [123456789012345678901234567890, 0.10000000000000000001], "locale": "en"}`,
	} {
		for _, eventType := range []string{"evt.user.verified", "evt.user.verified.v1"} {
			got := sdktest.Run(t, sdktest.Call{Type: eventType, Body: old})
			got.WantDone(t)
			got.WantEmits(t, sdktest.Event{Type: "evt.user.verified.v2", Version: 2, Body: want})
		}
	}
}

func TestLaterVersionsAreLeftAlone(t *testing.T) {
	for _, call := range []sdktest.Call{
		{Type: "evt.user.verified.v2", Version: 2}, {Type: "evt.user.verified.v2", Version: 1}, {Type: "evt.user.verified", Version: 3},
	} {
		call.Body = `{}`
		got := sdktest.Run(t, call)
		got.WantDone(t)
		got.WantEmits(t)
	}
}

func TestABodyThatCannotBeUpcastIsPermanent(t *testing.T) {
	for body, reason := range map[string]string{
		`null`: "not a JSON object", `[]`: "not a JSON object", `{"name": 1, "displayName": 2}`: `both be named "displayName"`,
	} {
		sdktest.Run(t, sdktest.Call{Type: "evt.user.verified", Body: body}).Want(t, sdktest.Permanent, reason)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, config := range [][2]string{{"name=displayName", ""}, {`{"name": 1}`, ""}, {"", "[]"}} {
		if _, err := parseRules(config[0], config[1]); err == nil {
			t.Errorf("%q was accepted", config)
		}
	}
}
