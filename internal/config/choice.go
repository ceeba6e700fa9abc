package config

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// choose sets target to the one of the words that text is, in any case.
func choose[T ~string](target *T, text string, words ...string) error {
	i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) })
	if i < 0 {
		return choiceError(words)
	}
	*target = T(words[i])
	return nil
}

// choiceError holds the words that would have been accepted.
type choiceError []string

func (words choiceError) Error() string {
	last := len(words) - 1
	return fmt.Sprintf("must be %s or %s", strings.Join(words[:last], ", "), words[last])
}

type boolean bool

func (b *boolean) parse(text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		*b = true
	case "false", "no", "off":
		*b = false
	default:
		return errors.New("must be true or false")
	}
	return nil
}

func (s *Store) parse(text string) error {
	const jdbc = "jdbc" // the Spring kit's word
	err := choose(s, text, string(StorePostgres), jdbc, string(StoreRedis), string(StoreMemory), string(StoreNone))
	if *s == jdbc {
		*s = StorePostgres
	}
	return err
}

type unroutable string

const dropUnroutable = "drop"

func (u *unroutable) parse(text string) error { return choose(u, text, "retry", dropUnroutable) }

type formats string

const ignoreFormats = "ignore"

func (f *formats) parse(text string) error { return choose(f, text, "enforce", ignoreFormats) }

type exchangeType string

func (t *exchangeType) parse(text string) error {
	return choose(t, text, "direct", "fanout", "topic", "headers")
}

type queueType string

func (t *queueType) parse(text string) error { return choose(t, text, Quorum, Classic) }

type logFormat string

func (f *logFormat) parse(text string) error { return choose(f, text, "auto", "text", "json") }

type logLevel slog.Level

func (l *logLevel) parse(text string) error {
	if err := choose(&text, text, "debug", "info", "warn", "error"); err != nil {
		return err
	}
	return (*slog.Level)(l).UnmarshalText([]byte(text))
}
