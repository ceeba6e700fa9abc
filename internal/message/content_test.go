package message

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	brotli "github.com/molecule-man/go-brrr"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const meant = `{"id":"café"}`

// compressed returns body under one of the compressions that Go can write, or "raw deflate".
func compressed(name string, body []byte) []byte {
	var out bytes.Buffer
	var w io.Writer
	var end io.Closer
	switch name { // none of them fails with these arguments, on a Buffer
	case Gzip:
		w = gzip.NewWriter(&out)
	case Deflate:
		w = zlib.NewWriter(&out)
	case "raw deflate":
		w, _ = flate.NewWriter(&out, flate.BestSpeed)
	case Brotli:
		w, _ = brotli.NewWriter(&out, 1)
	case Zstd:
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	case Zip:
		archive := zip.NewWriter(&out)
		w, _ = archive.Create("amqp")
		end = archive
	}
	if end == nil {
		end = w.(io.Closer)
	}
	_, _ = w.Write(body)
	_ = end.Close()
	return out.Bytes()
}

func TestContentEncodingIsTakenApart(t *testing.T) {
	gzipped := []string{Gzip}
	for label, want := range map[string]Format{
		"": {}, "identity": {}, "binary": {}, "8bit": {},
		"UTF-8": {Charset: "utf-8"}, "utf8": {Charset: "utf-8"}, "US-ASCII": {Charset: "utf-8"}, "charset=UTF-8": {Charset: "utf-8"},
		"ISO-8859-1": {Charset: "iso-8859-1"}, "latin-1": {Charset: "iso-8859-1"}, "Shift_JIS": {Charset: "shift_jis"},
		"gzip": {Compressions: gzipped}, "GZIP": {Compressions: gzipped}, "x-gzip": {Compressions: gzipped},
		"application/gzip": {Compressions: gzipped}, "zlib": {Compressions: []string{Deflate}},
		"gzip, UTF-8": {Compressions: gzipped, Charset: "utf-8"}, "gzip:UTF-8": {Compressions: gzipped, Charset: "utf-8"},
		"gzip, br": {Compressions: []string{Gzip, Brotli}},
		"lz4":      {Unknown: true}, "base64": {Unknown: true}, "application/json": {Unknown: true},
	} {
		if got := (&Message{ContentEncoding: label}).Format(); !reflect.DeepEqual(got, want) {
			t.Errorf("%q is %+v, not %+v", label, got, want)
		}
	}
}

func TestContentIsWhatTheSenderMeant(t *testing.T) {
	plain, marked := []byte(meant), []byte(byteOrderMark+meant)
	in := func(e encoding.Encoding) []byte {
		text, _ := e.NewEncoder().Bytes(plain) // each has an é
		return text
	}
	bzipped, _ := hex.DecodeString("425a6839314159265359441dbf6b0000051994100000102d20000a002008002000221a068d08069a68a83d5834c704bc5dc914e142411076fdac")
	celery := func(label string, body []byte) Message {
		return Message{ContentEncoding: "utf-8", Headers: []Header{{"compression", label}}, Body: body}
	}
	for name, m := range map[string]Message{
		"a byte order mark":    {Body: marked},
		"UTF-16 by its mark":   {Body: in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))},
		"Java's UTF-16":        {ContentEncoding: "UTF-16", Body: in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM))},
		"Node's UTF-16":        {ContentEncoding: "utf16le", Body: in(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))},
		"Latin-1 in the type":  {ContentType: `application/json; charset="ISO-8859-1"`, Body: in(charmap.ISO8859_1)},
		"gzip":                 {ContentEncoding: "gzip", Body: compressed(Gzip, plain)},
		"gzip of a mark":       {ContentEncoding: "gzip:UTF-8", Body: compressed(Gzip, marked)},
		"gzip of Latin-1":      {ContentEncoding: "gzip, ISO-8859-1", Body: compressed(Gzip, in(charmap.ISO8859_1))},
		"deflate":              {ContentEncoding: "deflate", Body: compressed(Deflate, plain)},
		"raw deflate":          {ContentEncoding: "deflate", Body: compressed("raw deflate", plain)},
		"gzip called deflate":  {ContentEncoding: "deflate", Body: compressed(Gzip, plain)},
		"brotli":               {ContentEncoding: "br", Body: compressed(Brotli, plain)},
		"zstd":                 {ContentEncoding: "zstd", Body: compressed(Zstd, plain)},
		"zip":                  {ContentEncoding: "zip, UTF-8", Body: compressed(Zip, plain)},
		"two layers":           {ContentEncoding: "gzip, br", Body: compressed(Brotli, compressed(Gzip, plain))},
		"Celery's gzip":        celery("application/x-gzip", compressed(Deflate, plain)),
		"Celery's bzip2":       celery("application/x-bz2", bzipped),
		"gzip in name only":    {ContentEncoding: "gzip", Body: plain},
		"Latin-1 in name only": {ContentEncoding: "ISO-8859-1", Body: plain},
	} {
		sent := bytes.Clone(m.Body)
		content, err := m.Content()
		if string(content) != meant || err != nil || !m.Encoded() || !bytes.Equal(m.Body, sent) {
			t.Errorf("%s: got %q (%v)", name, content, err)
		}
		if again, _ := m.Content(); len(content) > 0 && &again[0] != &content[0] {
			t.Errorf("%s: it was decoded twice", name)
		}
		if id := (Field{FromBody, "/id"}).Of(&m); id != "café" {
			t.Errorf("%s: its id is %q", name, id)
		}
	}
}

func TestOrdinaryBodiesCostNoAllocation(t *testing.T) {
	for _, m := range []Message{
		{ContentType: "application/json"},
		{ContentType: "application/json", ContentEncoding: "UTF-8"},
		{ContentType: "application/json; charset=utf-8"},
	} {
		m.Body = []byte(meant)
		if n := testing.AllocsPerRun(10, func() { _, _ = m.Content() }); n != 0 || m.Encoded() {
			t.Errorf("%q in %q takes %v allocations", m.ContentType, m.ContentEncoding, n)
		}
	}
}

func TestInflationIsCapped(t *testing.T) {
	zeros := make([]byte, 6*MaxBody)
	for _, name := range []string{Gzip, Brotli, Zstd} {
		m := Message{ContentEncoding: name, Body: compressed(name, zeros)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := m.Content()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooLarge) || allocated >= uint64(len(zeros)) {
			t.Errorf("%s: got %v after allocating %d bytes", name, err, allocated)
		}
	}
}

func TestMessagesDoNotKeepLargeContentAlive(t *testing.T) {
	m := Message{ContentEncoding: Gzip, Body: compressed(Gzip, make([]byte, MaxBody))}
	for range 2 {
		if content, err := m.Content(); len(content) != MaxBody {
			t.Fatalf("got %d bytes (%v)", len(content), err)
		}
		runtime.GC()
		if m.decoding.content.Value() != nil {
			t.Fatal("the content outlived a collection")
		}
	}
}

func TestAFieldThatCannotBeGotAtIsAnError(t *testing.T) {
	gzipped := compressed(Gzip, []byte(meant))
	for _, c := range []struct {
		m    Message
		want string
	}{
		{Message{ContentEncoding: "gzip", Body: gzipped[:len(gzipped)-1]}, "labelled as gzip, but is damaged"},
		{Message{ContentEncoding: "compress", Body: gzipped}, `"compress", which kzhost cannot read`},
		{Message{ContentEncoding: "UTF-32", Body: []byte("\x00\x00\x001")}, "utf-32, which kzhost cannot read"},
		{Message{ContentType: "text/plain", ContentEncoding: "lz4", Body: gzipped}, "an encoding that kzhost does not know"},
		{Message{ContentType: "application/json", Body: []byte(`{"id": 1, "sum": NaN}`)}, "not JSON"},
		{Message{Body: []byte(` [{"id": 1},`)}, "not JSON"},
		{Message{Body: []byte("id 1")}, ""},
		{Message{ContentType: "text/csv", Body: []byte("id;sum")}, ""},
		{Message{ContentType: "application/json"}, ""},
	} {
		id, err := (Field{FromBody, "/id"}).Read(&c.m)
		if id != "" || (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %q and %v, want %q", c.m.Body, id, err, c.want)
		}
	}
}

func TestDamagedBodiesNeverPanicOrChange(t *testing.T) {
	whole := map[string][]byte{}
	names := []string{Gzip, Deflate, Brotli, Zstd, Zip}
	for _, name := range names {
		whole[name] = compressed(name, []byte(strings.Repeat(meant, 20)))
	}
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(names).Draw(t, "compression")
		body := bytes.Clone(whole[name])
		body[rapid.IntRange(0, len(body)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		m := Message{ContentEncoding: name, Body: bytes.Clone(body)}
		if content, err := m.Content(); len(content) > MaxBody || err != nil && content != nil || !bytes.Equal(m.Body, body) {
			t.Fatalf("got %d bytes and %v", len(content), err)
		}
	})
}
