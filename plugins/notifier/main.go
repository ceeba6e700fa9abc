// Notifier posts each message's body to an HTTP API. A call that a crash cut short is
// made again, so the message id goes along as Idempotency-Key, for the API to drop repeats.
//
// In this folder, with the API at localhost:8080:
//
//	kzhost plugin build
//	kzhost plugin invoke '{"order": 7}'
package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kzhost/kzhost/sdk"
)

func init() { sdk.Handle(api{url: sdk.Config("url"), token: sdk.Config("token")}.notify) }

type api struct{ url, token string }

func (a api) notify(m *sdk.Message) error {
	if m.ID == "" {
		return sdk.Permanent(errors.New("the message has no id, so the API could not tell a repeat"))
	}
	body, err := m.Content()
	if err != nil {
		return sdk.Permanent(err)
	}
	request, err := http.NewRequest(http.MethodPost, a.url, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" {
		return errors.New("wasm.config.url must be the API's URL")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", url.PathEscape(m.ID)) // an id may hold what a header cannot
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}

	// A redirect would turn the POST into a GET, whose 200 would pass for success.
	client := *sdk.HTTPClient
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("calling the API: %w", errors.Unwrap(err)) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	return outcomeOf(response)
}

func outcomeOf(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the API answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return sdk.Permanent(err)
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return sdk.RetryAfter(requestedWait(response.Header.Get("Retry-After")), err)
	}
	return err
}

// requestedWait reads seconds or a date. Anything else leaves the wait to the queue's retry settings.
func requestedWait(retryAfter string) time.Duration {
	if date, err := http.ParseTime(retryAfter); err == nil {
		return max(time.Until(date), 0)
	}
	seconds, _ := strconv.ParseUint(retryAfter, 10, 31)
	return time.Duration(seconds) * time.Second
}

// A plugin's main never runs.
func main() {}
