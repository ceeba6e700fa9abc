package message

import (
	"bytes"
	"mime"
	"strings"
	"unicode"

	"golang.org/x/text/encoding/ianaindex"
)

// Format is how a body was written, as far as its publisher says.
//
// AMQP means content_encoding for compression, but publishers put other things
// there too. Spring AMQP writes "UTF-8", and "gzip, UTF-8" or "gzip:UTF-8" once it
// compresses. Celery writes "utf-8" or "binary", and names its compression in a header.
type Format struct {
	// Compressions are in the order in which they were applied, by the names below.
	Compressions []string
	// Charset is one that content_encoding names, in lower case, or else "".
	Charset string
	// Unknown says that content_encoding has a word that is neither of those.
	Unknown bool
}

// The compressions that kzhost knows by name. The first five are HTTP's content codings.
const (
	Gzip     = "gzip"
	Deflate  = "deflate"
	Brotli   = "br"
	Zstd     = "zstd"
	Compress = "compress"
	Bzip2    = "bzip2"
	Zip      = "zip"
)

// The charsets that JSON comes in.
const (
	UTF8  = "utf-8"
	UTF16 = "utf-16"
)

// headerCompression is where Celery names a compression, as a media type.
const headerCompression = "compression"

// compressionNames has each spelling, without any "application/" and "x-" before it.
var compressionNames = map[string]string{
	"gzip": Gzip, "gz": Gzip, "deflate": Deflate, "zlib": Deflate, "br": Brotli, "brotli": Brotli,
	"zstd": Zstd, "zstandard": Zstd, "compress": Compress, "bzip2": Bzip2, "bz2": Bzip2, "zip": Zip,
}

// charsetNames has the spellings of Node.js, Python and Java that IANA does not register.
// ASCII counts as UTF-8, of which it is a part, since JSON parsers refuse it by its own name.
var charsetNames = map[string]string{
	"utf8": UTF8, "utf_8": UTF8, "utf-8-sig": UTF8, "ascii": UTF8, "us-ascii": UTF8,
	"utf16": UTF16, "utf16le": "utf-16le", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be",
	"latin-1": "iso-8859-1", "latin1": "iso-8859-1", "iso8859-1": "iso-8859-1", "cp1252": "windows-1252",
}

// Format returns what the message says of its body's form. It reads no more than the body's first bytes.
func (m *Message) Format() (f Format) {
	if m.ContentEncoding == "" {
		return f
	}
	if strings.EqualFold(m.ContentEncoding, UTF8) { // as in every message from Spring
		f.Charset = UTF8
	} else {
		for word := range strings.FieldsFuncSeq(strings.ToLower(m.ContentEncoding), isSeparator) {
			f.add(word)
		}
	}
	if label := m.Header(headerCompression); f.Compressions == nil && strings.HasPrefix(label, "application/") {
		f.add(label)
	}
	// Celery calls zlib's format gzip, and others confuse the two as well. The first bytes tell.
	if last := len(f.Compressions) - 1; last >= 0 {
		switch name := &f.Compressions[last]; {
		case *name == Gzip && hasZlibHeader(m.Body):
			*name = Deflate
		case *name == Deflate && hasGzipHeader(m.Body):
			*name = Gzip
		}
	}
	return f
}

func isSeparator(r rune) bool { return r == ',' || r == ':' || r == ';' || unicode.IsSpace(r) }

func (f *Format) add(word string) {
	switch word {
	case "identity", "none", "binary", "8bit", "7bit": // each says that nothing was done
		return
	}
	if name, ok := compressionNames[strings.TrimPrefix(strings.TrimPrefix(word, "application/"), "x-")]; ok {
		f.Compressions = append(f.Compressions, name)
	} else if name, ok := charsetNamed(strings.TrimPrefix(word, "charset=")); ok {
		f.Charset = name
	} else {
		f.Unknown = true
	}
}

// charsetNamed returns a registered name for a word in lower case, if that is a charset.
func charsetNamed(word string) (name string, ok bool) {
	if name, ok := charsetNames[word]; ok {
		return name, true
	}
	_, err := ianaindex.IANA.Encoding(word)
	return word, err == nil
}

// TypeCharset returns the charset that the content type itself names, or "".
func (m *Message) TypeCharset() string {
	_, parameters, _ := strings.Cut(m.ContentType, ";")
	switch parameters = strings.TrimSpace(parameters); {
	case parameters == "":
		return ""
	case strings.EqualFold(parameters, "charset=utf-8"): // the usual one is worth no parsing
		return UTF8
	}
	_, parsed, _ := mime.ParseMediaType(m.ContentType) // a malformed type names none
	if name, ok := charsetNamed(strings.ToLower(parsed["charset"])); ok {
		return name
	}
	return ""
}

// HasType reports whether the content type is a media type, and not absent or a mere word such as "json".
func (m *Message) HasType() bool { return strings.Contains(m.ContentType, "/") }

// MayBeJSON reports whether the content type is one of JSON's, or says nothing.
func (m *Message) MayBeJSON() bool { return !m.HasType() || NamesJSON(m.ContentType) }

// NamesJSON reports whether a content type is one of JSON's.
func NamesJSON(contentType string) bool {
	return strings.Contains(strings.ToLower(contentType), "json")
}

func hasGzipHeader(body []byte) bool { return bytes.HasPrefix(body, []byte("\x1f\x8b\x08")) }

// hasZlibHeader checks the method and the checksum in the two bytes of RFC 1950.
func hasZlibHeader(body []byte) bool {
	return len(body) >= 2 && body[0]&0x8f == 8 && (int(body[0])<<8|int(body[1]))%31 == 0
}

// HasUTF16Mark reports whether text begins with a byte order mark of UTF-16.
func HasUTF16Mark(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}
