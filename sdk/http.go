//go:build !kz_nohttp

package sdk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/kzhost/kzhost/sdk/abi"
)

// HTTPClient makes requests through kzhost, to the hosts under the queue's
// wasm.allow-hosts and no others. A request ends with the call's timeout, or with
// its context's deadline if that is sooner. The plugin's other goroutines wait for it.
//
// The build tag kz_nohttp leaves it out, and with it net/http.
var HTTPClient = &http.Client{Transport: hostTransport{}}

// hostTransport hands each hop of a redirect to the host, which checks it afresh.
type hostTransport struct{}

func (hostTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	request, err := readRequest(req)
	if err != nil {
		return nil, err
	}
	result, answer := sendHTTP(request.EncodeHead(), request.Body)
	if result != abi.OK {
		if deadline, ok := req.Context().Deadline(); ok && time.Until(deadline) <= 0 {
			<-req.Context().Done()
			return nil, req.Context().Err()
		}
		return nil, errors.New(string(answer))
	}
	response := abi.DecodeResponse(answer)
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", response.Status, http.StatusText(response.Status)),
		StatusCode:    response.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        response.Header,
		Body:          io.NopCloser(bytes.NewReader(response.Body)),
		ContentLength: int64(len(response.Body)),
		Request:       req,
	}, nil
}

func readRequest(req *http.Request) (abi.Request, error) {
	request := abi.Request{Method: req.Method, URL: req.URL.String(), Header: req.Header}
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		// One byte past the limit is enough for the host to refuse it.
		if request.Body, err = io.ReadAll(io.LimitReader(req.Body, abi.MaxHTTPBody+1)); err != nil {
			return request, err
		}
	}
	if deadline, ok := req.Context().Deadline(); ok {
		request.Timeout = max(time.Until(deadline), 1)
	}
	return request, req.Context().Err()
}
