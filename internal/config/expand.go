package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/kzhost/kzhost/internal/bom"
)

// expander replaces ${...} in one value at a time, after parsing, so what it
// brings in can never change the file's structure. Nor is that expanded again.
type expander struct {
	environment map[string]string
	folder      folder
	total       int // bytes brought in so far
}

var (
	// An escape, or a reference up to its closing brace if it has one.
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{([A-Za-z_]\w*)(:-(.*))?\}$`)
	fileName  = regexp.MustCompile(`^\$\{file:(.+)\}$`)
)

// input returns in with its text expanded. A value that is just ${NAME:-} is
// optional: with the variable unset or empty, it counts as left out.
func (x *expander) input(in input) (input, error) {
	if in.absent() || in.literal || in.node.Kind != yaml.ScalarNode {
		return in, nil
	}
	if in.node.Style&yaml.TaggedStyle != 0 && in.node.Tag != "!!str" {
		return in, errors.New("YAML tags are not supported; put a value that begins with ! in quotes")
	}
	text, err := x.expand(in.node.Value)
	if text == "" && strings.HasSuffix(in.node.Value, ":-}") {
		return input{at: in.at}, err
	}
	expanded := literal(text, in.at)
	// Quotes around a ${...} may be there only because YAML needs them, so they do not make its
	// value text. A value with no reference keeps its quotes.
	if text == in.node.Value {
		expanded.node.Style = in.node.Style
	}
	return expanded, err
}

func (x *expander) expand(text string) (string, error) {
	var failures []string
	text = reference.ReplaceAllStringFunc(text, func(ref string) string {
		value, err := x.lookUp(ref)
		if err != nil {
			failures = append(failures, err.Error())
		}
		x.total += len(value)
		return value
	})
	if len(failures) > 0 {
		return "", errors.New(strings.Join(failures[:min(len(failures), maxFailures)], "; "))
	}
	return text, nil
}

// maxFailures keeps the line about one value readable.
const maxFailures = 8

func (x *expander) lookUp(ref string) (string, error) {
	switch {
	case ref == "$${":
		return "${", nil
	case x.total > maxExpanded:
		return "", fmt.Errorf("${...} brings in more than %d MiB in all", maxExpanded>>20)
	case strings.Contains(ref[1:], "${"):
		return "", errors.New("one ${...} cannot hold another")
	}
	if match := fileName.FindStringSubmatch(ref); match != nil {
		data, err := x.folder.read(match[1])
		if err != nil {
			x.total += len(data) // reading it cost as much as if it had been taken
			return "", fmt.Errorf("cannot read %q: %w", match[1], err)
		}
		text, err := io.ReadAll(bom.Strip(bytes.NewReader(data)))
		return strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r"), err
	}
	match := variable.FindStringSubmatch(ref)
	if match == nil {
		return "", errors.New("write ${NAME}, ${NAME:-default} or ${file:PATH}, or $${ for a literal ${")
	}
	name, hasDefault, fallback := match[1], match[2] != "", match[3]
	value, set := x.environment[name]
	switch {
	case value == "" && hasDefault:
		return fallback, nil
	case !set:
		return "", fmt.Errorf("the environment variable %s is not set (set it, or write ${%[1]s:-default})", name)
	}
	return value, nil
}
