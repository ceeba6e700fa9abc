package ops

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
)

// Filter picks the dead letters that meet all of its conditions. Its zero value picks every one.
type Filter struct {
	ID            string `json:"id,omitempty"`
	Ref           string `json:"ref,omitempty"`
	Digest        string `json:"digest,omitempty"` // of a letter with no id
	Type          string `json:"type,omitempty"`   // or a topic pattern
	Reason        string `json:"reason,omitempty"` // a part of it, in any case
	Group         string `json:"group,omitempty"`  // exactly as in a Summary
	CorrelationID string `json:"correlationId,omitempty"`
	Where         string `json:"where,omitempty"` // FIELD=VALUE, such as body:/orderId=1234
	// A letter that does not say when it failed, like the kit's, meets neither of these.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Limit int       `json:"limit,omitempty"` // only the first so many; 0 for all
}

// badFilter returns the InvalidError for a field, by its name in JSON, which starts the message.
func badFilter(field, complaint string) error {
	return &InvalidError{Field: field, Code: "invalid", Message: field + " " + complaint}
}

// matcher returns the test of every condition but the limit, or an InvalidError.
func (f Filter) matcher() (func(*deadletter.Taken) bool, error) {
	field, value, err := parseWhere(f.Where)
	switch {
	case f.Where != "" && err != nil:
		return nil, err
	case f.Limit < 0:
		return nil, badFilter("limit", "must be 1 or more")
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		return nil, badFilter("until", "is before since, so nothing could match")
	}
	return func(l *deadletter.Taken) bool {
		return (f.ID == "" || f.ID == l.ID) &&
			(f.Ref == "" || f.Ref == l.Ref) &&
			(f.Digest == "" || f.Digest == l.Digest) &&
			(f.Type == "" || message.MatchTopic(f.Type, l.Type)) &&
			(f.Group == "" || f.Group == l.Group) &&
			(f.CorrelationID == "" || f.CorrelationID == l.CorrelationID) &&
			mentions(l.Reason, f.Reason) &&
			(f.Since.IsZero() || !l.FailedAt.Before(f.Since)) &&
			(f.Until.IsZero() || !l.FailedAt.IsZero() && !l.FailedAt.After(f.Until)) &&
			(f.Where == "" || field.Of(&l.Message) == value)
	}, nil
}

// mentions reports whether a reason has a part in it, in any case. A bare number must be
// a word of its own there, as in status=400, or 400 would also pick the letters about order-14003.
func mentions(reason, part string) bool {
	if part == "" {
		return true
	}
	if strings.TrimFunc(part, unicode.IsDigit) != "" {
		return strings.Contains(strings.ToLower(reason), strings.ToLower(part))
	}
	words := strings.FieldsFunc(reason, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`=:"`, r) })
	return slices.ContainsFunc(words, func(word string) bool { return strings.TrimFunc(word, unicode.IsPunct) == part })
}

// parseWhere reads FIELD=VALUE, or returns an InvalidError.
func parseWhere(where string) (field message.Field, value string, err error) {
	name, value, _ := strings.Cut(where, "=")
	if field, err = message.ParseField(name); err != nil || value == "" {
		return field, "", badFilter("where", "must be body:/json/pointer=VALUE, header:NAME=VALUE or routing-key=VALUE")
	}
	return field, value, nil
}

// ParseTime reads a moment: a duration before now, such as 2h, or a date with or
// without a time. With no offset it is in UTC, as all times are printed.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := config.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write how long ago, such as 90m or 2d, or a time, such as 2026-03-01T14:00:00Z")
}
