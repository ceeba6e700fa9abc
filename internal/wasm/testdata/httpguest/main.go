// Command httpguest is a plugin that requests the URL in the message's body, and emits the response.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/kzhost/kzhost/sdk"
)

var errAtStart error

func init() {
	if url := sdk.Config("at-start"); url != "" {
		_, errAtStart = sdk.HTTPClient.Get(url)
	}
	sdk.Handle(handle)
}

func main() {}

func handle(m *sdk.Message) error {
	ctx, body := context.Background(), []byte("ping")
	switch m.Type {
	case "at-start":
		return errAtStart
	case "huge":
		body = make([]byte, 16<<20+1)
	case "impatient":
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(m.Body), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Idempotency-Key", m.ID)
	resp, err := sdk.HTTPClient.Do(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return sdk.Permanent(errors.New("gave up"))
	}
	if err != nil {
		slog.Warn("no response", "error", err)
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	return m.Emit("response", 1, fmt.Appendf(nil, "%s %q %s", resp.Status, resp.Header.Values("Tag"), text))
}
