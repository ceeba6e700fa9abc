// Package fetch is the host's side of the import http, for kzhost and sdktest
// alike. It stands apart from package abi so that a plugin need not link net/http.
package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Do makes one request and follows no redirect, so transport sees every hop. The
// answer is a response's frame, or else the cause, which never quotes the URL.
func Do(ctx context.Context, transport http.RoundTripper, request abi.Request) (abi.Result, []byte) {
	if request.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.Timeout)
		defer cancel()
	}
	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})
	response, err := exchange(ctx, transport, request)
	switch {
	case err == nil:
		return abi.OK, response.Encode()
	case connecting.Load():
		return abi.Unreachable, []byte("cannot connect: " + err.Error())
	default:
		return abi.Error, []byte(err.Error())
	}
}

func exchange(ctx context.Context, transport http.RoundTripper, request abi.Request) (abi.Response, error) {
	req, err := http.NewRequestWithContext(ctx, request.Method, request.URL, bytes.NewReader(request.Body))
	if err != nil {
		return abi.Response{}, errors.New("the method or the URL is not valid")
	}
	for name, values := range request.Header {
		for _, value := range values {
			req.Header.Add(name, value)
		}
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return abi.Response{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		// Its body is the bare connection, which ctx no longer ends.
		return abi.Response{}, errors.New("the server switched protocols, which a plugin cannot follow")
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, abi.MaxHTTPBody+1))
	if len(body) > abi.MaxHTTPBody {
		err = fmt.Errorf("the response's body is over the limit of %d MiB", abi.MaxHTTPBody>>20)
	}
	return abi.Response{Status: resp.StatusCode, Body: body, Header: resp.Header}, err
}
