package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxItems bounds a list, since an item costs far more memory than text.
const maxItems = 50_000

// scalar is a value that is written as one piece of text. Its error says what
// is wanted and never quotes the text.
type scalar interface {
	parse(text string) error
}

// nullable is a value for which an explicit null means "none", not "left out".
// None is its zero value.
type nullable interface {
	nullable()
}

// typed is a scalar for which quotes matter, as they do in YAML: 5 is a number, and "5" is text.
type typed interface {
	parseQuoted(text string)
}

// optional is a section that false turns off.
type optional interface {
	turnOff()
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func isScalar(t reflect.Type) bool {
	return implements[scalar](t)
}

func parseInto(v reflect.Value, text string) error {
	s, _ := reflect.TypeAssert[scalar](v.Addr())
	return s.parse(text)
}

// decoder fills the section structs from inputs, as their tags direct. It goes on after a problem,
// so that one run reports them all.
type decoder struct {
	*problems
	options
	expander *expander
	shapes   map[reflect.Type][]field
	// standIn is the stand-in tag of the setting being decoded, or empty if its real value is
	// wanted.
	standIn string
}

func (d *decoder) fields(section reflect.Type) []field {
	if d.shapes[section] == nil {
		d.shapes[section] = fieldsOf(section)
	}
	return d.shapes[section]
}

// collect adds a mapping's values to found, by dotted key, and reports the keys
// that the section does not have.
func (d *decoder) collect(section reflect.Type, prefix string, in input, found map[string]input) {
	members := map[string]field{}
	var known []string
	for _, f := range d.fields(section) {
		if len(f.index) == 1 {
			members[f.key] = f
			known = append(known, f.key)
		}
	}
	if in.node.Kind != yaml.MappingNode {
		d.addf(in.at, "must be a mapping, with keys among %s", strings.Join(known, ", "))
		return
	}
	for _, e := range in.entries(d.problems) {
		switch f, ok := members[e.key]; {
		case !ok && in.at.key == "" && strings.HasPrefix(e.key, "x-"):
		case !ok:
			d.addf(e.at, "unknown key (%s)", suggest(e.label, known))
		case !f.group():
			found[join(prefix, e.key)] = e.input
		case !e.absent():
			d.collect(f.typ, join(prefix, e.key), e.input, found)
		}
	}
}

// fill sets each setting of a section: to what was found for it, or to its default.
func (d *decoder) fill(section reflect.Value, at place, found map[string]input) {
	for _, f := range d.fields(section.Type()) {
		if f.group() {
			continue
		}
		in, ok := found[f.key]
		if !ok {
			in.at = at.child(f.key)
		}
		outer := d.standIn
		if d.standIn = f.tag.Get("stand-in"); d.uses(at.child(f.key).key) {
			d.standIn = ""
		} else if !ok && d.standIn != "" && f.tag.Get("required") != "" && at.key == "" {
			in = literal(d.standIn, in.at) // the file leaves it to a variable
		}
		s, value := d.setting(section.FieldByIndex(f.index), in)
		d.standIn = outer
		switch {
		case s.usable():
			s.bad = d.failed(s.at, checkRange(value, f.tag))
		case s.given:
		case f.tag.Get("default") != "":
			s.bad = d.failed(s.at, parseInto(value, f.tag.Get("default")))
		case f.tag.Get("required") != "":
			s.bad = d.failed(s.at, errors.New("is required"))
		}
	}
}

func (d *decoder) failed(at place, err error) bool {
	if err != nil {
		d.addf(at, "%v", err)
	}
	return err != nil
}

func (d *decoder) setting(into reflect.Value, in input) (*source, reflect.Value) {
	s, value := partsOf(into)
	s.at = in.at
	if in.null() && implements[nullable](value.Type()) {
		s.given = true
		return s, value
	}
	in, err := d.expand(in)
	if err == nil && in.absent() {
		return s, value
	}
	if err == nil {
		err = d.value(value, in)
	}
	s.bad = d.failed(s.at, err)
	s.given = s.bad || value.Kind() != reflect.Slice || value.Len() > 0
	return s, value
}

func (d *decoder) value(v reflect.Value, in input) error {
	switch {
	case isScalar(v.Type()):
		if in.node.Kind == yaml.ScalarNode && in.node.Value == "" && v.Type() != reflect.TypeFor[bindingKey]() {
			return errors.New("is empty; give it a value, or write ${NAME:-} if it is optional")
		}
		return decodeScalar(v, in)
	case v.Kind() == reflect.Slice:
		return d.list(v, in)
	case v.Kind() == reflect.Map:
		return d.pairs(v, in)
	default:
		return d.section(v, in)
	}
}

func decodeScalar(v reflect.Value, in input) error {
	if in.node.Kind != yaml.ScalarNode {
		return errors.New("must be a single value, not a list or a mapping")
	}
	if t, ok := reflect.TypeAssert[typed](v.Addr()); ok && in.quoted() {
		t.parseQuoted(in.node.Value)
		return nil
	}
	return parseInto(v, in.node.Value)
}

func (d *decoder) list(v reflect.Value, in input) error {
	item := v.Type().Elem()
	items := []input{in}
	switch {
	case len(in.node.Content) > maxItems:
		return fmt.Errorf("has more than %d items", maxItems)
	case in.node.Kind == yaml.SequenceNode:
		items = in.items()
	case !standsAlone(elementOf(item)):
		return errors.New(`must be a list: begin each item with "- "`)
	}
	for _, in := range items {
		next := reflect.New(item).Elem()
		if s, _ := d.setting(next, in); s.given {
			v.Set(reflect.Append(v, next))
		}
	}
	return nil
}

// standsAlone reports whether one item of this type may be written without its list.
func standsAlone(item reflect.Type) bool { return isScalar(item) || hasShorthand(item) }

func hasShorthand(section reflect.Type) bool { return section.Field(0).Tag.Get("shorthand") != "" }

func (d *decoder) pairs(v reflect.Value, in input) error {
	if in.node.Kind != yaml.MappingNode {
		return errors.New("must be a mapping of names to values")
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range in.entries(d.problems) {
		d.failed(e.at, d.pair(v, e))
	}
	return nil
}

func (d *decoder) pair(into reflect.Value, e entry) error {
	key, value := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
	if err := parseInto(key, e.key); err != nil {
		return err
	}
	if into.MapIndex(key).IsValid() {
		return errors.New("duplicate key (case does not tell names apart here)")
	}
	if e.null() && implements[nullable](value.Type()) {
		into.SetMapIndex(key, value)
		return nil
	}
	if e.absent() {
		return errors.New(`a name has no value; write "" for an empty one, and put a value with a comma or # in quotes`)
	}
	in, err := d.expand(e.input)
	if err != nil || in.absent() {
		return err
	}
	if isScalar(value.Type()) {
		err = decodeScalar(value, in)
	} else {
		err = d.section(value, in)
	}
	into.SetMapIndex(key, value)
	return err
}

func (d *decoder) section(v reflect.Value, in input) error {
	found := map[string]input{}
	first := d.fields(v.Type())[0]
	section, isOptional := reflect.TypeAssert[optional](v.Addr())
	var on boolean
	switch {
	case in.node.Kind == yaml.MappingNode:
		d.collect(v.Type(), "", in, found)
	case in.node.Kind == yaml.ScalarNode && hasShorthand(v.Type()):
		found[first.key] = in
	case in.node.Kind == yaml.ScalarNode && isOptional && on.parse(in.node.Value) == nil:
		if !on {
			section.turnOff()
		}
	default:
		return fmt.Errorf(`must be a mapping, with a line such as "%s: ..."`, first.key)
	}
	d.fill(v, in.at, found)
	return nil
}

func checkRange(v reflect.Value, tag reflect.StructTag) error {
	for _, limit := range []struct {
		tag, words string
		beyond     int
	}{{"min", "at least", -1}, {"max", "at most", 1}} {
		text := tag.Get(limit.tag)
		if text == "" {
			continue
		}
		bound := reflect.New(v.Type()).Elem()
		if err := parseInto(bound, text); err != nil {
			return err
		}
		float := reflect.TypeFor[float64]()
		if cmp.Compare(v.Convert(float).Float(), bound.Convert(float).Float()) == limit.beyond {
			return fmt.Errorf("must be %s %s", limit.words, text)
		}
	}
	return nil
}
