// The witness plugin logs what it sees of each message. Unless its config says to accept
// them, it then fails the first attempt and gives up on the second.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"

	"github.com/kzhost/kzhost/sdk"
)

func init() {
	sdk.Handle(func(m *sdk.Message) error {
		var content json.RawMessage
		_ = m.JSON(&content) // it stays empty for a body that is not JSON
		slog.Info(fmt.Sprintf("saw %s %x %s %s %s %s %s %s %s", m.RoutingKey, crc32.ChecksumIEEE(m.Body), content, m.CorrelationID,
			m.Property("reply-to"), m.Property("type"), m.Property("app-id"), m.Property("priority"), m.Header("price")))
		switch {
		case sdk.Config("accept") == "true":
			return nil
		case m.Attempt == 1:
			return errors.New("not yet")
		}
		return sdk.Permanent(errors.New("not at all"))
	})
}

func main() {}
