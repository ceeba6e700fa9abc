package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// Wasm is a plugin handler.
type Wasm struct {
	Path       string // resolved against the folder of the file
	SHA256     string // in lower-case hex; empty for any
	Config     map[string]Secret
	Memory     int64    // bytes, of one instance
	AllowHosts []string // each a host or host:port, in lower case
	SQL        map[string]Statement
}

// Statement is SQL that a plugin may run.
type Statement struct {
	SQL  string
	Rows *int // that it must affect; nil for any number
}

type wasmSection struct {
	Path       setting[text]                 `key:"path" required:"true" shorthand:"true"`
	SHA256     setting[digest]               `key:"sha256"`
	Config     pairs[text, text]             `key:"config" stand-in:"unused"`
	Memory     setting[size]                 `key:"memory" default:"128MiB" min:"64KiB" max:"4GiB"`
	AllowHosts list[allowedHost]             `key:"allow-hosts"`
	SQL        pairs[name, statementSection] `key:"sql"`
}

type statementSection struct {
	Statement setting[statement] `key:"statement" required:"true" shorthand:"true"`
	Rows      setting[integer]   `key:"rows" min:"0"`
}

func resolveWasm(section setting[wasmSection], dir folder) *Wasm {
	if !section.given {
		return nil
	}
	w := section.value
	wasm := &Wasm{
		Path:       dir.resolve(string(w.Path.value)),
		SHA256:     string(w.SHA256.value),
		Config:     secrets(w.Config),
		Memory:     int64(w.Memory.value),
		AllowHosts: texts[string](w.AllowHosts),
	}
	if w.SQL.given {
		wasm.SQL = map[string]Statement{}
	}
	for name, s := range w.SQL.value {
		resolved := Statement{SQL: string(s.Statement.value)}
		if s.Rows.given {
			resolved.Rows = new(int(s.Rows.value))
		}
		wasm.SQL[string(name)] = resolved
	}
	return wasm
}

type digest string

func (d *digest) parse(text string) error {
	*d = digest(strings.ToLower(text))
	if sum, err := hex.DecodeString(text); err != nil || len(sum) != sha256.Size {
		return errors.New("must be the 64 hexadecimal digits that sha256sum prints for the plugin")
	}
	return nil
}

// allowedHost is a host, or host:port, in lower case.
type allowedHost string

func (h *allowedHost) parse(text string) error {
	*h = allowedHost(strings.ToLower(text))
	u, err := url.Parse("//" + text)
	if err != nil || u.Host != text || u.Hostname() == "" || strings.Contains(text, "*") || strings.HasSuffix(text, ":") ||
		u.Port() != "" && !isPort(u.Port()) || net.ParseIP(text) != nil && strings.Contains(text, ":") {
		return errors.New("must be a host or host:port, such as api.example.com or [::1]:8080, with no scheme, path or wildcard")
	}
	return nil
}

type statement string

// dataStatement matches the statements that users may run. Others, such as COMMIT, could end the
// transaction that they are meant to be part of.
var dataStatement = regexp.MustCompile(`(?is)^(\s|\(|--[^\n]*\n|/\*.*?\*/)*(insert|update|delete|merge|select|with|call|values|table)\b`)

func (s *statement) parse(text string) error {
	*s = statement(text)
	if !dataStatement.MatchString(text) {
		return errors.New("must be one INSERT, UPDATE, DELETE, MERGE, SELECT, WITH or CALL statement")
	}
	return nil
}
