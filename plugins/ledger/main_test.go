package main

import (
	"testing"

	"github.com/kzhost/kzhost/sdk/sdktest"
)

func TestACreditIsExactAndAnnounced(t *testing.T) {
	got := sdktest.Run(t, sdktest.Call{ID: "c1", Body: `{"wallet": "w1", "amount": 9007199254740993}`})
	got.WantDone(t)
	got.WantExecs(t, sdktest.Exec("credit", "w1", int64(9007199254740993)))
	got.WantEmits(t, sdktest.Event{
		Type: "evt.wallet.credited", Version: 1, Body: `{"wallet": "w1", "amount": 9007199254740993, "credit": "c1"}`,
	})
}

func TestABadBodyIsPermanent(t *testing.T) {
	for _, body := range []string{
		``, `null`, `[]`, `{"wallet": "w1"}`, `{"amount": 1}`, `{"wallet": 1, "amount": 1}`, `{"wallet": "w1", "amount": null}`,
		`{"wallet": "w1", "amount": 1.5}`, `{"wallet": "w1", "amount": "1"}`, `{"wallet": "w1", "amount": 9223372036854775808}`,
	} {
		t.Run(body, func(t *testing.T) { sdktest.Run(t, sdktest.Call{Body: body}).Want(t, sdktest.Permanent, "") })
	}
}
