package config

import (
	"errors"
	"regexp"
	"strings"
)

var oneIdentifier = regexp.MustCompile(`^` + identifier + `$`)

// columnName is a column that kzhost writes.
type columnName Column

func (c *columnName) parse(text string) error {
	if !oneIdentifier.MatchString(text) {
		return errors.New(`must be a column's name as in SQL, such as sent_at or '"sentAt"', since kzhost writes it or finds rows by it`)
	}
	name := unquote(text)
	*c = columnName{SQL: `"` + strings.ReplaceAll(name, `"`, `""`) + `"`, Name: name}
	return checkName(name, maxIdentifier)
}

// expression is a value that kzhost only reads: a column, or SQL over the row's columns.
type expression Column

func (e *expression) parse(text string) error {
	text = strings.TrimSpace(text)
	if oneIdentifier.MatchString(text) && !isReserved(fold(text)) {
		return (*columnName)(e).parse(text)
	}
	if text == "" || strings.HasSuffix(text, ";") || strings.ContainsRune(text, 0) {
		return errors.New("must be a column or one SQL expression, with no semicolon at its end")
	}
	if strings.Contains(text, "--") {
		text += "\n" // a comment must not swallow the parenthesis
	}
	*e = expression{SQL: "(" + text + ")"}
	return nil
}

type optionalColumnName Column

func (c *optionalColumnName) parse(text string) error { return (*columnName)(c).parse(text) }
func (*optionalColumnName) nullable()                 {}

type optionalExpression Column

func (e *optionalExpression) parse(text string) error { return (*expression)(e).parse(text) }
func (*optionalExpression) nullable()                 {}

// defaultSequence is the column that orders the rows of one key, unless the file names another.
const defaultSequence = "sequence"

func (c *columnsSection) resolve(ordered bool) Columns {
	columns := Columns{
		ID: Column(c.ID.value), Attempts: Column(c.Attempts.value), NextAttemptAt: Column(c.NextAttemptAt.value),
		RoutingKey: Column(c.RoutingKey.value), Payload: Column(c.Payload.value),
		PublishedAt: Column(c.PublishedAt.value), LastError: Column(c.LastError.value),
		Exchange: Column(c.Exchange.value), MessageID: Column(c.MessageID.value), Headers: Column(c.Headers.value),
		CreatedAt: Column(c.CreatedAt.value), Expiration: Column(c.Expiration.value), Sequence: Column(c.Sequence.value),
		ContentType: Column(c.ContentType.value), Priority: Column(c.Priority.value), CorrelationID: Column(c.CorrelationID.value),
	}
	if ordered && !c.Sequence.given {
		columns.Sequence = Column{SQL: `"` + defaultSequence + `"`, Name: defaultSequence}
	}
	if s := c.Status.value; c.Status.given {
		columns.Status = &Status{
			Column:  Column(s.Column.value),
			Pending: string(s.Pending.value), Published: string(s.Published.value), Failed: string(s.Failed.value),
		}
	}
	return columns
}
