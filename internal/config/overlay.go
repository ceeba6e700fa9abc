package config

import (
	"errors"
	"reflect"
	"strings"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/v2"
)

const variablePrefix = "KZHOST_"

// layered carries an input through koanf, which would otherwise copy it deeply.
// koanf sees only our own keys, so it never splits a header's name at a dot.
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
