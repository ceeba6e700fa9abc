// The forward plugin asks a webhook what to make of each message, so that one script can drive both kinds of handler.
package main

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/kzhost/kzhost/sdk"
)

func init() {
	sdk.Handle(func(m *sdk.Message) error {
		request, err := http.NewRequest(http.MethodPost, sdk.Config("url"), nil)
		if err != nil {
			return err
		}
		request.Header.Set("webhook-id", m.ID)
		request.Header.Set("kz-queue", "orders")
		request.Header.Set("kz-attempt", strconv.Itoa(m.Attempt))
		response, err := sdk.HTTPClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if work, err := time.ParseDuration(response.Header.Get("Compute")); err == nil {
			compute(work)
		}
		switch err := fmt.Errorf("HTTP %d", response.StatusCode); response.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusServiceUnavailable:
			return sdk.RetryAfter(0, err)
		default:
			return err
		}
	})
}

// compute uses a processor for that long. The time in which it had none does not count.
func compute(work time.Duration) {
	for last := time.Now(); work > 0; {
		now := time.Now()
		if step := now.Sub(last); step < time.Millisecond {
			work -= step
		}
		last = now
	}
}

func main() {}
