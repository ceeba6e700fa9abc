package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// TableName is a table's name as PostgreSQL's catalog has it: unquoted, and
// folded to lower case unless it was written in quotes.
type TableName struct {
	Schema string // empty: found through the search path
	Name   string
}

const (
	maxIdentifier = 63 // bytes; PostgreSQL cuts a longer one short without an error

	unquotedIdentifier = `[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*`
	identifier         = `(` + unquotedIdentifier + `|"(?:[^"]|"")+")`

	// The key words that PostgreSQL does not take as a table's name without quotes.
	reservedWords = " all analyse analyze and any array as asc asymmetric authorization binary both case cast" +
		" check collate collation column concurrently constraint create cross current_catalog current_date" +
		" current_role current_schema current_time current_timestamp current_user default deferrable desc" +
		" distinct do else end except false fetch for foreign freeze from full grant group having ilike in" +
		" initially inner intersect into is isnull join lateral leading left like limit localtime" +
		" localtimestamp natural not notnull null offset on only or order outer overlaps placing primary" +
		" references returning right select session_user similar some symmetric system_user table" +
		" tablesample then to trailing true union unique user using variadic verbose when where window with "
)

var (
	qualifiedName = regexp.MustCompile(`^(?:` + identifier + `\.)?` + identifier + `$`)
	bareName      = regexp.MustCompile(`^` + unquotedIdentifier + `$`)
)

func (t *TableName) parse(text string) error {
	match := qualifiedName.FindStringSubmatch(text)
	if match == nil {
		return errors.New(`must be a table's name as in SQL, such as outbox, billing.outbox or '"Outbox-Events"'`)
	}
	*t = TableName{Schema: unquote(match[1]), Name: unquote(match[2])}
	for _, part := range []string{t.Schema, t.Name} {
		if err := checkName(part, maxIdentifier); err != nil {
			return fmt.Errorf("each part of the name %w", err)
		}
	}
	return nil
}

// String returns the name as a person would write it in SQL, with quotes only
// where they are needed.
func (t TableName) String() string {
	if t.Schema == "" {
		return quoteIfNeeded(t.Name)
	}
	return quoteIfNeeded(t.Schema) + "." + quoteIfNeeded(t.Name)
}

func unquote(id string) string {
	if strings.HasPrefix(id, `"`) {
		return strings.ReplaceAll(id[1:len(id)-1], `""`, `"`)
	}
	return fold(id)
}

func quoteIfNeeded(id string) string {
	if bareName.MatchString(id) && fold(id) == id && !isReserved(id) {
		return id
	}
	return quote(id)
}

func quote(id string) string { return `"` + strings.ReplaceAll(id, `"`, `""`) + `"` }

func isReserved(word string) bool { return strings.Contains(reservedWords, " "+word+" ") }

// fold lowers only the ASCII letters, as PostgreSQL does in a UTF-8 database.
func fold(id string) string {
	folded := []byte(id)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c - 'A' + 'a'
		}
	}
	return string(folded)
}
