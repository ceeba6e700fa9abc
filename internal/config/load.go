package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/v2"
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

const variablePrefix = "KZHOST_"

// layered wraps an input so that koanf does not deep-copy its YAML nodes. koanf is given only our
// own keys, never a user's, since it would split a header's name at a dot.
type layered struct {
	Input *input `copy:"shallow"`
}

// overlay lays the KZHOST_* variables over the file's top-level settings. Both
// are still unparsed, so a value that loses is never expanded or checked.
func overlay(written map[string]input, environment map[string]string) (map[string]input, error) {
	fromFile := map[string]any{}
	for key, in := range written {
		fromFile[key] = layered{&in}
	}
	keys := variables()
	fromVariables := env.Provider(".", env.Opt{
		EnvironFunc: func() (environ []string) {
			for name := range keys {
				if value := environment[name]; value != "" {
					environ = append(environ, name+"="+value)
				}
			}
			return environ
		},
		TransformFunc: func(name, value string) (string, any) {
			return keys[name], layered{new(literal(value, place{variable: name, key: keys[name]}))}
		},
	})

	k := koanf.New(".")
	if err := errors.Join(k.Load(confmap.Provider(fromFile, "."), nil), k.Load(fromVariables, nil)); err != nil {
		return nil, err
	}
	chosen := map[string]input{}
	for key, value := range k.All() {
		if winner, ok := value.(layered); ok {
			chosen[key] = *winner.Input
		}
	}
	return chosen, nil
}

// variables maps each variable's name to its setting's key. Lists of sections have none.
func variables() map[string]string {
	keys := map[string]string{}
	underscores := strings.NewReplacer(".", "_", "-", "_")
	for _, f := range fieldsOf(reflect.TypeFor[file]()) {
		if !f.group() && isScalar(elementOf(f.typ)) {
			keys[variablePrefix+strings.ToUpper(underscores.Replace(f.key))] = f.key
		}
	}
	return keys
}

// maxFileSize bounds kzhost.yaml and each file that Load reads for it.
const maxFileSize = 4 << 20

// folder is the folder of kzhost.yaml, where relative paths start.
type folder string

func (f folder) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(f), path)
}

// optional resolves a path that may be left out, which is then empty.
func (f folder) optional(path setting[text]) string {
	if !path.given {
		return ""
	}
	return f.resolve(string(path.value))
}

func (f folder) read(path string) ([]byte, error) { return readFile(f.resolve(path)) }

// readFile leaves the path out of its errors, as it may have come from ${...}.
func readFile(path string) (data []byte, err error) {
	defer func() {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
	}()
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("it is over the limit of %d MiB", maxFileSize>>20)
	}
	return data, err
}
