package config

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxName = 255 // bytes in an AMQP short string

	// The queues that kzhost derives from a queue's name.
	deadLetterSuffix  = ".dlq"
	waitInfix         = ".wait."
	longestWaitSuffix = waitInfix + "15m"
)

// text is any text at all.
type text string

func (t *text) parse(s string) error {
	*t = text(s)
	return nil
}

// name is text that travels in an AMQP short string, and shows up in logs.
type name string

func (n *name) parse(s string) error {
	*n = name(s)
	return checkName(s, maxName)
}

type exchangeName string

func (n *exchangeName) parse(s string) error {
	*n = exchangeName(s)
	return checkDeclarable(s, maxName)
}

type queueName string

func (n *queueName) parse(s string) error {
	*n = queueName(s)
	return checkDeclarable(s, maxName-len(longestWaitSuffix))
}

func checkDeclarable(s string, limit int) error {
	if strings.HasPrefix(s, "amq.") {
		return errors.New(`must not begin with "amq.", which RabbitMQ keeps for itself`)
	}
	return checkName(s, limit)
}

func checkName(s string, limit int) error {
	if len(s) > limit {
		return fmt.Errorf("must be at most %d bytes long", limit)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return errors.New("must be UTF-8 text with no line break or other control character")
	}
	return nil
}
