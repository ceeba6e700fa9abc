package deadletter

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kzhost/kzhost/internal/errkind"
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
	// A letter that does not say when it failed, such as one that another program wrote, meets neither of these.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Limit int       `json:"limit,omitempty"` // only the first so many; 0 for all
}

// Check returns an errkind.InvalidError for a filter that cannot be applied.
func (f Filter) Check() error {
	switch _, _, err := ParseWhere(f.Where); {
	case f.Where != "" && err != nil:
		return err
	case f.Limit < 0:
		return errkind.BadField("limit", "must be 1 or more")
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		return errkind.BadField("until", "is before since, so nothing could match")
	}
	return nil
}

// matcher returns the test of every condition but the limit. The filter must have passed Check.
func (f Filter) matcher() func(*Taken) bool {
	field, value, _ := ParseWhere(f.Where) // the field is not used if Where is empty
	return func(l *Taken) bool {
		return (f.ID == "" || f.ID == l.ID) &&
			(f.Ref == "" || f.Ref == l.Ref) &&
			(f.Digest == "" || f.Digest == l.Digest) &&
			(f.Type == "" || message.MatchTopic(f.Type, l.Type)) &&
			(f.Group == "" || f.Group == l.Group) &&
			(f.CorrelationID == "" || f.CorrelationID == l.CorrelationID) &&
			Mentions(l.Reason, f.Reason) &&
			(f.Since.IsZero() || !l.FailedAt.Before(f.Since)) &&
			(f.Until.IsZero() || !l.FailedAt.IsZero() && !l.FailedAt.After(f.Until)) &&
			(f.Where == "" || field.Of(&l.Message) == value)
	}
}

// Mentions reports whether a reason has a part in it, in any case. A bare number must be
// a word of its own there, as in status=400, or 400 would also pick the letters about order-14003.
func Mentions(reason, part string) bool {
	if part == "" {
		return true
	}
	if strings.TrimFunc(part, unicode.IsDigit) != "" {
		return strings.Contains(strings.ToLower(reason), strings.ToLower(part))
	}
	words := strings.FieldsFunc(reason, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`=:"`, r) })
	return slices.ContainsFunc(words, func(word string) bool { return strings.TrimFunc(word, unicode.IsPunct) == part })
}

// ParseWhere reads FIELD=VALUE, or returns an InvalidError.
func ParseWhere(where string) (field message.Field, value string, err error) {
	name, value, _ := strings.Cut(where, "=")
	if field, err = message.ParseField(name); err != nil || value == "" {
		return field, "", errkind.BadField("where", "must be body:/json/pointer=VALUE, header:NAME=VALUE or routing-key=VALUE")
	}
	return field, value, nil
}
