package config

import (
	"reflect"
)

// setting is one value of the file, with where and whether it was written.
type setting[T any] struct {
	value T
	source
}

type (
	list[T any]                = setting[[]setting[T]]
	pairs[K comparable, V any] = setting[map[K]V]
)

// source is where a setting's value came from.
type source struct {
	at    place
	given bool // by the user, not by default
	bad   bool // already reported, so no rule across settings may build on it
}

func (s source) usable() bool { return s.given && !s.bad }

// slot is a setting of any type, as the decoder sees it.
type slot interface {
	parts() (*source, reflect.Value)
}

func (s *setting[T]) parts() (*source, reflect.Value) {
	return &s.source, reflect.ValueOf(&s.value).Elem()
}

func partsOf(v reflect.Value) (*source, reflect.Value) {
	s, _ := reflect.TypeAssert[slot](v.Addr())
	return s.parts()
}

// field is one key of a section.
type field struct {
	key   string // dotted, from the section
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

// group reports whether the field only groups other keys.
func (f field) group() bool {
	return !implements[slot](f.typ)
}

// elementOf returns the type of a setting's value, or of each item if that is a list.
func elementOf(setting reflect.Type) reflect.Type {
	value := setting.Field(0).Type
	if value.Kind() == reflect.Slice {
		return elementOf(value.Elem())
	}
	return value
}

// fieldsOf returns the keys of a section, each group followed by its members.
func fieldsOf(section reflect.Type) []field {
	var fields []field
	for i := range section.NumField() {
		declared := section.Field(i)
		if !declared.IsExported() {
			continue
		}
		f := field{key: declared.Tag.Get("key"), index: []int{i}, typ: declared.Type, tag: declared.Tag}
		fields = append(fields, f)
		if f.group() {
			for _, member := range fieldsOf(f.typ) {
				member.key = f.key + "." + member.key
				member.index = append([]int{i}, member.index...)
				fields = append(fields, member)
			}
		}
	}
	return fields
}

// inherit fills the settings that a queue's group leaves out from the top-level one.
func inherit[Group any](own *Group, top Group) {
	to, from := reflect.ValueOf(own).Elem(), reflect.ValueOf(top)
	for i := range to.NumField() {
		if s, _ := partsOf(to.Field(i)); !s.given {
			to.Field(i).Set(from.Field(i))
		}
	}
}

// blame picks which of two conflicting settings to report. It prefers one that the user wrote to a
// default, and a queue's own to a top-level one, which may be right for the other queues.
func blame(a, b source) place {
	if !a.given || b.given && a.at.depth() < b.at.depth() {
		return b.at
	}
	return a.at
}

func texts[To, From ~string](items list[From]) []To {
	var out []To
	for _, item := range items.value {
		out = append(out, To(item.value))
	}
	return out
}

func secrets[K, V ~string](named pairs[K, V]) map[string]Secret {
	out := make(map[string]Secret, len(named.value))
	for key, value := range named.value {
		out[string(key)] = Secret(value)
	}
	return out
}
