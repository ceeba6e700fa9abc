package pgtext

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// formatTime keeps t's own offset, so that a date or a timestamp without a zone gets t's wall clock.
func formatTime(t time.Time) ([]byte, error) {
	if t.Year() < 1 {
		return nil, errors.New("a time must not be before the year 1")
	}
	layout := time.RFC3339Nano
	if _, offset := t.Zone(); offset%60 != 0 {
		layout += ":00"
	}
	return t.AppendFormat(nil, layout), nil
}

// parseTime reads a date or a timestamp in the ISO style, or in RFC 3339. Without a zone it is in UTC.
func parseTime(text string) (time.Time, error) {
	text = strings.Replace(text, "T", " ", 1)
	for _, layout := range []string{
		time.DateTime + "Z07", time.DateTime + "Z07:00", time.DateTime + "Z07:00:00", time.DateTime, time.DateOnly,
	} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New("it is not a date or a timestamp in the years 1 to 9999")
}

// formatDuration returns an interval in hours, which unlike days are all of one length.
func formatDuration(d time.Duration) []byte {
	sign, n := "", uint64(d)
	if d < 0 {
		sign, n = "-", -n
	}
	seconds := n / 1e9
	text := fmt.Appendf(nil, "%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
	if fraction := n % 1e9; fraction > 0 {
		text = append(text, strings.TrimRight(fmt.Sprintf(".%09d", fraction), "0")...)
	}
	return text
}

var errInterval = errors.New("it is not an interval of days and hours, within 292 years")

// parseDuration reads an interval such as "-1 days +02:03:04.5". A day counts as 24 hours.
func parseDuration(text string) (time.Duration, error) {
	var days time.Duration
	if count, rest, found := strings.Cut(text, " day"); found {
		hours, err := time.ParseDuration(count + "h")
		if days = hours * 24; err != nil || days/24 != hours {
			return 0, errInterval
		}
		if text = strings.TrimLeft(rest, "s "); text == "" {
			return days, nil
		}
	}
	parts := strings.Split(text, ":")
	if len(parts) != 3 {
		return 0, errInterval
	}
	clock, err := time.ParseDuration(parts[0] + "h" + parts[1] + "m" + parts[2] + "s")
	if err != nil || (days+clock > days) != (clock > 0) {
		return 0, errInterval
	}
	return days + clock, nil
}
