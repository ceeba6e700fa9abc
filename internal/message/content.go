package message

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
	"weak"

	"github.com/klauspost/compress/zstd"
	brotli "github.com/molecule-man/go-brrr"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxKeptContent is the largest decoded body that a message keeps alive. A host holds
// thousands of messages and bounds their memory by the size that they arrived in, while
// 16 KiB of gzip can hold 16 MiB. So a larger one is kept only until the next garbage collection.
const maxKeptContent = 64 << 10

const byteOrderMark = "\ufeff"

var errTooLarge = fmt.Errorf("the body decodes to over %d MiB", MaxBody>>20)

// decoding is the result of decoding a body, kept so that the id, the key, the contract
// and the plugin share it.
type decoding struct {
	content weak.Pointer[[]byte]
	kept    *[]byte // the same, if it is small
	err     error
}

// Content returns the body as its sender meant it: decompressed, in UTF-8 if it names another
// charset, and without a byte order mark. All that looks into a body reads this, and all that
// passes one on uses Body. For an ordinary message the two are the same slice.
//
// Its error never quotes the body. It is not safe for concurrent use on one message.
func (m *Message) Content() ([]byte, error) {
	if d := m.decoding; d != nil {
		if content := d.content.Value(); content != nil {
			return *content, d.err
		}
	}
	compressions, charset := m.encodings()
	if compressions == nil && charset == "" {
		return bytes.TrimPrefix(m.Body, []byte(byteOrderMark)), nil
	}

	content, err := decode(m.Body, compressions, charset)
	m.decoding = &decoding{content: weak.Make(&content), err: err}
	if len(content) <= maxKeptContent {
		m.decoding.kept = &content
	}
	return content, err
}

// Encoded reports, without decoding anything, whether Content may differ from Body.
func (m *Message) Encoded() bool {
	compressions, charset := m.encodings()
	return compressions != nil || charset != "" || bytes.HasPrefix(m.Body, []byte(byteOrderMark))
}

// encodings returns what there is to undo. The charset is "" for UTF-8.
func (m *Message) encodings() (compressions []string, charset string) {
	f := m.Format()
	if charset = cmp.Or(m.TypeCharset(), f.Charset); charset == UTF8 {
		charset = ""
	}
	if HasUTF16Mark(m.Body) {
		charset = UTF16
	}
	return f.Compressions, charset
}

func decode(body []byte, compressions []string, charset string) (_ []byte, err error) {
	// Publishers set these labels by habit or by mistake, so JSON that reads as it stands outweighs them.
	if len(body) == 0 || IsJSON(body) {
		return body, nil
	}
	room := MaxBody // for all layers together, so that many layers take no longer than one
	for _, name := range slices.Backward(compressions) {
		if body, err = decompress(body, name, room); err != nil {
			return nil, err
		}
		room -= len(body)
	}
	if HasUTF16Mark(body) {
		charset = UTF16
	} else if charset == "" || IsJSON(body) {
		return bytes.TrimPrefix(body, []byte(byteOrderMark)), nil
	}
	encoding, _ := ianaindex.IANA.Encoding(charset) // the name is a registered one
	if encoding == nil {
		return nil, fmt.Errorf("the body is in %s, which kzhost cannot read; publish it in UTF-8", charset)
	}
	return readUpTo(transform.NewReader(bytes.NewReader(body), unicode.BOMOverride(encoding.NewDecoder())), MaxBody)
}

// IsJSON reports whether a body is JSON in UTF-8 as it stands.
func IsJSON(body []byte) bool { return json.Valid(body) && utf8.Valid(body) }

func decompress(body []byte, name string, limit int) ([]byte, error) {
	r, err := decompressor(body, name)
	if err == nil {
		defer r.Close()
		body, err = readUpTo(r, limit)
	}
	switch {
	case err == nil || errors.Is(err, errTooLarge):
		return body, err
	case errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("the body is compressed with %q, which kzhost cannot read; publish it with gzip", name)
	}
	return nil, fmt.Errorf("the body is labelled as %s, but is damaged or is something else", name)
}

func decompressor(body []byte, name string) (io.ReadCloser, error) {
	r := bytes.NewReader(body)
	switch name {
	case Gzip:
		return gzip.NewReader(r)
	case Deflate:
		if hasZlibHeader(body) {
			return zlib.NewReader(r)
		}
		return flate.NewReader(r), nil // as .NET's DeflateStream writes it
	case Brotli:
		return io.NopCloser(brotli.NewReader(r)), nil
	case Zstd:
		// A frame says how much memory to set aside for it, which could be far more than it may fill.
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*MaxBody))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case Bzip2:
		return io.NopCloser(bzip2.NewReader(r)), nil
	case Zip: // Spring AMQP's: an archive of one file
		archive, err := zip.NewReader(r, r.Size())
		if err != nil || len(archive.File) != 1 {
			return nil, zip.ErrFormat
		}
		return archive.File[0].Open()
	}
	return nil, errors.ErrUnsupported
}

func readUpTo(r io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(content) > limit {
		return nil, errTooLarge
	}
	return content, err
}
