package abi

import (
	"fmt"
	"math"
	"time"
)

// Request is one HTTP request.
type Request struct {
	Timeout     time.Duration // 0 for the call's own
	Method, URL string
	Header      map[string][]string
	Body        []byte
}

// EncodeHead returns the frame that the import http takes beside the body.
func (q Request) EncodeHead() []byte {
	frame := AppendNumber(nil, int(Milliseconds(q.Timeout)))
	return appendHeader(AppendString(AppendString(frame, q.Method), q.URL), q.Header)
}

// DecodeRequest returns a request that shares no memory with head or body.
func DecodeRequest(head, body []byte) (Request, error) {
	if len(head) > MaxHTTPHead || len(body) > MaxHTTPBody {
		return Request{}, fmt.Errorf("a request may have at most %d KiB of URL and headers, and a body of %d MiB",
			MaxHTTPHead>>10, MaxHTTPBody>>20)
	}
	r := NewReader(head)
	q := Request{
		Timeout: time.Duration(r.Number()) * time.Millisecond,
		Method:  r.Text(),
		URL:     r.Text(),
		Header:  readHeader(r),
		Body:    append([]byte(nil), body...),
	}
	return q, r.Err()
}

// Response is the answer to a Request.
type Response struct {
	Status int
	Body   []byte
	Header map[string][]string
}

// Encode returns the frame that answers a request.
func (p Response) Encode() []byte {
	return appendHeader(AppendString(AppendNumber(nil, p.Status), p.Body), p.Header)
}

// DecodeResponse reads a frame that the host wrote. The result shares the frame's memory.
func DecodeResponse(frame []byte) Response {
	r := NewReader(frame)
	return Response{Status: int(r.Number()), Body: r.Bytes(), Header: readHeader(r)}
}

// Milliseconds rounds d up, so that a wait is never shortened and a timeout never becomes none.
func Milliseconds(d time.Duration) uint32 {
	if d <= 0 {
		return 0
	}
	return uint32(min((d-1)/time.Millisecond+1, math.MaxUint32))
}

func appendHeader(frame []byte, header map[string][]string) []byte {
	for name, values := range header {
		for _, value := range values {
			frame = AppendString(AppendString(frame, name), value)
		}
	}
	return frame
}

func readHeader(r *Reader) map[string][]string {
	header := map[string][]string{}
	for r.More() {
		name := r.Text()
		header[name] = append(header[name], r.Text())
	}
	return header
}
