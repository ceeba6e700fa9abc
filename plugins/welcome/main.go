// Welcome is a plugin that greets each new user in kzhost's log. Build it with:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugins/welcome.wasm ./plugins/welcome
package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/kzhost/kzhost/sdk"
)

func init() { sdk.Handle(welcome) }

func welcome(m *sdk.Message) error {
	var user struct{ Name, Email string }
	if err := m.JSON(&user); err != nil {
		return sdk.Permanent(err) // no retry can mend a bad body, so it goes straight to the DLQ
	}
	if !strings.Contains(user.Email, "@") {
		return sdk.Permanent(errors.New("the user's email is not an address"))
	}
	slog.Info(cmp.Or(sdk.Config("greeting"), "Welcome"), "name", user.Name)
	return nil
}

// A plugin's main never runs.
func main() {}
