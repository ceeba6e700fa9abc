package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// place is where a setting is written: a line of the file, or a variable.
type place struct {
	variable     string
	line, column int // 0 for what the file leaves out
	key          string
}

func (p place) child(key string) place {
	p.key = join(p.key, key)
	return p
}

func (p place) depth() int { return strings.Count(p.key, ".") }

func (p place) in(path string) string {
	where := cmp.Or(p.variable, path)
	if p.line > 0 {
		where = fmt.Sprintf("%s:%d", where, p.line)
	}
	if p.key != "" {
		where += ": " + p.key
	}
	return where
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}

// problem is one mistake in the file. Its text never holds a value, since any value may be a
// secret; the place is enough to find it.
type problem struct {
	at   place
	text string
}

type problems struct {
	path string
	list []problem
}

func (p *problems) addf(at place, format string, args ...any) {
	p.list = append(p.list, problem{at, fmt.Sprintf(format, args...)})
}

// err returns every problem once, a line each: the file's in order, then the variables'.
func (p *problems) err() error {
	slices.SortFunc(p.list, func(a, b problem) int {
		return cmp.Or(
			cmp.Compare(a.at.variable, b.at.variable),
			cmp.Compare(a.at.line, b.at.line),
			cmp.Compare(a.at.column, b.at.column),
			cmp.Compare(a.at.key, b.at.key),
			cmp.Compare(a.text, b.text),
		)
	})
	var errs []error
	for _, one := range slices.Compact(p.list) {
		errs = append(errs, fmt.Errorf("%s: %s", one.at.in(p.path), one.text))
	}
	return errors.Join(errs...)
}

// suggest names the known key that is nearest to a mistyped one, or else all of them.
func suggest(typed string, known []string) string {
	typed = strings.ToLower(typed)
	nearest, least := "", max(2, len(typed)/3)+1
	for _, key := range known {
		if distance := levenshtein.ComputeDistance(typed, key); distance < least {
			nearest, least = key, distance
		}
	}
	if nearest == "" || typed == "" {
		return "the keys here are " + strings.Join(known, ", ")
	}
	return "did you mean " + nearest + "?"
}
