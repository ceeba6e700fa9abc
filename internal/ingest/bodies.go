package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/bom"
	"github.com/kzhost/kzhost/internal/message"
)

// ReadBodies returns the JSON values in r, byte for byte: one, over any number of
// lines, or JSON Lines. Its errors give a line, and never quote a body.
func ReadBodies(r io.Reader) ([][]byte, error) {
	limited := &io.LimitedReader{R: bom.Strip(r)}
	var read bytes.Buffer // since the last body, to count lines
	decoder := json.NewDecoder(io.TeeReader(limited, &read))
	var bodies [][]byte
	for line, offset := 1, int64(0); ; {
		limited.N = 2 * message.MaxBody // room for a body and the space before it
		var body json.RawMessage
		err := decoder.Decode(&body)
		space := read.Len() - len(bytes.TrimLeft(read.Bytes(), " \t\r\n"))
		begins := line + bytes.Count(read.Bytes()[:space], []byte("\n"))
		_, malformed := errors.AsType[*json.SyntaxError](err)
		switch {
		case len(body) > message.MaxBody || err != nil && limited.N == 0:
			return nil, fmt.Errorf("line %d: the body is over the limit of %d MiB", begins, message.MaxBody>>20)
		case errors.Is(err, io.EOF) && len(bodies) > 0:
			return bodies, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("there is no body; give one as JSON, such as '{}'")
		case malformed || errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("line %d: the body that starts here is not JSON", begins)
		case err != nil:
			return nil, err
		case !utf8.Valid(body):
			return nil, fmt.Errorf("line %d: the body is not UTF-8; save it as UTF-8", begins)
		case len(bodies) > 0 && begins == line:
			return nil, fmt.Errorf("line %d: text follows the body; give one JSON value a line", line)
		}
		line += bytes.Count(read.Next(int(decoder.InputOffset()-offset)), []byte("\n"))
		offset = decoder.InputOffset()
		bodies = append(bodies, body)
	}
}
