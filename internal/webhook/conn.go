package webhook

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/kzhost/kzhost/internal/message"
)

const (
	maxAnswerHead = 64 << 10
	maxAnswerBody = 16 << 20 // of a 2xx, which is read to its end and discarded
	maxInterim    = 100      // 1xx answers before the real one
	maxKeptBody   = 64 << 10 // of any other answer; the rest is never read

	// A request up to this size fits the socket's buffer, so writing it never
	// waits for the server.
	smallRequest = 16 << 10
)

var errLongBody = errors.New("the body is past its limit")

// readers spares each idle connection a buffer of its own.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxAnswerHead) }}

// conn is one HTTP/1.1 connection, used by one call at a time.
type conn struct {
	socket    *net.TCPConn
	stream    net.Conn // the socket, or TLS over it
	head      head
	opened    time.Time
	idleSince time.Time
}

// answer is the part of an HTTP response that an outcome needs. The body and Retry-After are kept
// only for a failure.
type answer struct {
	status     int
	ok         bool // a 2xx that means done
	retryAfter string
	body       []byte
	reusable   bool // the connection is ready for another request
}

// close may be called from any goroutine. It closes the socket under TLS, because sending TLS's
// close_notify can block.
func (c *conn) close() { _ = c.socket.Close() }

// quiet reports that the server has neither closed the connection nor sent
// anything since its last answer.
func (c *conn) quiet() bool { return silent(c.socket) }

// exchange sends c.head and body, and reads the answer. It reads even if the
// write fails: a server may answer early and close, and that answer counts.
func (c *conn) exchange(body []byte, statuses map[int]message.Kind) (answer, error) {
	if len(c.head)+len(body) > smallRequest {
		return c.exchangeLarge(body, statuses)
	}
	c.head = append(c.head, body...)
	_, writeErr := c.stream.Write(c.head)
	a, err := c.read(statuses)
	a.reusable = a.reusable && writeErr == nil
	return a, err
}

// exchangeLarge reads while it writes, since a server that has answered may
// never take the rest.
func (c *conn) exchangeLarge(body []byte, statuses map[int]message.Kind) (answer, error) {
	var writing sync.WaitGroup
	var writeErr error
	writing.Go(func() { _, writeErr = (&net.Buffers{c.head, body}).WriteTo(c.stream) })
	a, err := c.read(statuses)
	if err != nil || !a.ok {
		c.close()
		writing.Wait()
		a.reusable = false
		return a, err
	}
	// A server that accepts early may still be reading, and must get all of it.
	writing.Wait()
	if errors.Is(writeErr, net.ErrClosed) {
		return a, writeErr // the call was abandoned first
	}
	a.reusable = a.reusable && writeErr == nil
	return a, nil
}

// read reads an answer. The connection cannot be used again if more than that has come.
func (c *conn) read(statuses map[int]message.Kind) (answer, error) {
	reader := readers.Get().(*bufio.Reader)
	defer readers.Put(reader)
	reader.Reset(c.stream)
	a, err := readAnswer(reader, statuses)
	a.reusable = a.reusable && reader.Buffered() == 0
	return a, err
}

func readAnswer(reader *bufio.Reader, statuses map[int]message.Kind) (answer, error) {
	resp := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(resp)
	resp.StreamBody = true
	if err := skipInterim(reader, &resp.Header); err != nil {
		return answer{}, err
	}
	if err := resp.Read(reader); err != nil {
		return answer{}, err
	}
	body := resp.BodyStream()
	if body == nil {
		body = http.NoBody
	}

	a := answer{status: resp.StatusCode()}
	a.ok = a.status/100 == 2 && kindOf(a.status, statuses) == message.Done
	a.reusable = !resp.ConnectionClose() && a.status != fasthttp.StatusSwitchingProtocols
	if a.ok {
		return a, discard(body, resp.Header.ContentLength())
	}
	a.retryAfter = string(resp.Header.Peek(fasthttp.HeaderRetryAfter))
	var err error
	a.body, err = io.ReadAll(io.LimitReader(body, maxKeptBody))
	a.reusable = a.reusable && err == nil && len(a.body) < maxKeptBody
	return a, nil // the status stands, however the body ended
}

// skipInterim reads up to the final answer. It looks at each status before fasthttp does, which
// reports the 000 of a broken proxy as 200, and any failure before the first byte as EOF.
func skipInterim(reader *bufio.Reader, scratch *fasthttp.ResponseHeader) error {
	for range maxInterim {
		switch status, err := peekStatus(reader); {
		case err != nil:
			return err
		case bytes.HasPrefix(status, []byte("0")):
			return errors.New("the status is under 100")
		case !bytes.HasPrefix(status, []byte("1")) || bytes.HasPrefix(status, []byte("101")):
			return nil
		}
		if err := scratch.Read(reader); err != nil {
			return err
		}
	}
	return errors.New("too many interim answers")
}

// peekStatus waits for a whole status line, and returns it from the code on.
func peekStatus(reader *bufio.Reader) ([]byte, error) {
	for least := 1; ; least = reader.Buffered() + 1 {
		if _, err := reader.Peek(least); err != nil {
			return nil, err
		}
		buffered, _ := reader.Peek(reader.Buffered()) // it has that much
		if line, _, whole := bytes.Cut(bytes.TrimLeft(buffered, "\r\n"), []byte("\n")); whole {
			_, status, _ := bytes.Cut(line, []byte(" "))
			return bytes.TrimLeft(status, " "), nil
		}
	}
}

// discard reads a body to its end.
func discard(body io.Reader, contentLength int) error {
	const untilClose = -2 // fasthttp's length for a body that the connection's end delimits
	if contentLength == 0 {
		return nil
	}
	n, err := io.Copy(io.Discard, io.LimitReader(body, maxAnswerBody+1))
	switch {
	case n > maxAnswerBody:
		return errLongBody
	case contentLength == untilClose && errors.Is(err, syscall.ECONNRESET):
		return nil // how a close arrives from a server that left our request unread
	}
	return err
}
