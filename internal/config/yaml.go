package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxExpanded bounds the size of the document with its aliases written out. Separately, it
	// bounds all the text that ${...} brings in.
	maxExpanded = 32 << 20
	// nodeCost is what each key or value counts toward it, beside its text.
	nodeCost = 32
)

// yaml12 is a directive that the library refuses, though it reads that version.
var yaml12 = regexp.MustCompile(`(?m)^(\x{feff}?%YAML +1\.)2`)

// parseDocument returns the file's one YAML document, or reports why not and returns nil. Its
// aliases have no cycles and expand to a bounded size, so callers may follow them freely.
func parseDocument(data []byte, p *problems) *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	decoder := yaml.NewDecoder(bytes.NewReader(yaml12.ReplaceAll(data, []byte("${1}1"))))
	for found := false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			if expandedSize(root, map[*yaml.Node]int{}) > maxExpanded {
				p.addf(place{}, "is over %d MiB with its aliases written out; look for an alias inside its own anchor, or aliases of aliases", maxExpanded>>20)
				return nil
			}
			return root
		case err != nil:
			line, text := describeSyntax(err)
			p.addf(place{line: line}, "not valid YAML: %s", text)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case found:
			p.addf(place{line: document.Line}, "a second YAML document starts here; remove the --- and merge the two")
			return nil
		default:
			root, found = document.Content[0], true
		}
	}
}

// describeSyntax turns a parser's error into advice. The two errors that quote the source are
// replaced outright, since what they quote may be a password that begins with * or !.
func describeSyntax(err error) (line int, text string) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, "it cannot be parsed"
	}
	line, text = syntax.Mark.Line, syntax.Message
	switch context := syntax.ContextMsg; {
	case syntax.Stage == "reader":
		text += "; save the file as UTF-8"
	case strings.HasPrefix(text, "unknown anchor"):
		text = "this alias has no anchor above it; put a value that begins with * in quotes"
	case strings.Contains(context, "alias"):
		text += "; put a value that begins with * in quotes"
	case strings.Contains(text, "YAML tag"):
		text = "put a value that begins with ! in quotes"
	case strings.Contains(text, "cannot start any token"):
		text += "; indent with spaces, not tabs, and put a value that begins with @, % or a backtick in quotes"
	case strings.HasPrefix(text, "mapping values are not allowed"):
		text += `; check the indentation, that a plain space follows the colon of the key before, and that a value with ": " is in quotes`
	case strings.Contains(context, "flow"):
		text += "; inside [ ] or { }, put ${...} in quotes"
	case strings.Contains(context, "block"):
		text += "; check the indentation"
	case strings.Contains(context, "simple key"), strings.Contains(context, "quoted scalar"):
		line = syntax.ContextMark.Line // the parser notices these on a later line
	}
	return line, text
}

// expandedSize returns the size of n with its aliases written out. It remembers each anchor's size,
// so it visits a node once however many aliases lead to it.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) int {
	n = dealias(n)
	if n.Anchor != "" {
		if size, seen := anchors[n]; seen {
			return size
		}
		anchors[n] = maxExpanded + 1 // an alias inside its own anchor never ends
	}
	size := nodeCost + len(n.Value)
	for _, child := range n.Content {
		size = min(size+expandedSize(child, anchors), maxExpanded+1)
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

// input is a value as the user wrote it. Its zero value is one left out.
type input struct {
	node    *yaml.Node // never an alias
	at      place
	literal bool // ${...} means nothing in it
}

func literal(text string, at place) input {
	return input{node: &yaml.Node{Kind: yaml.ScalarNode, Value: text}, at: at, literal: true}
}

func (in input) absent() bool { return in.node == nil || isNull(in.node) }

// null reports whether the value is written as null or ~, and not just left blank.
func (in input) null() bool { return in.node != nil && isNull(in.node) && in.node.Value != "" }

func (in input) quoted() bool {
	return in.node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

// items returns the members of a list.
func (in input) items() []input {
	items := make([]input, len(in.node.Content))
	for i, n := range in.node.Content {
		at := place{line: n.Line, column: n.Column, key: fmt.Sprintf("%s[%d]", in.at.key, i)}
		items[i] = input{node: dealias(n), at: at}
	}
	return items
}

// entry is one key of a mapping, with its value.
type entry struct {
	key   string
	label string // the key as errors may show it; empty if they may not
	input
}

// entries returns the keys of a mapping in the order written, then those that
// it merges with << and does not have itself.
func (in input) entries(p *problems) []entry {
	var entries []entry
	taken := map[string]bool{}
	var add func(mapping *yaml.Node)
	add = func(mapping *yaml.Node) {
		var merged []*yaml.Node
		lines := map[string]int{}
		for i := 0; i < len(mapping.Content); i += 2 {
			e := in.entry(mapping, i)
			switch first, repeated := lines[e.key]; {
			case dealias(mapping.Content[i]).Kind != yaml.ScalarNode:
				p.addf(e.at, "a key must be plain text; put a value that begins with { or [ in quotes")
			case mapping.Content[i].Tag == "!!merge":
				merged = append(merged, e.merged(p)...)
			case repeated:
				p.addf(e.at, "duplicate key (first on line %d)", first)
			default:
				lines[e.key] = e.at.line
				if !taken[e.key] {
					taken[e.key] = true
					entries = append(entries, e)
				}
			}
		}
		for _, other := range merged {
			add(other)
		}
	}
	add(in.node)
	return entries
}

var keyLike = regexp.MustCompile(`^[\pL][\pL\d_.-]{0,39}$`)

func (in input) entry(mapping *yaml.Node, i int) entry {
	key, value := mapping.Content[i], dealias(mapping.Content[i+1])
	e := entry{key: dealias(key).Value}
	e.input = input{node: value, at: place{line: key.Line, column: key.Column, key: in.at.key}}
	// Errors name keys but never values, and a typo can turn part of a secret into a key:
	// {password: a,b} has a key "b" with no value. Such a key gets no label.
	strayText := mapping.Style&yaml.FlowStyle != 0 && isNull(value)
	if keyLike.MatchString(e.key) && !strayText {
		e.label, e.at = e.key, e.at.child(e.key)
	}
	return e
}

// merged returns the mappings that a << key names.
func (e entry) merged(p *problems) []*yaml.Node {
	named := []input{e.input}
	if e.node.Kind == yaml.SequenceNode {
		named = e.items()
	}
	var mappings []*yaml.Node
	for _, in := range named {
		if in.node.Kind != yaml.MappingNode {
			p.addf(e.at, "<< takes a mapping, or a list of them")
			continue
		}
		mappings = append(mappings, in.node)
	}
	return mappings
}
