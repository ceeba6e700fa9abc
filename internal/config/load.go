package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"strings"
)

// Load reads the file at path, lays the KZHOST_* variables of environ over it
// and checks the result. environ has the form of os.Environ; later entries win.
// The error has a line for each problem, in the order of the file, and quotes no value.
// The settings of an ignored section, such as "broker.tls", count as left out.
func Load(path string, environ []string, ignored ...string) (*Config, error) {
	return loadFile(path, environ, options{ignored: ignored})
}

// options say which parts of the file a command does without.
type options struct {
	ignored []string
	offline bool
	used    []string // offline, the keys that get no stand-in
}

func loadFile(path string, environ []string, o options) (*Config, error) {
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; write a starter with `kzhost init`, or name another file with -c", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot be read: %w", path, err)
	}
	return load(path, data, environ, o)
}

func load(path string, data []byte, environ []string, o options) (*Config, error) {
	p := &problems{path: path}
	root := parseDocument(data, p)
	if root == nil {
		return nil, p.err()
	}
	dir := folder(filepath.Dir(path))
	environment := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		environment[name] = value
	}
	d := &decoder{
		problems: p,
		options:  o,
		expander: &expander{environment: environment, folder: dir},
		shapes:   map[reflect.Type][]field{},
	}

	written := map[string]input{}
	d.collect(reflect.TypeFor[file](), "", input{node: root, at: place{line: root.Line}}, written)
	chosen, err := overlay(written, environment)
	if err != nil {
		return nil, fmt.Errorf("%s: applying the %s variables: %w", path, variablePrefix, err)
	}
	for _, section := range o.ignored {
		maps.DeleteFunc(chosen, func(key string, _ input) bool { return strings.HasPrefix(key, section+".") })
	}
	var f file
	d.fill(reflect.ValueOf(&f).Elem(), place{}, chosen)
	for i := range f.Queues.value {
		q := &f.Queues.value[i].value
		inherit(&q.Retry, f.Retry)
		inherit(&q.Dedup, f.Dedup)
	}

	f.standInForVariables(o)
	f.check(p)
	if !o.offline {
		f.loadTLS(dir, p)
	}
	if err := p.err(); err != nil {
		return nil, err
	}
	return f.resolve(path, dir), nil
}
