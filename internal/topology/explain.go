package topology

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/kzhost/kzhost/internal/broker"
)

var (
	inequivalent = regexp.MustCompile(`inequivalent arg '([^']+)' .*: received (.*) but current is (.*)$`)
	typedValue   = regexp.MustCompile(`^the value ('.*') of type '\w+'$`)
)

// explain restates the broker's refusal of a declaration in the terms of the file.
func explain(err error, origin, what, name string) error {
	refused, ok := errors.AsType[*broker.RefusedError](err)
	if !ok {
		return err
	}
	match := inequivalent.FindStringSubmatch(refused.Reason)
	if match == nil {
		return fmt.Errorf("%s: declare %s %q: %w", origin, what, name, err)
	}
	argument, wanted, current := match[1], typedValue.ReplaceAllString(match[2], "$1"), typedValue.ReplaceAllString(match[3], "$1")
	advice := "give it another name in the file, or delete it from the broker once nothing needs what it holds"
	if argument == argDeadLetterExchange && wanted != "none" && current != "none" {
		advice = "set exchanges.dead-letter to " + current + ", or " + advice
	}
	return fmt.Errorf("%s: %s %q exists with %s %s, but this file needs %s; the broker cannot change that, so %s",
		origin, what, name, argument, current, wanted, advice)
}
